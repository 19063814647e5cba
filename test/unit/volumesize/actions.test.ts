import test from 'ava';
import { createRestart, prune } from '../../../lib/volumesize/actions.ts';
import {
  actionFor,
  DOWN,
  NOW,
  ONLINE,
  operation,
  rollout,
  secondsFromNow,
  SELECTOR,
  walSize,
} from '../../support/replicas.ts';

function operationFor(world) {
  const read = rollout(world);
  const cluster = { clock: { now: () => NOW }, create: async (_, object) => object };
  return createRestart(cluster, actionFor(read), {}, read);
}

const inVain = (name) =>
  operation({ name, phase: 'Cancelled', evictionTime: secondsFromNow(-9), retryTime: secondsFromNow(-1) });

for (const [title, world, expected] of [
  ['a ready pod is waited for', {}, { pod: { uid: 'db-2', wasUp: true, readyTimeout: '5m' }, attempt: 1 }],
  ['one that was down is not for long', { 2: { pod: DOWN } }, { pod: { wasUp: false, readyTimeout: '1m' } }],
  ['evictions in vain are counted', { operations: [inVain('a'), inVain('b')] }, { attempt: 3 }],
  [
    'a suspended sibling is left out',
    { 2: { wal: {} }, others: [walSize({ suspend: true })] },
    { leftOut: ['wal-db-2'] },
  ],
  [
    'so is a claim of the same target that is growing online',
    { spec: { target: SELECTOR }, 2: { pod: DOWN, wal: { request: '2Gi' }, walExpansion: ONLINE } },
    { leftOut: ['wal-db-2'] },
  ],
] as const) {
  test(`a new operation: ${title}`, async (t) => void t.like((await operationFor(world)).spec, expected));
}

test('two instances choose the same name, and the next attempt another', async (t) => {
  const nameIn = async (world) => (await operationFor(world)).metadata.name;
  t.is(await nameIn({}), await nameIn({}));
  t.not(await nameIn({}), await nameIn({ operations: [inVain('a')] }));
});

const aged = (age, fields = {}) =>
  operation({ name: `${age}`, phase: 'Succeeded', startTime: secondsFromNow(-age), ...fields });
const TEN = Array.from({ length: 10 }, (_, at) => aged(10 + at));
const CANCELLED = { phase: 'Cancelled' };

for (const [title, operations, deleted] of [
  ['ten stay', TEN, []],
  ['the oldest go', [aged(99), aged(1), ...TEN], ['19', '99']],
  ['a failed one stays, and takes no place', [aged(1, { phase: 'Failed' }), aged(99, { phase: 'Failed' }), ...TEN], []],
  ['so does one that is running', [aged(99, { phase: 'Running' }), ...TEN], []],
  ["another workload's are not counted", [aged(1, { spec: { workload: 'statefulset/web' } }), ...TEN], []],
  ['one that came to nothing stays only while it is the last', [aged(1, CANCELLED), aged(2, CANCELLED)], ['2']],
  ['growth without a restart does not replace it', [aged(1, { spec: { pod: undefined } }), aged(2, CANCELLED)], []],
  [
    'one that has evicted in vain is history',
    [aged(1), aged(2, { ...CANCELLED, evictionTime: secondsFromNow(0) })],
    [],
  ],
] as const) {
  test(`the history: ${title}`, async (t) => {
    const names = [];
    await prune({ delete: async (_, { name }) => names.push(name) }, ['statefulset/db'], [...operations]);
    t.deepEqual(names, deleted);
  });
}
