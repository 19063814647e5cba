// When a pod is held, and when its hold ends. docs/architecture.md has the bound that these rules give.
import { markOf, wakeOf } from '../api/mark.ts';
import { modeOf } from './mode.ts';
import { PREFIX } from '../api/names.ts';
import type { ManagedClaim } from './observer.ts';
import { holdIsSpent, markedSize, pendingSize } from './progress.ts';
import { conditionOf, isBelievable, LOCK_MARGIN, lockedUntil, LONGEST_CALL, readRecord } from '../api/records.ts';
import { whyRequestUnsuitable } from './size-limits.ts';
import type { HeldPod, PodUser } from './use.ts';
import { awaitsMigration } from './volume.ts';
import type { Claim, Pod } from '../kube/objects.ts';
import { otherResizeOf } from './driver/other-resize.ts';
import { isStale } from './driver/heartbeat.ts';
import { durationOf } from '../api/plugin.ts';
import { SECOND } from '../util/duration.ts';
import type { NewPod } from './gate.ts';

/** Why a claim holds no pod, with the words for the pod's event. */
export const NO_HOLD = {
  NothingPending: 'none of its volumes is waiting to grow',
  NotOffline: 'its volume can grow while it runs',
  CannotGrow: "its volume cannot be expanded now; see the claim's conditions",
  Spent: 'the expansion failed, or an earlier hold expired',
  PluginUnhealthy: 'the driver is unhealthy',
  HealthUnknown: "the driver's health is unknown, because it has not been probed lately",
  Shared: 'another pod uses the volume, so it would not become free',
  DriverFailed: "the driver's own resizer failed while the volume was free",
  Expired: 'maxHold has passed',
} as const;

export type NoHold = keyof typeof NO_HOLD;

export interface ClaimVerdict {
  claim: Claim;
  /** Absent if the claim is not ours, or no longer is. Only its lock then counts. */
  managed?: ManagedClaim;
  noHold?: NoHold;
  /** Another resizer's call on the free volume may be running. */
  isCalling?: boolean;
  /** Why that resizer has failed. */
  cause?: string;
}

export type HoldDecision =
  /** `until` is when `maxHold` ends. The claims in `spend` are to hold no more pods. */
  { kind: 'Keep'; claims: Claim[]; until: number; spend: Claim[] } | { kind: 'Lift'; why: NoHold; spend: Claim[] };

/** A pod whose gate has just been lifted looks like no user until the scheduler has given it a node. */
const SCHEDULING = 5 * SECOND;
const LONGEST_REFUSAL = 10 * SECOND;

/** Why this claim holds no pod, whoever else uses it; undefined if it does. */
export function whyNoHold(managed: ManagedClaim, now: number): NoHold | undefined {
  const { claim, volume, plugin } = managed;
  const size = pendingSize(claim, volume.capacity) ?? markedSize(claim, now);
  if (size === undefined || claim.metadata.deletionTimestamp) return 'NothingPending';
  const mode = modeOf(managed, size, plugin.status?.expansionMode);
  if (mode.kind !== 'Offline') return mode.kind === 'Unreadable' ? 'CannotGrow' : 'NotOffline';
  // An in-tree volume is handed over only after its request has been raised, which a restart does last.
  if (volume.problem || (awaitsMigration(claim, volume) && !markOf(claim, now))) return 'CannotGrow';
  if (whyRequestUnsuitable(managed)) return 'CannotGrow';
  if (holdIsSpent(claim)) return 'Spent';
  if (isStale(plugin, now)) return 'HealthUnknown';
  return plugin.status?.phase === 'Unhealthy' ? 'PluginUnhealthy' : undefined;
}

/** The old pod of a surge rollout stays until the new one is ready, so holding that would stall both. */
export function isShared(users: PodUser[]): boolean {
  return users.some(({ terminatingAt }) => terminatingAt === undefined);
}

/** The API server refuses a gate beside a node's name, and a Job's deadlines would run during the hold. */
export function mayBeHeld({ metadata, spec }: NewPod): boolean {
  return !spec?.nodeName && !metadata?.ownerReferences?.some(({ kind }) => kind === 'Job');
}

