import test from 'ava';
import fc from 'fast-check';
import { claimsWithOldMarks, plan, untidyClaims } from '../../../lib/volumesize/planner.ts';
import { SETTINGS } from '../../support/properties.ts';
import {
  actionFor,
  approval,
  claim,
  CLOSED,
  CRASHED,
  describe,
  DOWN,
  GENERATED,
  GROWN,
  LEADER,
} from '../../support/replicas.ts';
import { HELD, LEAVING, OFFLINE, ON_NODE, ONLINE, operation, OUR_RAISE, retry } from '../../support/replicas.ts';
import { rollout, secondsFromNow, volumeSize, waiting, walSize } from '../../support/replicas.ts';

const DONE = { claim: GROWN };
const RAISED = { request: '2Gi' };
const FREE = { pod: null, expansion: { ...OFFLINE, inUse: false } };
const STRIMZI = { kind: 'StrimziPodSet', apiVersion: 'core.strimzi.io/v1' };
const FAILED = { operations: [operation({ phase: 'Failed', reason: 'GrowthFailed' })] };
const DELETED = { metadata: { deletionTimestamp: 'now' } };
const RECOMMENDS = { size: undefined, auto: { recommendOnly: true } };
const EDITED = { annotations: { 'csi-expander.dev/wanted-size': '2Gi' } };
const quota = (limit, hard) => ({
  quotas: [{ metadata: { name: 'q' }, status: { hard: { [limit]: hard }, used: { [limit]: '3Gi' } } }],
});
const online = (fields, spec?) => ({ count: 1, spec, expansion: ONLINE, 0: { claim: { ...RAISED, ...fields } } });
const withWal = (wal = {}, spec = {}) => ({ count: 1, 0: { wal }, others: [walSize(spec)] });
const AFTER_FAILURES = approval({ count: 1, fields: { failures: 9 } });

