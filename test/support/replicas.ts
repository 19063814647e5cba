// Plain objects for the tables of a rollout's rules. By default: three ready replicas of 1Gi that are to have 2Gi.
import { GIBIBYTE } from '../../lib/util/quantity.ts';
import { RESTART_STEPS } from '../../lib/volume/rollout/operations.ts';
import { nameOf, rolloutOf } from '../../lib/volume/rollout/rollout.ts';
import { Snapshot } from '../../lib/volume/rollout/snapshot.ts';
import { plan, planUninspected } from '../../lib/volumesize/planner.ts';

export const GI = GIBIBYTE;
export const NOW = Date.parse('2030-01-01T00:00:00Z');
export const OFFLINE = {
  kind: 'Offline',
  driver: 'disks',
  phase: 'Healthy',
  inUse: true,
  maxRestarts: 5,
  maxHold: '10m',
};
export const ONLINE = { kind: 'Online', driver: 'disks', phase: 'Healthy' };
export const DB = { kind: 'StatefulSet', name: 'db' };
export const SELECTOR = { kind: 'PersistentVolumeClaim', selector: {} };
/** It opens an hour from now. */
export const CLOSED = { restarts: { window: { schedule: '0 1 * * *', duration: '1h' } } };
export const GROWN = { request: '2Gi', capacity: '2Gi' };
export const ON_NODE = { request: '2Gi', allocatedResourceStatuses: { storage: 'NodeResizePending' } };
export const OUR_RAISE = { managedFields: [{ manager: 'csi-expander', fieldsV1: { 'f:spec': {} } }] };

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

export const CONTAINER = { name: 'db', image: 'db:1', readinessProbe: {} };

export function pod({ name = 'db-0', ready = true, readyFor = 3600, restartCount = 0, ...rest } = {}) {
  const { kind = 'StatefulSet', apiVersion = 'apps/v1', labels, metadata, spec, status } = rest;
  return {
    metadata: {
      name,
      namespace: 'shop',
      uid: name,
      labels: { 'controller-revision-hash': 'one', ...labels },
      ownerReferences: [{ kind, apiVersion, name: 'db', uid: 'db', controller: true }],
      ...metadata,
    },
    spec: {
      nodeName: 'a',
      containers: [CONTAINER],
      volumes: [{ name: 'v', persistentVolumeClaim: { claimName: `data-${name}` } }],
      ...spec,
    },
    status: {
      phase: 'Running',
      conditions: [{ type: 'Ready', status: ready ? 'True' : 'False', lastTransitionTime: secondsFromNow(-readyFor) }],
      containerStatuses: [{ name: 'db', restartCount, state: { running: { startedAt: secondsFromNow(-7200) } } }],
      ...status,
    },
  };
}

export const LEADER = { pod: { labels: { role: 'primary' } } };
export const DOWN = { ready: false };
export const UNREADY = { ready: false, readyFor: 5 };
export const CRASHING = { name: 'db', restartCount: 3, state: { waiting: { reason: 'CrashLoopBackOff' } } };
export const CRASHED = { ...UNREADY, status: { containerStatuses: [CRASHING] } };
export const LEAVING = { metadata: { deletionTimestamp: secondsFromNow(30) } };
export const HELD = {
  ready: false,
  metadata: { uid: 'next' },
  spec: { nodeName: undefined, schedulingGates: [{ name: 'csi-expander.dev/expanding' }] },
};

export function volumeSize(name, spec, metadata = {}, status?) {
  return { metadata: { name, namespace: 'shop', generation: 1, ...metadata }, spec: { target: DB, ...spec }, status };
}

/** A VolumeSize's status. */
export const leaderHasWaited = (seconds) => ({
  conditions: [{ type: 'Ready', status: 'False', reason: 'LeaderLast', lastTransitionTime: secondsFromNow(-seconds) }],
});

export const GENERATED = { labels: { 'csi-expander.dev/for-wish': 'true' } };

/** What `resize` has agreed to, with `fields` for each claim. */
export function approval({ count = 3, fields = {}, ...rest } = {}) {
  const claims = Array.from({ length: count }, (_, at) => {
    const name = `data-db-${at}`;
    return { name, uid: name, podUID: `db-${at}`, mayEvict: true, ...fields };
  });
  return { approval: { claims, ...rest } };
}

