import test from 'ava';
import { decide } from '../../../lib/operation/steps.ts';
import { View } from '../../../lib/operation/view.ts';
import { nameOf } from '../../../lib/volume/rollout/rollout.ts';
import {
  CLOSED,
  CRASHED,
  DOWN,
  GI,
  GROWN,
  HELD,
  LEAVING,
  NOW,
  OFFLINE,
  ON_NODE,
  ONLINE,
  operation,
} from '../../support/replicas.ts';
import {
  OUR_RAISE,
  record,
  retry,
  rollout,
  secondsFromNow,
  SELECTOR,
  waiting,
  walSize,
} from '../../support/replicas.ts';

const ago = (seconds) => secondsFromNow(-seconds);
const NEXT = { metadata: { uid: 'next' } };
const SPENT = record('HoldSpent', { request: `${2n * GI}`, holdAgain: '' }, 'Expired');
const LOCK = record('Lock', { token: 't', expires: secondsFromNow(9) });
const DELETED = { metadata: { deletionTimestamp: ago(0) } };
const BOTH = { claims: ['data-db-2', 'wal-db-2'] };
const ORPHAN = { spec: { requestedBy: { volumeSize: 'gone' } } };
const RECORD = { spec: { pod: undefined, steps: ['Expand'] } };
const OPERATORS = { set: null, spec: { target: SELECTOR } };

function marked(seconds = 45, fields = {}, owner = 'op') {
  const mark = JSON.stringify({ size: '2Gi', expires: secondsFromNow(seconds), operation: owner });
  return { conditions: [waiting('Marked')], metadata: { annotations: { 'csi-expander.dev/next': mark } }, ...fields };
}
const raised = (...conditions) => marked(45, { request: '2Gi', conditions });

/** The operation on replica 2 has come this far, and all has been read just now. `op` changes the operation. */
const at =
  (usual, stored = {}) =>
  ({ op, seen, world, ...replica } = {}) => ({
    op: { ...stored, ...op },
    seen,
    world: { 2: { ...usual, ...replica }, ...world },
  });
const running = at({ claim: marked() });
const evicted = at({ claim: marked(), pod: HELD }, { evictionTime: ago(5), held: true });
const growing = at({ claim: raised(), pod: HELD }, { evictionTime: ago(5), held: true });
const starting = at({ claim: GROWN, pod: { ...NEXT, ...DOWN } }, { evictionTime: ago(9), growthTime: ago(0) });

const asked = (seconds) => ({ startTime: ago(seconds + 2), evictionTime: ago(seconds + 1), requestTime: ago(seconds) });
const STALE = { isFresh: false, review: undefined };
const ATTACHED = { attached: new Set(['pv']) };
const refused = (reason) => ({ refusal: { reason, message: '' } });
const beside = (fields) => ({
  world: { operations: [operation({ name: 'other', claims: ['data-db-1'], ...fields })] },
});
const spared = (version) => ({ metadata: { annotations: { 'csi-expander.dev/spared': version } } });
const failedBefore = { spec: { claims: [{ name: 'data-db-2', uid: 'data-db-2', size: '2Gi', failures: 9 }] } };

