// What a failed call makes of a claim: its error fields, the retry, a refusal, and a spent hold.
import { refusalMeansInUse, type Policy } from '../../volume/policy.ts';
import { expansionMayStillRun, holdAgainOf, sizesOf, withHoldSpent } from '../../volume/progress.ts';
import { explain, isReason } from '../../volume/reasons.ts';
import { readRecord, withoutRecords, withRecord, type Retry } from '../../api/records.ts';
import type { Claim } from '../../kube/objects.ts';
import { SECOND, timestamp } from '../../util/duration.ts';
import { formatBytes } from '../../util/quantity.ts';
import { currentRetry, goalOf, streakOf, type Pace, type RetryName } from '../../volume/retries.ts';
import { CALLS, causeOf, type Failed } from './answers.ts';
import type { Expand, Modify, WorkResult } from './facts.ts';
import { modifyFailed, resizeAllocated, resizeFailed } from './status.ts';

/** The first and the longest gap between tries, in milliseconds. */
export interface Backoff {
  start: number;
  max: number;
}

export interface RetryContext {
  /** The claim when the call was decided. A request that has changed since does not inherit the old one's backoff. */
  decided: Claim;
  policy: Pick<Policy, 'mode' | 'failedPrecondition'>;
  backoff: Backoff;
  now: number;
}

const SLOWEST_MULTIPLE = 8;

export function retryDelay(pace: Pace, failures: number, { start, max }: Backoff): number {
  const growth = 2 ** (failures - 1);
  return {
    Now: 0,
    Normal: Math.min(start * growth, max),
    Slow: max * Math.min(growth, SLOWEST_MULTIPLE),
    Never: Infinity,
  }[pace];
}

/** The current retry, unless it is due. It is due sooner while a pod is `held` for it. */
export function pendingRetry(
  { claim, now }: { claim: Claim; now: number },
  name: RetryName,
  held = false,
): { wait: WorkResult & { kind: 'Wait' }; inUse: boolean } | undefined {
  const retry = currentRetry(claim, name);
  if (!retry) return undefined;
  const usual = retry.notBefore === 'never' ? Infinity : Date.parse(retry.notBefore);
  const until = held && retry.hold ? Math.min(usual, Date.parse(retry.hold.notBefore)) : usual;
  if (!(until > now)) return undefined;

  const reason = isReason(retry.reason) ? retry.reason : 'Backoff';
  const inUse = retry.inUse === true;
  if (until === Infinity) return { wait: { kind: 'Wait', why: { reason, message: retry.message } }, inUse };
  const message = `${retry.message} (Next try: ${timestamp(until)}.)`;
  return { wait: { kind: 'Wait', why: { reason, message }, until }, inUse };
}

