import { SECOND } from '../units/duration.ts';
import type { Lease } from './objects.ts';

/** The Lease on which external-resizer elects its leader for `driver`. */
export function resizerLeaseName(driver: string): string {
  const name = driver.replace(/[^a-zA-Z0-9-]/g, '-');
  return `external-resizer-${name.endsWith('-') ? `${name}X` : name}`;
}

/** By the holder's clock, which is all that a single look can go by. */
export function isLive({ spec }: Lease, now: number): boolean {
  if (!spec?.holderIdentity || !spec.renewTime) return false;
  return Date.parse(spec.renewTime) + (spec.leaseDurationSeconds ?? 0) * SECOND > now;
}
