import { findCondition, setCondition } from '../kube/conditions.ts';
import type { Claim, ClaimCondition, ClaimStatus } from '../kube/objects.ts';
import { CONDITION_PREFIX } from './names.ts';

/**
 * What must outlive a process. Each record is a condition of the claim with JSON for its message, because the API
 * server drops fields that it does not know and rounds its own times. This is a stored format: only add to it.
 */
export interface Records {
  Lock: { token: string; expires: string };
  Retry: Retry;
  ModifyRetry: Retry;
  /** The driver answered FAILED_PRECONDITION while the volume was in use. */
  RefusedInUse: { error: string };
  /** No more pods are held while the request and the hold-again annotation are these. */
  HoldSpent: { request: string; holdAgain: string };
}

export interface Retry {
  /** The requested bytes or class. Any other goal starts afresh. */
  goal: string;
  failures: number;
  /** The gRPC code, or the reason if no call was made. */
  cause: string;
  reason: string;
  message: string;
  /** A time, or "never". */
  notBefore: string;
  /** The size or class of the last call, if it is known to have ended. Otherwise only that call may be repeated. */
  ended?: string;
  /** The volume was in use at the time, so its release is worth a call at once. */
  inUse?: boolean;
}

const RETRY_FIELDS = {
  goal: 'string',
  failures: 'number',
  cause: 'string',
  reason: 'string',
  message: 'string',
  notBefore: 'string',
};
const REQUIRED_FIELDS: Record<keyof Records, Record<string, string>> = {
  Lock: { token: 'string', expires: 'string' },
  Retry: RETRY_FIELDS,
  ModifyRetry: RETRY_FIELDS,
  RefusedInUse: {},
  HoldSpent: { request: 'string', holdAgain: 'string' },
};

/** Undefined if the claim has no such record, or one that cannot be read. */
export function readRecord<K extends keyof Records>(claim: Claim, name: K): Records[K] | undefined {
  const message = conditionOf(claim, CONDITION_PREFIX + name)?.message;
  if (message === undefined) return undefined;
  try {
    const record = JSON.parse(message);
    return Object.entries(REQUIRED_FIELDS[name]).every(([field, type]) => typeof record[field] === type)
      ? record
      : undefined;
  } catch {
    return undefined;
  }
}

export function withRecord<K extends keyof Records>(
  claim: Claim,
  name: K,
  reason: string,
  record: Records[K],
  now: number,
): Claim {
  return withCondition(claim, { type: CONDITION_PREFIX + name, reason, message: JSON.stringify(record) }, now);
}

/** Changes some fields of a retry record, if there is one. */
export function withRetryChanged(
  claim: Claim,
  name: 'Retry' | 'ModifyRetry',
  change: Partial<Retry>,
  now: number,
): Claim {
  const retry = readRecord(claim, name);
  return retry ? withRecord(claim, name, retry.reason, { ...retry, ...change }, now) : claim;
}

export function withoutRecords(claim: Claim, ...names: (keyof Records)[]): Claim {
  return withoutConditions(claim, ...names.map((name) => CONDITION_PREFIX + name));
}

/** When the claim's lock expires; undefined if none is live. */
export function lockedUntil(claim: Claim, now: number): number | undefined {
  const expires = Date.parse(readRecord(claim, 'Lock')?.expires ?? '');
  return expires > now ? expires : undefined;
}

export function conditionOf(claim: Claim, type: string): ClaimCondition | undefined {
  return findCondition(claim.status?.conditions, type);
}

export function ourConditions(claim: Claim): ClaimCondition[] {
  return claim.status?.conditions?.filter(({ type }) => type.startsWith(CONDITION_PREFIX)) ?? [];
}

export function withCondition(claim: Claim, condition: Omit<ClaimCondition, 'status'>, now: number): Claim {
  return withStatus(claim, {
    conditions: setCondition(claim.status?.conditions, { ...condition, status: 'True' }, now),
  });
}

export function withoutConditions(claim: Claim, ...types: string[]): Claim {
  return withStatus(claim, { conditions: claim.status?.conditions?.filter(({ type }) => !types.includes(type)) });
}

export function withStatus(claim: Claim, change: Partial<ClaimStatus>): Claim {
  return { ...claim, status: { ...claim.status, ...change } };
}
