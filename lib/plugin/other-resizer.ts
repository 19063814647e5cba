import type { Cluster } from '../kube/cluster.ts';
import { findCondition } from '../kube/conditions.ts';
import { isLive, resizerLeaseName } from '../kube/lease.ts';
import { LEASES, type Lease } from '../kube/objects.ts';
import type { Plugin } from './plugin.ts';

export const OTHER_RESIZER_CONDITION = 'OtherResizer';

/** The live Lease of another resizer for this driver. Where the driver's namespace is known, no tenant's Lease counts. */
export async function findOtherResizer(cluster: Cluster, { metadata, spec }: Plugin): Promise<Lease | undefined> {
  const fieldSelector = `metadata.name=${resizerLeaseName(metadata.name)}`;
  const leases = await cluster.list(LEASES, { namespace: spec.pods?.namespace, fieldSelector });
  return leases.find((lease) => isLive(lease, Date.now()));
}

/** Takes the health function's word that there is none, which spares each resize a read. Anything else is looked up. */
export async function hasOtherResizer(cluster: Cluster, plugin: Plugin): Promise<boolean> {
  const seen = findCondition(plugin.status?.conditions, OTHER_RESIZER_CONDITION);
  if (seen?.status === 'False' && seen.observedGeneration === plugin.metadata.generation) return false;
  return (await findOtherResizer(cluster, plugin)) !== undefined;
}