/** What becomes of a pod that was created at `since`, given a verdict on each of its claims that may hold it. */
export function decideHold(pod: NewPod | Pod, since: number, verdicts: ClaimVerdict[], now: number): HoldDecision {
  const claimsOf = (some: ClaimVerdict[]): Claim[] => some.map(({ claim }) => claim);
  const expiry = ({ managed }: ClaimVerdict): number => since + (managed ? durationOf(managed.plugin, 'maxHold') : 0);
  const holding = mayBeHeld(pod) ? verdicts.filter(({ noHold }) => !noHold) : [];
  const until = Math.min(...holding.map(expiry));
  const expired = now >= until ? claimsOf(holding) : [];

  // Whatever else has happened, the volume must not attach in the middle of a call.
  const inCall = verdicts.filter((verdict) => now < callEnd(verdict, expiry(verdict), now));
  if (inCall.length > 0) {
    // Spent holds keep a further call from starting, even a sidecar's, which knows no maxHold.
    const spend = expired.filter((claim) => !inCall.some((verdict) => verdict.claim === claim && verdict.isCalling));
    return { kind: 'Keep', claims: claimsOf(inCall), until: Math.min(until, ...inCall.map(expiry)), spend };
  }
  if (expired.length > 0) return { kind: 'Lift', why: 'Expired', spend: expired };
  if (holding.length > 0) return { kind: 'Keep', claims: claimsOf(holding), until, spend: [] };

  const why = verdicts.find(({ noHold }) => noHold && noHold !== 'NothingPending')?.noHold ?? 'NothingPending';
  const hasExpired = why === 'Spent' && verdicts.some(({ claim }) => expiredAt(claim) >= since);
  // Writing these again makes the lift conditional on their having no lock, and keeps the next call off for a moment.
  const failed = verdicts.filter(({ noHold }) => noHold === 'DriverFailed' || noHold === 'Spent');
  return { kind: 'Lift', why: hasExpired ? 'Expired' : why, spend: claimsOf(failed) };
}

/** Until when a call on this claim keeps a pod whose `maxHold` ends at `expiry`. No call starts after that. */
function callEnd({ claim, managed, noHold, isCalling }: ClaimVerdict, expiry: number, now: number): number {
  const timeout = managed ? durationOf(managed.plugin, 'timeout') : LONGEST_CALL;
  const locked = lockedUntil(claim, now);
  if (locked === undefined) return isCalling ? expiry + timeout : 0;

  // An older lock does not say which kind of call it is for.
  const isExpanding = conditionOf(claim, `${PREFIX}Lock`)?.reason !== 'Modifying';
  if (!(readRecord(claim, 'Lock')?.offline ?? (isExpanding && noHold !== 'NotOffline'))) return 0;
  if (!isBelievable(locked, now)) return expiry + timeout + LOCK_MARGIN;
  return managed ? Math.min(locked, expiry + LONGEST_CALL + LOCK_MARGIN) : locked;
}

/** Whether the mark has new pods refused, so that another resizer calls again. A tenant can write one, so it is brief. */
export function refusesPods(claim: Claim, now: number): boolean {
  const { refuseUntil = 0, triedAt } = (markOf(claim, now) && wakeOf(claim)) ?? {};
  const resize = otherResizeOf(claim);
  return now < refuseUntil && refuseUntil <= now + LONGEST_REFUSAL && 'triedAt' in resize && resize.triedAt === triedAt;
}

/** The pod that is about to take a free volume because its hold is over. A call that began now would hold it again, or race it. */
export function endingHold(
  { claim, maxHold, now }: { claim: Claim; maxHold: number; now: number },
  held: HeldPod[],
): { pod: string } | undefined {
  const overdue = held.find(({ since }) => holdIsSpent(claim) || now >= since + maxHold);
  if (overdue) return { pod: `pod ${overdue.name}` };
  const liftedAt = Date.parse((holdIsSpent(claim) && readRecord(claim, 'HoldSpent')?.liftedAt) || '');
  return liftedAt <= now + SCHEDULING && now < liftedAt + SCHEDULING ? { pod: 'its pod' } : undefined;
}

/** NaN unless a hold for the present request has expired. */
function expiredAt(claim: Claim): number {
  const spent = holdIsSpent(claim) ? conditionOf(claim, `${PREFIX}HoldSpent`) : undefined;
  return spent?.reason === 'Expired' ? Date.parse(spent.lastTransitionTime ?? '') : NaN;
}
