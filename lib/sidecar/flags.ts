// The command line of external-resizer 2.2, and what each flag means to us.
import { COMPONENT_FLAGS } from '../util/go-flags.ts';
import {
  DECIMAL,
  DURATION,
  INTEGER,
  LISTEN_ADDRESS,
  POSITIVE_DURATION,
  SWITCH,
  TEXT,
  flag,
  ignoredFlag,
  narrowed,
  splitFlag,
  type Kind,
} from '../util/go-flags.ts';

export const DEFAULT_SOCKET = '/run/csi/socket';

/** A list such as `a=1,b=2`. Repeats of the flag add to it. */
function pairs<T>(separator: string, valueKind: Kind<T>, expected: string): Kind<Record<string, T>> {
  return {
    placeholder: 'list',
    expected,
    merge: (earlier, later) => ({ ...earlier, ...later }),
    read(text) {
      const entries: [string, T][] = [];
      for (const item of text.split(',').filter(Boolean)) {
        const [key, written, ...extra] = item.split(separator).map((part) => part.trim());
        const value = written === undefined ? undefined : valueKind.read(written);
        if (!key || value === undefined || extra.length > 0) return undefined;
        entries.push([key, value]);
      }
      return Object.fromEntries(entries);
    },
  };
}

const GATES = pairs('=', SWITCH, 'a list such as VolumeAttributesClass=false,Other=true');
const LABELS = pairs(':', TEXT, 'a list such as role:leader,team:storage');
const COUNT = narrowed(INTEGER, 'a whole number from 1 up', (count) => count > 0);

const NOT_THROTTLED = "--workers bounds the requests, and the API server's Retry-After is obeyed";

export const SIDECAR_FLAGS = {
  'csi-address': flag(TEXT, DEFAULT_SOCKET, "the driver's socket"),
  timeout: flag(POSITIVE_DURATION, '10s', 'how long one call to the driver may take'),
  workers: flag(COUNT, '10', 'how many claims are worked on at once'),
  'retry-interval-start': flag(
    POSITIVE_DURATION,
    '1s',
    'the delay before the first retry; it doubles with each failure',
  ),
  'retry-interval-max': flag(POSITIVE_DURATION, '5m', 'the longest delay between retries'),
  'resync-period': flag(DURATION, '10m', 'how often every claim is checked, in addition to the watch'),
  'handle-volume-inuse-error': flag(
    SWITCH,
    'true',
    'after FAILED_PRECONDITION on a volume in use, wait until it is free',
  ),
  'extra-modify-metadata': flag(
    SWITCH,
    'false',
    "add the claim's and volume's names to ControllerModifyVolume's parameters",
  ),
  'feature-gates': flag(GATES, '', 'VolumeAttributesClass=false turns modification off; no other gate has an effect'),

  kubeconfig: flag(TEXT, '', 'the cluster (default: KUBECONFIG, the service account, or ~/.kube/config)'),
  master: flag(TEXT, '', "replaces the API server's address"),

  'leader-election': flag(SWITCH, 'false', "work only while holding external-resizer's Lease"),
  'leader-election-namespace': flag(TEXT, '', "where the Lease is (default: POD_NAMESPACE, or the pod's own)"),
  'leader-election-lease-duration': flag(POSITIVE_DURATION, '15s', 'how long the others wait for a silent leader'),
  'leader-election-renew-deadline': flag(POSITIVE_DURATION, '10s', 'how long a leader keeps working without a renewal'),
  'leader-election-retry-period': flag(POSITIVE_DURATION, '5s', 'how often the Lease is renewed'),
  'leader-election-labels': flag(LABELS, '', 'key:value labels that the leader puts on the Lease'),

  'http-endpoint': flag(LISTEN_ADDRESS, '', 'where to serve the metrics and /healthz/leader-election'),
  'metrics-address': flag(LISTEN_ADDRESS, '', 'the older name of --http-endpoint'),
  version: flag(SWITCH, 'false', 'print the version'),

  'kube-api-qps': ignoredFlag(DECIMAL, '5', NOT_THROTTLED),
  'kube-api-burst': ignoredFlag(INTEGER, '10', NOT_THROTTLED),
  ...COMPONENT_FLAGS,
};

/**
 * Whether a command line without a command is meant for external-resizer. Some drivers pass it no arguments at all;
 * what tells that from a person asking for help is `inDriverPod`.
 */
export function isResizerCommandLine([first, ...rest]: string[], inDriverPod: () => boolean): boolean {
  if (first === undefined) return inDriverPod();
  const name = splitFlag(first)?.name;
  return name !== undefined && Object.hasOwn(SIDECAR_FLAGS, name) && !(first === '--version' && rest.length === 0);
}
