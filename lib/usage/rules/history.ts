// The samples that a status keeps, and the rates that follow from them.
import type { ClaimHistory } from '../../api/volume-size.ts';
import { MINUTE, SECOND, timestamp } from '../../util/duration.ts';
import { formatBytes, parseBytes } from '../../util/quantity.ts';
import { amountOf, shareOf, type Sample } from '../summary.ts';

export const RESOURCES = ['bytes', 'inodes'] as const;
export type Consumable = (typeof RESOURCES)[number];

/** How fast a resource has filled since one earlier sample, in shares of the whole for each millisecond. */
export interface Trend {
  rate: number;
  /** How far ahead it is extrapolated. */
  reach: number;
}

/** A smaller change in a share is not worth a write. */
export const NOTABLE = 0.01;
/** The CRD allows no more. */
const MOST_SAMPLES = 6;
const NEWEST_KEPT = 3;
const SHORTEST_GAP = 10 * SECOND;
/** A rate is extrapolated for at most this many times as long as it has lasted, so that a short burst adds little. */
const REACH = 8;
/** A file system whose size has changed by more has other overhead, which would pass for a rate. */
const SAME_SIZE = 0.05;
/** In a crash, the last sample stands in for the kubelet's until the next restart, so its age matters. */
const LONGEST_GAP_IN_CRASH = 4 * MINUTE;

/** The history with `sample` in it, if that says something new; otherwise the very same object. */
export function remember(
  known: ClaimHistory | undefined,
  { name, capacity }: { name: string; capacity: bigint },
  sample: Sample,
  crashedPod?: string,
): ClaimHistory {
  const { time, bytes, inodes } = sample;
  const history = known && isComparable(known, capacity, sample) ? known : undefined;
  const last = history && samplesOf(history).at(-1);
  let earlier = history?.samples ?? [];
  if (history && last) {
    const moved = (resource: Consumable): number =>
      Math.abs((sample[resource]?.used ?? 0) - (last[resource]?.used ?? 0)) / (sample[resource]?.total ?? Infinity);
    if (time - last.time < SHORTEST_GAP || RESOURCES.every((resource) => moved(resource) < NOTABLE)) {
      const isDue = history.crashedPod !== crashedPod || (crashedPod && time - last.time > LONGEST_GAP_IN_CRASH);
      if (!isDue) return history;
      // It takes the last one's place, or a single jump would pass for a trend.
      earlier = earlier.slice(0, -1);
    }
  }
  const newest = { time: timestamp(time), usedBytes: bytes.used, usedInodes: inodes?.used };
  return {
    name,
    capacity: formatBytes(capacity),
    fileSystemBytes: bytes.total,
    inodes: inodes?.total,
    samples: thin([...earlier, newest], time),
    crashedPod,
  };
}

function isComparable(history: ClaimHistory, capacity: bigint, { time, bytes }: Sample): boolean {
  return (
    parseBytes(history.capacity) === capacity &&
    Math.abs(bytes.total / history.fileSystemBytes - 1) <= SAME_SIZE &&
    // Otherwise a node's clock was wrong.
    Date.parse(history.samples.at(-1)?.time ?? '') - time < 30 * SHORTEST_GAP
  );
}

/** Keeps the oldest and the newest few, and drops the one between them whose neighbours are most alike in age. */
function thin(samples: ClaimHistory['samples'], now: number): ClaimHistory['samples'] {
  if (samples.length <= MOST_SAMPLES) return samples;
  const ages = samples.map(({ time }) => now - Date.parse(time));
  const gaps = ages.slice(1, -NEWEST_KEPT).map((_, at) => (ages[at] ?? 0) / (ages[at + 2] ?? 1));
  return samples.toSpliced(gaps.indexOf(Math.min(...gaps)) + 1, 1);
}

export function samplesOf({ samples, fileSystemBytes, inodes }: ClaimHistory): Sample[] {
  return samples.map(({ time, usedBytes, usedInodes }) => ({
    time: Date.parse(time),
    bytes: { used: usedBytes, total: fileSystemBytes },
    inodes: amountOf(usedInodes, inodes),
  }));
}

/** Those that rise, longest first. One jump is no trend, so each spans at least two changes. */
export function trendsOf(history: ClaimHistory, sample: Sample, resource: Consumable): Trend[] {
  const amount = sample[resource];
  return samplesOf(history)
    .slice(0, -2)
    .flatMap(({ time, [resource]: earlier }) => {
      const age = sample.time - time;
      const gain = amount && earlier ? shareOf({ used: amount.used - earlier.used, total: amount.total }) : 0;
      return gain >= NOTABLE && age > 0 ? { rate: gain / age, reach: REACH * age } : [];
    });
}

/** The share of the whole that will be added within `time`. */
export function gainWithin(trends: Trend[], time: number): number {
  return Math.max(0, ...trends.map(({ rate, reach }) => rate * Math.min(time, reach)));
}

/** How long it takes to add a share of the whole. Where no trend reaches that far, the longest is the best guess. */
export function timeToGain(trends: Trend[], share: number): number {
  const reaching = trends.filter(({ rate, reach }) => rate * reach >= share);
  return Math.min(...(reaching.length > 0 ? reaching : trends.slice(0, 1)).map(({ rate }) => share / rate));
}