const ROWS = {
  'the Leases come first': [running({ claim: {}, seen: { hasLeases: false } }), 'TakeLeases'],
  'another has them': [running({ seen: { hasLeases: false, ...refused('AnotherTurn') } }), 'Cancelled AnotherTurn'],
  'then the mark': [running({ claim: {} }), 'Mark data-db-2 2Gi'],
  'and that of its other claim': [running({ op: BOTH, wal: {} }), 'Mark wal-db-2 2Gi'],
  "an earlier operation's mark is replaced": [running({ claim: marked(45, {}, 'earlier') }), 'Mark data-db-2 2Gi'],
  "it may be a later one's": [running({ claim: marked(45, {}, 'later'), seen: STALE }), 'Read'],
  'no expander has answered': [running({ claim: marked(45, { conditions: [] }) }), 'Wait Marking'],
  'InUse is no answer to a mark': [running({ claim: marked(45, { conditions: [waiting('InUse')] }) }), 'Wait Marking'],
  'it has taken back its answer': [
    running({ claim: marked(45, { conditions: [waiting('PluginUnavailable')] }) }),
    'Wait Marking',
  ],
  'none answers for a minute': [
    running({ claim: marked(45, { conditions: [] }), op: { startTime: ago(61) } }),
    'Cancelled ExpanderSilent',
  ],
  'the operation has lain for a minute': [running({ op: { startTime: ago(61) } }), 'Cancelled Withdrawing'],
  'too little is left of the mark': [running({ claim: marked(29) }), 'Mark data-db-2 2Gi'],
  'the mark has run out': [running({ claim: marked(-1) }), 'Mark data-db-2 2Gi'],
  'someone else has stopped the pod, or it is from a backup': [running({ pod: NEXT }), 'Cancelled Withdrawing'],
  'a lagging watch of pods marks no claim that has grown': [running({ claim: ON_NODE, seen: STALE }), 'Read'],
  'the claim has grown under the running pod': [running({ claim: GROWN }), 'Cancelled Withdrawing'],
  'it has a step from a later release': [
    running({ op: { spec: { steps: ['Hold', 'constructor'] } } }),
    'Wait UnknownStep',
  ],

  'all is well': [running(), 'Evict db-2'],
  'no eviction rests on a watch': [running({ seen: STALE }), 'Read'],
  'a peer has gone down since': [running({ world: { 0: { pod: DOWN } } }), 'Cancelled PeerDown'],
  'the pod has become the leader since': [running({ pod: { labels: { role: 'master' } } }), 'Cancelled LeaderLast'],
  'its other claim has been deleted since': [running({ wal: DELETED }), 'Cancelled WouldLoseData'],
  'the hold webhook has gone since': [running({ seen: refused('WebhookUnavailable') }), 'Cancelled WebhookUnavailable'],
  'it was suspended': [running({ world: { spec: { suspend: true } } }), 'Cancelled Suspended'],
  'the window has closed': [running({ world: { spec: CLOSED } }), 'Cancelled WindowClosed'],
  'the size has changed': [running({ world: { spec: { size: '3Gi' } } }), 'Cancelled Withdrawing'],
  'the volume can grow online by now': [running({ expansion: ONLINE }), 'Cancelled Withdrawing'],
  'its VolumeSize has been deleted': [running({ op: ORPHAN }), 'Cancelled Withdrawing'],
  'its other claim has to grow by now': [running({ wal: {}, world: { others: [walSize()] } }), 'Cancelled Withdrawing'],
  'that was left out on purpose': [
    running({ wal: {}, world: { others: [walSize()] }, op: { spec: { leftOut: ['wal-db-2'] } } }),
    'Evict db-2',
  ],
  'another operation is about to lose the Leases': [running(beside({})), 'Evict db-2'],
  'another of the application takes other Leases': [
    running(beside({ spec: { leases: [{ name: 'csi-expander-turn-statefulset-old' }] } })),
    'Cancelled AnotherTurn',
  ],
  'one has lost ours, and pauses': [
    running(beside({ phase: 'Cancelled', retryTime: secondsFromNow(2) })),
    'Evict db-2',
  ],
  'another has failed': [running(beside({ phase: 'Failed', reason: 'GrowthFailed' })), 'Cancelled GrowthFailed'],
  'it has let go of the Leases, and still has its finalizer': [
    running(beside({ phase: 'Failed', reason: 'GrowthFailed', metadata: operation().metadata })),
    'Cancelled GrowthFailed',
  ],
  'an earlier request is replaced first': [
    running({ claim: marked(45, { request: '1536Mi' }) }),
    'Raise data-db-2 2Gi',
  ],
  'a budget has refused': [running({ seen: refused('BudgetRefused') }), 'Cancelled BudgetRefused'],
  'it does not end while an eviction may be on its way': [
    running({ op: { ...DELETED, podVersion: '7' } }),
    'Spare db-2',
  ],
  'an earlier sparing does not count': [
    running({ op: { ...DELETED, podVersion: '7' }, pod: spared('6') }),
    'Spare db-2',
  ],
  'it ends once none can land': [
    running({ op: { ...DELETED, podVersion: '7' }, pod: spared('7') }),
    'Cancelled Withdrawing',
  ],
  'no end rests on a watch': [running({ op: DELETED, seen: STALE }), 'Read'],

  'a pod that was chosen for being down has recovered': [
    running({ op: { spec: { pod: { name: 'db-2', uid: 'db-2', wasUp: false } } } }),
    'Cancelled Withdrawing',
  ],
  'the pod is stopping': [evicted({ pod: LEAVING }), 'Wait Stopping'],
  'the next pod is held': [evicted({ op: { held: undefined } }), 'Note held'],
  'the volume is attached': [evicted({ seen: ATTACHED }), 'Wait Detaching'],
  'its mark is renewed meanwhile': [evicted({ seen: ATTACHED, claim: marked(29) }), 'Mark data-db-2 2Gi'],
  'it is free': [evicted(), 'Raise data-db-2 2Gi'],
  'no raise rests on a watch': [evicted({ seen: STALE }), 'Read'],
  'it is free, and suspension does not stop it': [
    evicted({ world: { spec: { suspend: true } } }),
    'Raise data-db-2 2Gi',
  ],
  'it is free, and more is wanted by now': [evicted({ world: { spec: { size: '3Gi' } } }), 'Resize data-db-2 3Gi'],
  'the size has become one that the driver cannot take': [
    evicted({ world: { spec: { size: '3Gi' } }, expansion: { ...OFFLINE, unsuitable: {} } }),
    'Raise data-db-2 2Gi',
  ],
  'no growth is wanted by now': [evicted({ world: { spec: { size: '1Gi' } } }), 'Cancelled Withdrawing'],
  'its VolumeSize has gone by now': [evicted({ op: ORPHAN }), 'Cancelled Withdrawing'],
  'its claim has gone by now': [evicted({ claim: { metadata: { uid: 'new' } } }), 'Cancelled Withdrawing'],
  'the eviction has landed, though it got no answer': [
    evicted({ seen: refused('EvictionDelayed') }),
    'Raise data-db-2 2Gi',
  ],
  'another instance has evicted, though we were refused': [
    evicted({ seen: refused('BudgetRefused') }),
    'Raise data-db-2 2Gi',
  ],
  'someone has lowered the request': [evicted({ claim: marked(45, { request: '1536Mi' }) }), 'Failed GrowthFailed'],
  'the raise is refused': [evicted({ seen: refused('RequestRefused') }), 'Cancelled RequestRefused'],
  'the next pod was not held': [evicted({ pod: NEXT, op: { held: undefined } }), 'Cancelled Interrupted'],
  'it has no gate and no node yet': [
    evicted({ pod: { ...NEXT, spec: { nodeName: undefined } }, op: { held: undefined } }),
    'Cancelled Interrupted',
  ],
  'that keeps happening': [
    evicted({ pod: NEXT, op: { held: undefined, spec: { attempt: 3 } } }),
    'Failed GrowthFailed',
  ],
  'the mark ran out while we were away': [evicted({ pod: NEXT, claim: marked(-1) }), 'Cancelled Interrupted'],
  'the pod was released before the raise': [evicted({ pod: NEXT }), 'Failed GrowthFailed'],

  'the driver is at work, and the mark is left to run out': [
    growing({ claim: marked(5, { request: '2Gi', conditions: [] }) }),
    'Wait Growing',
  ],
  'its other claim is raised meanwhile': [
    growing({ op: BOTH, wal: marked(), world: { others: [walSize()] } }),
    'Raise wal-db-2 2Gi',
  ],
  'the call missed its deadline': [
    growing({ claim: raised(retry('DEADLINE_EXCEEDED', 'Backoff', 1)) }),
    'Wait Growing',
  ],
  'the driver keeps failing': [growing({ claim: raised(retry('INTERNAL')) }), 'Failed GrowthFailed'],
  'it failed before the operation': [growing({ claim: raised(retry('INTERNAL')), op: failedBefore }), 'Wait Growing'],
  'the hold has expired': [growing({ claim: raised(SPENT) }), 'Failed GrowthFailed'],
  'the pod was released': [growing({ pod: NEXT }), 'Failed GrowthFailed'],
  'it was released into a call': [growing({ pod: NEXT, claim: raised(LOCK) }), 'Wait Growing'],
  'a raised request outlives its VolumeSize': [growing({ op: ORPHAN }), 'Wait Growing'],
  'deleting it releases the pod': [growing({ op: DELETED }), 'Release db-2'],
  'not into a call': [growing({ op: DELETED, claim: raised(LOCK) }), 'Wait Growing'],
  'the volume has grown': [growing({ claim: ON_NODE }), 'Note growthTime'],

  'the mark is removed': [starting({ claim: marked(45, ON_NODE) }), 'Unmark data-db-2 2Gi'],
  'the request is given up': [starting({ claim: { ...GROWN, metadata: OUR_RAISE } }), 'Unmark data-db-2 2Gi'],
  'the file system has yet to grow': [starting({ claim: ON_NODE }), 'Wait FileSystemPending'],
  'the pod is not ready': [starting(), 'Wait Starting'],
  'a replica has crashed meanwhile': [starting({ world: { 0: { pod: CRASHED } } }), 'Succeeded MadeWay'],
  'that could not be rescued anyway': [
    starting({ world: { 0: { pod: CRASHED }, spec: { suspend: true } } }),
    'Wait Starting',
  ],
  'a rescue waits for no pod': [
    starting({ op: { spec: { pod: { name: 'db-2', was: 'Crashed' } } } }),
    'Succeeded Rescued',
  ],
  'it is ready': [starting({ pod: NEXT }), 'Succeeded ReplicaReady'],
  'it is between two crashes': [starting({ pod: { ...NEXT, restartCount: 1, readyFor: 2 } }), 'Wait Starting'],
  'it stays down': [starting({ op: { growthTime: ago(301) } }), 'Succeeded ReplicaNotReady'],
  'its operator has been asked': [running({ op: asked(300) }), 'Wait RestartRequested'],
  'the mark is renewed meanwhile': [running({ op: asked(300), claim: marked(20) }), 'Mark data-db-2 2Gi'],
  'it does not answer': [running({ op: asked(601) }), 'Cancelled Interrupted'],
  'the request is withdrawn first': [running({ op: { ...asked(601), podVersion: '1' } }), 'Spare db-2'],
  'the outage counts from its restart': [evicted({ op: asked(300) }), 'Note evictionTime'],
  'and the volume then grows': [evicted({ op: { ...asked(300), evictionTime: ago(1) } }), 'Raise data-db-2 2Gi'],
  "an operator's pod may yet come": [
    starting({ pod: null, world: OPERATORS, op: { growthTime: ago(200) } }),
    'Wait Starting',
  ],
  'it stays away': [starting({ pod: null, world: OPERATORS, op: { growthTime: ago(301) } }), 'Succeeded PodMissing'],
  'the replica was scaled down': [starting({ pod: null, world: { set: { replicas: 2 } } }), 'Succeeded Grown'],
  'the driver rounded down': [starting({ claim: { request: '2Gi', capacity: '1536Mi' } }), 'Failed GrowthFailed'],

  'a record waits for its claim': [running({ op: RECORD, claim: { request: '2Gi' } }), 'Wait Growing'],
  'that has grown': [running({ op: RECORD, claim: GROWN }), 'Note growthTime'],
  'that has been raised again': [running({ op: RECORD, claim: { request: '3Gi' } }), 'Cancelled Withdrawing'],
};

