import test from 'ava';
import fc from 'fast-check';
import { decideNext } from '../../../../lib/volumesize/planner.ts';
import { SETTINGS } from '../../../support/properties.ts';
import { ATTENDED, claim, describe, DOWN, facts, GI, LEAVING, lease, NOW } from '../../../support/replicas.ts';
import { OFFLINE, ONLINE, record, retry, secondsFromNow, waiting } from '../../../support/replicas.ts';

const GROWN = { claim: { request: '2Gi', capacity: '2Gi' } };
const RAISED = { request: '2Gi' };
const ON_NODE = { ...RAISED, allocatedResourceStatuses: { storage: 'NodeResizePending' } };
const FREE = { pod: null, expansion: { ...OFFLINE, inUse: false } };
const LEADER = { pod: { labels: { role: 'primary' } } };
const CLOSED = { window: { opensAt: () => NOW + 3600_000 } };
const GUARD_ONLY = { ...OFFLINE, guardOnly: true };
const REFUSED = { ...RAISED, conditions: [{ type: 'ControllerResizeError', message: 'code = FailedPrecondition' }] };
const STRIMZI = { kind: 'StrimziPodSet' };
const NEW_REVISION = { status: { updateRevision: 'two' } };
const SELECTOR = { target: { kind: 'PersistentVolumeClaim', selector: {} } };
const failed = (fields) => ({ phase: 'Failed', why: { reason: 'GrowthFailed', message: 'It failed.', ...fields } });
const approved = (fields) => ({
  attended: { approved: new Map([['data-db-0', { mayEvict: false, failures: 0, ...fields }]]) },
});
const quota = (limit, hard, spec) => ({
  quotas: [{ metadata: { name: 'q' }, spec, status: { hard: { [limit]: hard }, used: { [limit]: '3Gi' } } }],
});

