# Written by record.ts from release 0.1.0. Do not edit it.
csi-expander:
  arguments: ''
  commands:
    - bridge
    - certs
    - check
    - demo
    - explain
    - release
    - resize
    - run
    - serve
    - sidecar
    - status
  flags:
    '--version': { short: '-V', takesValue: false, default: null }
    '--help': { short: '-h', takesValue: false, default: null }
csi-expander bridge:
  arguments: ''
  commands: []
  flags:
    '--csi-address': { takesValue: true, default: /run/csi/socket }
    '--port': { takesValue: true, default: '9810' }
    '--bind-address': { takesValue: true, default: null }
    '--tls-cert-file': { takesValue: true, default: null }
    '--tls-private-key-file': { takesValue: true, default: null }
    '--client-ca-file': { takesValue: true, default: null }
    '--insecure': { takesValue: false, default: null }
    '--exit-on-connection-loss': { takesValue: false, default: null }
    '--probe-timeout': { takesValue: true, default: 3s }
    '--health-port': { takesValue: true, default: '9808' }
    '--http-endpoint': { takesValue: true, default: null }
    '--metrics-address': { takesValue: true, default: null }
    '--metrics-path': { takesValue: true, default: /metrics }
    '--v': { takesValue: true, default: '0' }
    '--automaxprocs': { takesValue: false, default: null }
    '--vmodule': { takesValue: true, default: null }
    '--logging-format': { takesValue: true, default: null }
    '--log-flush-frequency': { takesValue: true, default: null }
    '--log-json-split-stream': { takesValue: false, default: null }
    '--log-json-info-buffer-size': { takesValue: true, default: null }
    '--log-text-split-stream': { takesValue: false, default: null }
    '--log-text-info-buffer-size': { takesValue: true, default: null }
csi-expander certs:
  arguments: ''
  commands: []
  flags:
    '--kubeconfig': { takesValue: true, default: null }
    '--context': { takesValue: true, default: null }
    '--namespace': { short: '-n', takesValue: true, default: csi-expander }
    '--bridge': { takesValue: true, default: null }
    '--renew': { takesValue: false, default: null }
    '--new-authority': { takesValue: false, default: null }
    '--propagation': { takesValue: true, default: 3m }
    '--help': { short: '-h', takesValue: false, default: null }
csi-expander check:
  arguments: ''
  commands: []
  flags:
    '--kubeconfig': { takesValue: true, default: null }
    '--context': { takesValue: true, default: null }
    '--output': { short: '-o', takesValue: true, default: null, choices: [json] }
    '--help': { short: '-h', takesValue: false, default: null }
csi-expander demo:
  arguments: ''
  commands: []
  flags:
    '--keep': { takesValue: false, default: null }
    '--help': { short: '-h', takesValue: false, default: null }
csi-expander explain:
  arguments: <x> [x...]
  commands: []
  flags:
    '--namespace': { short: '-n', takesValue: true, default: null }
    '--kubeconfig': { takesValue: true, default: null }
    '--context': { takesValue: true, default: null }
    '--output': { short: '-o', takesValue: true, default: null, choices: [json] }
    '--help': { short: '-h', takesValue: false, default: null }
csi-expander release:
  arguments: '[x...]'
  commands: []
  flags:
    '--namespace': { short: '-n', takesValue: true, default: null }
    '--kubeconfig': { takesValue: true, default: null }
    '--context': { takesValue: true, default: null }
    '--output': { short: '-o', takesValue: true, default: null, choices: [json] }
    '--all': { takesValue: false, default: null }
    '--all-namespaces': { short: '-A', takesValue: false, default: null }
    '--dry-run': { takesValue: false, default: null }
    '--help': { short: '-h', takesValue: false, default: null }
csi-expander resize:
  arguments: <x> <x...>
  commands: []
  flags:
    '--namespace': { short: '-n', takesValue: true, default: null }
    '--kubeconfig': { takesValue: true, default: null }
    '--context': { takesValue: true, default: null }
    '--output': { short: '-o', takesValue: true, default: null, choices: [json] }
    '--template': { takesValue: true, default: null }
    '--yes': { short: '-y', takesValue: false, default: null }
    '--dry-run': { takesValue: false, default: null }
    '--timeout': { takesValue: true, default: 15m }
    '--ready-timeout': { takesValue: true, default: 5m }
    '--help': { short: '-h', takesValue: false, default: null }
csi-expander run:
  arguments: ''
  commands: []
  flags:
    '--kubeconfig': { takesValue: true, default: null }
    '--context': { takesValue: true, default: null }
    '--port': { takesValue: true, default: '8080', env: PORT }
    '--bind-address': { takesValue: true, default: null }
    '--log-level': { takesValue: true, default: info, choices: [debug, info, warn, error, silent] }
    '--tls-cert-file': { takesValue: true, default: null }
    '--tls-private-key-file': { takesValue: true, default: null }
    '--tls-port': { takesValue: true, default: '8443' }
    '--client-tls-dir': { takesValue: true, default: null }
    '--workers': { takesValue: true, default: '32' }
    '--retry-interval-start': { takesValue: true, default: 1s }
    '--retry-interval-max': { takesValue: true, default: 5m }
    '--health-interval': { takesValue: true, default: 10s }
    '--sweep-interval': { takesValue: true, default: 5m }
    '--help': { short: '-h', takesValue: false, default: null }
