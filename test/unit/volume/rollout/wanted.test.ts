import test from 'ava';
import { sizeWantedFor } from '../../../../lib/volume/rollout/wanted.ts';
import { DB, GENERATED, GI, rollout, SELECTOR, snapshotOf, volumeSize } from '../../../support/replicas.ts';
import { claimOf, replicasOf, statefulSet, WISH } from '../../../support/sets.ts';

const RESIZE = { size: '2Gi', approval: { claims: [] } };
const AUTO = { limit: '4Gi' };

for (const [title, { spec, usage, sizes = '1Gi', edit, wishes }, size, source] of [
  ['nobody asks', {}, 1n, 'Request'],
  ['the spec', { spec: { size: '2Gi' } }, 2n, 'VolumeSize'],
  ['the spec, once it has been raised to', { spec: { size: '2Gi' }, sizes: '2Gi/1Gi' }, 2n, 'VolumeSize'],
  ['a larger request', { spec: { size: '2Gi' }, sizes: '3Gi/1Gi' }, 3n, 'Request'],
  ["the claim's edit", { spec: { size: '2Gi' }, edit: '3Gi' }, 3n, 'Edit'],
  ["the template's edit", { edit: '2Gi', wishes: { data: '3Gi' } }, 3n, 'Edit'],
  ['usage', { spec: { size: '2Gi', auto: AUTO }, usage: '3Gi' }, 3n, 'Usage'],
  ['usage, within its limit', { spec: { auto: AUTO }, usage: '9Gi' }, 4n, 'Usage'],
  ['usage that only recommends', { spec: { auto: { ...AUTO, recommendOnly: true } }, usage: '3Gi' }, 1n, 'Request'],
  ['usage that has been turned off', { usage: '3Gi' }, 1n, 'Request'],
  ['resize ignores edits', { spec: RESIZE, edit: '3Gi' }, 2n, 'Resize'],
  ['resize lowers no request that it finds', { spec: RESIZE, sizes: '3Gi/1Gi' }, 3n, 'Resize'],
  ['resize is done at its own size', { spec: RESIZE, sizes: '3Gi/2Gi' }, 2n, 'Resize'],
] as const) {
  test(`the wanted size: ${title}`, (t) => {
    const claim = claimOf('data-db-0', sizes, edit && { [WISH]: edit });
    const asker = volumeSize('db', spec, {}, { auto: { size: usage } });
    t.deepEqual(sizeWantedFor(claim, asker, snapshotOf({ sets: [statefulSet({ wishes })] })), {
      size: size * GI,
      source,
    });
  });
}

test("one claim's edit is the size of a VolumeSize that names it, and not of one that has others too", (t) => {
  const claim = { metadata: { annotations: { [WISH]: '2Gi' } } };
  const sizeFor = (target) => rollout({ spec: { target, size: undefined }, 0: { claim } }).size;
  t.deepEqual([{ kind: 'PersistentVolumeClaim', name: 'data-db-0' }, SELECTOR, DB].map(sizeFor), [
    2n * GI,
    undefined,
    undefined,
  ]);
});

const named = (name) => ({ target: { kind: 'PersistentVolumeClaim', name } });

for (const [title, volumeSizes, expected] of [
  [
    'by any kind of target',
    [volumeSize('a'), volumeSize('b', named('data-db-0')), volumeSize('c', { target: SELECTOR })],
    'abc',
  ],
  ["not by another's", [volumeSize('a', { target: { ...DB, name: 'web' } }), volumeSize('b', named('data-db-1'))], ''],
  ["a person's first", [volumeSize('a', {}, GENERATED), volumeSize('b')], 'ba'],
  [
    "a generated one is a person's once it is changed",
    [volumeSize('a', {}, { ...GENERATED, generation: 2 }), volumeSize('b')],
    'ab',
  ],
  ['not by one that is going', [volumeSize('a', {}, { deletionTimestamp: 'now' })], ''],
  ['not by the temporary one of resize', [volumeSize('a', RESIZE)], ''],
] as const) {
  test(`a claim is covered ${title}`, (t) => {
    const snapshot = snapshotOf({ volumeSizes, sets: [statefulSet()], claims: replicasOf('1Gi', '1Gi') });
    t.is(
      snapshot
        .covering('data-db-0')
        .map(({ metadata }) => metadata.name)
        .join(''),
      expected,
    );
  });
}
