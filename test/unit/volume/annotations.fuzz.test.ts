// A tenant can write each of these annotations by hand.
import assert from 'node:assert/strict';
import test from 'ava';
import fc from 'fast-check';
import { startingSizesOf } from '../../../lib/admission/edits/new-claim-rules.ts';
import { markOf } from '../../../lib/api/mark.ts';
import { NEXT_ANNOTATION } from '../../../lib/api/names.ts';
import { formatWantedSizes, wantedSizesOf } from '../../../lib/volume/wanted-size.ts';
import { lagsOf } from '../../../lib/cli/sync-template/lag.ts';
import { missingVolumeSizes } from '../../../lib/volumesize/generated.ts';
import { sizeWantedFor } from '../../../lib/volume/rollout/wanted.ts';
import { MAX_BYTES, parseBytes } from '../../../lib/util/quantity.ts';
import {
  assertPrintable,
  damaged,
  holdsForSome,
  int,
  optional,
  SIZE,
  SIZE_OR_NOT,
  timeNear,
} from '../../support/inputs.ts';
import { NOW, secondsFromNow, snapshotOf } from '../../support/replicas.ts';
import { claimOf, replicasOf, statefulSet, WISH } from '../../support/sets.ts';

const WISHES = damaged({ data: SIZE_OR_NOT, wal: optional(SIZE), logs: optional(SIZE) });
const setWith = (wishes) => statefulSet({ sizes: { data: '1Gi', wal: '1Gi' }, wishes });

test("a set's wanted sizes are positive sizes of its own templates, and are read back as they are written", (t) =>
  holdsForSome(t, 3, WISHES, (text) => {
    const wishes = wantedSizesOf(setWith(text));
    for (const [name, size] of wishes) assert.ok(['data', 'wal'].includes(name) && size > 0n && size <= MAX_BYTES);
    assert.deepEqual(wantedSizesOf(setWith(formatWantedSizes(wishes))), wishes);
    for (const { message } of lagsOf(setWith(text), replicasOf('1Gi', '2Gi'))) assertPrintable(message);
  }));

test('a wanted size never lowers a request', (t) =>
  holdsForSome(t, 3, fc.tuple(WISHES, SIZE_OR_NOT, SIZE), ([ofSet, ofClaim, request]) => {
    const claim = claimOf('data-db-0', request, { [WISH]: ofClaim });
    assert.ok(sizeWantedFor(claim, undefined, snapshotOf({ sets: [setWith(ofSet)] })).size >= parseBytes(request));
    const blank = { ...claim, spec: { resources: claim.spec.resources } };
    for (const size of startingSizesOf({ claim: blank, set: setWith(ofSet), claims: [], allowsEdits: true }))
      assert.ok(size > parseBytes(request));
  }));

test('each wanted size gets one VolumeSize, with a valid name and nothing but a target', (t) =>
  holdsForSome(t, 3, WISHES, (text) => {
    const world = { sets: [setWith(text)] };
    const made = missingVolumeSizes(snapshotOf(world));
    assert.equal(new Set(made.map(({ metadata }) => metadata.name)).size, wantedSizesOf(world.sets[0]).size);
    for (const { metadata, spec } of made) {
      assert.match(metadata.name, /^[a-z0-9][-a-z0-9]{0,251}[a-z0-9]$/);
      assert.deepEqual(Object.keys(spec), ['target']);
    }
    assert.deepEqual(missingVolumeSizes(snapshotOf({ ...world, volumeSizes: made })), []);
  }));

const MARK = damaged({ size: SIZE, expires: fc.oneof(int(-30, 120).map(secondsFromNow), timeNear(NOW)) });

test('no mark counts for much more than a minute', (t) =>
  holdsForSome(t, 2, MARK, (text) => {
    const claim = claimOf('data', '1Gi', { [NEXT_ANNOTATION]: text });
    const mark = markOf(claim, NOW);
    if (!mark) return;
    assert.ok(mark.size > 0n && mark.expires > NOW);
    assert.equal(markOf(claim, NOW + 63_000), undefined);
  }));
