import { MINUTE, SECOND } from '../util/duration.ts';
import type { Lease } from './objects.ts';

/** The Lease on which external-resizer elects its leader for `driver`. */
export function resizerLeaseName(driver: string): string {
  const name = driver.replace(/[^a-zA-Z0-9-]/g, '-');
  return `external-resizer-${name.endsWith('-') ? `${name}X` : name}`;
}

/** A renewal that is further ahead of our clock than this is not believed, or its Lease might never run out. */
const MOST_SKEW = 10 * MINUTE;

/** By the holder's clock, which is all that a single look can go by. */
export function isLive({ spec }: Lease, now: number): boolean {
  if (!spec?.holderIdentity || !spec.renewTime) return false;
  const renewed = Date.parse(spec.renewTime);
  return renewed <= now + MOST_SKEW && renewed + (spec.leaseDurationSeconds ?? 0) * SECOND > now;
}
