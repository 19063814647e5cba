// Reads the volumes out of a kubelet's /stats/summary. A figure that is missing or zero is unknown.
import { arrayOf, matcher, NAME, object, required, requiredObject, STRING } from '../http/schema.ts';
import { keyOf, type NamespacedRef } from '../kube/objects.ts';

export interface Amount {
  used: number;
  /** What is used or available. As for `df`, that leaves out what the file system reserves. */
  total: number;
}

export interface Sample {
  time: number;
  bytes: Amount;
  inodes?: Amount;
}

/** By the claim's "namespace/name". A node may say anything, so look up only claims that its pods use. */
export type Samples = Map<string, Sample>;

const FIGURES = ['capacityBytes', 'usedBytes', 'availableBytes', 'inodes', 'inodesUsed'] as const;
type VolumeStats = { time: string; pvcRef: NamespacedRef } & Partial<Record<(typeof FIGURES)[number], number>>;

/** A node with 250 pods sends about a quarter of this. */
export const MAX_SUMMARY_BYTES = 8 * 2 ** 20;
const MOST_VOLUMES = 4096;
/** The most that a file system is taken to reserve. */
const RESERVED = 0.1;

const isSummary = matcher<{ pods?: { volume?: unknown[] }[] | null }>({
  ...object({ node: object(), pods: { ...arrayOf(object({ volume: { type: 'array' } })), nullable: true } }),
  anyOf: [object({ node: required({}) }), object({ pods: required({}) })],
});
const isOfClaim = matcher<VolumeStats>(
  object({
    time: required({ ...STRING, maxLength: 40, pattern: '^2\\d{3}-\\d\\d-\\d\\dT' }),
    pvcRef: requiredObject({ name: required(NAME), namespace: required(NAME) }),
    ...Object.fromEntries(FIGURES.map((name) => [name, { type: 'integer', minimum: 0 }])),
  }),
);

/** Undefined if it is not a summary. An invalid volume is skipped, and the others are kept. */
export function readSummary(summary: unknown): Samples | undefined {
  if (!isSummary(summary)) return undefined;
  const samples: Samples = new Map();
  for (const stats of (summary.pods ?? []).flatMap(({ volume = [] }) => volume).filter(isOfClaim)) {
    const [key, sample] = [keyOf(stats.pvcRef), sampleOf(stats)];
    if (sample && sample.time > (samples.get(key)?.time ?? 0) && samples.size < MOST_VOLUMES) samples.set(key, sample);
  }
  return samples;
}

function sampleOf({ capacityBytes = 0, usedBytes = 0, availableBytes = 0, ...stats }: VolumeStats): Sample | undefined {
  // The kubelet also gives 0 for a figure that the driver left out, so "none available" needs the others to agree.
  const isKnown = availableBytes > 0 || usedBytes >= capacityBytes * (1 - RESERVED);
  const bytes =
    capacityBytes > 0 ? amountOf(usedBytes, isKnown ? usedBytes + availableBytes : capacityBytes) : undefined;
  return bytes && { time: Date.parse(stats.time), bytes, inodes: amountOf(stats.inodesUsed, stats.inodes) };
}

/** A file system without a limit reports a total near 2^63. */
export function amountOf(used = 0, total = 0): Amount | undefined {
  return used > 0 && total > 0 && Number.isSafeInteger(total) ? { used: Math.min(used, total), total } : undefined;
}

export function shareOf(amount: Amount | undefined): number {
  return amount ? amount.used / amount.total : 0;
}

/** The larger of its two shares. */
export function fullnessOf({ bytes, inodes }: Sample): number {
  return Math.max(shareOf(bytes), shareOf(inodes));
}

/** Rounded down, so that "80%" has reached a threshold of 80%, and "100%" is full. */
export function percentOf(share: number): number {
  return Math.floor(share * 100 + 1e-9);
}
