// Plain objects for the tables of a rollout's rules. By default: three ready replicas of 1Gi that are to have 2Gi.
import { formatTurn, turnOf } from '../../lib/operation/turns.ts';
import { GIBIBYTE } from '../../lib/util/quantity.ts';

export const GI = GIBIBYTE;
export const NOW = Date.parse('2030-01-01T00:00:00Z');
export const OWNER = 'volumesize/db';
export const OFFLINE = { kind: 'Offline', driver: 'disks', phase: 'Healthy', inUse: true };
export const ONLINE = { kind: 'Online', driver: 'disks', phase: 'Healthy' };
export const ATTENDED = { attended: { readyTimeout: 300_000 } };

export const secondsFromNow = (seconds) => new Date(NOW + seconds * 1000).toISOString();

export function claim({ name = 'data', request = '1Gi', capacity = '1Gi', conditions = [], metadata, ...status } = {}) {
  return {
    metadata: { name, namespace: 'shop', uid: name, ...metadata },
    spec: { volumeName: 'pv', storageClassName: 'disks', resources: { requests: { storage: request } } },
    status: { phase: 'Bound', capacity: { storage: capacity }, conditions, ...status },
  };
}

export const waiting = (reason) => ({ type: 'csi-expander.dev/Waiting', reason, message: `It is ${reason}.` });
export const record = (name, fields, reason = name) => ({
  type: `csi-expander.dev/${name}`,
  reason,
  message: JSON.stringify(fields),
});
export const retry = (cause, reason = 'Backoff', failures = 9) =>
  record('Retry', {
    goal: `${2n * GI}`,
    failures,
    streak: failures,
    cause,
    reason,
    message: cause,
    notBefore: 'never',
  });

export function pod({ name = 'db-0', ready = true, readyFor = 3600, restartCount = 0, ...rest } = {}) {
  const { kind = 'StatefulSet', apiVersion = 'apps/v1', labels, metadata, spec } = rest;
  return {
    metadata: {
      name,
      namespace: 'shop',
      uid: name,
      labels: { 'controller-revision-hash': 'one', ...labels },
      ownerReferences: [{ kind, apiVersion, name: 'db', uid: 'db', controller: true }],
      ...metadata,
    },
    spec: { nodeName: 'a', volumes: [{ name: 'v', persistentVolumeClaim: { claimName: `data-${name}` } }], ...spec },
    status: {
      phase: 'Running',
      conditions: [{ type: 'Ready', status: ready ? 'True' : 'False', lastTransitionTime: secondsFromNow(-readyFor) }],
      containerStatuses: [{ restartCount }],
    },
  };
}

export const DOWN = { ready: false };
export const LEAVING = { metadata: { deletionTimestamp: secondsFromNow(30) } };
export const HELD = {
  ready: false,
  metadata: { uid: 'next' },
  spec: { nodeName: undefined, schedulingGates: [{ name: 'csi-expander.dev/expanding' }] },
};

export function lease(holderIdentity, age = 0) {
  const spec = { holderIdentity, leaseDurationSeconds: 30, renewTime: secondsFromNow(-age) };
  return { metadata: { name: 'csi-expander-turn-statefulset-db' }, spec };
}

/** A numbered key changes that replica: its `claim`, its `pod` (null for none), its `turn`, its `mark`'s seconds left. */
export function facts({
  rollout,
  set: { status, ...spec } = {},
  expansion = OFFLINE,
  each = [],
  count = each.length || 3,
  ...rest
} = {}) {
  const set = {
    metadata: { name: 'db', namespace: 'shop', uid: 'db', generation: 1 },
    spec: { replicas: count, volumeClaimTemplates: [{ metadata: { name: 'data' } }], template: {}, ...spec },
    status: { observedGeneration: 1, currentRevision: 'one', updateRevision: 'one', ...status },
  };
  const replicas = Array.from({ length: count }, (_, ordinal) => {
    const name = `db-${ordinal}`;
    const { claim: claimFields, pod: podFields, turn, mark, ...fields } = rest[ordinal] ?? each[ordinal] ?? {};
    const usual = { owner: OWNER, size: 2n * GI, since: NOW, podUID: name, wasUp: true, marks: true, failures: 0 };
    const annotations = {
      ...claimFields?.metadata?.annotations,
      ...(turn && { 'csi-expander.dev/turn': formatTurn({ ...usual, ...turn }) }),
      ...(mark && { 'csi-expander.dev/next': JSON.stringify({ size: '2Gi', expires: secondsFromNow(mark) }) }),
    };
    const own = claim({ name: `data-${name}`, ...claimFields, metadata: { ...claimFields?.metadata, annotations } });
    const pods = podFields === null ? [] : [pod({ name, ...podFields })];
    return { claim: own, size: 2n * GI, pods, set, expectsPod: true, expansion, turn: turnOf(own), ...fields };
  });
  return {
    rollout: {
      namespace: 'shop',
      target: { kind: 'StatefulSet', name: 'db' },
      owner: OWNER,
      size: 2n * GI,
      ...rollout,
    },
    now: NOW,
    replicas,
    pods: replicas.flatMap(({ pods }) => pods),
    unbound: [],
    scaledDown: [],
    strays: [],
    endangered: [],
    leases: [],
    quotas: [],
    ...rest,
  };
}

/** A move in one line: its kind, what it acts on, and why. */
export function describe(move) {
  const nameOf = ({ metadata }) => metadata.name;
  switch (move.kind) {
    case 'Wait':
      return `Wait ${move.why.reason}: ${move.why.message}`;
    case 'Raise':
      return `Raise ${move.replicas.map(({ claim }) => nameOf(claim)).join(' ')}`;
    case 'Begin':
    case 'Evict':
      return `${move.kind} ${nameOf(move.pod)}`;
    case 'Advance':
      return `Advance ${move.turn.owner} to ${move.turn.phase}${move.raise ? ` and raise to ${move.turn.size / GI}Gi` : ''}`;
    case 'End': {
      const why = move.failed?.why ?? move.event;
      return `${move.failed ? 'Fail' : 'End'} ${nameOf(move.claim)}${why ? ` ${why.reason}: ${why.message}` : ''}`;
    }
    case 'Tidy':
      return `Tidy ${[...move.claims, ...move.leases].map(nameOf).join(' ')}`;
    default:
      return move.kind;
  }
}
