import { Cron } from 'croner';
import type { Reason } from '../../api/reason.ts';
import { because } from '../../api/rollout-reasons.ts';
import { messageOf, printable } from '../../util/text.ts';
import { parseDuration } from '../../util/duration.ts';
import type { WindowSpec } from '../../api/volume-size.ts';

/** The times at which a ready pod may be restarted. */
export interface Window {
  /** `now` if it is open, and else when it next opens. */
  opensAt(now: number): number;
  /** How long it stays open. */
  length: number;
}

export function readWindow({ schedule, duration, timeZone = 'UTC' }: WindowSpec, now: number): Window | Reason {
  const invalid = (cause: string): Reason => because('InvalidWindow', { cause: printable(cause, 300) });
  const length = parseDuration(duration);
  if (!length || length < 0) return invalid(`"${duration}" is not a duration`);
  if (!isTimeZone(timeZone)) return invalid(`"${timeZone}" is not a time zone`);
  // The library would take a colon for the mark of a single date.
  if (schedule.includes(':')) return invalid(`"${schedule}" is not a schedule`);
  try {
    const cron = new Cron(schedule, { timezone: timeZone, mode: '5-part' });
    const nextAfter = (time: number): number => cron.nextRun(new Date(time))?.getTime() ?? Infinity;
    if (nextAfter(now) === Infinity) return invalid(`"${schedule}" matches no date`);
    // The first start after `length` ago is either that of the open window, or of the next.
    return { length, opensAt: (time) => Math.max(time, nextAfter(time - length)) };
  } catch (error) {
    return invalid(`"${schedule}" is not a schedule (${messageOf(error)})`);
  }
}

function isTimeZone(timeZone: string): boolean {
  try {
    new Intl.DateTimeFormat('en', { timeZone });
    return true;
  } catch {
    return false;
  }
}