// Whether the chosen pod may stop is in the table of the checks.
const ROWS = {
  'the highest ready replica goes first': [{}, 'Restart db-2'],
  'all have grown': [{ each: [DONE, DONE, DONE] }, 'Done'],
  'a claim has yet to be bound': [{ each: [DONE, { claim: { phase: 'Pending' } }] }, 'Wait Unbound'],
  'the target does not exist': [{ set: null }, 'Wait TargetNotFound'],
  'the window cannot be read': [
    { spec: { restarts: { window: { schedule: 'x', duration: '1h' } } } },
    'Wait InvalidWindow',
  ],
  'a replica that was scaled down is left alone': [{ set: { replicas: 2 }, 2: { pod: null } }, 'Restart db-1'],
  'the leader goes last': [{ 2: LEADER }, 'Restart db-1'],
  'the leader goes when it alone is left': [{ each: [DONE, DONE, LEADER] }, 'Restart db-2'],
  'restarts.last replaces the usual labels': [
    {
      spec: { restarts: { last: { matchLabels: { boss: 'yes' } } } },
      1: LEADER,
      2: { pod: { labels: { boss: 'yes' } } },
    },
    'Restart db-1',
  ],
  'a replica that is down goes first, and needs no window': [{ spec: CLOSED, 1: { pod: DOWN } }, 'Restart db-1'],
  'a ready replica needs the window': [{ spec: CLOSED }, 'Wait WindowClosed'],
  'an earlier answer is still there': [{ 2: { claim: { conditions: [waiting('Marked')] } } }, 'Wait Marking'],
  'it only recommends': [{ spec: RECOMMENDS, 2: { claim: RAISED } }, 'Wait RecommendOnly'],
  'it only recommends, and a claim has been edited': [
    { spec: RECOMMENDS, 0: { claim: { metadata: EDITED } } },
    'Restart db-0',
  ],
  'after that edit it only recommends again': [
    { spec: RECOMMENDS, 0: { claim: { metadata: EDITED, request: '3Gi', capacity: '2Gi' } } },
    'Wait RecommendOnly',
  ],
  'it is suspended': [{ spec: { suspend: true }, expansion: ONLINE }, 'Wait Suspended'],
  'another that covers its claims is': [
    { others: [volumeSize('o', { suspend: true })], expansion: ONLINE },
    'Wait Suspended',
  ],
  "a person's VolumeSize supersedes a generated one": [
    { metadata: GENERATED, others: [volumeSize('o')] },
    'Wait Superseded',
  ],

  'online volumes are all raised': [{ expansion: ONLINE, 1: { pod: null } }, 'Raise data-db-0 data-db-1 data-db-2'],
  'a free volume needs no restart': [{ 1: FREE }, 'Raise data-db-1'],
  "nor is it raised during another's restart": [{ 1: FREE, operations: [operation()] }, 'Wait AnotherTurn'],
  'one that is still attached is not raised': [{ 1: { pod: null } }, 'Wait Detaching'],
  'nor one whose pod is leaving': [{ 1: { pod: LEAVING } }, 'Wait Stopping'],
  'a ready replica waits for one that is growing': [{ 1: { ...FREE, claim: RAISED } }, 'Wait Growing'],
  'one claim that cannot grow stops all': [
    { expansion: ONLINE, 2: { expansion: { kind: 'Unmanaged' } } },
    'Wait Unmanaged',
  ],
  'a deleted claim stops all': [{ 0: { claim: DELETED } }, 'Wait WouldLoseData'],
  "so does a pod's other claim": [{ 0: { wal: DELETED } }, 'Wait WouldLoseData'],
  'the quota has room for two of three': [quota('requests.storage', '5Gi'), 'Wait QuotaExceeded'],
  'the quota has just room': [quota('requests.storage', '6Gi'), 'Restart db-2'],
  "the class's quota has none": [
    quota('disks.storageclass.storage.k8s.io/requests.storage', '3Gi'),
    'Wait QuotaExceeded',
  ],
  "another class's quota has none": [
    quota('tapes.storageclass.storage.k8s.io/requests.storage', '3Gi'),
    'Restart db-2',
  ],

  "a pod's other claim shares its restart": [withWal(), 'Restart db-0 wal-db-0'],
  'it is waited for while it has an earlier answer': [withWal({ conditions: [waiting('Marked')] }), 'Wait Marking'],
  'not if that is suspended': [withWal({}, { suspend: true }), 'Restart db-0'],
  'not if its window is closed': [withWal({}, CLOSED), 'Restart db-0'],
  'not if the quota has room for one': [{ ...withWal(), ...quota('requests.storage', '4Gi') }, 'Restart db-0'],

  'an operation has failed': [FAILED, 'Wait GrowthFailed'],
  'it has let a pod go that has no node yet': [
    { ...FAILED, 2: { ...FREE, pod: { ...DOWN, spec: { nodeName: undefined } } } },
    'Wait GrowthFailed',
  ],
  'after it the pod stays away': [{ ...FAILED, 2: FREE }, 'Raise data-db-2'],
  'the driver keeps failing online': [online({ conditions: [retry('INTERNAL')] }), 'Wait GrowthFailed'],
  'it failed before the plan': [online({ conditions: [retry('INTERNAL')] }, AFTER_FAILURES), 'Wait Growing'],
  'the size was infeasible before the plan': [
    online({ conditions: [retry('OUT_OF_RANGE', 'Infeasible')] }, AFTER_FAILURES),
    'Wait GrowthFailed',
  ],
  'the kubelet gave up': [
    online({ allocatedResourceStatuses: { storage: 'NodeResizeInfeasible' } }),
    'Wait GrowthFailed',
  ],
  'a file system waits for a pod to come': [{ each: [{ claim: ON_NODE, pod: null }] }, 'Wait NoPod'],
  'no pod is to come': [
    {
      set: null,
      spec: { target: { kind: 'PersistentVolumeClaim', name: 'data-db-0' } },
      0: { claim: ON_NODE, pod: null },
    },
    'Done',
  ],
  'an approved claim has been replaced': [
    { spec: approval(), 1: { claim: { metadata: { uid: 'new' } } } },
    'Wait NotPlanned',
  ],
  'a claim has come since the approval': [{ spec: approval({ count: 2 }) }, 'Restart db-1'],

  "an operator's pod has its claim raised": [{ each: [{ pod: STRIMZI }] }, 'Raise data-db-0'],
  'no expander has seen that': [{ each: [{ pod: STRIMZI, claim: RAISED }] }, 'Wait Marking'],
  'one has': [
    { each: [{ pod: STRIMZI, claim: { ...RAISED, conditions: [waiting('InUse')] } }] },
    'Wait OperatorRestart',
  ],
  'raising it would get its own resizer refused': [
    { each: [{ pod: STRIMZI }], expansion: { ...OFFLINE, guardOnly: true } },
    'Wait OperatorRestart',
  ],
};

