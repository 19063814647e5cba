// Whether something runs each function. A webhook that answers says nothing about the other functions.
import type { V1ResourceAttributes } from '@kubernetes/client-node';
import { accountMay } from '../../kube/access.ts';
import { listIfServed, type Cluster } from '../../kube/cluster.ts';
import { keyOf } from '../../kube/objects.ts';
import { command } from '../../util/text.ts';
import { isGuardOnly, PLUGINS, type Plugin } from '../../api/plugin.ts';
import type { Server } from '../../volume/dry-runs.ts';
import { about, REAPPLY, type Finding } from './finding.ts';
import { checkKnative } from './knative.ts';
import { checkVersions } from './versions.ts';
import { askWebhook, clientConfigOf, namespaceOf } from './webhooks.ts';
import { findWorkloads, type FunctionName, type FunctionWorkload } from './workloads.ts';

export interface Install {
  namespace: string;
  /** The API server reaches the webhooks by a Service, and not by a URL. */
  isInCluster: boolean;
  /** Absent if no probe was answered. */
  webhook?: Server;
  workloads: FunctionWorkload[];
}

const NEEDED = {
  expand: { controller: 'expansion', without: 'no volume grows, and no pod is evicted' },
  health: { controller: 'health', without: 'no driver is probed' },
  rollout: { controller: 'rollout', without: 'VolumeSizes and size edits have no effect' },
} as const;

export async function checkFunctions(cluster: Cluster): Promise<Finding[]> {
  const config = (await clientConfigOf(cluster, 'Validating')) ?? (await clientConfigOf(cluster, 'Mutating'));
  const namespace = namespaceOf(config);
  const [webhook, workloads, plugins] = await Promise.all([
    askWebhook(cluster),
    findWorkloads(cluster, namespace),
    listIfServed(cluster, PLUGINS),
  ]);
  const install = { namespace, isInCluster: !config?.url, webhook, workloads };
  const others = await Promise.all([
    checkRights(cluster, install, plugins),
    checkKnative(cluster, install),
    checkVersions(cluster, install, plugins),
  ]);
  return [...judgeFunctions(install), ...others.flat()];
}

export function judgeFunctions({ namespace, isInCluster, webhook, workloads }: Install): Finding[] {
  const controllers = webhook?.controllers ?? {};
  // The answer of `run` is newer than its Deployment's status.
  const isRun = NEEDED.expand.controller in controllers;
  const problems = workloads.flatMap(({ kind, name, notReady }) => {
    if (!notReady || (isRun && kind === 'deployment')) return [];
    const look = command`kubectl describe ${kind} ${name} -n ${namespace}`;
    return about(`${kind} ${namespace}/${name}`).failed(`${notReady} See: ${look}`);
  });

  const needed = ['expand', 'health', 'rollout'] as const;
  const missing = needed.filter((name) => !(NEEDED[name].controller in controllers) && !runs(workloads, name));
  if (missing.length > 0 && !isInCluster && workloads.length === 0) {
    const message = `The webhooks run outside the cluster, so this command cannot check whether these functions run: ${missing.join(', ')}.`;
    // Without an answer, the webhooks' own findings say as much.
    return webhook ? [about('functions').unproven(message)] : [];
  }
  for (const name of needed) {
    const { controller, without } = NEEDED[name];
    const cause = missing.includes(name)
      ? `Nothing in namespace ${namespace} runs it, so ${without}. Install the chart, or apply manifests/standalone, manifests/guard-only or knative/.`
      : controllers[controller] === false &&
        `It cannot list its resources, so ${without}. Its CRD or its rights are missing. ${REAPPLY}. The log of "run" has the cause.`;
    if (cause) problems.push(about(`function ${name}`).failed(cause));
  }
  return problems.length > 0 ? problems : [about('functions').ok(`These functions are ready: ${needed.join(', ')}.`)];
}

const runs = (workloads: FunctionWorkload[], name: FunctionName): boolean =>
  workloads.some(({ functions }) => functions.includes(name));

/** A function can be ready and still lack the right for its final write. */
async function checkRights(cluster: Cluster, install: Install, plugins: Plugin[]): Promise<Finding[]> {
  const called = plugins.filter((plugin) => !isGuardOnly(plugin)).map(({ metadata }) => metadata.name);
  const findings: Finding[] = [];
  const need = async (name: FunctionName, right: V1ResourceAttributes, message: string): Promise<void> => {
    for (const { functions, namespace, account } of install.workloads) {
      const ref = account && functions.includes(name) ? { namespace, name: account } : undefined;
      if (ref && !(await accountMay(cluster, ref, right)))
        findings.push(about(`function ${name}`).failed(`Its service account ${keyOf(ref)} ${message}`));
    }
  };
  if (called.length > 0) {
    const message = `may not patch volumes, as in a guard-only install, so nothing expands the volumes of ${called.join(', ')}. Make those CSIPlugins guard-only, or use the full install.`;
    await need('expand', { verb: 'patch', resource: 'persistentvolumes' }, message);
  }
  await need(
    'rollout',
    { verb: 'create', resource: 'pods', subresource: 'eviction' },
    `may not evict pods. ${REAPPLY}.`,
  );
  for (const [group, resource] of [
    ['csi-expander.dev', 'volumesizes'],
    ['apps', 'statefulsets'],
  ]) {
    for (const verb of ['list', 'watch'])
      await need(
        'source',
        { verb, group, resource },
        `may not ${verb} ${resource}, so rollout misses their changes. ${REAPPLY}.`,
      );
  }
  return findings;
}
