// Claims whose manifests may still have the old size, which the API server alone refuses.
import { storedJson } from '../api/stored.ts';
import { object, STRING } from '../http/schema.ts';
import type { Reader } from '../kube/cluster.ts';
import { mayReplace } from '../kube/field-manager.ts';
import { CLAIMS, STATEFUL_SETS, type Claim, type NamespacedRef, type StatefulSet } from '../kube/objects.ts';
import { formatBytes, parseBytes } from '../util/quantity.ts';
import { wasGrown } from '../volume/correction.ts';
import { sizesOf } from '../volume/progress.ts';
import { templateOf } from '../volume/stateful-set.ts';
import { editOf, wantedSizeOf } from '../volume/wanted-size.ts';

export interface GrownClaim extends NamespacedRef {
  request: string;
  /** Flux or Argo CD applies it, and nothing shows that its manifest has the new size. */
  mayBeDeleted?: true;
}

const LAST_APPLIED_ANNOTATION = 'kubectl.kubernetes.io/last-applied-configuration';
const readApplied = storedJson<Pick<Claim, 'spec'>>(
  object({ spec: object({ resources: object({ requests: object({ storage: STRING }) }) }) }),
);

/** The size in the claim's manifest. Undefined if the cluster has no record of it. */
export function manifestSizeOf(claim: Claim): bigint | undefined {
  const applied = readApplied(claim.metadata.annotations?.[LAST_APPLIED_ANNOTATION]);
  // A patch changes no manifest.
  const edited = editOf(claim)?.declarative ? wantedSizeOf(claim) : undefined;
  return parseBytes(applied?.spec?.resources?.requests?.storage ?? '') ?? edited;
}

/** For a claim that `wasGrown`. A template's claims have no manifest. */
export function asGrownClaim(claim: Claim, sets: StatefulSet[]): GrownClaim | undefined {
  const { namespace, name } = claim.metadata;
  if (sets.some((set) => templateOf(set, name))) return undefined;
  const { request } = sizesOf(claim);
  const edit = editOf(claim);
  const isInGit = (manifestSizeOf(claim) ?? 0n) >= request && (!edit || mayReplace(edit.manager));
  const mayBeDeleted = !isInGit && claim.metadata.managedFields?.some(({ manager }) => mayReplace(manager));
  return { namespace, name, request: formatBytes(request), ...(mayBeDeleted && { mayBeDeleted }) };
}

/** In every namespace, since one may have lost its label after the growth. */
export async function findGrownClaims(cluster: Reader): Promise<GrownClaim[]> {
  const grown: GrownClaim[] = [];
  let known: { namespace: string; sets: StatefulSet[] } | undefined;
  for await (const claim of cluster.each(CLAIMS)) {
    const { namespace } = claim.metadata;
    if (!wasGrown(claim)) continue;
    if (known?.namespace !== namespace) known = { namespace, sets: await cluster.list(STATEFUL_SETS, { namespace }) };
    const found = asGrownClaim(claim, known.sets);
    if (found) grown.push(found);
  }
  return grown;
}
