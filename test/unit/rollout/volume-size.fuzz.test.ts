import assert from 'node:assert/strict';
import test from 'ava';
import fc from 'fast-check';
import { sizeFor } from '../../../lib/volume/rollout/rollout.ts';
import { decide } from '../../../lib/volume/rollout/decide.ts';
import { rolloutOf, statusOf, wantedSize } from '../../../lib/volumesize/status.ts';
import { fullTitleOf, selectionOf } from '../../../lib/volume/rollout/target.ts';
import { parseBytes } from '../../../lib/util/quantity.ts';
import { assertPrintable, holdsForSome, optional, SIZE_OR_NOT, SPEC } from '../../support/inputs.ts';
import { facts, NOW, OFFLINE, ONLINE } from '../../support/replicas.ts';
import { claimOf, statefulSet } from '../../support/sets.ts';

const VOLUME_SIZE = fc.record({
  metadata: fc.constant({ namespace: 'shop', name: 'db', generation: 1 }),
  spec: SPEC,
  status: fc.record({ auto: fc.record({ size: optional(SIZE_OR_NOT) }) }),
});

test('whatever the status says, the size is at least spec.size, and exceeds it only within the limit', (t) =>
  holdsForSome(t, 4, VOLUME_SIZE, (volumeSize) => {
    const { size = '0', auto } = volumeSize.spec;
    const [wanted, declared] = [wantedSize(volumeSize) ?? 0n, parseBytes(size)];
    assert.ok(wanted === declared || (wanted > declared && !auto.recommendOnly && wanted <= parseBytes(auto.limit)));
  }));

test("any target has a printable title, and selects only its own set's claims or says why it cannot", (t) =>
  holdsForSome(t, 4, SPEC, ({ target }) => {
    assertPrintable(fullTitleOf(target));
    const selection = selectionOf(target, target.name && statefulSet());
    if ('reason' in selection) assertPrintable(selection.message);
    else assert.ok(!selection.includes(claimOf('data-other-0', '1Gi')));
  }));

test('any VolumeSize leads to a move that its spec allows, or to a status that says why it waits', (t) =>
  holdsForSome(t, 8, fc.tuple(VOLUME_SIZE, fc.constantFrom(OFFLINE, ONLINE)), ([volumeSize, expansion]) => {
    const rollout = rolloutOf(volumeSize, NOW);
    const world = facts({ rollout, expansion });
    for (const replica of world.replicas) replica.size = sizeFor(rollout, replica.claim);
    const move = decide(world);
    if (move.kind === 'Wait' || move.kind === 'Done') {
      const status = statusOf(volumeSize, move, world);
      assertPrintable(status.conditions[0].message);
      assert.equal(parseBytes(status.size ?? ''), rollout.size);
      return assert.equal(move.kind === 'Done', !rollout.problem && (rollout.size ?? 0n) <= 2n ** 30n);
    }
    assert.ok(!volumeSize.spec.suspend && !rollout.problem && rollout.size > 2n ** 30n);
    assert.equal(move.kind, expansion === ONLINE ? 'Raise' : 'Begin');
    if (move.kind === 'Begin') assert.equal(rollout.window?.opensAt(NOW) ?? NOW, NOW);
  }));
