import { NO_NODE_EXPANSION_ANNOTATION } from '../claim/names.ts';
import { awaitsNode, isBound, isGrowing, isModifying, sizesOf } from '../claim/progress.ts';
import { ourConditions } from '../claim/records.ts';
import type { Cluster } from '../kube/cluster.ts';
import { CLAIMS, VOLUMES, type Claim, type NamespacedRef } from '../kube/objects.ts';
import { hasPreResizeCapacity } from './resize-status.ts';

/** Judged by the claim alone, so it may say yes in vain but never no. */
export function mayNeedWork(claim: Claim): boolean {
  const { request, allocated = 0n } = sizesOf(claim);
  const onlyNodeLeft = awaitsNode(claim) && request <= allocated;
  return (isGrowing(claim) && !onlyNodeLeft) || isModifying(claim) || ourConditions(claim).length > 0;
}

/** The kubelet has finished a resize at some time, so the volume may still carry its pre-resize capacity. */
export function mayNeedTidying(claim: Claim): boolean {
  const wasResized = sizesOf(claim).allocated !== undefined;
  return (
    isBound(claim) && wasResized && !isGrowing(claim) && !claim.metadata.annotations?.[NO_NODE_EXPANSION_ANNOTATION]
  );
}

export interface Unfinished extends NamespacedRef {
  volume?: string;
}

export function unfinishedOf({ metadata: { namespace, name }, spec }: Claim): Unfinished {
  return { namespace, name, volume: spec?.volumeName };
}

/** The claims with work left, in one namespace or all. Only their names are kept. */
export async function listUnfinished(cluster: Cluster, namespace?: string): Promise<Unfinished[]> {
  const found: Unfinished[] = [];
  for await (const claim of cluster.each(CLAIMS, { namespace }))
    if (mayNeedWork(claim)) found.push(unfinishedOf(claim));
  return found;
}

/** The claims whose volumes carry a pre-resize capacity, which may be due for removal. */
export async function listUntidy(cluster: Cluster): Promise<Unfinished[]> {
  const found: Unfinished[] = [];
  for await (const volume of cluster.each(VOLUMES)) {
    const { namespace, name } = volume.spec?.claimRef ?? {};
    if (namespace && name && hasPreResizeCapacity(volume))
      found.push({ namespace, name, volume: volume.metadata.name });
  }
  return found;
}
