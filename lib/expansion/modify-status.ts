// The VolumeAttributesClass fields of a claim and its volume, at each stage.

import { conditionOf, withCondition, withoutConditions, withStatus } from '../claim/records.ts';
import { goCodeName } from '../csi/errors.ts';
import type { Claim, PersistentVolume } from '../kube/objects.ts';
import type { Failed } from './outcome.ts';

const MODIFYING = 'ModifyingVolume';
const MODIFY_ERROR = 'ModifyVolumeError';

export function modifyStarted(claim: Claim, className: string, now: number): Claim {
  const next = withStatus(claim, {
    modifyVolumeStatus: { status: 'InProgress', targetVolumeAttributesClassName: className },
  });
  const fresh = isNewModification(claim, className) ? withoutConditions(next, MODIFY_ERROR) : next;
  return withCondition(fresh, { type: MODIFYING, message: `The volume is being changed to class ${className}.` }, now);
}

export function isNewModification(claim: Claim, className: string): boolean {
  return (
    !conditionOf(claim, MODIFYING) || claim.status?.modifyVolumeStatus?.targetVolumeAttributesClassName !== className
  );
}

export function modifyFailed(claim: Claim, { error, infeasible }: Failed, now: number): Claim {
  if (!error) return claim;
  const next = withCondition(
    claim,
    { type: MODIFY_ERROR, reason: goCodeName(error.code), message: error.details || undefined },
    now,
  );
  return infeasible ? withModifyPhase(next, 'Infeasible') : next;
}

export function modifySucceeded(claim: Claim, className: string): Claim {
  const cleared = withoutConditions(claim, MODIFYING, MODIFY_ERROR);
  return withStatus(cleared, { currentVolumeAttributesClassName: className, modifyVolumeStatus: undefined });
}

export function modifyPending(claim: Claim): Claim {
  return withModifyPhase(claim, 'Pending');
}

/** The rest stays as the result of the last try: what the volume is like now is not known. */
export function modifyCanceled(claim: Claim): Claim {
  return withoutConditions(claim, MODIFYING);
}

export function wasCanceled(before: Claim, after: Claim): boolean {
  return conditionOf(before, MODIFYING) !== undefined && !conditionOf(after, MODIFYING);
}

export function volumeModified(volume: PersistentVolume, className: string): PersistentVolume {
  return { ...volume, spec: { ...volume.spec, volumeAttributesClassName: className } };
}

function withModifyPhase(claim: Claim, status: string): Claim {
  return withStatus(claim, { modifyVolumeStatus: { ...claim.status?.modifyVolumeStatus, status } });
}
