import test from 'ava';
import { missingVolumeSizes } from '../../../lib/volumesize/generated.ts';
import { pod, snapshotOf } from '../../support/replicas.ts';
import { claimOf, statefulSet, WISH } from '../../support/sets.ts';

const wishes = { data: '2Gi', wal: '2Gi' };
const ONE = { sets: [statefulSet({ wishes })] };
const TWO = { sets: [statefulSet({ wishes, sizes: { data: '1Gi', wal: '1Gi' } })] };
const CLAIM = { claims: [claimOf('data-db-0', '1Gi', { [WISH]: '2Gi' })] };
const RAISED = { claims: [0, 1].map((ordinal) => claimOf(`data-db-${ordinal}`, '2Gi/1Gi', { [WISH]: '2Gi' })) };
const ORPHAN = pod({ metadata: { ownerReferences: undefined } });
const DB = { kind: 'StatefulSet', name: 'db' };

const theirs = (target, name = 'theirs') => ({ metadata: { name }, spec: { target } });

for (const [title, facts, volumeSizes, expected] of [
  ['a set', ONE, [], /^statefulset-db$/],
  ['a set with two templates', TWO, [], /^statefulset-db-data statefulset-db-wal$/],
  ['one of them has one', TWO, [theirs({ ...DB, template: 'wal' })], /^statefulset-db-data$/],
  ['one that names neither', TWO, [theirs(DB)], /^statefulset-db-data statefulset-db-wal$/],
  ['one that names its only template', ONE, [theirs({ ...DB, template: 'data' })], /^$/],
  ['the name is taken', ONE, [theirs({ ...DB, name: 'x' }, 'statefulset-db')], /^statefulset-db-[\da-f]{10}$/],
  ['a set that is going', { sets: [statefulSet({ wishes, metadata: { deletionTimestamp: 'now' } })] }, [], /^$/],
  ['a claim', CLAIM, [], /^pvc-data-db-0$/],
  [
    'a claim with a long name',
    { claims: [claimOf('a.'.repeat(126) + 'a', '1Gi', { [WISH]: '2Gi' })] },
    [],
    /^pvc-[-a]{176}-[\da-f]{10}$/,
  ],
  ["a claim whose set's VolumeSize has it", { ...CLAIM, sets: [statefulSet()] }, [theirs(DB)], /^$/],
  ["an operator's raise of two claims", { ...RAISED, sets: [statefulSet()] }, [], /^statefulset-db$/],
  ['while it replaces their set', { claims: RAISED.claims.slice(0, 1), pods: [ORPHAN] }, [], /^$/],
  ['where it has no set', { ...RAISED, pods: [pod({ kind: 'Cluster' })] }, [], /^pvc-data-db-0 pvc-data-db-1$/],
  ['a claim whose set has gone', CLAIM, [theirs(DB)], /^pvc-data-db-0$/],
] as const) {
  test(`VolumeSizes for edits: ${title}`, (t) => {
    const missing = missingVolumeSizes(snapshotOf({ volumeSizes, ...facts }));
    t.regex(missing.map(({ metadata }) => metadata.name).join(' '), expected);
  });
}
