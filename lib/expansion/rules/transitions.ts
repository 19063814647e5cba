// What each step and each outcome makes of a claim and its volume. All pure: the writes are elsewhere.

import { PREFIX, WAITING_CONDITION } from '../../api/names.ts';
import { rowOf } from '../../api/reason.ts';
import { mayBeCalling } from '../../volume/driver/other-resize.ts';
import { isGrowing, pendingClass, withoutHoldSpent } from '../../volume/progress.ts';
import {
  conditionOf,
  readRecord,
  waitingReasonOf,
  withCondition,
  withoutConditions,
  withoutRecords,
  withRecord,
  withRetryChanged,
  type Records,
} from '../../api/records.ts';
import type { Claim, PersistentVolume } from '../../kube/objects.ts';
import { timestamp } from '../../util/duration.ts';
import { REASONS } from '../../volume/reasons.ts';
import type { CallOutcome } from './answers.ts';
import type { ClaimResult } from './decide.ts';
import { isExplainedBySidecar, SIDECAR_SIGNATURE, type Call, type ExpansionFacts } from './facts.ts';
import { expansionFailed, modificationFailed, type RetryContext } from './retry.ts';
import {
  modifyCanceled,
  modifyPending,
  modifyStarted,
  modifySucceeded,
  resizeStarted,
  resizeSucceeded,
  volumeExpanded,
  volumeModified,
} from './status.ts';

/** The write that takes the lock. From here on the call counts as running, until its outcome is stored. */
export function started(claim: Claim, call: Call, lock: Records['Lock'], now: number): Claim {
  if (call.kind === 'Expand') {
    const next = withRetryChanged(resizeStarted(claim, call.size, now), 'Retry', { ended: undefined }, now);
    return withRecord(
      withoutConditions(next, WAITING_CONDITION),
      'Lock',
      'Expanding',
      { ...lock, offline: call.mode === 'Offline' },
      now,
    );
  }
  const next = withRetryChanged(modifyStarted(claim, call.className, now), 'ModifyRetry', { ended: undefined }, now);
  return withRecord(
    isGrowing(claim) ? next : withoutConditions(next, WAITING_CONDITION),
    'Lock',
    'Modifying',
    lock,
    now,
  );
}

export function lockShortened(claim: Claim, expires: number, now: number): Claim {
  const [lock, reason = ''] = [readRecord(claim, 'Lock'), conditionOf(claim, `${PREFIX}Lock`)?.reason];
  return lock ? withRecord(claim, 'Lock', reason, { ...lock, expires: timestamp(expires) }, now) : claim;
}

/** Undoes `started` when no call followed. What others have written since stays. */
export function withdrawn(claim: Claim, before: Claim, locked: Claim): Claim {
  const typesOn = (from: Claim): string[] => from.status?.conditions?.map(({ type }) => type) ?? [];
  const touched = [...typesOn(before), ...typesOn(locked)].filter(
    (type) => JSON.stringify(conditionOf(before, type)) !== JSON.stringify(conditionOf(locked, type)),
  );
  const conditions = [
    ...(withoutConditions(claim, ...touched).status?.conditions ?? []),
    ...(before.status?.conditions?.filter(({ type }) => touched.includes(type)) ?? []),
  ];
  const { allocatedResources, allocatedResourceStatuses, modifyVolumeStatus } = before.status ?? {};
  const status = { ...claim.status, conditions, allocatedResources, allocatedResourceStatuses, modifyVolumeStatus };
  return withoutRecords({ ...claim, status }, 'Lock');
}

/** The write that stores an outcome and gives up the lock. */
export function finished(claim: Claim, outcome: CallOutcome, context: RetryContext): Claim {
  const unlocked = withoutRecords(claim, 'Lock');
  switch (outcome.kind) {
    case 'Expanded':
      return withoutRecords(resizeSucceeded(unlocked, outcome, context.now), 'Retry', 'RefusedInUse', 'HoldSpent');
    case 'Modified':
      return withoutRecords(modifySucceeded(unlocked, outcome.className), 'ModifyRetry');
    case 'Failed':
      return outcome.call.kind === 'Expand'
        ? expansionFailed(unlocked, outcome.call, outcome, context)
        : modificationFailed(unlocked, outcome.call, outcome, context);
  }
}

export function volumeFinished(volume: PersistentVolume, claim: Claim, outcome: CallOutcome): PersistentVolume {
  if (outcome.kind === 'Expanded') return volumeExpanded(volume, claim, outcome);
  return outcome.kind === 'Modified' ? volumeModified(volume, outcome.className) : volume;
}

/** The write that says why nothing is happening, and clears what no longer applies. */
export function rested(facts: ExpansionFacts, { expansion, modification }: ClaimResult): Claim {
  const { claim, driver, isGuardOnly, isSidecar, now } = facts;
  if ((isGuardOnly || driver?.kind === 'Delegated') && mayBeCalling(claim, facts.failures)) return claim;
  // The other resizer may be a sidecar of ours, which writes its own Waiting condition.
  const isOurs = !isExplainedBySidecar(claim) && rowOf(REASONS, waitingReasonOf(claim))?.alsoDelegated;
  if (expansion.kind === 'Leave') return isOurs ? withoutConditions(claim, WAITING_CONDITION) : claim;
  let next = withoutRecords(claim, 'Lock');

  if (expansion.kind === 'Done') next = withoutRecords(withoutHoldSpent(next), 'Retry', 'RefusedInUse');
  else if (REASONS[expansion.why.reason].awaitsUse)
    next = withRetryChanged(next, 'Retry', { notBefore: new Date(0).toISOString(), hold: undefined }, now);

  if (modification.kind === 'Done') next = withoutRecords(modifyCanceled(next), 'ModifyRetry');
  else if (modification.kind === 'Wait' && modification.why.reason === 'AttributesClassMissing') {
    // A call that may still be running keeps its place in the status.
    const isWanted = pendingClass(claim) === claim.spec?.volumeAttributesClassName;
    if (isWanted) next = modifyPending(next);
  }

  const why = [expansion, modification].find((rest) => rest.kind === 'Wait')?.why;
  if (why) {
    const message = why.message + (isSidecar ? SIDECAR_SIGNATURE : '');
    return withCondition(next, { type: WAITING_CONDITION, reason: why.reason, message }, now);
  }
  return modification.kind === 'Leave' && !isOurs && !isSidecar ? next : withoutConditions(next, WAITING_CONDITION);
}
