// The bridge's command line, which includes all of livenessprobe's.
import { COMPONENT_FLAGS } from '../util/go-flags.ts';
import {
  flag,
  INTEGER,
  LISTEN_ADDRESS,
  narrowed,
  POSITIVE_DURATION,
  SWITCH,
  TEXT,
  type Kind,
  type Values,
} from '../util/go-flags.ts';
import { parseEndpoint } from '../csi/endpoint.ts';
import type { CertificateFiles } from '../http/certificate.ts';
import type { Listener } from '../http/server.ts';

export interface BridgeSettings {
  socketPath: string;
  grpc: Listener;
  /** Absent only with --insecure. */
  tls?: Required<CertificateFiles>;
  health: Listener;
  metrics?: Listener;
  metricsPath: string;
  probeTimeout: number;
  exitOnConnectionLoss: boolean;
}

const DEFAULT_HEALTH_PORT = 9808;
const PORT = narrowed(INTEGER, 'a port, such as 9810', (port) => port >= 0 && port <= 65535);
const SOCKET: Kind<string> = {
  placeholder: 'path',
  expected: "the driver's unix socket, such as /csi/csi.sock",
  read(text) {
    const endpoint = parseEndpoint(text);
    return endpoint?.kind === 'unix' ? endpoint.path : undefined;
  },
};

export const BRIDGE_FLAGS = {
  'csi-address': flag(SOCKET, '/run/csi/socket', "the driver's socket"),
  port: flag(PORT, '9810', "the port on which to serve the driver's gRPC API"),
  'bind-address': flag(TEXT, '', 'the interface of --port and --health-port (default: all)'),
  'tls-cert-file': flag(TEXT, '', "the bridge's certificate, which must name the driver"),
  'tls-private-key-file': flag(TEXT, '', "the private key of the bridge's certificate"),
  'client-ca-file': flag(TEXT, '', 'the certificate authority that must have signed client certificates'),
  insecure: flag(SWITCH, 'false', 'serve plain TCP, to anyone who can reach the port'),
  'exit-on-connection-loss': flag(SWITCH, 'false', 'exit with code 1 when the connection to the driver is lost'),

  'probe-timeout': flag(POSITIVE_DURATION, '3s', 'how long /healthz waits for the driver'),
  'health-port': flag(PORT, `${DEFAULT_HEALTH_PORT}`, 'the port for /healthz, /readyz and the metrics'),
  'http-endpoint': flag(LISTEN_ADDRESS, '', 'a host:port to use instead of --health-port'),
  'metrics-address': flag(LISTEN_ADDRESS, '', 'a second address for the metrics'),
  ...COMPONENT_FLAGS,
};

export function bridgeSettings(values: Values<typeof BRIDGE_FLAGS>): BridgeSettings {
  const { 'http-endpoint': httpEndpoint, 'metrics-address': metrics, 'health-port': healthPort } = values;
  if (httpEndpoint && healthPort !== DEFAULT_HEALTH_PORT)
    throw new Error('give either --health-port or --http-endpoint, not both');
  if (httpEndpoint && metrics) throw new Error('give either --metrics-address or --http-endpoint, not both');
  const host = values['bind-address'] || undefined;
  return {
    socketPath: values['csi-address'],
    grpc: { host, port: values.port },
    tls: tlsFiles(values),
    health: httpEndpoint ?? { host, port: healthPort },
    metrics: metrics ?? undefined,
    metricsPath: values['metrics-path'],
    probeTimeout: values['probe-timeout'],
    exitOnConnectionLoss: values['exit-on-connection-loss'],
  };
}

function tlsFiles(values: Values<typeof BRIDGE_FLAGS>): BridgeSettings['tls'] {
  const names = ['tls-cert-file', 'tls-private-key-file', 'client-ca-file'] as const;
  const missing = names.filter((name) => !values[name]).map((name) => `--${name}`);
  if (values.insecure) {
    if (missing.length < names.length)
      throw new Error('--insecure turns TLS off: remove either it or the certificate flags');
    return undefined;
  }
  if (missing.length > 0) {
    throw new Error(
      `mutual TLS needs ${missing.join(', ')}: "csi-expander certs --bridge NAMESPACE/DRIVER" creates the files, and --insecure serves plain TCP instead`,
    );
  }
  return {
    certFile: values['tls-cert-file'],
    keyFile: values['tls-private-key-file'],
    caFile: values['client-ca-file'],
  };
}
