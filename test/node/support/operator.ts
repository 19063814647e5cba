import { setTimeout } from 'node:timers/promises';
import type { ExecutionContext } from 'ava';
import { Availability } from './availability.ts';
import { kubectl, kubectlOn, tryExpander, tryKubectl, until } from './cluster.ts';
import { LoopDriver } from './driver.ts';
import type { Install } from './install.ts';
import { assertReplicasGrown, claimOf, REPLICAS } from './stories.ts';
import { BIG, Tenant } from './tenant.ts';

const RESTART_ANNOTATION = 'strimzi.io/manual-rolling-update';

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
async function startOperator(t: ExecutionContext, tenant: Tenant): Promise<string> {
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

export async function growUnderOperator(t: ExecutionContext, install: Install): Promise<void> {
  // Guard-only, deferred growth needs a resizer that retries although a held pod names the claim, and does so soon.
  const resizerFlags = install.guardOnly ? ['--handle-volume-inuse-error=false', '--retry-interval-max=5s'] : [];
  // A driver of its own, because the story edits the plugin.
  const driver = new LoopDriver('operated', { resizerFlags });
  t.teardown(() => install.disconnect(driver).finally(() => driver.remove()));
  await driver.deploy();
  await install.connect(driver);

  const tenant = await Tenant.create(t, driver, REPLICAS.map(claimOf));
  await tenant.allowHolds();
  const operator = await startOperator(t, tenant);
  const patch = JSON.stringify({ spec: { expansion: { deferFor: [operator] } } });
  await kubectl('patch', 'csiplugin', driver.name, '--type=merge', '--patch', patch);
  await tenant.ready(...REPLICAS);
  const before = await Promise.all(REPLICAS.map((pod) => tenant.disk(pod)));
  const availability = await Availability.watch(t, tenant.namespace, 3);

  t.like(await tenant.raise(claimOf('db-0')), { code: 1 });
  for (const pod of REPLICAS) t.like(await tenant.raise(claimOf(pod), `--as=${operator}`), { code: 0 });
  const advice = await tryExpander('resize', '-n', tenant.namespace, `pvc/${claimOf('db-0')}`, BIG, '--yes');
  t.log(advice.stdout + advice.stderr);
  t.true((advice.stdout + advice.stderr).includes(RESTART_ANNOTATION));
  t.is(availability.fewest, 3);

  for (const pod of REPLICAS) {
    await tenant.kubectl('annotate', 'pod', pod, `${RESTART_ANNOTATION}=true`);
    await until(`${pod} to be back`, () => availability.downtimes.has(pod));
  }
  await assertReplicasGrown(t, tenant, before, availability);
}
