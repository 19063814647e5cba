// Whether another resizer serves a driver. The `edit` role may write Leases, so one counts only in a namespace that an
// administrator has chosen.
import { parseEndpoint } from '../../csi/endpoint.ts';
import type { Cluster } from '../../kube/cluster.ts';
import { findCondition } from '../../kube/conditions.ts';
import { isLive, resizerLeaseName } from '../../kube/lease.ts';
import { keyOf, LEASES, type Lease } from '../../kube/objects.ts';
import { isStale } from './heartbeat.ts';
import type { Plugin, PluginSpec } from '../../api/plugin.ts';

export const OTHER_RESIZER_CONDITION = 'OtherResizer';

const SERVICE_HOST = /\.([^.]+)\.svc(?:\.|$)/;

/** The namespaces in which a resizer's Lease counts. */
export function leaseNamespacesOf(spec: Pick<PluginSpec, 'leaseNamespace' | 'pods' | 'endpoints'>): string[] {
  const chosen = spec.leaseNamespace ?? spec.pods?.namespace;
  if (chosen) return [chosen];
  const ofServices = (spec.endpoints ?? []).flatMap((text) => {
    const endpoint = parseEndpoint(text);
    return (endpoint?.kind === 'tcp' && SERVICE_HOST.exec(endpoint.host.toLowerCase())?.[1]) || [];
  });
  return [...new Set(['kube-system', ...ofServices])];
}

/** The live Lease of another resizer among `leases`, as "namespace/name". */
export function otherResizerAmong(leases: Lease[], { metadata, spec }: Plugin, now: number): string | undefined {
  const [name, namespaces] = [resizerLeaseName(metadata.name), leaseNamespacesOf(spec)];
  const held = leases.find(
    (lease) => lease.metadata.name === name && namespaces.includes(lease.metadata.namespace) && isLive(lease, now),
  );
  return held && keyOf(held.metadata);
}

/** The Leases with the name of this driver's resizer: in the given namespaces, or else in all. */
export async function listResizerLeases(
  cluster: Pick<Cluster, 'list'>,
  driver: string,
  namespaces?: string[],
): Promise<Lease[]> {
  const fieldSelector = `metadata.name=${resizerLeaseName(driver)}`;
  const lists = (namespaces ?? [undefined]).map((namespace) => cluster.list(LEASES, { namespace, fieldSelector }));
  return (await Promise.all(lists)).flat();
}

/**
 * The live Lease of another resizer for this driver, as "namespace/name". If the plugin's status says that
 * there is none, that is trusted, which saves each resize a read.
 */
export async function findOtherResizer(
  cluster: Pick<Cluster, 'list' | 'clock'>,
  plugin: Plugin,
): Promise<string | undefined> {
  const seen = findCondition(plugin.status?.conditions, OTHER_RESIZER_CONDITION);
  const isCurrent = seen?.observedGeneration === plugin.metadata.generation && !isStale(plugin, cluster.clock.now());
  if (seen?.status === 'False' && isCurrent) return undefined;
  const leases = await listResizerLeases(cluster, plugin.metadata.name, leaseNamespacesOf(plugin.spec));
  return otherResizerAmong(leases, plugin, cluster.clock.now());
}
