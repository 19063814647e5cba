import { NUMBER, object, required, STRING } from '../http/schema.ts';
import type { Client } from '../kube/cluster.ts';
import { findCondition, setCondition } from '../kube/conditions.ts';
import { mergePatch } from '../kube/merge-patch.ts';
import { CLAIMS, type Claim, type ClaimCondition, type ClaimStatus } from '../kube/objects.ts';
import { MINUTE, SECOND } from '../util/duration.ts';
import { PREFIX, WAITING_CONDITION } from './names.ts';
import { storedJson } from './stored.ts';

/**
 * What must outlive a process. Each record is a condition of the claim with JSON for its message, because the API
 * server drops fields that it does not know and rounds its own times. This is a stored format: only add to it.
 */
export interface Records {
  /** `offline` says that the call needs the volume free. */
  Lock: { token: string; expires: string; offline?: boolean };
  Retry: Retry;
  ModifyRetry: Retry;
  /** The driver answered FAILED_PRECONDITION while the volume was in use. */
  RefusedInUse: { error: string };
  /** No more pods are held while the request and the hold-again annotation are these. `liftedAt` is when a pod was let go. */
  HoldSpent: { request: string; holdAgain: string; liftedAt?: string };
}

export interface Retry {
  /** The requested bytes or class. A different goal resets the backoff. */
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
  /** How many tries in a row have had this cause, whatever their goal. */
  streak?: number;
  /** The failures since the volume became free, by cause, and when a held pod's next try is due. */
  hold?: { holdAgain: string; failures: Record<string, number>; notBefore: string };
  /** The driver keeps refusing the free volume too, so stopping its pod does not help. */
  refusedFree?: boolean;
}

/** A lock outlasts its call by this much: half for the reads before the call, half for clocks that disagree. */
export const LOCK_MARGIN = 6 * SECOND;
/** The most that a CSIPlugin's timeout may be. */
export const LONGEST_CALL = 10 * MINUTE;

const TEXT = required(STRING);
const readRetry = storedJson<Retry>(
  object({ goal: TEXT, failures: required(NUMBER), cause: TEXT, reason: TEXT, message: TEXT, notBefore: TEXT }),
);
const READERS: { [K in keyof Records]: (text?: string) => Records[K] | undefined } = {
  Lock: storedJson(object({ token: TEXT, expires: TEXT })),
  Retry: readRetry,
  ModifyRetry: readRetry,
  // It keeps calls away from a volume in use, whatever it holds.
  RefusedInUse: storedJson({}),
  HoldSpent: storedJson(object({ request: TEXT, holdAgain: TEXT })),
};

/** Undefined if the claim has no such record, or one that cannot be read. */
export function readRecord<K extends keyof Records>(claim: Claim, name: K): Records[K] | undefined {
  return READERS[name](conditionOf(claim, PREFIX + name)?.message);
}

export function withRecord<K extends keyof Records>(
  claim: Claim,
  name: K,
  reason: string,
  record: Records[K],
  now: number,
): Claim {
  return withCondition(claim, { type: PREFIX + name, reason, message: JSON.stringify(record) }, now);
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
  return withoutConditions(claim, ...names.map((name) => PREFIX + name));
}

/** When the claim's lock expires; undefined if none is live. */
export function lockedUntil(claim: Claim, now: number): number | undefined {
  const expires = Date.parse(readRecord(claim, 'Lock')?.expires ?? '');
  return expires > now ? expires : undefined;
}

/** False if the lock lasts longer than any call may, which means that its writer's clock was wrong. */
export function isBelievable(expires: number, now: number, timeout = 0): boolean {
  return expires <= now + Math.max(timeout, LONGEST_CALL) + 2 * LOCK_MARGIN;
}

export function waitingReasonOf(claim: Claim): string | undefined {
  return conditionOf(claim, WAITING_CONDITION)?.reason;
}

export function conditionOf(claim: Claim, type: string): ClaimCondition | undefined {
  return findCondition(claim.status?.conditions, type);
}

export function ourConditions(claim: Claim): ClaimCondition[] {
  return claim.status?.conditions?.filter(({ type }) => type.startsWith(PREFIX)) ?? [];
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

/**
 * Stores the status and annotations of `next`, if they differ. It fails with a conflict unless the claim is still
 * exactly `seen`, which makes every decision as fresh as its write. The spec cannot be reached from here.
 */
export async function writeStatus(cluster: Client, seen: Claim, next: Claim): Promise<Claim> {
  const patch = mergePatch({ status: seen.status }, { status: next.status });
  const annotations = mergePatch(seen.metadata.annotations ?? {}, next.metadata.annotations ?? {});
  if (!patch && !annotations) return seen;
  const metadata = { resourceVersion: seen.metadata.resourceVersion, annotations };
  return cluster.patch(CLAIMS, seen.metadata, { metadata, ...patch }, { subresource: 'status' });
}
