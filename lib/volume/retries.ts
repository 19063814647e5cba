// What each answer of a driver means, and so when a claim's failures are worth no more waiting. Nothing else in the
// product looks at a gRPC code to decide what to do.
import { readRecord, type Retry } from '../api/records.ts';
import type { Code } from '../csi/errors.ts';
import type { Claim } from '../kube/objects.ts';
import { sizesOf } from './progress.ts';

export type RetryName = 'Retry' | 'ModifyRetry';

/** How soon to retry. Slow begins where Normal ends. */
export type Pace = 'Now' | 'Normal' | 'Slow' | 'Never';

export interface Meaning {
  /** How many of them in a row show that the driver is finished with the call. Until then only that call is repeated. */
  certainAfter: number;
  pace: Pace;
  /** How many of them a held pod waits for. */
  triesInHold: number;
  /** Of the Waiting condition. */
  reason: 'Backoff' | 'Infeasible' | 'Unsupported';
  /** A driver that lacks its credentials may answer so. */
  mayLackSecret: boolean;
}

/** A cloud may call a disk attached for some seconds after its attachment has gone, and with almost any code. */
const A_FEW = 4;

export const FAILED: Meaning = {
  certainAfter: 1,
  pace: 'Normal',
  triesInHold: A_FEW,
  reason: 'Backoff',
  mayLackSecret: true,
};
const INFEASIBLE: Meaning = { ...FAILED, pace: 'Slow', reason: 'Infeasible' };
const CONNECTION_LOST: Meaning = { ...FAILED, certainAfter: Infinity, mayLackSecret: false };
const STILL_WORKING: Meaning = { ...CONNECTION_LOST, triesInHold: Infinity };

/** Any other code is `FAILED`. So is an OK with fewer bytes than were asked for. */
const ANSWERS: Partial<Record<Code, Meaning>> = {
  DEADLINE_EXCEEDED: STILL_WORKING,
  ABORTED: STILL_WORKING,
  UNAVAILABLE: CONNECTION_LOST,
  CANCELLED: CONNECTION_LOST,
  // gRPC itself may say this of a call that goes on. When it repeats, it is the driver reporting a quota.
  RESOURCE_EXHAUSTED: { ...CONNECTION_LOST, certainAfter: 3 },
  FAILED_PRECONDITION: { ...FAILED, mayLackSecret: false },
  INVALID_ARGUMENT: INFEASIBLE,
  NOT_FOUND: INFEASIBLE,
  // These two are about the request, which no wait changes.
  OUT_OF_RANGE: { ...INFEASIBLE, triesInHold: 1, mayLackSecret: false },
  UNIMPLEMENTED: { ...FAILED, pace: 'Never', triesInHold: 1, reason: 'Unsupported', mayLackSecret: false },
};
const ANSWERS_TO_MODIFY = { ...ANSWERS, NOT_FOUND: FAILED, OUT_OF_RANGE: FAILED };

/** `cause` is a gRPC code, or the reason for a failure that is not the driver's. */
export function meaningOf(kind: 'Expand' | 'Modify', cause: string): Meaning {
  const answers: Partial<Record<string, Meaning>> = kind === 'Expand' ? ANSWERS : ANSWERS_TO_MODIFY;
  const isCode = cause === cause.toUpperCase();
  return answers[cause] ?? (isCode ? FAILED : { ...CONNECTION_LOST, triesInHold: 1 });
}

/** The stored retry, unless the claim has asked for something else since. */
export function currentRetry(claim: Claim, name: RetryName): Retry | undefined {
  const retry = readRecord(claim, name);
  return retry?.goal === goalOf(claim, name) ? retry : undefined;
}

/** The driver has failed at this request as often as anyone should wait for. Retries go on all the same. */
export function hasGivenUp(claim: Claim): boolean {
  const retry = currentRetry(claim, 'Retry');
  if (!retry || retry.failures === 0) return false;
  return (retry.hold?.failures[retry.cause] ?? streakOf(retry)) >= meaningOf('Expand', retry.cause).triesInHold;
}

/** Older records have no streak, and their failures may have had several causes. */
export function streakOf({ streak, failures }: Retry): number {
  return streak ?? Math.min(failures, 1);
}

export function goalOf(claim: Claim, name: RetryName): string {
  return name === 'Retry' ? `${sizesOf(claim).request}` : (claim.spec?.volumeAttributesClassName ?? '');
}
