// How long a call may take. A function must store its outcome before its CloudEvent's request is cut off.
import { LOCK_MARGIN } from '../../api/records.ts';
import { MINUTE, SECOND } from '../../util/duration.ts';

export interface CallLimits {
  /** The plugin's. */
  timeout: number;
  /** How long a whole request lasts, where work is done in requests. */
  requestTimeout?: number;
  /** Until the present request ends. */
  left: number;
}

/** A request of ten minutes has this much left after its longest wait for a retry. */
const ALWAYS_ENOUGH = 5 * MINUTE;
/** What a new request may use up before its call. A short one may use half of its time. */
const PREPARATION = 45 * SECOND;

/**
 * The plugin's timeout, cut to end with the request. Undefined if so little is left that the call should wait for a
 * new request, which always has enough.
 */
export function callTimeout({ timeout, requestTimeout = Infinity, left }: CallLimits): number | undefined {
  const most = requestTimeout - LOCK_MARGIN;
  const least = Math.min(timeout, ALWAYS_ENOUGH, Math.max(most - PREPARATION, most / 2));
  const room = left - LOCK_MARGIN;
  return room > 0 && room >= least ? Math.min(timeout, room) : undefined;
}
