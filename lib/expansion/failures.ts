// What a failed call makes of a claim: its error fields, the retry, a refusal, and a spent hold.

import { expansionMayStillRun, sizesOf, withHoldSpent } from '../claim/progress.ts';
import { readRecord, withoutRecords, withRecord, type Retry } from '../claim/records.ts';
import type { Claim } from '../kube/objects.ts';
import { formatBytes } from '../units/quantity.ts';
import type { Expand } from './decide-expansion.ts';
import type { Modify } from './decide-modification.ts';
import { modifyFailed } from './modify-status.ts';
import type { Failed } from './outcome.ts';
import { resizeAllocated, resizeFailed } from './resize-status.ts';
import { currentRetry, goalOf, withRetry, type Backoff } from './retry.ts';

export interface Circumstances {
  /** The claim when the call was decided. A request that has changed since is not to be punished for the old one. */
  decided: Claim;
  backoff: Backoff;
  now: number;
}

/**
 * Whether a held pod had better go on waiting, because the driver may be at work on the volume. A lost connection gets
 * one more try to tell: if the driver is really gone, its health ends the hold.
 */
export function mayStillSucceed({ cause, failures }: Retry): boolean {
  if (cause === 'DEADLINE_EXCEEDED' || cause === 'ABORTED') return true;
  // With no attachment to wait for, the pod is gone a moment before the kubelet has unstaged its volume.
  if (cause === 'FAILED_PRECONDITION') return failures <= 3;
  return failures <= (cause === 'UNAVAILABLE' || cause === 'CANCELLED' ? 1 : 0);
}

export function expansionFailed(
  claim: Claim,
  { size, mode }: Expand,
  failed: Failed,
  { decided, backoff, now }: Circumstances,
): Claim {
  const { error, certainty, inUse } = failed;
  const isOver = certainty === 'Ended' || (certainty === 'NotCalled' && !expansionMayStillRun(claim));
  const refused = error?.code === 'FAILED_PRECONDITION' && inUse;
  const ofEarlierRequest = size !== sizesOf(decided).request;

  // A refusal itself keeps calls away for just as long as is needed, and a newer request has yet to be tried at all.
  const pace = refused || (ofEarlierRequest && certainty === 'Ended') ? 'Now' : failed.pace;
  const repeated = ` The earlier request for ${formatBytes(size)} is repeated until the driver gives a final answer.`;
  const why = { ...failed.why, message: failed.why.message + (ofEarlierRequest && !isOver ? repeated : '') };
  const setback = {
    goal: goalOf(decided, 'Retry'),
    cause: error?.code ?? why.reason,
    why,
    pace,
    ended: isOver ? `${size}` : undefined,
    inUse: inUse && pace !== 'Never',
  };

  let next = certainty === 'NotCalled' ? resizeAllocated(claim, size) : resizeFailed(claim, failed, now);
  next = withRetry(next, 'Retry', setback, backoff, now);
  if (mode === 'Offline') {
    // The volume was free for this call, which ends an earlier refusal.
    if (error) next = withoutRecords(next, 'RefusedInUse');
    const retry = currentRetry(next, 'Retry');
    if (retry && !mayStillSucceed(retry)) next = withHoldSpent(next, 'DriverFailed', now);
  }
  return refused ? withRecord(next, 'RefusedInUse', 'FailedPrecondition', { error: error.message }, now) : next;
}

export function modificationFailed(
  claim: Claim,
  { className }: Modify,
  failed: Failed,
  { decided, backoff, now }: Circumstances,
): Claim {
  const { error, certainty, why } = failed;
  const goal = goalOf(decided, 'ModifyRetry');
  const earlier = readRecord(claim, 'ModifyRetry')?.ended;
  const ended = { Ended: className, MayStillRun: undefined, NotCalled: earlier }[certainty];
  const anotherIsWanted = goal !== '' && goal !== className;
  const pace = anotherIsWanted && certainty === 'Ended' ? 'Now' : failed.pace;
  const setback = { goal, cause: error?.code ?? why.reason, why, pace, ended };
  return withRetry(modifyFailed(claim, failed, now), 'ModifyRetry', setback, backoff, now);
}
