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
import { findCondition } from '../../kube/conditions.ts';
import { bridgeChangeOf, describeBridgeChange } from '../../volume/driver/bridge-change.ts';
import { describeStale, isHeartbeatLate } from '../../volume/driver/heartbeat.ts';
import { about, REAPPLY, type Finding } from './finding.ts';
import { checkOwnResizer } from './own-resizer.ts';

export async function checkDrivers(cluster: Cluster): Promise<Finding[]> {
  const plugins = await cluster.list(PLUGINS).catch(ignoring(isNotFound));
  if (!plugins) return [about('plugins').failed(`The CSIPlugin resource is not installed. ${REAPPLY}.`)];

  const findings: Finding[] = [];
  for (const plugin of plugins) {
    const resizers = isGuardOnly(plugin) ? checkOwnResizer(cluster, plugin) : checkForOtherResizer(cluster, plugin);
    findings.push(judgeHealth(plugin, cluster.clock.now()), ...(await resizers));
  }

  findings.push(...findUnguarded(await cluster.list(STORAGE_CLASSES), plugins));
  return findings.length > 0 ? findings : [about('plugins').warning('There is no CSIPlugin, so no claim is guarded.')];
}

/** What a plugin's status says, as far as it can still be believed. */
export function judgeHealth(plugin: Plugin, now: number): Finding {
  const { metadata, status = {} } = plugin;
  const subject = about(`driver ${metadata.name}`);
  const change = bridgeChangeOf(plugin);
  if (change) return subject.failed(`Its CSIPlugin ${describeBridgeChange(metadata.name, change)}.`);
  const ready = findCondition(status.conditions, 'Ready');
  if (!ready)
    return subject.failed(
      'Its CSIPlugin has no status: the health function has not checked it yet, or is not running.',
    );
  if (isHeartbeatLate(plugin, now)) {
    const what = isGuardOnly(plugin)
      ? `The health function last checked its CSIPlugin at ${status.lastProbeTime}, so other functions may be unreachable too.`
      : `It ${describeStale(status)}, and no pod is evicted or held for it.`;
    const message = `${what} The health function is down, gets no pings, or cannot write the status. Check its log.`;
    return subject.failed(message);
  }
  if (ready.status !== 'True') {
    const look = command`kubectl describe csiplugin ${metadata.name}`;
    return subject.failed(`Its CSIPlugin is ${status.phase}. ${ready.message} See: ${look}`);
  }
  if ((ready.observedGeneration ?? Infinity) < (metadata.generation ?? 0))
    return subject.unproven(
      'Its CSIPlugin has changed since the health function last checked it. Run this again in a minute.',
    );
  return subject.ok(ready.message ?? 'It is healthy.');
}

async function checkForOtherResizer(cluster: Cluster, plugin: Plugin): Promise<Finding[]> {
  const subject = about(`driver ${plugin.metadata.name}`);
  const fix = "Remove it from the driver's pods, or make the CSIPlugin guard-only.";
  const leases = await listResizerLeases(cluster, plugin.metadata.name);
  const now = cluster.clock.now();
  const held = otherResizerAmong(leases, plugin, now);
  if (held)
    return [
      subject.failed(`A competing resizer holds Lease ${held}, so csi-expander does not call the driver. ${fix}`),
    ];

  const findings = leases
    .filter((lease) => isLive(lease, now))
    .map(({ metadata }) => {
      const message = `Lease ${keyOf(metadata)} is held, but csi-expander only respects a Lease in ${leaseNamespacesOf(plugin.spec).join(' or ')}. If the driver's own resizer holds it, two resizers call the driver: set the CSIPlugin's spec.leaseNamespace to ${metadata.namespace}.`;
      return subject.warning(message);
    });

  // Without leader election a resizer has no Lease, so csi-expander cannot detect it and both call the driver.
  const pods = await listDriverPods(cluster, plugin.spec.pods);
  const host = pods.find(({ spec }) => spec?.containers.some(isStockResizer));
  if (host) findings.push(subject.failed(`A competing resizer runs in pod ${keyOf(host.metadata)}. ${fix}`));
  return findings;
}

function findUnguarded(classes: StorageClass[], plugins: Plugin[]): Finding[] {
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
    return { ...about(`driver ${driver}`).warning(message), manifest };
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
    return about(`StorageClass ${name}`)[modeProblem ? 'failed' : 'warning'](message);
  });
}
