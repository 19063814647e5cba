import test from 'ava';
import {
  decideTemplates,
  editsOfReplacement,
  isNew,
  needsStorage,
  sizeEditsOf,
  takesEdits,
} from '../../../../lib/admission/edits/template-rules.ts';
import { BUILT_IN_OPERATORS } from '../../../../lib/volume/operator/operators.ts';
import { facts } from '../../../support/facts.ts';
import { EDIT, editTo, OPERATOR, replicasOf, statefulSet, WISH } from '../../../support/sets.ts';

const WRITE = { manager: 'helm', now: Date.parse(editTo('').time), isWhole: false, isByHand: false };
const TWO = { data: '1Gi', wal: '1Gi' };
const EXPANDS = {
  className: 'fast',
  storageClass: { allowVolumeExpansion: true, provisioner: 'csi.test' },
  driver: 'csi.test',
};
const LABELS = { 'csi-expander.dev/edits': 'enabled', 'csi-expander.dev/hold': 'enabled' };

for (const [title, after, before, expected] of [
  ['a raise', { sizes: { data: '2Gi' } }, {}, ['data, to be checked']],
  ['the same wish again', { sizes: { data: '2Gi' } }, { wishes: { data: '2048Mi' } }, ['data']],
  ['a size below the stored one', { sizes: { data: '1M' } }, {}, ['data']],
  ['one of two', { sizes: { ...TWO, wal: '2Gi' } }, { sizes: TWO }, ['wal, to be checked']],
  ['another spelling', { sizes: { data: '1073741824' } }, {}, []],
  ['no size at all', { sizes: { data: '0' } }, {}, []],
  ['another name', { sizes: { other: '2Gi' } }, {}, []],
] as const) {
  test(`size edits: ${title}`, (t) => {
    const edits = sizeEditsOf(statefulSet(after), statefulSet(before), WRITE).filter(
      ({ sent, stored }) => sent !== stored,
    );
    t.deepEqual(
      edits.map((edit) => edit.name + (needsStorage(edit) ? ', to be checked' : '')),
      expected,
    );
  });
}

function decide({ size = '2Gi', storage = EXPANDS, labels = LABELS } = {}) {
  const set = statefulSet({ sizes: { ...TWO, data: size }, metadata: { annotations: { team: 'a' } } });
  const old = statefulSet({ sizes: TWO, wishes: { data: '9Gi', wal: '3Gi' } });
  const namespace = { metadata: { name: 'shop', labels } };
  return decideTemplates({
    set,
    edits: sizeEditsOf(set, old, WRITE),
    claims: replicasOf('1Gi'),
    crashing: [],
    storage: new Map([['data', [storage]]]),
    namespace,
  });
}

test('the stored size is put back, and the wish replaces only its own, even if the write had dropped them all', (t) => {
  t.deepEqual(decide().patch, [
    { op: 'replace', path: '/spec/volumeClaimTemplates/0/spec/resources/requests/storage', value: '1Gi' },
    {
      op: 'add',
      path: '/metadata/annotations',
      value: { team: 'a', [WISH]: '{"data":"2Gi","wal":"3Gi"}', [EDIT]: JSON.stringify({ data: editTo('2Gi') }) },
    },
    {
      op: 'add',
      path: '/status/conditions',
      value: [{ type: 'csi-expander.dev/Sent', status: 'True', message: '2Gi,1Gi' }],
    },
  ]);
});

const OFFLINE = { ...EXPANDS, sample: facts() };
for (const [title, world, ...told] of [
  ['no claim yet', {}, /want 2Gi.*restart only where/],
  ['offline', { storage: OFFLINE }, /restart for that, one at a time/],
  [
    'a typo',
    { size: '101Gi' },
    /want 101Gi/,
    /annotate statefulset\/db csi-expander.dev\/confirm=101Gi --overwrite -n shop$/,
  ],
  ['only nearly a typo', { size: '100Gi' }, /want 100Gi/],
  ['smaller', { size: '1Mi' }, /No volume shrinks, and new claims get 1Gi/],
  ['no labels', { storage: OFFLINE, labels: {} }, /one at a time/, /no longer allows edits/, /allows holds/],
] as const) {
  test(`the warnings: ${title}`, (t) => {
    const { warnings } = decide(world);
    const expected = [
      ...told,
      /wait statefulset\/db -n shop.*roll back, or run: kubectl expand cancel statefulset\/db -n shop$/,
    ];
    t.is(warnings.length, expected.length);
    expected.forEach((pattern, at) => t.regex(warnings[at], pattern));
  });
}

for (const [storage, cause] of [
  [{}, /have no StorageClass/],
  [{ className: 'fast' }, /StorageClass fast does not exist/],
  [{ ...EXPANDS, storageClass: {} }, /does not allow volume expansion/],
  [{ ...EXPANDS, limits: { sizeStep: 7n * 2n ** 30n } }, /takes only multiples of 7Gi.*Use \d+Gi\.$/],
  [{ ...EXPANDS, driver: undefined }, /driver csi.test of StorageClass fast has no CSIPlugin/],
] as const) {
  test(`a size that cannot be reached: ${cause.source}`, (t) => {
    const { denial, patch } = decide({ storage });
    t.regex(denial, cause);
    t.deepEqual([patch, /immutable/i.test(denial)], [undefined, false]);
  });
}

for (const [title, fields, claims, expected] of [
  ['its claims are smaller', {}, ['2Gi', '1Gi'], true],
  ['it has no claims', {}, [], false],
  ['its claims are as large', {}, ['2Gi', '3Gi'], false],
  ['only the claim of a scaled-down replica is smaller', {}, ['2Gi', '2Gi', '1Gi'], false],
  ['it was restored with a larger wanted size', { wishes: { data: '3Gi' } }, ['1Gi'], false],
] as const) {
  test(`a new set asks for its template only if that is an edit: ${title}`, (t) => {
    const set = statefulSet({ sizes: { data: '2Gi' }, ...fields });
    t.is(editsOfReplacement(set, replicasOf(...claims), WRITE).some(isNew), expected);
  });
}

for (const [apiVersion, expected] of [
  [undefined, true],
  ['monitoring.coreos.com/v1', true],
  ['clickhouse.altinity.com/v1', false],
  ['example.com/v1', false],
] as const)
  test(`whether a set takes edits under ${apiVersion ?? 'no operator'}`, (t) => {
    const metadata = apiVersion && { ownerReferences: [{ ...OPERATOR.ownerReferences[0], apiVersion }] };
    t.is(takesEdits(statefulSet({ metadata }), BUILT_IN_OPERATORS), expected);
  });
