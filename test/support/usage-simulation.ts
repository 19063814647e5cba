// One offline volume through two weeks, grown by the real decision or by the common rule.
import { DAY, MINUTE, SECOND } from '../../lib/util/duration.ts';
import type { Sample } from '../../lib/usage/summary.ts';
import { Dice } from './dice.ts';
import { GI, START, UsageRounds } from './usage.ts';

const MINUTES = (14 * DAY) / MINUTE;
const FIRST_GIBIBYTES = 50;
const FIRST = FIRST_GIBIBYTES * GI;
/** Of a volume, after the file system's tables and reserve. */
const USABLE = 0.93;
const GROWTH_TIME = 3 * MINUTE;
const CHANGES_A_DAY = 4;

const between = (dice: Dice, least: number, most: number) => least + ((most - least) * dice.below(1000)) / 1000;
const perMinute = (firstSizesADay: number) => (firstSizesADay * FIRST * MINUTE) / DAY;

/** About two a day, of 5 to 60 minutes, each between `least` and `most` of the first size. */
function bursts(dice: Dice, least: number, most: number) {
  let [begins, ends, rate] = [0, 0, 0];
  return (minute: number) => {
    if (minute >= ends) {
      const length = between(dice, 5, 60);
      begins = minute + between(dice, 60, 24 * 60);
      [ends, rate] = [begins + length, (between(dice, least, most) * FIRST) / length];
    }
    return perMinute(0.02) + (minute >= begins ? rate : 0);
  };
}

/** Each gives the bytes to add in a minute, from what is in use. */
export const WORKLOADS: Record<string, (dice: Dice) => (minute: number, used: number) => number> = {
  steady(dice) {
    const rate = perMinute(between(dice, 0.05, 0.5));
    return () => rate;
  },
  'steady and fast'(dice) {
    const rate = perMinute(between(dice, 1, 4));
    return () => rate;
  },
  bursty: (dice) => bursts(dice, 0.02, 0.3),
  'large bursts': (dice) => bursts(dice, 0.2, 1),
  shrinking(dice) {
    const rate = perMinute(between(dice, 0.2, 1));
    let cleanup = 24 * 60;
    return (minute, used) => {
      if (minute < cleanup) return rate;
      cleanup = minute + between(dice, 24 * 60, 72 * 60);
      return -used * between(dice, 0.3, 0.7);
    };
  },
};

/** Each is asked once a minute, and gives the size that it wants. */
const RULES: Record<'ours' | 'common', () => (now: number, size: number, grownAt: number, sample: Sample) => number> = {
  ours() {
    const rounds = new UsageRounds({ limit: '100Ti' }, {}, [FIRST_GIBIBYTES]);
    return (now, size, grownAt, sample) => {
      rounds.now = now;
      Object.assign(rounds.claims[0], { capacity: BigInt(size), request: BigInt(size), recordedAt: grownAt, sample });
      rounds.decide();
      return Number(rounds.asked ?? size);
    };
  },
  common() {
    let wanted = FIRST;
    return (_, size, grownAt, { time, bytes }) => {
      if (size >= wanted && time > grownAt && bytes.used >= 0.9 * bytes.total)
        wanted = Math.ceil((1.1 * size) / GI) * GI;
      return wanted;
    };
  },
};

/** `unused` is the mean share of the file system that was free. Both rules meet the same writes and sample times. */
export function simulate(seed: string, workload: string, rule: keyof typeof RULES) {
  const dice = new Dice(`${seed}/${workload}`);
  const [written, kubelet, wants] = [WORKLOADS[workload](dice.for('writes')), dice.for('kubelet'), RULES[rule]()];
  const changes: number[] = [];
  const outcome = { minutesFull: 0, restarts: 0, unused: 0 };
  let [size, used, grownAt, sampleDue] = [FIRST, FIRST / 2, 0, START];
  let sample!: Sample;
  let growth: { size: number; ends: number } | undefined;

  for (let minute = 0; minute < MINUTES; minute++) {
    const [now, total, before] = [START + minute * MINUTE, Math.floor(size * USABLE), used];
    // What does not fit is lost.
    used = Math.min(total, used + written(minute, used));
    if (used === total) outcome.minutesFull++;
    outcome.unused += (1 - used / total) / MINUTES;
    if (sampleDue <= now) {
      const then = used - ((used - before) * (now - sampleDue)) / MINUTE;
      sample = { time: sampleDue, bytes: { used: Math.round(then), total } };
      sampleDue += (60 + kubelet.below(61)) * SECOND;
    }

    const wanted = wants(now, size, grownAt, sample);
    if (growth && growth.ends <= now) [size, grownAt, growth] = [growth.size, now, undefined];
    else if (!growth && wanted > size && (changes.at(-CHANGES_A_DAY) ?? 0) <= now - DAY) {
      changes.push(now);
      outcome.restarts++;
      growth = { size: wanted, ends: now + GROWTH_TIME };
    }
  }
  return outcome;
}
