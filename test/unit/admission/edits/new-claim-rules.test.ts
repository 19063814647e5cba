import test from 'ava';
import { decideNewClaim, startingSizesOf } from '../../../../lib/admission/edits/new-claim-rules.ts';
import { claimOf, editTo, statefulSet } from '../../../support/sets.ts';

const WANTED = { wishes: { data: '2Gi' } };
const TYPO = { wishes: { data: '2Ti' }, edits: { data: editTo('2Ti') } };
const grown = (declared: string) => ({ 'csi-expander.dev/grown-by': 'x', 'csi-expander.dev/declared-size': declared });
const quota = (hard: string) => [{ metadata: { name: 'q' }, status: { hard: { 'requests.storage': hard } } }];
const [BEFORE, AFTER] = ['2030-01-01T00:00:00Z', '2030-01-02T00:00:00Z'];

for (const [title, world, expected] of [
  ['the wanted size', { set: WANTED }, '2Gi'],
  ['a larger one', { set: WANTED, size: '5Gi' }],
  ["another set's", { set: WANTED, name: 'data-db-old-3' }],
  ["another template's", { set: WANTED, name: 'wal-db-3' }],
  ['one with a volume', { set: WANTED, spec: { volumeName: 'pv' } }],
  ['one with a selector', { set: WANTED, spec: { selector: {} } }],
  ['a clone', { set: WANTED, spec: { dataSource: {} } }],
  ['a populated one', { set: WANTED, spec: { dataSourceRef: {} } }],
  ['a typo', { set: TYPO }],
  ['a typo, beside grown siblings', { set: TYPO, siblings: ['3Gi', '3Gi'] }, '3Gi'],
  ['a confirmed typo', { set: { ...TYPO, metadata: { annotations: { 'csi-expander.dev/confirm': ' 3Ti' } } } }, '2Ti'],
  ['a large size from format 2', { set: { wishes: TYPO.wishes } }, '2Ti'],
  ['siblings beyond the edit', { set: WANTED, siblings: ['4Gi', '3Gi'] }, '3Gi'],
  ['one large sibling', { siblings: ['9Gi', '1Gi'] }],
  ['siblings that only ask for more', { siblings: ['9Gi/1Gi', '9Gi/1Gi'] }],
  ['a small leftover of a scale-down', { siblings: ['3Gi', '3Gi', '1Gi'] }, '3Gi'],
  ["others' growth, without the label", { siblings: ['3Gi'], allowsEdits: false }],
  ['our growth, without the label', { siblings: ['3Gi'], marks: grown('1Gi'), allowsEdits: false }, '3Gi'],
  ['a size that was declared and taken back', { siblings: ['3Gi'], marks: grown('3Gi') }],
  ['a lowered size', { set: { wishes: { data: '512Mi' } }, siblings: ['3Gi'], marks: grown('1Gi') }],
  ['a set that was made again, smaller', { set: { metadata: { creationTimestamp: AFTER } }, siblings: ['3Gi'] }],
  [
    'a set that was made again, as it was',
    { set: { metadata: { creationTimestamp: AFTER } }, siblings: ['3Gi'], marks: grown('1Gi') },
    '3Gi',
  ],
  ['above a quota', { set: WANTED, quotas: quota('1536Mi') }],
  ['a quota with room for the smaller of two', { set: WANTED, siblings: ['4Gi'], quotas: quota('3Gi') }, '2Gi'],
  [
    'above a limit range',
    { set: WANTED, ranges: [{ spec: { limits: [{ type: 'PersistentVolumeClaim', max: { storage: '1Gi' } }] } }] },
  ],
] as const) {
  test(`a new claim: ${title}`, (t) => {
    const { name = 'data-db-3', size = '1Gi', siblings = [], allowsEdits = true, quotas = [], ranges = [] } = world;
    const claim = { metadata: { name }, spec: { resources: { requests: { storage: size } }, ...world.spec } };
    const set = statefulSet({ sizes: { data: '1Gi', wal: '1Gi' }, ...world.set });
    const claims = siblings.map((sizes, at) => claimOf(`data-db-${at}`, sizes, world.marks));
    for (const { metadata } of claims) metadata.creationTimestamp = BEFORE;
    const facts = { claim, set, claims, allowsEdits };
    t.is(decideNewClaim(facts, startingSizesOf(facts), { quotas, ranges }).patch?.[0].value, expected);
  });
}
