import test from 'ava';
import { readWindow } from '../../../../lib/volume/rollout/window.ts';

const BERLIN = { schedule: '30 2 * * 0', duration: '1h', timeZone: 'Europe/Berlin' };
const SATURDAYS = { schedule: '0 22 * * 6', duration: '3h' };

for (const [title, spec, now, opens] of [
  ['before it', SATURDAYS, '2030-01-05T21:59:59Z', '2030-01-05T22:00:00Z'],
  ['as it opens', SATURDAYS, '2030-01-05T22:00:00Z', 'now'],
  ['past midnight', SATURDAYS, '2030-01-06T00:59:59Z', 'now'],
  ['as it closes', SATURDAYS, '2030-01-06T01:00:00Z', '2030-01-12T22:00:00Z'],
  ['in winter', BERLIN, '2030-03-23T12:00:00Z', '2030-03-24T01:30:00Z'],
  ['in summer', BERLIN, '2030-04-06T12:00:00Z', '2030-04-07T00:30:00Z'],
  ['on the night with no 2:30, it opens at 3:00', BERLIN, '2030-03-30T12:00:00Z', '2030-03-31T01:00:00Z'],
  ['and lasts its whole hour', BERLIN, '2030-03-31T01:59:00Z', 'now'],
  ['on the night with two, it opens at the first', BERLIN, '2030-10-26T12:00:00Z', '2030-10-27T00:30:00Z'],
  ['and stays open as the clocks go back', BERLIN, '2030-10-27T01:15:00Z', 'now'],
  ['and not again at the second', BERLIN, '2030-10-27T01:45:00Z', '2030-11-03T01:30:00Z'],
  ['nor an hour after that', BERLIN, '2030-10-27T02:15:00Z', '2030-11-03T01:30:00Z'],
] as const) {
  test(`the window: ${title}`, (t) => {
    const time = Date.parse(now);
    t.deepEqual(new Date(readWindow(spec, time).opensAt(time)), new Date(opens === 'now' ? now : opens));
  });
}

test('a window that cannot be read says what is wrong with it', (t) => {
  for (const [change, message] of [
    [{ schedule: '0 25 * * *' }, /"0 25 \* \* \*" is not a schedule/],
    [{ schedule: '0 0 2 * * 6' }, /is not a schedule/],
    [{ schedule: '2030-01-01T00:00:00' }, /is not a schedule/],
    [{ schedule: 'saturday\x1b' }, /^\P{Cc}+$/u],
    [{ schedule: '0 0 30 2 *' }, /matches no date/],
    [{ timeZone: 'Berlin' }, /"Berlin" is not a time zone/],
  ] as const) {
    const why = readWindow({ ...SATURDAYS, ...change }, Date.parse('2030-01-01'));
    t.is(why.reason, 'InvalidWindow');
    t.regex(why.message, message);
  }
});
