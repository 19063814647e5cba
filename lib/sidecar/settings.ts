import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import { ignoredFlagNotices, type Parsed, type Values } from '../util/go-flags.ts';
import { parseEndpoint, type Endpoint } from '../csi/endpoint.ts';
import { podNamespace } from '../kube/config.ts';
import { printable } from '../util/text.ts';
import { MINUTE } from '../util/duration.ts';
import type { Candidacy } from './election.ts';
import { SIDECAR_FLAGS } from './flags.ts';

export interface SidecarSettings {
  endpoint: Endpoint;
  timeout: number;
  workers: number;
  retry: { start: number; max: number };
  sweepInterval: number;
  retriesWhileInUse: boolean;
  modifies: boolean;
  extraModifyMetadata: boolean;
  /** The Lease's name follows from the driver's. */
  election?: Omit<Candidacy, 'lease'> & { namespace: string };
  http?: { host?: string; port: number; metricsPath: string };
  /** What was asked for and will not happen, to be logged once. */
  notices: string[];
}

const MODIFY_GATE = 'VolumeAttributesClass';
const ALWAYS_ON_GATES = ['AnnotateFsResize', 'RecoverVolumeExpansionFailure', 'ReleaseLeaderElectionOnExit'];
/** For `--resync-period=0`. Only the sweep recovers from a missed change, so it cannot be turned off. */
const DEFAULT_SWEEP_INTERVAL = 10 * MINUTE;

/** Checks the flags against each other, and turns them into what the sidecar needs. */
export function settingsFrom(parsed: Parsed<typeof SIDECAR_FLAGS>, env: NodeJS.ProcessEnv): SidecarSettings {
  const flags = parsed.values;
  const endpoint = parseEndpoint(flags['csi-address']);
  if (endpoint?.kind !== 'unix') {
    throw new Error(
      `--csi-address cannot be "${printable(flags['csi-address'], 80)}": give the path of the driver's socket, such as /csi/csi.sock`,
    );
  }
  if (flags['http-endpoint'] && flags['metrics-address'])
    throw new Error('--http-endpoint and --metrics-address are two names for one setting: keep --http-endpoint');
  const listener = flags['http-endpoint'] ?? flags['metrics-address'];

  return {
    endpoint,
    timeout: flags.timeout,
    workers: flags.workers,
    retry: { start: flags['retry-interval-start'], max: flags['retry-interval-max'] },
    sweepInterval: flags['resync-period'] > 0 ? flags['resync-period'] : DEFAULT_SWEEP_INTERVAL,
    retriesWhileInUse: !flags['handle-volume-inuse-error'],
    modifies: flags['feature-gates'][MODIFY_GATE] ?? true,
    extraModifyMetadata: flags['extra-modify-metadata'],
    election: flags['leader-election'] ? electionFrom(flags, env) : undefined,
    http: listener ? { ...listener, metricsPath: flags['metrics-path'] } : undefined,
    notices: [...ignoredFlagNotices(SIDECAR_FLAGS, parsed), ...gateNotices(flags['feature-gates'])],
  };
}

function electionFrom(flags: Values<typeof SIDECAR_FLAGS>, env: NodeJS.ProcessEnv): SidecarSettings['election'] {
  const leaseDuration = flags['leader-election-lease-duration'];
  const renewDeadline = flags['leader-election-renew-deadline'];
  const retryPeriod = flags['leader-election-retry-period'];
  if (leaseDuration <= renewDeadline) {
    throw new Error(
      '--leader-election-lease-duration must be longer than --leader-election-renew-deadline, or two replicas could lead at once',
    );
  }
  if (renewDeadline <= retryPeriod) {
    throw new Error(
      '--leader-election-renew-deadline must be longer than --leader-election-retry-period, or no renewal would come in time',
    );
  }
  return {
    // external-resizer's order. It ignores the kubeconfig's namespace, so we do too, or we would use another Lease.
    namespace: flags['leader-election-namespace'] || podNamespace(env),
    // Pods on the host's network share its name, and would each take the Lease for their own.
    identity: `${hostname()}_${randomUUID()}`,
    labels: flags['leader-election-labels'],
    leaseDuration,
    renewDeadline,
    retryPeriod,
  };
}

function gateNotices(gates: Record<string, boolean>): string[] {
  return Object.keys(gates)
    .filter((gate) => gate !== MODIFY_GATE)
    .map((gate) => {
      const why = ALWAYS_ON_GATES.includes(gate) ? 'that behaviour is always on' : 'there is no such feature';
      return `the feature gate ${printable(gate, 80)} does nothing here: ${why}`;
    });
}
