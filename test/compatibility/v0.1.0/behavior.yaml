# Written by record.ts from release 0.1.0. Do not edit it.
commands:
  explain free:
    code: 0
    json:
      namespace: shop
      name: free
      capacity: 1Gi
      request: 1Gi
      driver: shop.csi.test
      mode: Offline
      state: Ready
      canGrowNow: true
      message: string
      warnings: []
  explain busy:
    code: 0
    json:
      namespace: shop
      name: busy
      capacity: 1Gi
      request: 1Gi
      driver: shop.csi.test
      mode: Offline
      state: InUse
      canGrowNow: false
      message: string
      noHold: string
      warnings: []
  explain deferred:
    code: 0
    json:
      namespace: shop
      name: deferred
      capacity: 1Gi
      request: 2Gi
      driver: shop.csi.test
      mode: Offline
      state: InUse
      canGrowNow: false
      message: string
      noHold: string
      warnings: []
  explain unbound:
    code: 0
    json:
      namespace: shop
      name: unbound
      capacity: '0'
      request: 1Gi
      state: Unbound
      canGrowNow: false
      message: string
      warnings: []
  explain unmanaged:
    code: 0
    json:
      namespace: shop
      name: unmanaged
      capacity: 1Gi
      request: 1Gi
      state: Unmanaged
      canGrowNow: null
      message: string
      warnings: []
  explain fixed:
    code: 0
    json:
      namespace: shop
      name: fixed
      capacity: 1Gi
      request: 1Gi
      driver: shop.csi.test
      mode: Offline
      state: NotExpandable
      canGrowNow: false
      message: string
      warnings: []
  explain missing:
    code: 1
    json: null
  explain pvc/crossing 2Gi:
    code: 0
    json:
      namespace: shop
      name: crossing
      capacity: 1Gi
      request: 1Gi
      driver: shop.csi.test
      mode: Online
      offlineWhenCrossing: 4Gi
      state: Ready
      canGrowNow: true
      message: string
      warnings: []
  explain pvc/crossing 5Gi:
    code: 0
    json:
      namespace: shop
      name: crossing
      capacity: 1Gi
      request: 1Gi
      driver: shop.csi.test
      mode: Offline
      state: InUse
      canGrowNow: false
      message: string
      noHold: string
      warnings: []
  status -A:
    code: 0
    json:
      items:
        [
          {
            namespace: shop,
            name: deferred,
            capacity: 1Gi,
            request: 2Gi,
            state: InUse,
            canGrowNow: false,
            message: string,
            heldPods: [],
          },
          {
            namespace: shop,
            name: held,
            capacity: 1Gi,
            request: 2Gi,
            state: Attached,
            canGrowNow: false,
            message: string,
            heldPods: [held],
          },
        ]
  check:
    code: 0
    json:
      passed: true
      findings:
        [
          { result: ok, about: validating webhook, message: string },
          { result: ok, about: hold webhook, message: string },
          { result: ok, about: driver shop.csi.test, message: string },
          { result: ok, about: caBundle of the ValidatingWebhookConfiguration, message: string },
          { result: ok, about: caBundle of the MutatingWebhookConfiguration, message: string },
          { result: warning, about: claim shop/deferred, message: string },
        ]
  release --all --dry-run:
    code: 0
    json:
      items: [{ namespace: shop, name: held, released: true }]
      dryRun: true
  resize statefulset/db 2Gi --dry-run:
    code: 0
    json:
      target: statefulset/db
      size: 2Gi
      steps:
        [
          { claim: data-db-1, capacity: 1Gi, way: Evict, pod: db-1 },
          { claim: data-db-0, capacity: 1Gi, way: Evict, pod: db-0 },
        ]
      warnings: []
      dryRun: true
  resize pvc/crossing +1G --dry-run:
    code: 0
    json:
      target: pvc/crossing
      size: '2073741824'
      steps: [{ claim: crossing, capacity: 1Gi, way: Online, pod: crossing }]
      warnings: [string]
      dryRun: true
  resize pvc/busy 2Gi --yes:
    code: 1
    json: null
  release held busy:
    code: 0
    json:
      items: [{ namespace: shop, name: held, released: true }, { namespace: shop, name: busy, released: false }]
      dryRun: false
  resize pvc/free 2Gi --yes:
    code: 0
    json:
      target: pvc/free
      size: 2Gi
      steps: [{ claim: free, capacity: 1Gi, way: Free }]
      warnings: []
      dryRun: false
      whatIsLeft: [string]
  resize, interrupted:
    SIGINT: 130
    SIGTERM: 143
