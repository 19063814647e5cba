// Kubernetes' own fields of a claim and its volume, at each stage of a resize or a change of attributes class.
// The kubelet and operators read them.

import { NO_NODE_EXPANSION_ANNOTATION, PRE_RESIZE_CAPACITY_ANNOTATION } from '../../api/names.ts';
import { sizesOf } from '../../volume/progress.ts';
import { conditionOf, withCondition, withoutConditions, withStatus } from '../../api/records.ts';
import { goCodeName } from '../../csi/errors.ts';
import type { Claim, Metadata, PersistentVolume } from '../../kube/objects.ts';
import { formatBytes, parseBytes } from '../../util/quantity.ts';
import type { Expanded, Failed } from './answers.ts';

const RESIZING = 'Resizing';
const CONTROLLER_ERROR = 'ControllerResizeError';
const NODE_PENDING = 'FileSystemResizePending';
const NODE_ERROR = 'NodeResizeError';
const RESIZE_CONDITIONS = [RESIZING, CONTROLLER_ERROR, NODE_PENDING, NODE_ERROR];
const MODIFYING = 'ModifyingVolume';
const MODIFY_ERROR = 'ModifyVolumeError';

export function resizeAllocated(claim: Claim, size: bigint): Claim {
  const { request, allocated } = sizesOf(claim);
  const outdated = size === allocated ? [NODE_PENDING] : RESIZE_CONDITIONS;
  // The user's own spelling is kept: "1.1Gi" is not a whole number of bytes.
  const quantity =
    size === request ? claim.spec?.resources?.requests?.storage : claim.status?.allocatedResources?.storage;
  const next = withStatus(withoutConditions(claim, ...outdated), {
    allocatedResources: { ...claim.status?.allocatedResources, storage: quantity ?? formatBytes(size) },
  });
  return withAnnotation(withPhase(next, 'ControllerResizeInProgress'), NO_NODE_EXPANSION_ANNOTATION, undefined);
}

export function resizeStarted(claim: Claim, size: bigint, now: number): Claim {
  return withCondition(resizeAllocated(claim, size), { type: RESIZING }, now);
}

/** Whether `size` is being tried for the first time. */
export function isNewResize(claim: Claim, size: bigint): boolean {
  return !conditionOf(claim, RESIZING) || sizesOf(claim).allocated !== size;
}

/** For a call that is known to be over. */
export function resizeFailed(claim: Claim, { error, meaning }: Failed, now: number): Claim {
  const next = withCondition(
    claim,
    { type: CONTROLLER_ERROR, message: `The driver failed with ${error?.message}` },
    now,
  );
  return meaning.reason === 'Infeasible' ? withPhase(next, 'ControllerResizeInfeasible') : next;
}

export function resizeSucceeded(claim: Claim, { capacity, nodeExpansionRequired }: Expanded, now: number): Claim {
  // Operators wait on Resizing and restart on FileSystemResizePending. Both at once stalls them.
  const cleared = withoutConditions(claim, RESIZING, CONTROLLER_ERROR);
  if (nodeExpansionRequired) {
    const message = 'The volume has grown. Its file system grows when a pod that uses the claim runs.';
    return withPhase(withCondition(cleared, { type: NODE_PENDING, message }, now), 'NodeResizePending');
  }
  const grown = withStatus(withoutConditions(cleared, ...RESIZE_CONDITIONS), {
    capacity: raised(claim.status?.capacity, capacity),
  });
  return withAnnotation(withPhase(grown, undefined), NO_NODE_EXPANSION_ANNOTATION, 'true');
}

export function volumeExpanded(
  volume: PersistentVolume,
  claim: Claim,
  { capacity, nodeExpansionRequired }: Expanded,
): PersistentVolume {
  const grown = { ...volume, spec: { ...volume.spec, capacity: raised(volume.spec?.capacity, capacity) } };
  if (!nodeExpansionRequired || hasPreResizeCapacity(volume)) return grown;
  return withAnnotation(grown, PRE_RESIZE_CAPACITY_ANNOTATION, claim.status?.capacity?.storage);
}

export function hasPreResizeCapacity(volume: PersistentVolume): boolean {
  return volume.metadata.annotations?.[PRE_RESIZE_CAPACITY_ANNOTATION] !== undefined;
}

/** The kubelet needs the annotation until the file system has caught up with the volume and with the request. */
export function volumeSettled(volume: PersistentVolume, claim: Claim): PersistentVolume {
  const { request, capacity } = sizesOf(claim);
  const caughtUp = capacity >= request && capacity >= (parseBytes(volume.spec?.capacity?.storage ?? '') ?? 0n);
  return caughtUp ? withAnnotation(volume, PRE_RESIZE_CAPACITY_ANNOTATION, undefined) : volume;
}

/** No recorded capacity ever goes down. */
function raised(resources: Record<string, string> = {}, bytes: bigint): Record<string, string> {
  return bytes > (parseBytes(resources.storage ?? '') ?? 0n)
    ? { ...resources, storage: formatBytes(bytes) }
    : resources;
}

function withPhase(claim: Claim, phase: string | undefined): Claim {
  return withStatus(claim, {
    allocatedResourceStatuses: withEntry(claim.status?.allocatedResourceStatuses, 'storage', phase),
  });
}

function withAnnotation<T extends { metadata: Metadata }>(object: T, name: string, value: string | undefined): T {
  return {
    ...object,
    metadata: { ...object.metadata, annotations: withEntry(object.metadata.annotations, name, value) },
  };
}

function withEntry(map: Record<string, string> = {}, key: string, value: string | undefined): Record<string, string> {
  const { [key]: _, ...others } = map;
  return value === undefined ? others : { ...others, [key]: value };
}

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

export function modifyFailed(claim: Claim, { error, meaning }: Failed, now: number): Claim {
  if (!error) return claim;
  const next = withCondition(
    claim,
    { type: MODIFY_ERROR, reason: goCodeName(error.code), message: error.details || undefined },
    now,
  );
  return meaning.reason === 'Infeasible' ? withModifyPhase(next, 'Infeasible') : next;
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
