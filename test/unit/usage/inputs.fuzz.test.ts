// From what a kubelet answers and what a VolumeSize holds, to the status that is written.
import assert from 'node:assert/strict';
import test from 'ava';
import fc from 'fast-check';
import { autoSize } from '../../../lib/volume/auto.ts';
import { MINUTE } from '../../../lib/util/duration.ts';
import { parseBytes } from '../../../lib/util/quantity.ts';
import { sampleOf } from '../../../lib/usage/snapshot.ts';
import { readSummary } from '../../../lib/usage/summary.ts';
import {
  assertPrintable,
  AUTO,
  autoStatusNear,
  holdsForSome,
  int,
  optional,
  SPEC,
  timeNear,
} from '../../support/inputs.ts';
import { GI, START, UsageRounds } from '../../support/usage.ts';

const OURS = { namespace: 'shop', name: 'data-db-0' };
const ODD_FIGURE = fc.oneof(
  fc.constantFrom(undefined, null, 0, 1, -1, 0.5, NaN, Infinity, 2 ** 53 - 1, 2 ** 63, 2 ** 64, 1e308, '5', [], {}),
  fc.maxSafeInteger(),
);
const ODD_TIME = fc.oneof(timeNear(START), fc.constantFrom(null, 0, '2026-99-99T', '2999-12-31T24:00:00-23:59'));

/** The figures of a 10Gi volume, of which any may be nonsense. */
const STATS = fc
  .tuple(
    int(1, 100),
    fc.dictionary(fc.constantFrom('capacityBytes', 'usedBytes', 'availableBytes', 'inodes', 'inodesUsed'), ODD_FIGURE, {
      maxKeys: 2,
    }),
    fc.oneof({ weight: 4, arbitrary: fc.constant({}) }, fc.record({ time: ODD_TIME })),
  )
  .map(([percent, figures, time]) => {
    const usedBytes = Math.floor((GI * percent) / 10);
    const bytes = { capacityBytes: 10 * GI, usedBytes, availableBytes: 10 * GI - usedBytes };
    return { pvcRef: OURS, ...bytes, inodes: 1000, inodesUsed: percent, ...figures, ...time };
  });

const read = (volumes, now = START) =>
  readSummary({ pods: [{ volume: volumes.map((stats) => ({ time: new Date(now).toISOString(), ...stats })) }] });
const sampleFrom = (answers) =>
  sampleOf({ claim: { metadata: OURS }, nodes: ['ours'] }, new Map(Object.entries(answers)));

test('a sample has a time, and whole amounts of which no more than all is used', (t) =>
  holdsForSome(t, 4, fc.array(STATS, { maxLength: 2 }), (volumes) => {
    for (const { time, bytes, inodes = bytes } of read(volumes).values()) {
      assert.ok(Number.isFinite(time));
      for (const { used, total } of [bytes, inodes])
        assert.ok(Number.isSafeInteger(used) && Number.isSafeInteger(total) && used > 0 && used <= total);
    }
  }));

test("neither another claim's figures nor another node's change a claim's sample", (t) => {
  const pvcRef = fc.constantFrom(
    { ...OURS, namespace: 'bank' },
    { ...OURS, name: 'data-db-1' },
    { name: 'shop/data-db-0' },
    { namespace: '', name: 'shop/data-db-0' },
    { ...OURS, namespace: ['shop'] },
  );
  holdsForSome(t, 8, fc.tuple(STATS, STATS, pvcRef), ([own, forged, other]) => {
    const answers = { ours: read([{ ...forged, pvcRef: other }, own]), theirs: read([forged], START + MINUTE) };
    assert.deepEqual(sampleFrom(answers), sampleFrom({ ours: read([own]) }));
  });
});

/** Runs a round for each answer, and checks what each asks for and writes. */
function checkRounds(rounds: UsageRounds, answers) {
  const { volumeSize, claims } = rounds;
  for (const { stats, minutes, grows } of answers) {
    rounds.now += minutes * MINUTE;
    claims[0].sample = sampleFrom({ ours: read([stats], rounds.now) });
    const before = autoSize(volumeSize, rounds.group);
    const { asks, size, message, cause } = rounds.decide();
    if (asks)
      assert.ok(size > claims[0].capacity && size <= parseBytes(volumeSize.spec.auto.limit), `it asks for ${size}`);
    else if (!volumeSize.spec.auto.recommendOnly) assert.equal(size, before);
    for (const text of [message, cause?.message ?? '']) {
      assertPrintable(text);
      assert.doesNotMatch(text, /NaN|Infinity|undefined|\de\+\d/);
    }
    // The API server would refuse a status with any other number or time, and then nothing would grow.
    JSON.stringify(rounds.status, (key, value) => {
      if (typeof value === 'number')
        assert.ok(Number.isInteger(value) && Math.abs(value) <= 2 ** 63, `${key} is ${value}`);
      if (value && ['time', 'fullAt'].includes(key)) assert.match(value, /^\d{4}-\d\d-\d\dT/);
      if (key === 'samples') assert.ok(value.length <= 6);
      return value;
    });
    if (grows) rounds.grow();
  }
}

const answers = (maxLength: number) =>
  fc.array(fc.record({ stats: STATS, minutes: int(1, 90), grows: fc.boolean() }), {
    minLength: 1,
    maxLength,
    size: 'max',
  });

test('whatever a kubelet answers, a new size is above the capacity and within the limit, and the status is valid', (t) =>
  holdsForSome(t, 8, fc.tuple(AUTO, answers(8)), ([auto, each]) => checkRounds(new UsageRounds(auto), each)));

test('the same is true for any spec and any stored status', (t) =>
  holdsForSome(
    t,
    10,
    fc.tuple(SPEC, AUTO, autoStatusNear(START), optional(int(1, 96)), answers(2)),
    ([spec, auto, status, maxChangesPerDay, each]) => {
      const rounds = Object.assign(new UsageRounds({}, { ...spec, auto }), { limits: { maxChangesPerDay } });
      rounds.volumeSize.status = { auto: status };
      checkRounds(rounds, each);
    },
  ));