run:
  routes:
    GET /healthz: 200
    GET /readyz: 200
    POST /validate: 400
    POST /mutate: 400
  metrics:
    csi_expander_driver_calls_total:
      type: counter
      series:
        [
          code=OK driver=DRIVER method=ControllerExpandVolume,
          code=OK driver=DRIVER method=ControllerGetCapabilities,
          code=OK driver=DRIVER method=GetPluginCapabilities,
          code=OK driver=DRIVER method=GetPluginInfo,
          code=OK driver=DRIVER method=Probe,
        ]
    csi_expander_driver_call_duration_seconds:
      type: histogram
      buckets: ['0.01', '0.1', '0.5', '1', '2.5', '5', '10', '30', '60', '120', '240', +Inf]
      series:
        [
          driver=DRIVER method=ControllerExpandVolume,
          driver=DRIVER method=ControllerGetCapabilities,
          driver=DRIVER method=GetPluginCapabilities,
          driver=DRIVER method=GetPluginInfo,
          driver=DRIVER method=Probe,
        ]
    csi_expander_holds_lifted_total:
      type: counter
      series: [reason=NothingPending]
    csi_expander_waiting_claims:
      type: gauge
      series:
        [
          reason=Attached,
          reason=AttributesClassMissing,
          reason=Backoff,
          reason=InUse,
          reason=Infeasible,
          reason=InvalidVolume,
          reason=NodeExpansion,
          reason=NotAttached,
          reason=NotMigrated,
          reason=OtherResizer,
          reason=PluginUnavailable,
          reason=SecretForbidden,
          reason=SecretMissing,
          reason=SecretNotOnVolume,
          reason=Unsupported,
        ]
    csi_expander_plugin_healthy:
      type: gauge
      series: [driver=DRIVER]
    csi_expander_admission_verdicts_total:
      type: counter
      series:
        [
          verdict=admitted webhook=mutate,
          verdict=admitted webhook=validate,
          verdict=deferred webhook=validate,
          verdict=denied webhook=validate,
          verdict=held webhook=mutate,
        ]
    process_cpu_seconds_total:
      type: counter
      series: ['']
    process_start_time_seconds:
      type: gauge
      series: ['']
    process_resident_memory_bytes:
      type: gauge
      series: ['']
    nodejs_heap_size_used_bytes:
      type: gauge
      series: ['']
  exitCode: 0
bridge:
  routes:
    GET /healthz: 200
    GET /readyz: 200
  metrics:
    process_cpu_seconds_total:
      type: counter
      series: ['']
    process_start_time_seconds:
      type: gauge
      series: ['']
    process_resident_memory_bytes:
      type: gauge
      series: ['']
    nodejs_heap_size_used_bytes:
      type: gauge
      series: ['']
    csi_expander_bridge_calls_total:
      type: counter
      series:
        [
          code=OK method=ControllerExpandVolume,
          code=OK method=ControllerGetCapabilities,
          code=OK method=GetPluginCapabilities,
          code=OK method=GetPluginInfo,
          code=OK method=Probe,
        ]
    csi_expander_bridge_driver_connected:
      type: gauge
      series: ['']
  exitCode: 0
objects under run:
  denial: 403
  plugin:
    phase: Healthy
    expansionMode: Offline
    healthyInstances: 1/1
    conditions:
      - OtherResizer=False NoLiveLease
      - Ready=True Healthy
  deferred claim:
    conditions:
      - csi-expander.dev/Waiting=True InUse
    events:
      - Warning InUse
  grown claim:
    capacity:
      storage: 2Gi
    events:
      - Normal Resizing
      - Normal VolumeResizeSuccessful
      - Warning Attached
  pod:
    held: '{"app":"db","csi-expander.dev/held":"true"} example.com/other,csi-expander.dev/expanding'
    lifted: '{"app":"db"} example.com/other'
    events:
      - Normal HeldForExpansion
      - Normal HoldLifted
serve admit:
  routes:
    GET /healthz: 200
    GET /readyz: 200
    POST /validate: 400
    POST /mutate: 400
  metrics:
    csi_expander_holds_lifted_total:
      type: counter
      series: []
    csi_expander_admission_verdicts_total:
      type: counter
      series: [verdict=deferred webhook=validate, verdict=denied webhook=validate, verdict=held webhook=mutate]
    process_cpu_seconds_total:
      type: counter
      series: ['']
    process_start_time_seconds:
      type: gauge
      series: ['']
    process_resident_memory_bytes:
      type: gauge
      series: ['']
    nodejs_heap_size_used_bytes:
      type: gauge
      series: ['']
  exitCode: 0