export function expansionFailed(claim: Claim, call: Expand, failed: Failed, context: RetryContext): Claim {
  const { decided, policy, now } = context;
  const { error, meaning, inUse } = failed;
  const { streak, certain, previous } = historyOf(claim, failed, decided);
  const isOver = certain || (!failed.called && !expansionMayStillRun(claim));
  const ofEarlierRequest = call.size !== sizesOf(decided).request;

  const refused = error?.code === 'FAILED_PRECONDITION';
  const blamesUse = refusalMeansInUse(policy) && !previous?.refusedFree;
  const waitsUntilFree = refused && inUse && (call.mode === 'Offline' || blamesUse);
  // The use itself keeps calls away for just as long as is needed, and a newer request has yet to be tried at all.
  const pace = waitsUntilFree || (ofEarlierRequest && certain) ? 'Now' : meaning.pace;

  const cause = causeOf(failed);
  const hold = call.mode === 'Offline' && pace !== 'Now' ? holdAfter(previous, cause, certain, context) : undefined;
  const givesUp = (hold?.failures[cause] ?? 0) >= meaning.triesInHold;
  const refusedFree = previous?.refusedFree || (refused && givesUp) || undefined;

  const why = refused && refusedFree ? explain('Backoff', { error: error.message, refusedFree }) : failed.why;
  const repeated = ` The earlier request for ${formatBytes(call.size)} is repeated until the driver gives a final answer.`;
  const retry = {
    ...why,
    message: why.message + (ofEarlierRequest && !isOver ? repeated : ''),
    goal: goalOf(decided, 'Retry'),
    cause,
    streak,
    ended: isOver ? `${call.size}` : undefined,
    inUse: inUse && pace !== 'Never',
    hold,
    refusedFree,
  };

  let next = failed.called ? claim : resizeAllocated(claim, call.size);
  if (certain) next = resizeFailed(next, failed, now);
  next = withRecord(next, 'Retry', why.reason, scheduled(retry, previous, pace, context), now);
  if (givesUp && sizesOf(next).request === sizesOf(decided).request) next = withHoldSpent(next, 'DriverFailed', now);
  if (refusedFree) return withoutRecords(next, 'RefusedInUse');
  return waitsUntilFree && blamesUse
    ? withRecord(next, 'RefusedInUse', 'FailedPrecondition', { error: error.message }, now)
    : next;
}

export function modificationFailed(claim: Claim, call: Modify, failed: Failed, context: RetryContext): Claim {
  const { decided, now } = context;
  const { streak, certain, previous } = historyOf(claim, failed, decided);
  const goal = goalOf(decided, 'ModifyRetry');
  const ended = certain ? call.className : failed.called ? undefined : readRecord(claim, 'ModifyRetry')?.ended;
  const anotherIsWanted = goal !== '' && goal !== call.className;
  const pace = anotherIsWanted && certain ? 'Now' : failed.meaning.pace;
  const retry = scheduled({ ...failed.why, goal, cause: causeOf(failed), streak, ended }, previous, pace, context);
  return withRecord(modifyFailed(claim, failed, now), 'ModifyRetry', retry.reason, retry, now);
}

/** `previous` is the last failure at the same goal. */
function historyOf(
  claim: Claim,
  failed: Failed,
  decided: Claim,
): { streak: number; certain: boolean; previous?: Retry } {
  const name = CALLS[failed.call.kind].retry;
  const last = readRecord(claim, name);
  const streak = last?.cause === causeOf(failed) ? streakOf(last) + 1 : 1;
  const previous = last?.goal === goalOf(decided, name) ? last : undefined;
  return { streak, certain: streak >= failed.meaning.certainAfter, previous };
}

/** Each cause has its own count, which begins again with each hold. */
function holdAfter(
  previous: Retry | undefined,
  cause: string,
  certain: boolean,
  { decided, backoff, now }: RetryContext,
): Retry['hold'] {
  const holdAgain = holdAgainOf(decided);
  const earlier = previous?.hold?.holdAgain === holdAgain ? previous.hold.failures : {};
  const count = (earlier[cause] ?? 0) + 1;
  // A driver that is finished with the call can be asked again at once, however patient the flags are.
  const start = certain ? Math.min(backoff.start, SECOND) : backoff.start;
  const notBefore = new Date(now + retryDelay('Normal', count, { ...backoff, start })).toISOString();
  return { holdAgain, failures: { ...earlier, [cause]: count }, notBefore };
}

function scheduled(
  retry: Omit<Retry, 'failures' | 'notBefore'>,
  previous: Retry | undefined,
  pace: Pace,
  { backoff, now }: RetryContext,
): Retry {
  const failures = pace === 'Now' ? 0 : (previous?.failures ?? 0) + 1;
  // Failures of another cause must not make the first infeasible answer wait the longest.
  const delay = retryDelay(pace, pace === 'Slow' ? Math.min(failures, retry.streak ?? 1) : failures, backoff);
  return { ...retry, failures, notBefore: delay === Infinity ? 'never' : new Date(now + delay).toISOString() };
}
