// Plain facts about one claim, for the tables.
import { GIBIBYTE as GI } from '../../lib/util/quantity.ts';

export const NOW = Date.parse('2030-01-01T00:00:00Z');
export const CONNECTED = {
  kind: 'Connected',
  advertised: 'Online',
  expands: 'Controller',
  modifies: true,
  singleNodeMultiWriter: false,
};
export const OFFLINE = { ...CONNECTED, advertised: 'Offline' };
export const POD = { name: 'db-0', uid: 'u', node: 'a', claims: ['data'], ephemeralClaims: [] };
export const IN_USE = { kind: 'Pods', pods: [POD], losses: [] };
export const FREE = { kind: 'Free', held: [] };

// Written out, and not made by the code under test: claims in clusters carry exactly these, and must stay readable.
export const STORED = {
  lock: ['Lock', '{"token":"t","expires":"2030-01-01T00:02:06Z"}'],
  oldLock: ['Lock', '{"token":"t","expires":"2029-12-31T23:59:59Z"}'],
  refusal: ['RefusedInUse', '{"error":"FAILED_PRECONDITION: attached"}'],
  spent: ['HoldSpent', '{"request":"3221225472","holdAgain":""}'],
  backoff: [
    'Retry',
    '{"reason":"Backoff","message":"m","goal":"3221225472","cause":"INTERNAL","ended":"3221225472","inUse":false,"failures":3,"notBefore":"2030-01-01T00:00:04.000Z"}',
  ],
  backoffInUse: [
    'Retry',
    '{"reason":"Backoff","message":"m","goal":"3221225472","cause":"INTERNAL","inUse":true,"failures":9,"notBefore":"2030-01-01T00:04:00.000Z"}',
  ],
  failedAt8Gi: [
    'Retry',
    '{"reason":"Backoff","message":"m","goal":"8589934592","cause":"INTERNAL","ended":"8589934592","failures":1,"notBefore":"2030-01-01T00:00:01.000Z"}',
  ],
  never: [
    'Retry',
    '{"reason":"Unsupported","message":"m","goal":"3221225472","cause":"UNIMPLEMENTED","failures":1,"notBefore":"never"}',
  ],
  classFailed: [
    'ModifyRetry',
    '{"reason":"Backoff","message":"m","goal":"slow","cause":"INTERNAL","ended":"slow","failures":1,"notBefore":"2030-01-01T00:00:01.000Z"}',
  ],
  damaged: ['Lock', 'someone edited this'],
};

/** A claim of 1Gi raised to 3Gi, on a connected online driver. Each row states only what differs. */
export function facts({
  request = '3Gi',
  allocated,
  phase,
  stored = [] as string[][],
  volume = 1n,
  policy = {},
  spec = {},
  status = {},
  metadata = {},
  conditions: others = [],
  volumeAnnotations,
  ...looks
} = {}) {
  const conditions = stored.map(([type, message]) => ({ type: `csi-expander.dev/${type}`, status: 'True', message }));
  return {
    now: NOW,
    claim: {
      metadata: { name: 'data', namespace: 'shop', uid: 'claim', ...metadata },
      spec: { volumeName: 'pv', resources: { requests: { storage: request } }, ...spec },
      status: {
        phase: 'Bound',
        capacity: { storage: '1Gi' },
        allocatedResources: { storage: allocated },
        allocatedResourceStatuses: { storage: phase },
        conditions: [...conditions, ...others],
        ...status,
      },
    },
    volume: {
      driver: 'csi.test',
      capacity: volume * GI,
      object: { metadata: { name: 'pv', annotations: volumeAnnotations } },
    },
    policy: { mode: 'Auto', deferFor: [], warnings: [], ...policy },
    maxHold: 600_000,
    plugin: {
      spec: { expansion: { maxHold: '10m', timeout: '2m' } },
      status: { phase: 'Healthy', expansionMode: 'Offline' },
    },
    driver: CONNECTED,
    ...looks,
  };
}

export const at = (seconds: number) => new Date(NOW + seconds * 1000).toISOString();
export const marked = (seconds = 30, size = '3Gi') => ({
  metadata: { annotations: { 'csi-expander.dev/next': JSON.stringify({ size, expires: at(seconds) }) } },
});
export const waiting = (reason: string, message = 'm') => ({ type: 'csi-expander.dev/Waiting', reason, message });
export const DELETED = { metadata: { deletionTimestamp: at(0) } };
