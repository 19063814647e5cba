import assert from 'node:assert/strict';
import test from 'ava';
import fc from 'fast-check';
import { askedSize } from '../../../lib/volume/auto.ts';
import { readWindow } from '../../../lib/volume/rollout/window.ts';
import { statusOf } from '../../../lib/volumesize/status.ts';
import { fullTitleOf, selectionOf } from '../../../lib/volume/rollout/target.ts';
import { parseBytes } from '../../../lib/util/quantity.ts';
import { assertPrintable, holdsForSome, optional, SIZE_OR_NOT, SPEC } from '../../support/inputs.ts';
import { actionFor, DB, NOW, OFFLINE, ONLINE, rollout } from '../../support/replicas.ts';
import { claimOf, statefulSet } from '../../support/sets.ts';

const GROUP = { key: 'data-db-*', base: 2n ** 30n, createdAt: 0, capacity: 2n ** 30n };
const VOLUME_SIZE = fc.record({
  metadata: fc.constant({ namespace: 'shop', name: 'db', generation: 1 }),
  spec: SPEC,
  status: fc.record({ auto: fc.record({ size: optional(SIZE_OR_NOT) }) }),
});

test('whatever the status says, the size is at least spec.size, and exceeds it only within the limit', (t) =>
  holdsForSome(t, 4, VOLUME_SIZE, (volumeSize) => {
    const { size = '0', auto } = volumeSize.spec;
    const [wanted, declared] = [askedSize(volumeSize, GROUP) ?? 0n, parseBytes(size)];
    assert.ok(wanted === declared || (wanted > declared && !auto.recommendOnly && wanted <= parseBytes(auto.limit)));
  }));

test("any target has a printable title, and selects only its own set's claims or says why it cannot", (t) =>
  holdsForSome(t, 4, SPEC, ({ target }) => {
    assertPrintable(fullTitleOf(target));
    const selection = selectionOf('shop', target, target.name && statefulSet());
    if ('reason' in selection) assertPrintable(selection.message);
    else assert.ok(!selection.includes(claimOf('data-other-0', '1Gi')));
  }));

test('any VolumeSize leads to an action that its spec allows, or to a status that says why it waits', (t) =>
  holdsForSome(
    t,
    8,
    fc.tuple(VOLUME_SIZE, fc.constantFrom(OFFLINE, ONLINE), fc.boolean()),
    ([volumeSize, expansion, isOfSet]) => {
      const { spec, status: stored } = volumeSize;
      // Most targets name nothing that exists, so half are replaced.
      const read = rollout({
        spec: { size: undefined, ...spec, ...(isOfSet && { target: DB }) },
        status: stored,
        expansion,
      });
      const action = actionFor(read);
      if (action.kind === 'Wait' || action.kind === 'Done') {
        const status = statusOf(read.volumeSize, action, read);
        assertPrintable(status.conditions[0].message);
        // Usage asks only of claims that are there.
        const asked = read.replicas.length > 0 ? askedSize(read.volumeSize, GROUP) : parseBytes(spec.size ?? '');
        assert.equal(parseBytes(status.size ?? '') ?? 0n, asked ?? 0n);
        const isValid = !read.problem && !(spec.restarts?.window && 'reason' in readWindow(spec.restarts.window, NOW));
        return assert.equal(action.kind === 'Done', isValid && (read.size ?? 0n) <= 2n ** 30n);
      }
      assert.ok(!spec.suspend && !read.problem && read.size > 2n ** 30n);
      assert.equal(action.kind, expansion === ONLINE ? 'Raise' : 'Restart');
      if (action.kind === 'Restart' && spec.restarts?.window)
        assert.equal(readWindow(spec.restarts.window, NOW).opensAt(NOW), NOW);
    },
  ));