csi-expander serve:
  arguments: ''
  commands:
    - admit
    - expand
    - health
  flags:
    '--help': { short: '-h', takesValue: false, default: null }
csi-expander serve admit:
  arguments: ''
  commands: []
  flags:
    '--kubeconfig': { takesValue: true, default: null }
    '--context': { takesValue: true, default: null }
    '--port': { takesValue: true, default: '8080', env: PORT }
    '--bind-address': { takesValue: true, default: null }
    '--log-level': { takesValue: true, default: info, choices: [debug, info, warn, error, silent] }
    '--tls-cert-file': { takesValue: true, default: null }
    '--tls-private-key-file': { takesValue: true, default: null }
    '--tls-port': { takesValue: true, default: '8443' }
    '--help': { short: '-h', takesValue: false, default: null }
csi-expander serve expand:
  arguments: ''
  commands: []
  flags:
    '--kubeconfig': { takesValue: true, default: null }
    '--context': { takesValue: true, default: null }
    '--port': { takesValue: true, default: '8080', env: PORT }
    '--bind-address': { takesValue: true, default: null }
    '--log-level': { takesValue: true, default: info, choices: [debug, info, warn, error, silent] }
    '--client-tls-dir': { takesValue: true, default: null }
    '--workers': { takesValue: true, default: '32' }
    '--retry-interval-start': { takesValue: true, default: 1s }
    '--retry-interval-max': { takesValue: true, default: 5m }
    '--request-timeout': { takesValue: true, default: 10m }
    '--help': { short: '-h', takesValue: false, default: null }
csi-expander serve health:
  arguments: ''
  commands: []
  flags:
    '--kubeconfig': { takesValue: true, default: null }
    '--context': { takesValue: true, default: null }
    '--port': { takesValue: true, default: '8080', env: PORT }
    '--bind-address': { takesValue: true, default: null }
    '--log-level': { takesValue: true, default: info, choices: [debug, info, warn, error, silent] }
    '--client-tls-dir': { takesValue: true, default: null }
    '--help': { short: '-h', takesValue: false, default: null }
csi-expander sidecar:
  arguments: ''
  commands: []
  flags:
    '--csi-address': { takesValue: true, default: /run/csi/socket }
    '--timeout': { takesValue: true, default: 10s }
    '--workers': { takesValue: true, default: '10' }
    '--retry-interval-start': { takesValue: true, default: 1s }
    '--retry-interval-max': { takesValue: true, default: 5m }
    '--resync-period': { takesValue: true, default: 10m }
    '--handle-volume-inuse-error': { takesValue: false, default: 'true' }
    '--extra-modify-metadata': { takesValue: false, default: null }
    '--feature-gates': { takesValue: true, default: null }
    '--kubeconfig': { takesValue: true, default: null }
    '--master': { takesValue: true, default: null }
    '--leader-election': { takesValue: false, default: null }
    '--leader-election-namespace': { takesValue: true, default: null }
    '--leader-election-lease-duration': { takesValue: true, default: 15s }
    '--leader-election-renew-deadline': { takesValue: true, default: 10s }
    '--leader-election-retry-period': { takesValue: true, default: 5s }
    '--leader-election-labels': { takesValue: true, default: null }
    '--http-endpoint': { takesValue: true, default: null }
    '--metrics-address': { takesValue: true, default: null }
    '--version': { takesValue: false, default: null }
    '--metrics-path': { takesValue: true, default: /metrics }
    '--v': { takesValue: true, default: '0' }
    '--kube-api-qps': { takesValue: true, default: null }
    '--kube-api-burst': { takesValue: true, default: null }
    '--automaxprocs': { takesValue: false, default: null }
    '--vmodule': { takesValue: true, default: null }
    '--logging-format': { takesValue: true, default: null }
    '--log-flush-frequency': { takesValue: true, default: null }
    '--log-json-split-stream': { takesValue: false, default: null }
    '--log-json-info-buffer-size': { takesValue: true, default: null }
    '--log-text-split-stream': { takesValue: false, default: null }
    '--log-text-info-buffer-size': { takesValue: true, default: null }
csi-expander status:
  arguments: ''
  commands: []
  flags:
    '--namespace': { short: '-n', takesValue: true, default: null }
    '--all-namespaces': { short: '-A', takesValue: false, default: null }
    '--kubeconfig': { takesValue: true, default: null }
    '--context': { takesValue: true, default: null }
    '--output': { short: '-o', takesValue: true, default: null, choices: [json] }
    '--help': { short: '-h', takesValue: false, default: null }
