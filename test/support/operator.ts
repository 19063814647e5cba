import { randomUUID } from 'node:crypto';
import type { ExecutionContext } from 'ava';
import { repeat } from '../../lib/util/sleep.ts';
import { PODS } from '../../lib/kube/objects.ts';
import { APP, LabWorkload } from '../../lab/workload.ts';
import type { World } from '../../lab/world.ts';

export const OWNERS = {
  kruise: { apiVersion: 'apps.kruise.io/v1beta1', kind: 'StatefulSet', name: 'db' },
  strimzi: { apiVersion: 'core.strimzi.io/v1beta2', kind: 'StrimziPodSet', name: 'db' },
  cnpg: { apiVersion: 'postgresql.cnpg.io/v1', kind: 'Cluster', name: 'db' },
  kubevirt: { apiVersion: 'kubevirt.io/v1', kind: 'VirtualMachineInstance', name: 'db' },
  other: { apiVersion: 'example.com/v1', kind: 'Store', name: 'shop' },
};

/** Stands in for an operator: it keeps the pods db-N, each on the claim data-db-N, and makes again one that has gone. */
export async function playOperator(t: ExecutionContext, world: World, owner: (typeof OWNERS)['other'], replicas = 1) {
  const { cluster, namespace } = world;
  const labels = { app: 'db' };
  const workload = new LabWorkload(world, 'db');
  const ownerReferences = [{ ...owner, uid: randomUUID(), controller: true }];
  const names = Array.from({ length: replicas }, (_, ordinal) => `db-${ordinal}`);
  for (const name of names) await world.claim({ name: `data-${name}`, labels });

  const stopping = new AbortController();
  const running = repeat(100, stopping.signal, async () => {
    for (const name of names.filter((each) => !world.node.pods.get({ namespace, name: each }))) {
      const volumes = [{ name: 'data', persistentVolumeClaim: { claimName: `data-${name}` } }];
      const spec = { containers: [APP], volumes };
      await cluster.create(PODS, { metadata: { namespace, name, labels, ownerReferences }, spec }).catch(() => {});
    }
  });
  t.teardown(() => (stopping.abort(), running));
  await workload.untilReady(replicas);
  workload.forget();
  return workload;
}
