import { setTimeout } from 'node:timers/promises';
import type { ExecutionContext } from 'ava';
import { kubectl, kubectlOn, tryKubectl } from './cluster.ts';
import { claimOf, REPLICAS } from './stories.ts';
import type { Tenant } from './tenant.ts';

export const RESTART_ANNOTATION = 'strimzi.io/manual-rolling-update';

const CRD = {
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: 'strimzipodsets.core.strimzi.io' },
  spec: {
    group: 'core.strimzi.io',
    scope: 'Namespaced',
    names: { kind: 'StrimziPodSet', plural: 'strimzipodsets' },
    versions: [{ name: 'v1beta2', served: true, storage: true, schema: { openAPIV3Schema: { type: 'object' } } }],
  },
};

/**
 * Stands in for Strimzi: it owns bare pods, makes a missing one again at once, and restarts one that is annotated.
 * Resolves with the user as whom it would edit claims.
 */
export async function startOperator(t: ExecutionContext, tenant: Tenant): Promise<string> {
  // Not `apply`: on a cluster that has the real Strimzi, this must fail.
  await kubectlOn(['create'], [CRD]);
  t.teardown(() => kubectlOn(['delete'], [CRD]));
  await kubectl('wait', 'crd', CRD.metadata.name, '--for=condition=Established');
  const set = { apiVersion: 'core.strimzi.io/v1beta2', kind: 'StrimziPodSet' };
  await tenant.create({ ...set, metadata: { name: 'db' } });
  const { metadata } = await tenant.get(CRD.metadata.name, 'db');
  const ownerReferences = [{ ...set, name: 'db', uid: metadata.uid, controller: true }];
  const account = `${tenant.namespace}:operator`;
  await tenant.kubectl('create', 'rolebinding', 'operator', '--clusterrole=edit', `--serviceaccount=${account}`);

  async function reconcile(): Promise<void> {
    const { items } = await tenant.get('pods');
    for (const name of REPLICAS) {
      const pod = items.find((item) => item.metadata.name === name);
      if (pod && !pod.metadata.annotations?.[RESTART_ANNOTATION]) continue;
      if (pod) await tryKubectl('-n', tenant.namespace, 'delete', 'pod', name);
      const spec = tenant.writer(claimOf(name));
      await tenant.create({ apiVersion: 'v1', kind: 'Pod', metadata: { name, ownerReferences }, spec });
    }
  }

  const stop = new AbortController();
  const running = (async () => {
    while (!stop.signal.aborted) await reconcile().then(() => setTimeout(1000));
  })();
  t.teardown(() => {
    stop.abort();
    return running;
  });
  return `system:serviceaccount:${account}`;
}