for (const [title, [world, expected]] of Object.entries(ROWS))
  test(title, (t) => void t.is(describe(actionFor(rollout(world))), expected));

test('nobody is told to delete a pod that keeps a deleted claim', (t) => {
  const adviceWith = (wal) => {
    const { reason, message } = actionFor(rollout({ each: [{ claim: ON_NODE, wal }] })).why;
    return [reason, message.includes('kubectl delete pod db-0')];
  };
  t.deepEqual(adviceWith({}), ['FileSystemPending', true]);
  t.deepEqual(adviceWith(DELETED), ['FileSystemPending', false]);
});

test('a pod that is long past its grace period gets advice', (t) => {
  const whyAfter = (seconds) =>
    actionFor(rollout({ 1: { pod: { metadata: { deletionTimestamp: secondsFromNow(-seconds) } } } })).why;
  t.is(whyAfter(600).reason, 'Stopping');
  t.true(whyAfter(600).message.length > whyAfter(-30).message.length);
});

const OVERRIDDEN = { annotations: { 'csi-expander.dev/when-in-use-before': '' } };

for (const [title, fields, operations, isUntidy] of [
  ['we still own its request', { ...GROWN, metadata: OUR_RAISE }, [], true],
  ['a resizer may be in its call', { ...RAISED, metadata: OUR_RAISE }, [], false],
  ['it is in a restart', { ...GROWN, metadata: OUR_RAISE }, [operation()], false],
  ['its policy has yet to be put back', { ...RAISED, metadata: OVERRIDDEN }, [], true],
] as const) {
  test(`a claim is ${isUntidy ? 'tidied' : 'left alone'} if ${title}`, (t) => {
    const untidy = untidyClaims(rollout({ 2: { claim: fields, pod: HELD }, operations }));
    t.deepEqual(untidy, isUntidy ? [claim({ name: 'data-db-2', ...fields })] : []);
  });
}

test('a mark that was left behind is removed once it has run out, and no restart is under way', (t) => {
  const count = (seconds, operations = []) => {
    const annotations = { 'csi-expander.dev/next': JSON.stringify({ size: '2Gi', expires: secondsFromNow(seconds) }) };
    return claimsWithOldMarks(rollout({ 2: { claim: { metadata: { annotations } } }, operations })).length;
  };
  t.deepEqual([count(-1), count(1), count(-1, [operation()])], [1, 0, 0]);
});

test('whatever the replicas do, no ready pod goes while another is down or the window is closed', (t) => {
  const replica = fc.record({
    pod: fc.constantFrom({}, DOWN, LEAVING, null, LEADER.pod),
    claim: fc.constantFrom({}, RAISED, GROWN, ON_NODE),
  });
  let begun = 0;
  const property = fc.property(fc.array(replica, { minLength: 1, maxLength: 4 }), fc.boolean(), (replicas, closed) => {
    const action = actionFor(rollout({ each: replicas, spec: closed ? CLOSED : {} }));
    if (action.kind !== 'Restart' || action.pod.status.conditions[0].status !== 'True') return true;
    begun++;
    return !closed && replicas.every(({ pod }) => ![DOWN, LEAVING, null].includes(pod));
  });
  fc.assert(property, { ...SETTINGS, numRuns: 2 * SETTINGS.numRuns });
  t.true(begun > 50);
});

test('a crashed pod goes before one that is down, and another follows one that the API server has refused', (t) => {
  const read = rollout({ set: { podManagementPolicy: 'Parallel' }, each: [{ pod: DOWN }, { pod: CRASHED }, {}] });
  const [down, crashed] = read.replicas.map(({ pods }) => pods[0]);
  t.deepEqual(
    [[], [crashed], [crashed, down]].map((refused) => plan(read, refused).pod),
    [crashed, down, undefined],
  );
});
