import { modeOf, type Mode } from '../claim/mode.ts';
import { PRE_RESIZE_CAPACITY_ANNOTATION } from '../claim/names.ts';
import { awaitsNode, pendingSize, resizePhaseOf, sizesOf } from '../claim/progress.ts';
import { explain, explainBlockage } from '../claim/reasons.ts';
import { awaitsMigration } from '../claim/volume.ts';
import { formatBytes } from '../units/quantity.ts';
import { DONE, LEAVE, look, pollDriver, wait, type Facts, type Look, type Rest } from './facts.ts';
import { pendingRetry } from './retry.ts';

export interface Expand {
  kind: 'Expand';
  size: bigint;
  /** Offline means that the volume must be seen free once more, under the lock. */
  mode: Mode['kind'];
  /** No call is needed: only the kubelet has work left. */
  nodeOnly: boolean;
}

/** What to do about a claim's size, when no lock is live. */
export function decideExpansion(facts: Facts): Look | Rest | Expand {
  const { claim, volume, driver, use, attached } = facts;
  const { request } = sizesOf(claim);

  const size = pendingSize(claim, volume.capacity);
  if (size === undefined) {
    const raisedAgain = awaitsNode(claim) && request > volume.capacity;
    return raisedAgain ? wait(explain('NodeExpansion', { size: formatBytes(volume.capacity) })) : DONE;
  }
  if (awaitsMigration(claim, volume)) return wait(explain('NotMigrated', volume));
  if (volume.problem)
    return wait(explain('InvalidVolume', { volume: volume.object.metadata.name, problem: volume.problem }));

  if (!driver) return look('driver');
  const delegated = driver.kind === 'Delegated';
  const retry = pendingRetry(facts, 'Retry');
  // Only a sidecar of ours leaves retries on a delegated claim, and it explains them itself.
  if (delegated && retry) return LEAVE;
  if (driver.kind === 'Connected' && driver.expands === 'Never')
    return wait(explain('Unsupported', { driver: volume.driver, work: 'expansion' }));

  const mode = modeOf(facts, size, driver.advertised);
  if (mode.kind === 'Offline') {
    if (!use) return look('use');
    if (use.kind !== 'Free') {
      // The volume itself records a finished call, as after a crash between our two writes. That needs no second outage.
      const grown = volume.capacity >= size && volume.object.metadata.annotations?.[PRE_RESIZE_CAPACITY_ANNOTATION];
      if (grown && !delegated) return { kind: 'Expand', size, mode: 'Online', nodeOnly: true };
      return wait(
        explainBlockage({
          because: mode.because,
          use,
          claim,
          size: formatBytes(request),
        }),
      );
    }
  }
  if (mode.kind === 'AttachedOnly') {
    if (attached === undefined) return look('attached');
    if (!attached) return wait(explain('NotAttached', volume));
  }
  if (driver.kind === 'Delegated') return mode.kind === 'Offline' ? wait(explain('OtherResizer', volume)) : LEAVE;

  if (retry) {
    if (!retry.inUse) return retry.wait;
    // Some drivers refuse an attached volume with INTERNAL, so its release ends any backoff.
    if (!use) return look('use');
    if (use.kind !== 'Free') return retry.wait;
  }
  if (driver.kind === 'Unreachable') return pollDriver(facts, driver.cause);

  const nodeOnly = driver.expands === 'Node';
  // With no controller nothing has grown yet, so a request that was lowered after the node's refusal can be followed.
  const lowered = nodeOnly && resizePhaseOf(claim) === 'NodeResizeInfeasible' && request < size;
  return { kind: 'Expand', size: lowered ? request : size, mode: mode.kind, nodeOnly };
}
