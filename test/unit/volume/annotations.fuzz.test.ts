// A tenant can write each of these annotations by hand.
import assert from 'node:assert/strict';
import test from 'ava';
import fc from 'fast-check';
import { decideNewClaim } from '../../../lib/admission/edits/claim-rules.ts';
import { markOf } from '../../../lib/api/mark.ts';
import { NEXT_ANNOTATION, TURN_ANNOTATION } from '../../../lib/api/names.ts';
import { formatWantedSizes, wantedSizesOf } from '../../../lib/volume/wanted-size.ts';
import { lagsOf } from '../../../lib/cli/sync-template/lag.ts';
import { missingVolumeSizes } from '../../../lib/volumesize/generated.ts';
import { sizeFor } from '../../../lib/volume/rollout/rollout.ts';
import { decide } from '../../../lib/volume/rollout/decide.ts';
import { formatTurn, turnOf } from '../../../lib/operation/turns.ts';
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
import { ANY_TEXT } from '../../support/properties.ts';
import { DOWN, facts, GI, HELD, LEAVING, NOW, OWNER, secondsFromNow, waiting } from '../../support/replicas.ts';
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
    assert.ok(sizeFor({}, claim) >= parseBytes(request));
    const verdict = decideNewClaim({ ...claim, spec: { resources: claim.spec.resources } }, setWith(ofSet));
    for (const { value } of verdict?.patch ?? []) assert.ok(parseBytes(value) > parseBytes(request));
  }));

test('each wanted size gets one VolumeSize, with a valid name and nothing but a target', (t) =>
  holdsForSome(t, 3, WISHES, (text) => {
    const world = { sets: [setWith(text)], deployments: [], claims: [], volumeSizes: [] };
    const made = missingVolumeSizes(world);
    assert.equal(new Set(made.map(({ metadata }) => metadata.name)).size, wantedSizesOf(world.sets[0]).size);
    for (const { metadata, spec } of made) {
      assert.match(metadata.name, /^[a-z0-9][-a-z0-9]{0,251}[a-z0-9]$/);
      assert.deepEqual(Object.keys(spec), ['target']);
    }
    assert.deepEqual(missingVolumeSizes({ ...world, volumeSizes: made }), []);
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

/** A record needs most of its fields to be right, or no rule ever looks at the rest. */
const mostly = (usual, other) => fc.oneof({ weight: 4, arbitrary: fc.constant(usual) }, other);

const TURN = damaged({
  owner: mostly(OWNER, ANY_TEXT),
  size: mostly('2Gi', SIZE),
  phase: fc.oneof(fc.constant('Evicting'), fc.constantFrom('Marked', 'Withdrawing', 'Growing', 'Starting', 'Failed')),
  since: mostly(secondsFromNow(-5), timeNear(NOW)),
  podUID: mostly('db-2', fc.constantFrom('db-0', 'gone')),
  wasUp: fc.boolean(),
  marks: fc.boolean(),
  failures: fc.integer(),
  reason: fc.constantFrom('GrowthFailed', 'constructor'),
  message: ANY_TEXT,
  until: optional(timeNear(NOW)),
});

test('a recorded turn is read back as it is written', (t) =>
  holdsForSome(t, 3, TURN, (text) => {
    const read = (value) => turnOf(claimOf('data', '1Gi', { [TURN_ANNOTATION]: value }));
    const turn = read(text);
    if (turn) assert.equal(formatTurn(read(formatTurn(turn))), formatTurn(turn));
  }));

test('a forged turn evicts no ready pod while another is down or the window is closed, and raises no request past the size', (t) => {
  const inputs = fc.record({
    turn: TURN,
    mark: MARK,
    pod: fc.oneof(fc.constant({}), fc.constantFrom(DOWN, LEAVING, HELD, null)),
    answer: fc.constantFrom('Marked', 'InUse'),
    obstacle: fc.constantFrom({ 1: { pod: DOWN } }, { rollout: { window: { opensAt: (now) => now + 1000 } } }),
  });
  holdsForSome(t, 2, inputs, ({ turn, mark, pod, answer, obstacle }) => {
    const metadata = { annotations: { [TURN_ANNOTATION]: turn, [NEXT_ANNOTATION]: mark } };
    const move = decide(facts({ ...obstacle, 2: { pod, claim: { metadata, conditions: [waiting(answer)] } } }));
    if (move.kind === 'Evict' || move.kind === 'Begin') assert.equal(move.pod.status.conditions[0].status, 'False');
    if (move.kind === 'Wait') assertPrintable(move.why.message);
    if (move.raise) assert.equal(move.turn.size, 2n * GI);
  });
});
