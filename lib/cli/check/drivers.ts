import type { Cluster } from '../../kube/cluster.ts';
import { ignoring, isNotFound } from '../../kube/errors.ts';
import { isLive } from '../../kube/lease.ts';
import { keyOf, PODS, STORAGE_CLASSES } from '../../kube/objects.ts';
import { formatSelector } from '../../kube/selector.ts';
import { leaseNamespacesOf, listResizerLeases, otherResizerAmong } from '../../volume/driver/other-resizer.ts';
import { isGuardOnly, PLUGINS, type Plugin } from '../../api/plugin.ts';
import { isStockResizer } from '../../volume/driver/stock-resizer.ts';
import { finding, REAPPLY, type Finding } from './finding.ts';
import { judgeHealth } from './health.ts';
import { checkOwnResizer } from './own-resizer.ts';
import { findUnguarded } from './unguarded.ts';

export async function checkDrivers(cluster: Cluster): Promise<Finding[]> {
  const plugins = await cluster.list(PLUGINS).catch(ignoring(isNotFound));
  if (!plugins) return [finding('failed', 'plugins', `The CSIPlugin resource is not installed. ${REAPPLY}.`)];

  const findings: Finding[] = [];
  for (const plugin of plugins) {
    const resizers = isGuardOnly(plugin) ? checkOwnResizer(cluster, plugin) : checkForOtherResizer(cluster, plugin);
    findings.push(judgeHealth(plugin, cluster.clock.now()), ...(await resizers));
  }

  findings.push(...findUnguarded(await cluster.list(STORAGE_CLASSES), plugins));
  return findings.length > 0
    ? findings
    : [finding('warning', 'plugins', 'There is no CSIPlugin, so no claim is guarded.')];
}

async function checkForOtherResizer(cluster: Cluster, plugin: Plugin): Promise<Finding[]> {
  const about = `driver ${plugin.metadata.name}`;
  const fix = "Remove it from the driver's pods, or make the CSIPlugin guard-only.";
  const leases = await listResizerLeases(cluster, plugin.metadata.name);
  const now = cluster.clock.now();
  const held = otherResizerAmong(leases, plugin, now);
  if (held)
    return [
      finding(
        'failed',
        about,
        `A competing resizer holds Lease ${held}, so csi-expander does not call the driver. ${fix}`,
      ),
    ];

  const findings = leases
    .filter((lease) => isLive(lease, now))
    .map(({ metadata }) => {
      const message = `Lease ${keyOf(metadata)} is held, but csi-expander only respects a Lease in ${leaseNamespacesOf(plugin.spec).join(' or ')}. If the driver's own resizer holds it, two resizers call the driver: set the CSIPlugin's spec.leaseNamespace to ${metadata.namespace}.`;
      return finding('warning', about, message);
    });

  // Without leader election a resizer has no Lease, so csi-expander cannot detect it and both call the driver.
  const { pods: search } = plugin.spec;
  const pods =
    search &&
    (await cluster.list(PODS, { namespace: search.namespace, labelSelector: formatSelector(search.selector) }));
  const host = pods?.find(({ metadata, spec }) => !metadata.deletionTimestamp && spec?.containers.some(isStockResizer));
  if (host) findings.push(finding('failed', about, `A competing resizer runs in pod ${keyOf(host.metadata)}. ${fix}`));
  return findings;
}
