import test from 'ava';
import { pendingOfTarget } from '../../../lib/cli/wait.ts';
import { approval, DB, GROWN, NOW, retry, rollout, volumeSize, waiting, walSize } from '../../support/replicas.ts';

const reported = (reason, { size = '2Gi', observedGeneration = 1 } = {}) => ({
  size,
  conditions: [{ type: 'Ready', status: reason === 'Grown' ? 'True' : 'False', reason, observedGeneration }],
});
const DONE = { 0: { claim: GROWN }, status: reported('Grown') };
const GENERATED = { labels: { 'csi-expander.dev/for-wish': 'true' } };
const EDITED = { annotations: { 'csi-expander.dev/wanted-size': '3Gi' } };
const uncovered = (claim) => ({ spec: { target: { ...DB, name: 'web' } }, 0: { claim } });
const raised = (...conditions) => uncovered({ request: '2Gi', conditions });

for (const [title, world, expected, target = DB] of [
  ['all has grown', DONE, []],
  ['nothing is wanted', uncovered({}), []],
  ['the target does not exist', DONE, ['Stalled TargetNotFound'], { ...DB, name: 'typo' }],
  ['the function has not looked yet', {}, ['Waiting Pending']],
  ['its status is for an earlier spec', { ...DONE, metadata: { generation: 2 } }, ['Waiting Pending']],
  ['its status is from before an edit', { ...DONE, 0: { claim: { ...GROWN, metadata: EDITED } } }, ['Waiting Pending']],
  ['its status is from before a new replica', { ...DONE, count: 2 }, ['Waiting Pending']],
  ['it has failed at an earlier size', { status: reported('GrowthFailed', { size: '9Gi' }) }, ['Waiting Pending']],
  ['a restart is under way', { status: reported('Detaching') }, ['Progressing Detaching']],
  ['the window is closed', { status: reported('WindowClosed') }, ['Waiting WindowClosed']],
  ['a person is needed', { status: reported('GrowthFailed') }, ['Stalled GrowthFailed']],
  ['a pod asks to stay', { status: reported('DoNotDisrupt') }, ['Stalled DoNotDisrupt']],
  [
    'a resize overrides that',
    { status: reported('DoNotDisrupt'), others: [volumeSize('resize', { size: '2Gi', ...approval({ count: 1 }) })] },
    ['Waiting DoNotDisrupt'],
  ],
  [
    'a person is needed for one claim of the set',
    { status: reported('GrowthFailed') },
    ['Stalled GrowthFailed'],
    { kind: 'PersistentVolumeClaim', name: 'data-db-0' },
  ],
  [
    'a superseded VolumeSize does not count',
    { ...DONE, others: [volumeSize('old', { size: '2Gi' }, GENERATED, reported('Superseded'))] },
    [],
  ],
  [
    'every template counts',
    { ...DONE, 0: { claim: GROWN, wal: {} }, others: [{ ...walSize(), status: reported('PeerDown') }] },
    ['Waiting PeerDown'],
  ],
  ['an edit has no VolumeSize yet', uncovered({ metadata: EDITED }), ['Waiting Pending']],
  ['an ordinary request is being met', raised(), ['Progressing Growing']],
  ['its volume is in use', raised(waiting('InUse')), ['Waiting InUse']],
  ['its driver keeps failing', raised(retry('INTERNAL')), ['Stalled GrowthFailed']],
] as const) {
  test(title, (t) => {
    const pending = pendingOfTarget(target, rollout({ count: 1, ...world }).snapshot, NOW);
    t.deepEqual(
      pending.map(({ kind, reason }) => `${kind} ${reason}`),
      expected,
    );
  });
}

test('a resize of its StatefulSet counts for a claim, also once that has given up', (t) => {
  const claim = { kind: 'PersistentVolumeClaim', name: 'data-db-0' };
  const running = rollout({ count: 1, spec: approval({ count: 1 }), status: reported('PeerDown') });
  const kindsIn = ({ snapshot }) =>
    pendingOfTarget(claim, snapshot, NOW, [{ ...running.volumeSize }]).map(({ kind }) => kind);
  const without = (claim) => rollout({ count: 1, ...uncovered(claim), metadata: { name: 'other' } });
  t.deepEqual([kindsIn(running), kindsIn(without({})), kindsIn(without(GROWN))], [['Waiting'], ['Stalled'], []]);
});
