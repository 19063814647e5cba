// The resize fields of a claim and its volume, at each stage. The kubelet and operators read them.

import { NO_NODE_EXPANSION_ANNOTATION, PRE_RESIZE_CAPACITY_ANNOTATION } from '../claim/names.ts';
import { sizesOf } from '../claim/progress.ts';
import { conditionOf, withCondition, withoutConditions, withStatus } from '../claim/records.ts';
import type { Claim, Metadata, PersistentVolume } from '../kube/objects.ts';
import { formatBytes, parseBytes } from '../units/quantity.ts';
import type { Expanded, Failed } from './outcome.ts';

const RESIZING = 'Resizing';
const CONTROLLER_ERROR = 'ControllerResizeError';
const NODE_PENDING = 'FileSystemResizePending';
const NODE_ERROR = 'NodeResizeError';
const RESIZE_CONDITIONS = [RESIZING, CONTROLLER_ERROR, NODE_PENDING, NODE_ERROR];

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

export function resizeFailed(claim: Claim, { error, certainty, infeasible }: Failed, now: number): Claim {
  if (certainty !== 'Ended') return claim;
  const next = withCondition(
    claim,
    { type: CONTROLLER_ERROR, message: `The driver failed with ${error?.message}` },
    now,
  );
  return infeasible ? withPhase(next, 'ControllerResizeInfeasible') : next;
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
