// How soon growth can come, and how long it must then last.
import { autoStatusOf } from '../../volume/auto.ts';
import { readWindow } from '../../volume/rollout/window.ts';
import { DAY, HOUR, MINUTE, parseDuration } from '../../util/duration.ts';
import type { UsageFacts } from './facts.ts';

/** All are times from now. */
export interface Timing {
  /** Until growth that is asked for now can begin. */
  opensIn: number;
  /** Until growth could end, if this round did not ask for it. */
  lead: number;
  /** Until the growth after this one could end. */
  horizon: number;
}

/** Until the next sample has been taken and read, and the rollout has heard. */
const REACTION = 5 * MINUTE;
/** For a cloud to grow a volume; or to detach, grow and attach one. */
const ONE_GROWTH = 5 * MINUTE;
/** Where the plugin names no limit. A cloud may have one all the same. */
const BETWEEN_CHANGES = 6 * HOUR;

export function timingOf(facts: UsageFacts): Timing {
  const { volumeSize, claims, offline, now, limits: { maxChangesPerDay } = {} } = facts;
  // Changes are spread over the day, and the last one that is allowed must last until the first is 24 hours old.
  const between = maxChangesPerDay
    ? Math.max(DAY / maxChangesPerDay, nextChangeAt(facts, [...recentChanges(facts), now]) - now)
    : BETWEEN_CHANGES;
  const { restarts } = volumeSize.spec;
  const window = restarts?.window && readWindow(restarts.window, now);
  const settle = parseDuration(restarts?.settle ?? '') ?? 0;
  const duration = REACTION + (offline ? claims.length * (ONE_GROWTH + settle) : ONE_GROWTH);
  if (!offline || !window || 'reason' in window) return { opensIn: 0, lead: duration, horizon: between + duration };

  const opens = window.opensAt(now);
  // An open window is the last chance before the next one.
  const nextChance = opens > now ? opens : window.opensAt(now + window.length);
  const following = window.opensAt(opens + Math.max(window.length, between));
  return { opensIn: opens - now, lead: nextChance - now + duration, horizon: following - now + duration };
}

/** When we asked for growth in the last 24 hours, oldest first. Changes that others made cannot be seen. */
export function recentChanges({ volumeSize, now }: UsageFacts): number[] {
  const times = autoStatusOf(volumeSize)?.cause?.recent?.map((time) => Date.parse(time)) ?? [];
  return times.filter((time) => time > now - DAY && time <= now);
}

/** When the driver allows another change after these. */
export function nextChangeAt(facts: UsageFacts, changes = recentChanges(facts)): number {
  const most = facts.limits?.maxChangesPerDay;
  const oldest = most ? changes.at(-most) : undefined;
  return oldest === undefined ? facts.now : oldest + DAY;
}
