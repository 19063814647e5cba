import { SECOND } from '../lib/util/duration.ts';
import type { LabDriver } from './driver.ts';

/** Set these at any time. */
export interface Habits {
  /** How long each expansion takes. */
  delay: number;
  /** For how long a disk still shows as attached after its detach. */
  lingers: number;
  /** How many of each volume's first expansions fail. */
  hiccups: number;
  /** While it is set, every expansion of a free volume fails with these words. */
  refusal?: string;
}

/** Gives the driver a cloud's habits. One that answers at once and never lies hides most faults beside a resizer. */
export function actLikeCloud(driver: LabDriver, own: Partial<Habits> = {}): Habits {
  const habits: Habits = { delay: SECOND / 2, lingers: SECOND, hiccups: 1, ...own };
  const hiccups = new Map<string, number>();
  driver.always('ControllerExpandVolume', ({ volumeId }) => {
    const { delay, lingers, refusal } = habits;
    if (driver.volumes.isInUse(volumeId) || Date.now() < (driver.volumes.detachedAt.get(volumeId) ?? 0) + lingers)
      return { code: 'FAILED_PRECONDITION', details: 'the disk is attached' };
    if (refusal) return { delay, code: 'INTERNAL', details: refusal };
    const count = hiccups.get(volumeId) ?? 0;
    hiccups.set(volumeId, count + 1);
    return count < habits.hiccups ? { delay, code: 'INTERNAL', details: 'the API is busy' } : { delay };
  });
  return habits;
}
