import { markOf } from '../../api/mark.ts';
import { modeOf } from '../../volume/mode.ts';
import { PRE_RESIZE_CAPACITY_ANNOTATION } from '../../api/names.ts';
import { awaitsNode, markedSize, pendingSize, resizePhaseOf, sizesOf } from '../../volume/progress.ts';
import { otherResizeOf } from '../../volume/driver/other-resize.ts';
import { explain, explainBlockage, type ClaimReason } from '../../volume/reasons.ts';
import { waitingReasonOf } from '../../api/records.ts';
import { whyRequestUnsuitable } from '../../volume/size-limits.ts';
import { awaitsMigration } from '../../volume/volume.ts';
import { endingHold } from '../../volume/holds.ts';
import { SECOND } from '../../util/duration.ts';
import { formatBytes, parseBytes } from '../../util/quantity.ts';
import {
  DONE,
  LEAVE,
  read,
  poll,
  waitOn,
  waitForDriver,
  type Expand,
  type ExpansionFacts,
  type ReadAction,
  type WorkResult,
} from './facts.ts';
import { pendingRetry } from './retry.ts';

const REFUSED_WITHIN = 10 * SECOND;

/** What to do about a claim's size, when no lock is live. */
export function decideExpansion(facts: ExpansionFacts): ReadAction | WorkResult | Expand {
  const { claim, volume, driver, use, attached, now } = facts;
  const { request } = sizesOf(claim);

  const requested = pendingSize(claim, volume.capacity);
  const size = requested ?? markedSize(claim, now);
  // The driver's own resizer needs no help with these, and a write of ours could cost it or the kubelet a conflict.
  const needsNoHelp = facts.isGuardOnly && modeOf(facts, request, undefined).kind === 'Online';
  if (requested && needsNoHelp && !volume.problem) return LEAVE;
  if (size === undefined) {
    const raisedAgain = awaitsNode(claim) && request > volume.capacity && !needsNoHelp;
    return raisedAgain ? waitOn(explain('NodeExpansion', { size: formatBytes(volume.capacity) })) : DONE;
  }
  if (requested && awaitsMigration(claim, volume)) return waitOn(explain('NotMigrated', volume));
  if (volume.problem)
    return waitOn(explain('InvalidVolume', { volume: volume.object.metadata.name, problem: volume.problem }));

  if (!driver) return read('driver');
  const delegated = driver.kind === 'Delegated';
  // Only a sidecar of ours leaves retries on a delegated claim, and it explains them itself.
  if (delegated && pendingRetry(facts, 'Retry')) return LEAVE;
  if (claim.metadata.deletionTimestamp)
    return delegated ? LEAVE : waitOn(explain('ClaimDeleted', { volume: volume.object.metadata.name }));
  if (driver.kind === 'Connected' && driver.expands === 'Never')
    return waitOn(explain('Unsupported', { driver: volume.driver, work: 'expansion' }));

  const mode = modeOf(facts, size, driver.advertised);
  if (mode.kind === 'Unreadable') return delegated ? LEAVE : poll(facts, mode.why);
  if (!requested) return mode.kind === 'Offline' ? answerMark(facts, size) : DONE;
  const unsuitable = whyRequestUnsuitable(facts);
  if (unsuitable) return waitOn(unsuitable);
  if (mode.kind === 'Offline') {
    if (!use) return read('use');
    if (use.kind !== 'Free') {
      // Recording the earlier call needs no second outage.
      if (hasGrownUnrecorded(facts, size) && driver.kind === 'Connected')
        return { kind: 'Expand', size, mode: 'Online', nodeOnly: true };
      if (markOf(claim, now)) return answerMark(facts, size);
      const why = explainBlockage({ because: mode.because, use, claim, size: formatBytes(request), now });
      return delegated && why.reason === 'InUse' ? sayOnceRefused(facts, why) : waitOn(why);
    }
  }
  if (mode.kind === 'AttachedOnly') {
    if (attached === undefined) return read('attached');
    if (!attached) return waitOn(explain('NotAttached', volume));
  }
  if (delegated) {
    // A write of ours now would conflict with the other resizer's, and cost it a backoff.
    if (waitingReasonOf(claim) === 'Marked' && markOf(claim, now)) return answerMark(facts, size);
    const { lease } = driver;
    return lease || mode.kind === 'Offline' ? waitOn(explain('OtherResizer', { driver: volume.driver, lease })) : LEAVE;
  }

  const held = mode.kind === 'Offline' && use?.kind === 'Free' ? use.held : [];
  const ending = endingHold(facts, held);
  const retry = pendingRetry(facts, 'Retry', held.length > 0 && !ending);
  if (retry) {
    if (!retry.inUse) return retry.wait;
    // Some drivers refuse an attached volume with INTERNAL, so its release ends any backoff.
    if (!use) return read('use');
    if (use.kind !== 'Free') return retry.wait;
  }
  if (ending && mode.kind === 'Offline') return waitOn(explain('HoldEnding', ending), now + SECOND);
  if (driver.kind !== 'Connected') return waitForDriver(facts, driver);

  const nodeOnly = driver.expands === 'Node';
  // With no controller nothing has grown yet, so a request that was lowered after the node's refusal can be followed.
  const lowered = nodeOnly && resizePhaseOf(claim) === 'NodeResizeInfeasible' && request < size;
  return { kind: 'Expand', size: lowered ? request : size, mode: mode.kind, nodeOnly };
}

/** Another resizer calls even in use, and nothing is written until its event says that the try is over. */
function sayOnceRefused({ claim, failures, now }: ExpansionFacts, why: ClaimReason): ReadAction | WorkResult {
  const resize = otherResizeOf(claim, failures);
  if (resize.kind !== 'Calling' || waitingReasonOf(claim) === why.reason) return waitOn(why);
  if (!failures) return read('failures');
  return waitOn(why, now < resize.triedAt + REFUSED_WITHIN ? now + SECOND : undefined);
}

/** A rollout evicts no pod until it has this answer, which proves that the call can follow. */
function answerMark(facts: ExpansionFacts, size: bigint): WorkResult {
  const { claim, driver, now } = facts;
  if (driver?.kind === 'Unreachable' || driver?.kind === 'Busy') return waitForDriver(facts, driver);
  return waitOn(explain('Marked', { size: formatBytes(size) }), markOf(claim, now)?.expires);
}

/**
 * The volume records a finished call that the claim does not, as after a crash between our two writes. A capacity
 * alone proves nothing, since anyone may have set it: the call also leaves the capacity that it started from.
 */
function hasGrownUnrecorded({ claim, volume }: ExpansionFacts, size: bigint): boolean {
  const { capacity, allocated = size } = sizesOf(claim);
  const startedFrom = parseBytes(volume.object.metadata.annotations?.[PRE_RESIZE_CAPACITY_ANNOTATION] ?? '');
  return volume.capacity >= size && startedFrom === capacity && allocated === size;
}
