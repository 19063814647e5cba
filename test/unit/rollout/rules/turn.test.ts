import test from 'ava';
import { decide } from '../../../../lib/volume/rollout/decide.ts';
import { ATTENDED, claim, describe, DOWN, facts, GI, HELD, LEAVING, lease, NOW } from '../../../support/replicas.ts';
import { OFFLINE, OWNER, record, retry, secondsFromNow, waiting } from '../../../support/replicas.ts';

const ago = (seconds) => NOW - seconds * 1000;
const ANSWERED = { conditions: [waiting('Marked')] };
const GROWN = { request: '2Gi', capacity: '2Gi' };
const ON_NODE = { request: '2Gi', allocatedResourceStatuses: { storage: 'NodeResizePending' } };
const NEXT = { metadata: { uid: 'next' } };
const DETACHED = { ...OFFLINE, inUse: false };
const SPENT = record('HoldSpent', { request: `${2n * GI}`, holdAgain: '' }, 'Expired');
const OTHERS = { owner: 'volumesize/other' };
const OURS = { metadata: { managedFields: [{ manager: 'csi-expander', fieldsV1: { 'f:spec': {} } }] } };

/** Replica 2 is in this phase of its turn, with a fresh mark. */
const inPhase =
  (phase, usual) =>
  ({ turn, ...replica } = {}, others = {}) => ({
    2: { mark: 45, ...usual, ...replica, turn: { phase, ...turn } },
    ...others,
  });
const marked = inPhase('Marked');
const evicting = inPhase('Evicting', { claim: ANSWERED });
const withdrawing = inPhase('Withdrawing', { claim: ANSWERED });
const growing = inPhase('Growing', { claim: { request: '2Gi' }, pod: HELD });
const starting = inPhase('Starting', { claim: GROWN, pod: { ...NEXT, ...DOWN }, mark: undefined });
const raised = (...conditions) => ({ claim: { request: '2Gi', conditions } });

