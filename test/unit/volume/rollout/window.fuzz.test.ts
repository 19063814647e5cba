import assert from 'node:assert/strict';
import test from 'ava';
import fc from 'fast-check';
import { readWindow } from '../../../../lib/volume/rollout/window.ts';
import { DAY, HOUR, MINUTE } from '../../../../lib/util/duration.ts';
import { assertPrintable, holdsForSome, int, WINDOW } from '../../../support/inputs.ts';

const NOW = int(Date.parse('2026-01-01'), Date.parse('2040-01-01'));

test('any window is refused in printable words, or has a next opening at which it is open', (t) =>
  holdsForSome(t, 10, fc.tuple(WINDOW, NOW), ([spec, now]) => {
    const window = readWindow(spec, now);
    if ('reason' in window) {
      assert.equal(window.reason, 'InvalidWindow');
      return assertPrintable(window.message);
    }
    const opens = window.opensAt(now);
    assert.ok(opens >= now && Number.isFinite(opens), `it opens at ${opens}`);
    assert.equal(window.opensAt(opens), opens);
  }));

const QUARTER = 15 * MINUTE;
/** The moments at which these zones change their clocks, forward and back. */
const CHANGES = Object.entries({
  'Europe/Berlin': ['2030-03-31T01:00Z', '2030-10-27T01:00Z'],
  'America/New_York': ['2030-03-10T07:00Z', '2030-11-03T06:00Z'],
  'America/Santiago': ['2030-09-08T04:00Z', '2030-04-07T03:00Z'],
  'Australia/Lord_Howe': ['2030-10-05T15:30Z', '2030-04-06T15:00Z'],
  'Antarctica/Troll': ['2030-03-31T01:00Z', '2030-10-27T01:00Z'],
  'Pacific/Chatham': ['2030-09-28T14:00Z', '2030-04-06T14:00Z'],
}).flatMap(([timeZone, times]) => {
  const clock = new Intl.DateTimeFormat('sv', { timeZone, dateStyle: 'short', timeStyle: 'short' });
  return times.map((time) => ({ timeZone, clock, change: Date.parse(time) }));
});

/** By brute force: the first quarter of an hour at which the zone's clock has reached `local`. */
function whenClockReaches(clock: Intl.DateTimeFormat, local: number) {
  let time = local - 14 * HOUR;
  while (Date.parse(`${clock.format(time).replace(' ', 'T')}Z`) < local) time += QUARTER;
  return time;
}

test('around a change of the clocks, a daily window opens once a day, when the clock first reaches its time', (t) => {
  const inputs = fc.record({
    zone: fc.constantFrom(...CHANGES),
    start: int(-8, 16).map((quarters) => (quarters * QUARTER + DAY) % DAY),
    length: int(1, 240).map((minutes) => minutes * MINUTE),
    after: int(-240, 360).map((minutes) => minutes * MINUTE),
  });
  holdsForSome(t, 10, inputs, ({ zone: { timeZone, clock, change }, start, length, after }) => {
    const now = change + after;
    const schedule = `${(start % HOUR) / MINUTE} ${Math.floor(start / HOUR)} * * *`;
    const starts = [-1, 0, 1, 2].map((days) => whenClockReaches(clock, now - (now % DAY) + days * DAY + start));
    const expected = Math.max(
      now,
      starts.find((each) => each + length > now)!,
    );
    const opens = readWindow({ schedule, duration: `${length}ms`, timeZone }, now).opensAt(now);
    assert.deepEqual(new Date(opens), new Date(expected));
  });
});
