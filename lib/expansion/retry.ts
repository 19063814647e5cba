import { sizesOf } from '../claim/progress.ts';
import { isReason, type Explanation } from '../claim/reasons.ts';
import { readRecord, withRecord, type Retry } from '../claim/records.ts';
import type { Claim } from '../kube/objects.ts';
import { timestamp } from '../units/duration.ts';
import type { Rest } from './facts.ts';

export type RetryName = 'Retry' | 'ModifyRetry';

/** The first and the longest gap between tries, in milliseconds. */
export interface Backoff {
  start: number;
  max: number;
}

/** Slow begins where Normal ends. */
export type Pace = 'Now' | 'Normal' | 'Slow' | 'Never';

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

/** The stored retry, unless it is due or the claim has asked for something else since. */
export function pendingRetry(
  { claim, now }: { claim: Claim; now: number },
  name: RetryName,
): { wait: Rest; inUse: boolean } | undefined {
  const retry = currentRetry(claim, name);
  if (!retry) return undefined;
  const until = retry.notBefore === 'never' ? undefined : Date.parse(retry.notBefore);
  if (until !== undefined && !(until > now)) return undefined;

  const reason = isReason(retry.reason) ? retry.reason : 'Backoff';
  const message = until === undefined ? retry.message : `${retry.message} (Next try: ${timestamp(until)}.)`;
  return { wait: { kind: 'Wait', why: { reason, message }, until }, inUse: retry.inUse === true };
}

export function currentRetry(claim: Claim, name: RetryName): Retry | undefined {
  const retry = readRecord(claim, name);
  return retry?.goal === goalOf(claim, name) ? retry : undefined;
}

export interface Setback extends Pick<Retry, 'goal' | 'cause' | 'ended' | 'inUse'> {
  why: Explanation;
  pace: Pace;
}

export function withRetry(claim: Claim, name: RetryName, setback: Setback, backoff: Backoff, now: number): Claim {
  const { why, pace, ...kept } = setback;
  const previous = readRecord(claim, name);
  const failures = pace === 'Now' ? 0 : (previous?.goal === kept.goal ? previous.failures : 0) + 1;
  const delay = retryDelay(pace, failures, backoff);
  const notBefore = delay === Infinity ? 'never' : new Date(now + delay).toISOString();
  return withRecord(claim, name, why.reason, { ...why, ...kept, failures, notBefore }, now);
}

export function goalOf(claim: Claim, name: RetryName): string {
  return name === 'Retry' ? `${sizesOf(claim).request}` : (claim.spec?.volumeAttributesClassName ?? '');
}
