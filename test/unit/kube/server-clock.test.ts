import test from 'ava';
import fc from 'fast-check';
import { ServerClock } from '../../../lib/kube/server-clock.ts';
import { HOUR, MINUTE, SECOND } from '../../../lib/util/duration.ts';
import { SETTINGS } from '../../support/properties.ts';

function clocks(skew: number) {
  const world = { time: Date.UTC(2030, 0), skew, reports: [] as number[] };
  const clock = new ServerClock({ now: () => world.time + world.skew, sleep: async () => {} });
  clock.onSkew = (found) => world.reports.push(found);
  /** A request that takes `there` to be answered, and whose answer takes `back` to be noticed. */
  const ask = (there = 5, back = 5) => {
    const date = new Date((world.time += there)).toUTCString();
    world.time += back;
    clock.observe(date, there + back);
  };
  return { world, clock, ask };
}

const delays = fc.oneof(fc.nat(50), fc.nat(MINUTE));
const requests = fc.array(fc.tuple(delays, delays), { maxLength: 30 });

test('a clock within 2 s is never corrected, however slow the answers or long our stalls', (t) => {
  const property = fc.property(fc.integer({ min: -2 * SECOND, max: 2 * SECOND }), requests, (skew, trips) => {
    const { world, clock, ask } = clocks(skew);
    for (const trip of trips) ask(...trip);
    t.deepEqual([clock.skew, world.reports], [0, []]);
  });
  fc.assert(property, SETTINGS);
});

test('a wrong clock is corrected to about a second by one quick answer, and reported once', (t) => {
  const skews = fc.integer({ min: -HOUR, max: HOUR }).filter((skew) => Math.abs(skew) > 3.1 * SECOND);
  const property = fc.property(skews, requests, requests, (skew, before, after) => {
    const { world, clock, ask } = clocks(skew);
    for (const trip of [...before, [5, 5], ...after]) ask(...trip);
    t.true(Math.abs(clock.now() - world.time) <= 1010);
    t.is(world.reports.length, 1);
  });
  fc.assert(property, SETTINGS);
});

test('the correction ends when the local clock is set right', (t) => {
  const { world, clock, ask } = clocks(HOUR);
  ask();
  world.skew = 0;
  ask();
  t.deepEqual([clock.now(), world.reports.map(Math.sign)], [world.time, [1, 0]]);
});

test('an answer with no readable date changes nothing', (t) => {
  const { clock } = clocks(HOUR);
  for (const date of [undefined, '', 'soon']) clock.observe(date, 1);
  t.is(clock.skew, 0);
});