serve expand:
  events:
    ping: 204
    binary: 204
    structured reference: 204
  routes:
    GET /healthz: 200
    GET /readyz: 200
    POST /: 400
  metrics:
    csi_expander_driver_calls_total:
      type: counter
      series:
        [
          code=OK driver=DRIVER method=ControllerExpandVolume,
          code=OK driver=DRIVER method=ControllerGetCapabilities,
          code=OK driver=DRIVER method=GetPluginCapabilities,
          code=OK driver=DRIVER method=GetPluginInfo,
        ]
    csi_expander_driver_call_duration_seconds:
      type: histogram
      buckets: ['0.01', '0.1', '0.5', '1', '2.5', '5', '10', '30', '60', '120', '240', +Inf]
      series:
        [
          driver=DRIVER method=ControllerExpandVolume,
          driver=DRIVER method=ControllerGetCapabilities,
          driver=DRIVER method=GetPluginCapabilities,
          driver=DRIVER method=GetPluginInfo,
        ]
    csi_expander_holds_lifted_total:
      type: counter
      series: [reason=NothingPending]
    csi_expander_waiting_claims:
      type: gauge
      series:
        [
          reason=Attached,
          reason=AttributesClassMissing,
          reason=Backoff,
          reason=InUse,
          reason=Infeasible,
          reason=InvalidVolume,
          reason=NodeExpansion,
          reason=NotAttached,
          reason=NotMigrated,
          reason=OtherResizer,
          reason=PluginUnavailable,
          reason=SecretForbidden,
          reason=SecretMissing,
          reason=SecretNotOnVolume,
          reason=Unsupported,
        ]
    process_cpu_seconds_total:
      type: counter
      series: ['']
    process_start_time_seconds:
      type: gauge
      series: ['']
    process_resident_memory_bytes:
      type: gauge
      series: ['']
    nodejs_heap_size_used_bytes:
      type: gauge
      series: ['']
  exitCode: 0
serve health:
  events:
    ping: 204
    binary: 204
    structured reference: 204
  routes:
    GET /healthz: 200
    GET /readyz: 200
    POST /: 400
  metrics:
    csi_expander_driver_calls_total:
      type: counter
      series:
        [
          code=OK driver=DRIVER method=GetPluginCapabilities,
          code=OK driver=DRIVER method=GetPluginInfo,
          code=OK driver=DRIVER method=Probe,
        ]
    csi_expander_driver_call_duration_seconds:
      type: histogram
      buckets: ['0.01', '0.1', '0.5', '1', '2.5', '5', '10', '30', '60', '120', '240', +Inf]
      series:
        [driver=DRIVER method=GetPluginCapabilities, driver=DRIVER method=GetPluginInfo, driver=DRIVER method=Probe]
    csi_expander_plugin_healthy:
      type: gauge
      series: [driver=DRIVER]
    process_cpu_seconds_total:
      type: counter
      series: ['']
    process_start_time_seconds:
      type: gauge
      series: ['']
    process_resident_memory_bytes:
      type: gauge
      series: ['']
    nodejs_heap_size_used_bytes:
      type: gauge
      series: ['']
  exitCode: 0
objects under the functions:
  denial: 403
  plugin:
    phase: Healthy
    expansionMode: Offline
    healthyInstances: 1/1
    conditions:
      - OtherResizer=False NoLiveLease
      - Ready=True Healthy
  deferred claim:
    conditions:
      - csi-expander.dev/Waiting=True InUse
    events:
      - Warning InUse
  grown claim:
    capacity:
      storage: 2Gi
    events:
      - Normal Resizing
      - Normal VolumeResizeSuccessful
      - Warning Attached
  pod:
    held: '{"app":"db","csi-expander.dev/held":"true"} example.com/other,csi-expander.dev/expanding'
    lifted: '{"app":"db"} example.com/other'
    events:
      - Normal HeldForExpansion
      - Normal HoldLifted
sidecar:
  leases:
    - external-resizer-sidecar-csi-test
  routes:
    GET /healthz/leader-election: 200
  metrics:
    process_start_time_seconds:
      type: gauge
      series: ['']
    leader_election_master_status:
      type: gauge
      series: [name=]
    csi_sidecar_operations_seconds:
      type: histogram
      buckets: ['0.1', '0.25', '0.5', '1', '2.5', '5', '10', '15', '25', '50', '120', '300', '600', +Inf]
      series:
        [
          driver_name=DRIVER grpc_status_code=OK method_name=/csi.v1.Controller/ControllerExpandVolume,
          driver_name=DRIVER grpc_status_code=OK method_name=/csi.v1.Controller/ControllerGetCapabilities,
          driver_name=DRIVER grpc_status_code=OK method_name=/csi.v1.Identity/GetPluginCapabilities,
          driver_name=DRIVER grpc_status_code=OK method_name=/csi.v1.Identity/GetPluginInfo,
          driver_name=DRIVER grpc_status_code=OK method_name=/csi.v1.Identity/Probe,
        ]
    csi_expander_waiting_claims:
      type: gauge
      series:
        [
          reason=Attached,
          reason=AttributesClassMissing,
          reason=Backoff,
          reason=InUse,
          reason=Infeasible,
          reason=InvalidVolume,
          reason=NodeExpansion,
          reason=NotAttached,
          reason=NotMigrated,
          reason=OtherResizer,
          reason=PluginUnavailable,
          reason=SecretForbidden,
          reason=SecretMissing,
          reason=SecretNotOnVolume,
          reason=Unsupported,
        ]
  exitCode: 0
