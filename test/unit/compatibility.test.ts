// The comparison on which test/cluster/compatibility.test.ts rests.
import test from 'ava';
import { differences } from '../compatibility/records.ts';

const RECORDED = { code: 0, default: null, steps: [{ claim: 'b' }, { claim: 'a' }] };
const today = (change: object) => differences(RECORDED, { ...RECORDED, ...change });

test('new keys and new items are no difference', (t) => {
  t.deepEqual(today({ more: 1, steps: [{ claim: 'c' }, { claim: 'b', way: 'Free' }, { claim: 'a' }] }), []);
});

const BREAKS = {
  'a changed value': [{ code: 1 }, 'code was 0, and is 1'],
  'a changed type': [{ code: '0' }, 'code was 0, and is "0"'],
  'a lost key': [{ code: undefined }, 'code was 0, and is undefined'],
  'a value where there was null': [{ default: '5m' }, 'default was null, and is "5m"'],
  'a lost item': [{ steps: [{ claim: 'b' }] }, 'steps has lost {"claim":"a"}'],
  'another order': [{ steps: RECORDED.steps.toReversed() }, 'steps has lost {"claim":"a"}'],
  'an object in place of a list': [{ steps: { 0: { claim: 'b' }, 1: { claim: 'a' } } }, 'steps was ['],
};

for (const [title, [change, beginning]] of Object.entries(BREAKS)) {
  test(`${title} is one difference`, (t) => {
    t.deepEqual(
      today(change).map((line) => line.slice(0, beginning.length)),
      [beginning],
    );
  });
}