const ROWS = {
  'the highest ready replica goes first': [{}, /^Begin db-2$/],
  'all have grown': [{ 0: GROWN, 1: GROWN, 2: GROWN }, /^Done$/],
  'a claim has yet to be bound': [{ count: 1, 0: GROWN, unbound: ['data-db-1'] }, /^Wait Unbound/],
  'the leader goes last': [{ 2: LEADER }, /^Begin db-1$/],
  'the leader goes when it alone is left': [{ 0: GROWN, 1: GROWN, 2: LEADER }, /^Begin db-2$/],
  'restarts.last replaces the usual labels': [
    { rollout: { last: { matchLabels: { boss: 'yes' } } }, 1: LEADER, 2: { pod: { labels: { boss: 'yes' } } } },
    /^Begin db-1$/,
  ],
  'a replica that is down goes first, and needs no window': [{ rollout: CLOSED, 1: { pod: DOWN } }, /^Begin db-1$/],
  'a ready replica needs the window': [{ rollout: CLOSED }, /^Wait WindowClosed.*2030-01-01T01:00:00Z/],
  'a grown replica is down': [{ 2: { ...GROWN, pod: DOWN } }, /^Wait PeerDown.*pod db-2, which is not ready: db-1/],
  'a grown replica has no pod': [{ 2: { ...GROWN, pod: null } }, /^Wait PeerDown.*db-2, which does not exist/],
  'the set wants two billion replicas': [{ set: { replicas: 2e9 } }, /^Wait PeerDown.*db-3, which does not exist/],
  'a peer is between two crashes': [{ 2: { ...GROWN, pod: { restartCount: 9, readyFor: 2 } } }, /^Wait PeerDown/],
  'a peer has yet to reach minReadySeconds': [
    { set: { minReadySeconds: 5 }, 2: { ...GROWN, pod: { readyFor: 2 } } },
    /^Wait PeerDown/,
  ],
  'a peer has yet to settle': [
    { rollout: { settle: 30_000 }, 2: { ...GROWN, pod: { readyFor: 29 } } },
    /^Wait Settling/,
  ],
  'a peer has settled': [{ rollout: { settle: 30_000 }, 2: { ...GROWN, pod: { readyFor: 31 } } }, /^Begin db-1$/],
  'an unready pod would not be made again': [
    { 0: { ...GROWN, pod: DOWN }, 1: { pod: DOWN } },
    /^Wait OrderedReady.*Parallel/,
  ],
  'under Parallel it would': [
    { set: { podManagementPolicy: 'Parallel' }, 0: { ...GROWN, pod: DOWN }, 1: { pod: DOWN } },
    /^Begin db-1$/,
  ],
  "an operator's claim has no pod": [
    {
      rollout: SELECTOR,
      count: 2,
      0: { set: undefined },
      1: {
        claim: { ...GROWN.claim, metadata: { ownerReferences: [{ controller: true }] } },
        pod: null,
        set: undefined,
        expectsPod: false,
      },
    },
    /^Wait PeerDown.*the pod of claim data-db-1, which does not exist/,
  ],
  'a rolling update has pods left': [{ set: NEW_REVISION }, /^Wait UpdateInProgress/],
  'the set has yet to see its new spec': [{ set: { status: { observedGeneration: 0 } } }, /^Wait UpdateInProgress/],
  'a partition keeps the pods as they are': [
    { set: { ...NEW_REVISION, updateStrategy: { rollingUpdate: { partition: 3 } } } },
    /^Begin db-2$/,
  ],
  'under OnDelete the pod would change': [
    { set: { ...NEW_REVISION, updateStrategy: { type: 'OnDelete' } } },
    /^Wait RevisionWouldChange/,
  ],
  'a person may accept that': [
    { rollout: ATTENDED, set: { ...NEW_REVISION, updateStrategy: { type: 'OnDelete' } } },
    /^Begin db-2$/,
  ],
  'an unready pod would change too': [{ set: NEW_REVISION, 0: { pod: DOWN } }, /^Wait RevisionWouldChange/],
  'another turn has the workload': [{ leases: [lease('resize pvc/x 2Gi for claim x')] }, /^Wait AnotherTurn.*pvc\/x/],
  'its Lease has run out': [{ leases: [lease('resize pvc/x 2Gi for claim x', 31)] }, /^Begin db-2$/],
  'it only recommends': [{ rollout: { onlyRecommends: true } }, /^Wait RecommendOnly/],
  'it only recommends, and a claim has a wish': [
    {
      count: 1,
      rollout: { onlyRecommends: true },
      0: { claim: { metadata: { annotations: { 'csi-expander.dev/wanted-size': '2Gi' } } } },
    },
    /^Begin db-0$/,
  ],
  'it is suspended': [{ rollout: { suspend: true }, expansion: ONLINE }, /^Wait Suspended/],

  'online volumes are all raised': [{ expansion: ONLINE, 1: { pod: null } }, /^Raise data-db-0 data-db-1 data-db-2$/],
  'a free volume needs no turn': [{ 1: FREE }, /^Raise data-db-1$/],
  'nor is it raised in the turn of another': [{ 1: FREE, leases: [lease('another')] }, /^Wait AnotherTurn/],
  'one that is still attached is not raised': [{ 1: { pod: null } }, /^Wait Detaching/],
  'nor one whose pod is leaving': [{ 1: { pod: LEAVING } }, /^Wait Stopping/],
  'a pod is long past its grace period': [
    { 1: { pod: { metadata: { deletionTimestamp: secondsFromNow(-600) } } } },
    /^Wait Stopping.*may never end/,
  ],
  'a ready replica waits for one that is growing': [{ 1: { ...FREE, claim: RAISED } }, /^Wait Growing/],
  'one claim that cannot grow stops all': [
    { expansion: ONLINE, 2: { expansion: { kind: 'Unmanaged' } } },
    /^Wait Unmanaged/,
  ],
  'a deleted claim stops all': [
    { endangered: [claim({ name: 'data-db-0', metadata: { deletionTimestamp: 'now' } })] },
    /^Wait WouldLoseData: Do not stop pod db-0/,
  ],
  'the quota has room for two of three': [quota('requests.storage', '5Gi'), /^Wait QuotaExceeded.*3Gi more.*2Gi/],
  'the quota has just room': [quota('requests.storage', '6Gi'), /^Begin/],
  "the class's quota has none": [quota('disks.storageclass.storage.k8s.io/requests.storage', '3Gi'), /^Wait Quota/],
  "another class's quota has none": [quota('tapes.storageclass.storage.k8s.io/requests.storage', '3Gi'), /^Begin/],

  'a turn has failed at this size': [
    { 2: { turn: failed() } },
    /^Wait GrowthFailed: It failed.*annotate pvc data-db-2/,
  ],
  "another VolumeSize's turn has failed, at any size": [
    { 2: { turn: { ...failed(), size: 3n * GI, owner: 'volumesize/other' } } },
    /^Wait GrowthFailed/,
  ],
  'a failed turn has let a pod go that has no node yet': [
    { 2: { ...FREE, turn: failed(), pod: { ...DOWN, spec: { nodeName: undefined } } } },
    /^Wait GrowthFailed/,
  ],
  'after a failed turn the replica is scaled away': [{ 2: { ...FREE, turn: failed() } }, /^Raise data-db-2$/],
  'with a selector, an instance whose claim is unbound is down': [
    { count: 1, rollout: SELECTOR, unbound: ['data-standby'] },
    /^Wait PeerDown.*the pod of claim data-standby/,
  ],
  "the driver's own resizer has failed with another code": [
    {
      expansion: GUARD_ONLY,
      2: { claim: { ...RAISED, conditions: [{ type: 'ControllerResizeError', message: 'Internal' }] } },
    },
    /^Wait ResizerFailed.*Internal.*kubectl expand resize pvc\/data-db-2 2Gi/,
  ],
  'it failed at another size': [{ 2: { turn: { ...failed(), size: 3n * GI } } }, /^Begin db-2$/],
  'it evicted nothing, and its pause is over': [{ 2: { turn: failed({ until: NOW - 1 }) } }, /^Begin db-2$/],
  'the driver keeps failing online': [
    { count: 1, expansion: ONLINE, 0: { claim: { ...RAISED, conditions: [retry('INTERNAL')] } } },
    /^Wait GrowthFailed.*INTERNAL/,
  ],
  'it failed before the plan': [
    {
      count: 1,
      rollout: approved({ failures: 9 }),
      expansion: ONLINE,
      0: { claim: { ...RAISED, conditions: [retry('INTERNAL')] } },
    },
    /^Wait Growing/,
  ],
  'the size was infeasible before the plan': [
    {
      count: 1,
      rollout: approved({ failures: 9 }),
      expansion: ONLINE,
      0: { claim: { ...RAISED, conditions: [retry('OUT_OF_RANGE', 'Infeasible')] } },
    },
    /^Wait GrowthFailed.*OUT_OF_RANGE/,
  ],
  'the kubelet gave up': [
    {
      expansion: ONLINE,
      count: 1,
      0: { claim: { ...RAISED, allocatedResourceStatuses: { storage: 'NodeResizeInfeasible' } } },
    },
    /^Wait GrowthFailed.*file system cannot grow/,
  ],
  'a file system waits under a running pod': [
    { count: 1, 0: { claim: ON_NODE } },
    /^Wait FileSystemPending.*delete pod db-0/,
  ],
  'that pod keeps a deleted claim': [
    {
      count: 1,
      0: { claim: ON_NODE },
      endangered: [claim({ name: 'data-db-0', metadata: { deletionTimestamp: 'now' } })],
    },
    /^Wait FileSystemPending.*Do not stop pod db-0(?!.*kubectl delete)/,
  ],
  'a file system waits for a pod to come': [{ count: 1, 0: { claim: ON_NODE, pod: null } }, /^Wait NoPod/],
  'no pod is to come': [{ count: 1, 0: { claim: ON_NODE, pod: null, expectsPod: false } }, /^Done$/],
  'an eviction was not in the plan': [{ count: 1, rollout: approved() }, /^Wait NotPlanned/],
  'the driver refused an online call': [
    { count: 1, rollout: approved(), 0: { claim: { ...RAISED, conditions: [record('RefusedInUse', {})] } } },
    /^Wait NotPlanned.*must restart after all/,
  ],
  "the driver's own resizer has been refused": [
    { expansion: GUARD_ONLY, 2: { claim: REFUSED } },
    /^Wait ResizerRefused/,
  ],
  'it is known to try again': [
    { rollout: { attended: { resizerRetries: true } }, expansion: GUARD_ONLY, 2: { claim: REFUSED } },
    /^Begin db-2$/,
  ],
  "an operator's pod has its claim raised": [{ count: 1, 0: { pod: STRIMZI } }, /^Raise data-db-0$/],
  'no expander has seen that': [{ count: 1, 0: { pod: STRIMZI, claim: RAISED } }, /^Wait Marking/],
  'one has': [
    { count: 1, 0: { pod: STRIMZI, claim: { ...RAISED, conditions: [waiting('InUse')] } } },
    /^Wait OperatorRestart.*manual-rolling-update/,
  ],
  'raising it would get its own resizer refused': [
    { count: 1, expansion: GUARD_ONLY, 0: { pod: STRIMZI } },
    /^Wait OperatorRestart.*once the pod has been stopped/,
  ],
};

for (const [title, [differences, expected]] of Object.entries(ROWS))
  test(title, (t) => void t.regex(describe(decideNext(facts(differences))), expected));

test('whatever the replicas do, no ready pod goes while another is down or the window is closed', (t) => {
  const replica = fc.record({
    pod: fc.constantFrom({}, DOWN, LEAVING, null, LEADER.pod),
    claim: fc.constantFrom({}, RAISED, GROWN.claim, ON_NODE),
  });
  let begun = 0;
  const property = fc.property(fc.array(replica, { minLength: 1, maxLength: 4 }), fc.boolean(), (replicas, closed) => {
    const move = decideNext(facts({ each: replicas, rollout: closed ? CLOSED : {} }));
    if (move.kind !== 'Begin' || move.pod.status.conditions[0].status !== 'True') return true;
    begun++;
    return !closed && replicas.every(({ pod }) => ![DOWN, LEAVING, null].includes(pod));
  });
  fc.assert(property, { ...SETTINGS, numRuns: 2 * SETTINGS.numRuns });
  t.true(begun > 50);
});
