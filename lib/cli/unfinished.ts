import pLimit from 'p-limit';
import { Observer } from '../claim/observer.ts';
import { isGrowing } from '../claim/progress.ts';
import type { Cluster } from '../kube/cluster.ts';
import { CLAIMS, type Claim } from '../kube/objects.ts';
import { lookAround, nextSizeOf, standingOf, type Sight, type Standing } from './standing.ts';

export interface Resizing {
  claim: Claim;
  sight: Sight;
  standing: Standing;
}

/** Looks that are under way together share their lists. */
const LOOKS_AT_ONCE = 32;

/** Every claim that has less than it asks for, in one namespace or all. */
export async function findResizes(cluster: Cluster, namespace?: string): Promise<Resizing[]> {
  const claims: Claim[] = [];
  for await (const claim of cluster.each(CLAIMS, { namespace })) if (isGrowing(claim)) claims.push(claim);
  const observer = new Observer(cluster);
  return pLimit(LOOKS_AT_ONCE).map(claims, async (claim) => {
    const sight = await lookAround(observer, claim, nextSizeOf(claim));
    return { claim, sight, standing: standingOf(claim, sight, Date.now()) };
  });
}