const ROWS = {
  'no expander has answered': [marked(), /^Wait Marking/],
  'one has': [marked({ claim: ANSWERED }), /^Advance \S+ to Evicting$/],
  'InUse is no answer to a mark': [marked({ claim: { conditions: [waiting('InUse')] } }), /^Wait Marking.*InUse/],
  'it is where the webhook knows no marks': [
    marked({ ...raised(waiting('InUse')), mark: undefined, turn: { marks: false } }),
    /to Evicting$/,
  ],
  'none answers for a minute': [marked({ turn: { since: ago(61) } }), /^Fail data-db-2 ExpanderSilent.*left running/],
  'the mark is getting old': [marked({ mark: 29 }), /^Advance \S+ to Marked$/],
  'the mark has run out': [marked({ claim: ANSWERED, mark: -1 }), /^End data-db-2$/],
  'someone else has stopped the pod': [marked({ claim: ANSWERED, pod: HELD }), /^End data-db-2$/],
  'an earlier answer is still there': [{ 2: { claim: ANSWERED } }, /^Wait Marking.*earlier attempt/],

  'all is well': [evicting(), /^Evict db-2$/],
  'a peer has gone down since': [evicting({}, { 0: { claim: GROWN, pod: DOWN } }), /to Withdrawing$/],
  'the pod has become the leader since': [evicting({ pod: { labels: { role: 'master' } } }), /to Withdrawing$/],
  'its claim has been deleted since': [
    evicting({}, { endangered: [claim({ name: 'data-db-2', metadata: { deletionTimestamp: 'now' } })] }),
    /to Withdrawing$/,
  ],
  'the hold webhook has gone since': [evicting({}, { holdsAreOff: 'no answer' }), /to Withdrawing$/],
  'the Lease was lost': [evicting({}, { leases: [lease('another')] }), /to Withdrawing$/],
  'it was suspended': [evicting({}, { rollout: { suspend: true } }), /to Withdrawing$/],
  'the expander has taken back its answer': [
    evicting({ claim: { conditions: [waiting('PluginUnavailable')] } }),
    /to Withdrawing$/,
  ],
  'the eviction has been refused for long': [evicting({ turn: { since: ago(31) } }), /to Withdrawing$/],
  'a person has no second instance to wait for': [
    evicting({ turn: { since: ago(31) } }, { rollout: ATTENDED }),
    /^End data-db-2$/,
  ],
  'a withdrawn turn evicts no more': [withdrawing(), /^Wait Withdrawing/],
  'it ends once no eviction can be on its way': [withdrawing({ turn: { since: ago(15) } }), /^End data-db-2$/],
  'and not while one can': [withdrawing({ turn: { since: ago(12) } }), /^Wait Withdrawing/],
  'it goes on if another instance has evicted': [
    withdrawing({ pod: HELD, expansion: DETACHED }),
    /to Growing and raise/,
  ],
  'too little is left of the mark': [evicting({ mark: 20 }), /^Advance \S+ to Evicting$/],

  'the pod is stopping': [evicting({ pod: LEAVING }), /^Wait Stopping/],
  'the volume is attached': [evicting({ pod: HELD }), /^Wait Detaching.*pod db-2 is held/],
  'nothing says that it is free': [evicting({ pod: HELD, expansion: undefined }), /^Wait Detaching/],
  'the size has become one that the driver cannot take': [
    evicting({ pod: HELD, size: 3n * GI, turn: { size: 2n * GI }, expansion: { ...DETACHED, unsuitable: {} } }),
    /to Growing and raise to 2Gi$/,
  ],
  'it is free': [evicting({ pod: HELD, expansion: DETACHED }), /to Growing and raise to 2Gi$/],
  'it is free, and suspension does not stop the turn': [
    evicting({ pod: HELD, expansion: DETACHED }, { rollout: { suspend: true } }),
    /to Growing and raise/,
  ],
  'it is free, and more is wanted by now': [
    evicting({ pod: HELD, expansion: DETACHED, size: 3n * GI }),
    /raise to 3Gi$/,
  ],
  'no growth is wanted by now': [evicting({ pod: HELD, size: GI }), /to Starting$/],
  'it is free, but the mark has run out': [evicting({ pod: HELD, expansion: DETACHED, mark: -1 }), /to Evicting$/],
  'the next pod was not held, and is not evicted': [evicting({ pod: NEXT }), /^Fail data-db-2 GrowthFailed.*not held/],
  'it has no gate and no node yet': [
    evicting({ pod: { ...NEXT, spec: { nodeName: undefined } }, expansion: DETACHED }),
    /^Fail data-db-2/,
  ],

  'the driver is at work, and the mark is left to run out': [growing({ mark: 5 }), /^Wait Growing.*is held/],
  'the call missed its deadline': [growing(raised(retry('DEADLINE_EXCEEDED', 'Backoff', 1))), /^Wait Growing/],
  'the driver keeps failing': [growing(raised(retry('INTERNAL'))), /^Fail data-db-2 GrowthFailed.*INTERNAL/],
  'it failed before the turn': [growing({ ...raised(retry('INTERNAL')), turn: { failures: 9 } }), /^Wait Growing/],
  'the hold has expired': [growing(raised(SPENT)), /^Fail.*maxHold has passed/],
  'the pod was released': [growing({ pod: NEXT }), /^Fail.*has started before the volume grew/],
  'it was released into a call': [
    growing({ pod: NEXT, ...raised(record('Lock', { token: 't', expires: secondsFromNow(9) })) }),
    /^Wait Growing/,
  ],
  'someone has lowered the request': [growing({ claim: { request: '1536Mi' } }), /^Fail.*set its request to 1536Mi/],
  'the volume has grown': [growing({ claim: ON_NODE }), /to Starting$/],

  'the file system has yet to': [starting({ claim: ON_NODE }), /^Wait FileSystemPending/],
  'the pod is not ready': [starting(), /^Wait Starting.*pod db-2, which is not ready/],
  'it is ready': [starting({ pod: NEXT }), /^End data-db-2 ReplicaReady/],
  'it stays down': [starting({ turn: { since: ago(301) } }), /^End data-db-2 ReplicaNotReady/],
  'a person waits on': [starting({ turn: { since: ago(301) } }, { rollout: ATTENDED }), /^Wait Starting/],
  'it was down before': [starting({ turn: { since: ago(61), wasUp: false } }), /^End.*down before, too/],
  "an operator's pod stays away": [
    starting({ pod: null, set: undefined, turn: { since: ago(999) } }),
    /^Wait PodMissing.*annotate pvc data-db-2/,
  ],
  'it may yet come': [starting({ pod: null, set: undefined, turn: { since: ago(200) } }), /^Wait Starting/],
  'it stays away, and no other replica is left': [
    starting({ pod: null, set: undefined, turn: { since: ago(999) } }, { 0: { claim: GROWN }, 1: { claim: GROWN } }),
    /^End data-db-2 ReplicaNotReady/,
  ],
  'the replica was scaled down': [starting({ pod: null, expectsPod: false }), /^End data-db-2$/],
  'the driver rounded down': [starting({ claim: { request: '2Gi', capacity: '1536Mi' } }), /^Fail.*only 1536Mi/],

  "another's turn is under way": [
    evicting({ turn: OTHERS }, { leases: [lease('volumesize/other for claim data-db-2')] }),
    /^Wait AnotherTurn/,
  ],
  'its owner died before the eviction': [marked({ turn: OTHERS }), /^End data-db-2$/],
  'its owner died after it': [evicting({ turn: OTHERS, pod: HELD }), /^Advance volumesize\/db to Evicting$/],
  'a claim has left the target in its turn': [{ strays: [claim()] }, /^End data$/],
  'a Lease is left': [{ leases: [lease(`${OWNER} for claim data-db-2`)] }, /^Tidy csi-expander-turn-statefulset-db$/],
  'a failed claim has grown after all': [
    { 2: { claim: GROWN, turn: { phase: 'Failed', why: { reason: 'GrowthFailed', message: '' } } } },
    /^Tidy data-db-2$/,
  ],
  'we still own a request': [{ 2: { claim: { ...GROWN, ...OURS } } }, /^Tidy data-db-2$/],
  'that waits while a resizer may be in its call': [
    { 2: { claim: { request: '2Gi', ...OURS }, pod: HELD } },
    /^Wait Growing/,
  ],
};

for (const [title, [differences, expected]] of Object.entries(ROWS))
  test(title, (t) => void t.regex(describe(decide(facts(differences))), expected));
