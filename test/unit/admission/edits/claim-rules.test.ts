import test from 'ava';
import { decideRequest } from '../../../../lib/admission/edits/claim-rules.ts';
import { facts, FREE, IN_USE } from '../../../support/facts.ts';
import { claimOf, EDIT, WISH } from '../../../support/sets.ts';

const GROWN = { 'csi-expander.dev/grown-by': 'volumesize/db' };
const WISHED = { [WISH]: '9Gi' };
const DOOMED = { ...IN_USE, losses: [{ pod: 'db-0', claim: 'wal', cause: 'Deleted' }] };
const RESTART = { policy: { whenInUse: 'Restart' }, storageClass: { allowVolumeExpansion: true }, use: IN_USE };

const write = { manager: 'kubectl', now: 0, isWhole: false, isByHand: false };
const namespace = { metadata: { name: 'shop', labels: { 'csi-expander.dev/edits': 'enabled' } } };
const ONLINE = { ...RESTART, plugin: { status: { expansionMode: 'Online' } } };

const withPlugin = (spec) => ({ plugin: { spec: { expansion: {}, ...spec }, status: { expansionMode: 'Offline' } } });
const GUARD_ONLY = withPlugin({});
const by = (trait) => ({ ...RESTART, policy: { whenInUse: 'Deny' }, operator: { onRaise: [trait] } });

const effects = ({ patch = [] as { path: string; value: string | Record<string, string> }[] }) =>
  patch
    .filter(({ path }) => path !== '/status/conditions')
    .map(({ value }) => (typeof value === 'string' ? `request ${value}` : `wish ${value[WISH]}`))
    .join(', ');

for (const [title, stored, asked, annotations, { use, operator, ...world }, expected] of [
  ['Restart, in use', '1Gi', '3Gi', {}, RESTART, 'request 1Gi, wish 3Gi'],
  ['Restart, free', '1Gi', '3Gi', {}, { ...RESTART, use: FREE }, ''],
  ['Restart, free, with an earlier wish', '1Gi', '3Gi', WISHED, { ...RESTART, use: FREE }, 'wish 3Gi'],
  ['Restart, online', '1Gi', '3Gi', {}, ONLINE, ''],
  ['Restart, online, with a typo', '1Gi', '3Ti', {}, ONLINE, 'request 1Gi, wish 3Ti'],
  ['Restart, free, with the same wish again', '1Gi', '9Gi', WISHED, { ...RESTART, use: FREE }, 'request 1Gi, wish 9Gi'],
  ['Restart, where a restart would lose data', '1Gi', '3Gi', {}, { ...RESTART, use: DOOMED }, ''],
  ['Restart, in a class that does not expand', '1Gi', '3Gi', {}, { ...RESTART, storageClass: {} }, ''],
  ['Deny', '1Gi', '3Gi', {}, { ...RESTART, policy: { whenInUse: 'Deny' } }, ''],
  ["an operator's raise", '1Gi', '3Gi', {}, by('RaisesClaims'), 'wish 3Gi'],
  ['Restart never keeps it', '1Gi', '3Gi', {}, { ...by('RaisesClaims'), ...RESTART }, 'wish 3Gi'],
  ['nor does another resizer', '1Gi', '3Gi', {}, { ...by('RaisesClaims'), ...GUARD_ONLY }, 'wish 3Gi'],
  [
    'unless the operator keeps asking',
    '1Gi',
    '3Gi',
    {},
    { ...by('KeepsAsking'), ...GUARD_ONLY },
    'request 1Gi, wish 3Gi',
  ],
  ['with no such resizer', '1Gi', '3Gi', {}, { ...by('KeepsAsking'), ...withPlugin({ endpoints: ['a'] }) }, 'wish 3Gi'],
  ["an operator's repeat of a person's edit", '1Gi', '9Gi', WISHED, by('RaisesClaims'), 'request 9Gi, wish 9Gi'],
  ["an operator's raise, free", '1Gi', '3Gi', {}, { ...by('RaisesClaims'), use: FREE }, ''],
  ['behind a VolumeSize', '3Gi', '1Gi', GROWN, {}, 'request 3Gi'],
  ['back to the capacity, in the middle of growth', '3Gi/1Gi', '1Gi', GROWN, {}, 'request 3Gi'],
  ['behind, with a wish', '3Gi', '1Gi', WISHED, {}, 'request 3Gi, wish 1Gi'],
  ['lowered, and still above the capacity', '3Gi/1Gi', '2Gi', { ...GROWN, ...WISHED }, {}, 'wish 2Gi'],
  ['below the capacity of any other claim', '3Gi', '1Gi', {}, {}, ''],
] as const) {
  test(`a changed request: ${title}`, (t) => {
    const [old, claim] = [claimOf('data', stored, annotations), claimOf('data', asked, annotations)];
    t.is(
      effects(
        decideRequest({
          claim,
          old,
          write,
          namespace,
          use,
          operator,
          managed: use && facts({ request: asked, ...world }),
        }),
      ),
      expected,
    );
  });
}

test("an operator's repeat of a person's edit has the time of the repeat", (t) => {
  const record = JSON.stringify({ declarative: false, manager: 'kubectl-patch', size: '9Gi', time: new Date(0) });
  const [old, claim] = ['1Gi', '9Gi'].map((size) => claimOf('data', size, { ...WISHED, [EDIT]: record }));
  const { operator } = by('RaisesClaims');

  const { patch } = decideRequest({ claim, old, operator, write: { ...write, manager: '', now: 60_000 } });

  t.is(Date.parse(JSON.parse(patch.at(-1).value[EDIT]).time), 60_000);
});