function outcomeOf({ op, seen, world }) {
  const [review, stored] = [rollout(world), operation(op)];
  const read = new View({}, stored, review.snapshot).seenOf(stored);
  return decide({ ...read, now: NOW, isFresh: true, hasLeases: true, review, ...seen }).outcome;
}

function describe({ kind, why, status, pod, replica }) {
  if (kind === 'End') return `${status.phase} ${status.reason}`;
  const subject = pod?.metadata.name ?? (replica && `${nameOf(replica)} ${replica.size / GI}Gi`);
  return [kind, why?.reason ?? subject ?? Object.keys(status ?? {})].flat().join(' ');
}

for (const [title, [row, expected]] of Object.entries(ROWS))
  test(title, (t) => void t.is(describe(outcomeOf(row)), expected));

test('a wait ends in time to renew the mark', (t) => {
  t.is(outcomeOf(evicted({ seen: ATTACHED, claim: marked(40) })).until, NOW + 10_000);
});

test('the end says how long the pod was down, and forgets an eviction that never landed', (t) => {
  t.like(outcomeOf(starting({ pod: { ...NEXT, readyFor: 3 } })).status, { evictionTime: ago(9), downtime: '7s' });
  const { status } = outcomeOf(running({ op: { evictionTime: ago(1) }, seen: refused('BudgetRefused') }));
  t.like(status, { evictionTime: undefined, downtime: undefined, retryTime: secondsFromNow(2) });
});
