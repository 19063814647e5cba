import { dump } from 'js-yaml';
import type { Cluster } from '../../kube/cluster.ts';
import { ignoring, isNotFound } from '../../kube/errors.ts';
import { isLive } from '../../kube/lease.ts';
import { keyOf, STORAGE_CLASSES, type StorageClass } from '../../kube/objects.ts';
import { command } from '../../util/text.ts';
import { guardOnlyPlugin, pluginFor } from '../../volume/driver/known-drivers.ts';
import { leaseNamespacesOf, listResizerLeases, otherResizerAmong } from '../../volume/driver/other-resizer.ts';
import { isGuardOnly, PLUGINS, type Plugin } from '../../api/plugin.ts';
import { isStockResizer } from '../../volume/driver/stock-resizer.ts';
import { readClassSettings } from '../../volume/policy.ts';
import { listDriverPods } from '../../volume/driver/instances.ts';
import { finding, REAPPLY, type Finding } from './finding.ts';
import { judgeHealth } from './health.ts';
import { checkOwnResizer } from './own-resizer.ts';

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
  const pods = await listDriverPods(cluster, plugin.spec.pods);
  const host = pods.find(({ spec }) => spec?.containers.some(isStockResizer));
  if (host) findings.push(finding('failed', about, `A competing resizer runs in pod ${keyOf(host.metadata)}. ${fix}`));
  return findings;
}

export function findUnguarded(classes: StorageClass[], plugins: Plugin[]): Finding[] {
  const guarded = new Set(plugins.map(({ metadata }) => metadata.name));
  const open = classes.filter(
    // An in-tree provisioner has a slash in its name, and goes by its CSI driver's plugin.
    ({ provisioner, allowVolumeExpansion }) =>
      allowVolumeExpansion && !guarded.has(provisioner) && !provisioner.includes('/'),
  );
  return Array.from(new Set(open.map(({ provisioner }) => provisioner)), (driver) => {
    const names = open.filter(({ provisioner }) => provisioner === driver).map(({ metadata }) => metadata.name);
    const known = pluginFor(driver);
    const advice = known
      ? 'Enable the adoption of known drivers (see docs/drivers.md), or apply this:'
      : 'Apply this if its volumes must be detached to grow. If they can grow in use, first change the mode to Online:';
    const message = `It has no CSIPlugin, so the claims of StorageClass ${names.join(', ')} are not guarded. ${advice}`;
    const manifest = dump(known ?? guardOnlyPlugin(driver, { mode: 'Offline' }));
    return { ...finding('warning', `driver ${driver}`, message), manifest };
  });
}

/** Names each StorageClass with an annotation of ours that makes no sense. */
export async function checkClasses(cluster: Cluster): Promise<Finding[]> {
  return (await cluster.list(STORAGE_CLASSES)).flatMap((storageClass) => {
    const { name } = storageClass.metadata;
    const { problems, modeProblem } = readClassSettings(storageClass);
    if (problems.length === 0) return [];
    const effect = modeProblem ? ' Its claims may wait to grow until that is fixed.' : '';
    const message = `${problems.join('. ')}.${effect} To fix it: ${command`kubectl edit storageclass ${name}`}`;
    return finding(modeProblem ? 'failed' : 'warning', `StorageClass ${name}`, message);
  });
}
