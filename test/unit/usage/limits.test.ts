import test from 'ava';
import { DAY, HOUR, MINUTE } from '../../../lib/util/duration.ts';
import { parseBytes } from '../../../lib/util/quantity.ts';
import { timingOf } from '../../../lib/usage/rules/timing.ts';
import { START, UsageRounds } from '../../support/usage.ts';

const limited = (limits: object, auto = {}) => Object.assign(new UsageRounds(auto), { offline: false, limits });
const sizes = (sizeStep = '', maxSize = '') => ({ sizeStep: parseBytes(sizeStep), maxSize: parseBytes(maxSize) });

for (const [sizeStep, maxSize, limit, reason, size] of [
  ['4Mi', '', '1Ti', 'Growing', '13Gi'],
  ['10Gi', '', '1Ti', 'Growing', '20Gi'],
  ['1G', '', '1Ti', 'Growing', '14G'],
  ['1Gi', '12Gi', '1Ti', 'Growing', '12Gi'],
  ['4Gi', '', '15Gi', 'Growing', '12Gi'],
  ['10Gi', '', '15Gi', 'AtLimit', undefined],
  ['', '10Gi', '1Ti', 'AtMaxSize', undefined],
] as const) {
  test(`10Gi is full, with steps of "${sizeStep}" up to "${maxSize}" and a limit of ${limit}`, (t) => {
    t.like(limited(sizes(sizeStep, maxSize), { limit }).see(90).status, { reason, size });
  });
}

test("a size from before the plugin's limits is brought within them", (t) => {
  const rounds = limited({}).see(90);
  t.like(Object.assign(rounds, { limits: sizes('1Gi', '12Gi') }).see(90).status, { reason: 'Growing', size: '12Gi' });
});

test('one that the claims have reached is left as it is', (t) => {
  const rounds = limited({}).see(90).grow();
  rounds.volumeSize.spec.size = '15Gi';
  t.like(Object.assign(rounds, { limits: sizes('5Gi', '1Ti') }).see(50).status, { reason: 'Growing', size: '13Gi' });
});

/** Has it grow once more, from a level usage so that no rate comes into it. */
const growAgain = (rounds: UsageRounds) => rounds.see(50).see(90).grow();

test('the last change of a day must last until the first has aged, and the next one waits for that', (t) => {
  const rounds = limited({ maxChangesPerDay: 4 });
  const hoursAhead = () => Math.round(timingOf(rounds).horizon / HOUR);
  const horizons = [1, 2, 3, 4].map(() => [hoursAhead(), growAgain(rounds)][0]);
  t.deepEqual(horizons, [6, 6, 6, 24]);

  const { size } = rounds.status;
  t.like(growAgain(rounds).status, { reason: 'DailyLimit', size });
  t.regex(rounds.status.message, /all 4 changes.*again at 2026-01-06T00:02:00Z/);
  t.is(rounds.see(90, { after: START + DAY + 2 * MINUTE - rounds.now }).status.reason, 'Growing');
  t.is(rounds.status.cause.recent.length, 4);
});

test('with one change a day, a step lasts a day at the present rate', (t) => {
  const [daily, usual] = [{ maxChangesPerDay: 1 }, {}].map((limits) => {
    const rounds = limited(limits);
    for (const percent of [60, 65, 70, 75, 80]) rounds.see(percent, { after: HOUR });
    return rounds.status;
  });
  t.deepEqual([usual.size, daily.size], ['14Gi', '26Gi']);
  t.is(usual.cause.recent, undefined);
});
