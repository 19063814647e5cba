// The sizes that a driver can take. Only `usage` rounds to them: a size that a person gave is refused, never changed.
import type { Claim } from '../kube/objects.ts';
import type { Plugin } from '../api/plugin.ts';
import { formatBytes, MAX_BYTES, parseBytes } from '../util/quantity.ts';
import { pendingSize, sizesOf } from './progress.ts';
import { explain, type ClaimReason } from './reasons.ts';
import type { Volume } from './volume.ts';

export interface SizeLimits {
  sizeStep?: bigint;
  maxSize?: bigint;
}

interface Limited {
  volume: Pick<Volume, 'driver' | 'capacity'>;
  policy: SizeLimits;
}

export function sizeLimitsOf({ spec: { expansion } }: Plugin): SizeLimits {
  return { sizeStep: parseBytes(expansion.sizeStep ?? ''), maxSize: parseBytes(expansion.maxSize ?? '') };
}

/** The smallest size from `size` up that the driver takes, or else its largest. */
export function nearestSize(size: bigint, { sizeStep = 1n, maxSize = MAX_BYTES }: SizeLimits): bigint {
  const [steps, most] = [(size + sizeStep - 1n) / sizeStep, maxSize / sizeStep];
  return (steps < most ? steps : most) * sizeStep;
}

/** Why the driver cannot grow the volume to `size`, with the size to use. A size that it has already needs no growth. */
export function whyUnsuitable(
  { volume: { driver, capacity }, policy }: Limited,
  size: bigint,
): ClaimReason | undefined {
  const nearest = nearestSize(size, policy);
  if (size <= capacity || nearest === size) return undefined;
  return explain('UnsuitableSize', {
    driver,
    size: formatBytes(size),
    rule:
      nearest < size
        ? `takes no size above ${formatBytes(nearest)}`
        : `takes only multiples of ${formatBytes(policy.sizeStep ?? 1n)}`,
    better: nearest > capacity ? formatBytes(nearest) : undefined,
  });
}

/** For a request that got past admission. A step towards an earlier request is finished all the same. */
export function whyRequestUnsuitable(managed: Limited & { claim: Claim }): ClaimReason | undefined {
  const { request } = sizesOf(managed.claim);
  return pendingSize(managed.claim, managed.volume.capacity) === request ? whyUnsuitable(managed, request) : undefined;
}
