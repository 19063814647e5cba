import assert from 'node:assert/strict';
import test from 'ava';
import fc from 'fast-check';
import { nearestSize, whyRequestUnsuitable, whyUnsuitable } from '../../../lib/volume/size-limits.ts';
import { decideExpansion } from '../../../lib/expansion/rules/decide-expansion.ts';
import { whyNoHold } from '../../../lib/volume/holds.ts';
import { parseBytes } from '../../../lib/util/quantity.ts';
import { facts, FREE, IN_USE, NOW, OFFLINE } from '../../support/facts.ts';
import { holds } from '../../support/properties.ts';

for (const [capacity, size, sizeStep, maxSize, expected] of [
  ['10Gi', '15G', '', '', undefined],
  ['10Gi', '15G', '1Gi', '', /only multiples of 1Gi, so it would never reach 15G. Use 14Gi.$/],
  ['10Gi', '14Gi', '1Gi', '14Gi', undefined],
  ['10Gi', '5Ti', '1Gi', '4Ti', /no size above 4Ti, so it would never reach 5Ti. Use 4Ti.$/],
  ['10Gi', '23Gi', '10Gi', '25Gi', /no size above 20Gi.*Use 20Gi.$/],
  ['4Ti', '5Ti', '', '4Ti', /cannot grow any further.$/],
  ['20Gi', '15G', '1Gi', '10Gi', undefined],
] as const) {
  test(`${capacity} to ${size}, in steps of "${sizeStep}" up to "${maxSize}"`, (t) => {
    const volume = { driver: 'csi.test', capacity: parseBytes(capacity) };
    const policy = { sizeStep: parseBytes(sizeStep), maxSize: parseBytes(maxSize) };
    const why = whyUnsuitable({ volume, policy }, parseBytes(size));
    if (expected) t.regex(why.message, expected);
    else t.is(why, undefined);
  });
}

const bytes = fc.bigInt(1n, 2n ** 50n);

test('the size to use is never refused, and is smaller only at the maximum', (t) =>
  holds(t, fc.tuple(bytes, bytes, bytes), ([size, sizeStep, more]) => {
    const policy = { sizeStep, maxSize: sizeStep + more };
    const nearest = nearestSize(size, policy);
    assert.ok(!whyUnsuitable({ volume: { driver: '', capacity: 0n }, policy }, nearest));
    assert.ok(nearest >= size ? nearest - size < sizeStep : nearest + sizeStep > policy.maxSize);
  }));

const STEPS = { policy: { sizeStep: 2n ** 31n }, driver: OFFLINE };

for (const [where, use] of Object.entries({ free: FREE, 'in use': IN_USE })) {
  test(`a claim that is ${where} and was raised between two steps says so, and holds no pod`, (t) => {
    const world = facts({ ...STEPS, use });
    t.like(decideExpansion(world), { kind: 'Wait', why: { reason: 'UnsuitableSize' } });
    t.is(whyNoHold(world, NOW), 'CannotGrow');
  });
}

test('a call for an earlier request that may still run is finished first', (t) => {
  const world = facts({ ...STEPS, use: FREE, allocated: '2Gi', phase: 'ControllerResizeInProgress' });
  t.deepEqual([whyRequestUnsuitable(world), whyNoHold(world, NOW)], [undefined, undefined]);
  t.like(decideExpansion(world), { kind: 'Expand', size: 2n ** 31n });
});

test("an online driver's own resizer is left to try it", (t) => {
  const world = facts({ policy: { mode: 'Online', sizeStep: 2n ** 31n }, isGuardOnly: true });
  t.deepEqual(decideExpansion(world), { kind: 'Leave' });
});
