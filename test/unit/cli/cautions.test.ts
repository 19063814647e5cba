import test from 'ava';
import { cautionsOf } from '../../../lib/cli/resize/cautions.ts';
import { whyNotStopPod } from '../../../lib/volume/rollout/checks.ts';
import { decideMethod } from '../../../lib/volume/rollout/method.ts';
import { CRASHED, CRASHING, DOWN, GROWN, LEAVING, NOW, rollout, UNREADY, LEADER } from '../../support/replicas.ts';

const STARTING = {
  ...UNREADY,
  status: { containerStatuses: [{ ...CRASHING, restartCount: 0, state: { waiting: {} } }] },
};
const PARALLEL = { podManagementPolicy: 'Parallel' };
const ONLY_THIS_CLAIM = { target: { kind: 'PersistentVolumeClaim', name: 'data-db-1' } };
const staying = (value) => ({ pod: { metadata: { annotations: { 'karpenter.sh/do-not-disrupt': value } } } });

/** The cautions for the restart of pod db-1. */
const ROWS = {
  'all is well': [{}, []],
  'it has crashed': [{ 1: { pod: CRASHED } }, ['Rescue']],
  'it is down, but runs': [{ 1: { pod: DOWN } }, []],
  'it is starting': [{ 1: { pod: STARTING } }, ['PodStarting']],
  'it is briefly unready': [{ 1: { pod: UNREADY } }, ['BrieflyUnready']],
  'it is ready, and a lower pod is not': [{ 0: { pod: CRASHED } }, ['PeerDown']],
  'it has crashed, and so has a lower pod': [{ 0: { pod: CRASHED }, 1: { pod: CRASHED } }, ['Rescue', 'OrderedReady']],
  'the lower pod has been rescued already': [
    { 0: { pod: STARTING, claim: GROWN }, 1: { pod: CRASHED } },
    ['Rescue', 'OrderedReady'],
  ],
  'both have crashed under Parallel': [{ set: PARALLEL, 0: { pod: CRASHED }, 1: { pod: CRASHED } }, ['Rescue']],
  'a higher pod has crashed too': [{ 1: { pod: CRASHED }, 2: { pod: CRASHED } }, ['Rescue']],
  'it asks to stay': [{ 1: staying('true') }, ['DoNotDisrupt']],
  'it does not ask to stay': [{ 1: staying('false') }, []],
  'it is a Vault': [{ 1: { pod: { labels: { 'vault-sealed': 'false' } } } }, ['NeedsPerson']],
  'its template has changed': [{ set: { status: { updateRevision: 'two' } } }, ['RevisionWouldChange']],
  'it leads, and its followers are in the plan': [{ 1: LEADER }, []],
  'it leads, and a follower outside the plan is small': [{ spec: ONLY_THIS_CLAIM, 1: LEADER }, ['LeaderFirst']],
  'it leads, and those outside the plan have grown': [
    { spec: ONLY_THIS_CLAIM, 0: { claim: GROWN }, 1: LEADER, 2: { claim: GROWN } },
    [],
  ],
};

for (const [title, [world, expected]] of Object.entries(ROWS)) {
  test(title, (t) => {
    const read = rollout(world);
    const replica = read.replicas.find(({ claim }) => claim.metadata.name === 'data-db-1');
    t.deepEqual(
      cautionsOf({ replica, ...decideMethod(replica, read) }, read).map(({ reason }) => reason),
      expected,
    );
  });
}

test('a lower pod that is only starting or briefly unready raises no alarm, until it is given up', (t) => {
  const reasonWith = (lower) => {
    const read = rollout({ 0: { pod: lower, claim: GROWN }, 1: { pod: CRASHED } });
    const replica = read.replicas[1];
    return whyNotStopPod({ pod: replica.pods[0], replica }, read);
  };
  for (const lower of [STARTING, UNREADY]) t.like(reasonWith(lower), { reason: 'PeerDown', until: NOW + 295_000 });
  for (const lower of [null, { ...DOWN, ...LEAVING }]) t.is(reasonWith(lower).reason, 'PeerDown');
  for (const lower of [DOWN, CRASHED]) t.is(reasonWith(lower).reason, 'OrderedReady');
  t.regex(reasonWith(CRASHED).message, /: kubectl expand resize statefulset\/db 2Gi -n shop --parallel$/);
});
