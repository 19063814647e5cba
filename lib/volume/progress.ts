import type { Claim } from '../kube/objects.ts';
import { parseBytes } from '../util/quantity.ts';
import { markOf } from '../api/mark.ts';
import { HOLD_AGAIN_ANNOTATION, HOLD_SPENT_ANNOTATION } from '../api/names.ts';
import { conditionOf, readRecord, withoutRecords, withRecord } from '../api/records.ts';

export interface Sizes {
  request: bigint;
  capacity: bigint;
  /** The size of the last expansion that was started. */
  allocated?: bigint;
}

export function sizesOf({ spec, status }: Claim): Sizes {
  return {
    request: parseBytes(spec?.resources?.requests?.storage ?? '') ?? 0n,
    capacity: parseBytes(status?.capacity?.storage ?? '') ?? 0n,
    allocated: parseBytes(status?.allocatedResources?.storage ?? ''),
  };
}

/** Undefined also if the phase was left behind by a step that the sizes show to be over. */
export function resizePhaseOf(claim: Claim): string | undefined {
  return lastStepIsOver(claim) ? undefined : claim.status?.allocatedResourceStatuses?.storage;
}

function lastStepIsOver(claim: Claim): boolean {
  const { allocated, capacity } = sizesOf(claim);
  return allocated !== undefined && allocated <= capacity;
}

export function isBound(claim: Claim): boolean {
  return claim.status?.phase === 'Bound' && Boolean(claim.spec?.volumeName);
}

export function isGrowing(claim: Claim): boolean {
  const { request, capacity } = sizesOf(claim);
  return isBound(claim) && request > capacity;
}

/** The controller's step is done, and the kubelet has the rest to do. */
export function awaitsNode(claim: Claim): boolean {
  if (lastStepIsOver(claim)) return false;
  const phase = resizePhaseOf(claim);
  // A resizer from before these phases left only the condition.
  if (!phase) return conditionOf(claim, 'FileSystemResizePending') !== undefined;
  return phase === 'NodeResizePending' || phase === 'NodeResizeInProgress';
}

/** The size that the controller has yet to ask of the driver; undefined if there is none for now. */
export function pendingSize(claim: Claim, volumeCapacity: bigint): bigint | undefined {
  if (!isGrowing(claim)) return undefined;
  const { request, allocated = request } = sizesOf(claim);

  // An expansion that has started is finished first, even if the request has changed since.
  if (awaitsNode(claim)) return allocated > volumeCapacity ? allocated : undefined;
  return resizePhaseOf(claim) === 'NodeResizeInfeasible' || expansionMayStillRun(claim) ? allocated : request;
}

/** The size that a live mark announces, for a claim whose request has yet to be raised to it. */
export function markedSize(claim: Claim, now: number): bigint | undefined {
  const size = isBound(claim) && !isGrowing(claim) ? markOf(claim, now)?.size : undefined;
  return size !== undefined && size > sizesOf(claim).capacity ? size : undefined;
}

/** A call was started, by us or by another resizer, and nothing says that the driver is finished with it. */
export function expansionMayStillRun(claim: Claim): boolean {
  const ended = readRecord(claim, 'Retry')?.ended === `${sizesOf(claim).allocated}`;
  return resizePhaseOf(claim) === 'ControllerResizeInProgress' && !ended;
}

/** The attributes class that the driver has yet to apply; undefined if there is none. */
export function pendingClass(claim: Claim): string | undefined {
  if (!isBound(claim)) return undefined;
  const wanted = claim.spec?.volumeAttributesClassName || undefined;
  const { currentVolumeAttributesClassName: current, modifyVolumeStatus: modification } = claim.status ?? {};
  if (!modification) return wanted === current ? undefined : wanted;

  const started = modification.status === 'InProgress' ? modification.targetVolumeAttributesClassName : undefined;
  const mayStillRun = started && readRecord(claim, 'ModifyRetry')?.ended !== started;
  // With no class wanted any more, a half-made change is still finished: there is nothing to go back to.
  return mayStillRun ? started : (wanted ?? started);
}

export function isModifying(claim: Claim): boolean {
  return pendingClass(claim) !== undefined || conditionOf(claim, 'ModifyingVolume') !== undefined;
}

/** The claim holds no more pods: a hold has expired or the driver has failed, and nobody has asked for a retry. */
export function holdIsSpent(claim: Claim): boolean {
  const spent = readRecord(claim, 'HoldSpent');
  const { request, holdAgain } = holdTerms(claim);
  if (spent?.request === request && spent.holdAgain === holdAgain) return true;
  return claim.metadata.annotations?.[HOLD_SPENT_ANNOTATION] === spentHold(claim)[HOLD_SPENT_ANNOTATION];
}

/** The annotation that spends the claim's hold, where its conditions are not ours to keep. */
export function spentHold(claim: Claim): Record<string, string> {
  const { request, holdAgain } = holdTerms(claim);
  return { [HOLD_SPENT_ANNOTATION]: `${request}/${holdAgain}` };
}

export function withHoldSpent(claim: Claim, reason: 'Expired' | 'DriverFailed', now: number, lifts = false): Claim {
  const liftedAt = lifts ? new Date(now).toISOString() : undefined;
  return withRecord(claim, 'HoldSpent', reason, { ...holdTerms(claim), liftedAt }, now);
}

export function withoutHoldSpent(claim: Claim): Claim {
  const { [HOLD_SPENT_ANNOTATION]: _, ...annotations } = claim.metadata.annotations ?? {};
  return withoutRecords({ ...claim, metadata: { ...claim.metadata, annotations } }, 'HoldSpent');
}

function holdTerms(claim: Claim): { request: string; holdAgain: string } {
  return { request: `${sizesOf(claim).request}`, holdAgain: holdAgainOf(claim) };
}

export function holdAgainOf({ metadata }: Claim): string {
  // Cut short, because a tenant chooses it and we store it.
  return metadata.annotations?.[HOLD_AGAIN_ANNOTATION]?.slice(0, 64) ?? '';
}