/** The restart of pod db-2, which has just begun. With another phase it has ended, and has cleaned up. */
export function operation({ name = 'op', size = '2Gi', claims = ['data-db-2'], spec, metadata, ...status } = {}) {
  const finalizers = (status.phase ?? 'Running') === 'Running' ? ['csi-expander.dev/restart'] : [];
  return {
    metadata: { name, namespace: 'shop', uid: name, resourceVersion: '1', finalizers, ...metadata },
    spec: {
      workload: 'statefulset/db',
      requestedBy: { source: 'VolumeSize', volumeSize: 'db' },
      pod: { name: 'db-2', uid: 'db-2', wasUp: true, readyTimeout: '5m' },
      claims: claims.map((each) => ({ name: each, uid: each, from: '1Gi', size })),
      steps: [...RESTART_STEPS],
      leases: [{ name: 'csi-expander-turn-statefulset-db' }],
      ...spec,
    },
    status: { phase: 'Running', startTime: secondsFromNow(0), ...status },
  };
}

export const snapshotOf = (objects) =>
  new Snapshot('shop', {
    volumeSizes: [],
    operations: [],
    pods: [],
    claims: [],
    sets: [],
    deployments: [],
    ...objects,
  });

/**
 * The inspected rollout of VolumeSize "db", whose spec has `spec`. A numbered key changes that replica: its `claim`, its
 * `pod` (null for none), its `expansion`, and `wal` gives it a second claim. A `set` of null leaves that out.
 */
export function rollout({ spec, metadata, status, set: setFields = {}, expansion = OFFLINE, each = [], ...rest } = {}) {
  const { count = each.length || 3, others = [], claims: more = [], operations = [], quotas, holdsAreOff } = rest;
  const { status: setStatus, ...setSpec } = setFields ?? {};
  const ofReplicas = Array.from({ length: count }, (_, ordinal) => rest[ordinal] ?? each[ordinal] ?? {});
  const templates = ofReplicas.some(({ wal }) => wal) ? ['data', 'wal'] : ['data'];
  const volumeClaimTemplates = templates.map((name) => ({ metadata: { name } }));
  const set = {
    metadata: { name: 'db', namespace: 'shop', uid: 'db', generation: 1 },
    spec: { replicas: count, volumeClaimTemplates, template: { spec: { containers: [CONTAINER] } }, ...setSpec },
    status: { observedGeneration: 1, currentRevision: 'one', updateRevision: 'one', ...setStatus },
  };
  const [claims, pods, expansions] = [[...more], [], new Map()];
  for (const [ordinal, { claim: data = {}, wal, pod: podFields, ...replica }] of ofReplicas.entries()) {
    const name = `db-${ordinal}`;
    const own = [claim({ name: `data-${name}`, ...data }), ...(wal ? [claim({ name: `wal-${name}`, ...wal })] : [])];
    const volumes = own.map(({ metadata }) => ({ name: 'v', persistentVolumeClaim: { claimName: metadata.name } }));
    claims.push(...own);
    expansions.set(own[0].metadata.name, replica.expansion).set(`wal-${name}`, replica.walExpansion);
    if (podFields !== null) pods.push(pod({ name, ...podFields, spec: { volumes, ...podFields?.spec } }));
  }
  const own = volumeSize('db', { target: { ...DB, template: 'data' }, size: '2Gi', ...spec }, metadata, status);
  const objects = { volumeSizes: [own, ...others], operations, pods, claims, sets: setFields ? [set] : [] };
  const read = rolloutOf(own, snapshotOf(objects), NOW);
  for (const replica of [...read.replicas, ...read.siblings])
    replica.expansion = expansions.get(nameOf(replica)) ?? expansion;
  return { ...read, quotas, holdsAreOff };
}

/** The VolumeSize of each pod's second claim. */
export const walSize = (spec = {}) => volumeSize('wal', { target: { ...DB, template: 'wal' }, size: '2Gi', ...spec });

export const actionFor = (read) => planUninspected(read) ?? plan(read);

/** The planner's action in one line: its kind, and what it acts on or why it waits. */
export function describe({ kind, why, pod: chosen, replicas = [], siblings = [] }) {
  const subjects = chosen
    ? [chosen.metadata.name, ...[...replicas.slice(1), ...siblings].map(nameOf)]
    : replicas.map(nameOf);
  return [kind, why?.reason ?? [], subjects].flat().join(' ');
}
