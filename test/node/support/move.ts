import type { ExecutionContext } from 'ava';
import { get, kubectl, tryKubectl } from './cluster.ts';
import type { LoopDriver } from './driver.ts';
import { claimOf, declareSize } from './stories.ts';
import { Tenant } from './tenant.ts';

const SPARE = 'example.com/spare';
const { stdout } = await tryKubectl(
  'get',
  'nodes',
  `--selector=${SPARE}`,
  '--output=jsonpath={.items[*].metadata.name}',
);
const [spare] = stdout.split(' ');

export const lackingSpareNode =
  !spare && `it needs a second node that shares /var/lib/loop-disks with the first, as \`npm run test:node\` has`;

async function attachmentsOf(volume: string): Promise<{ node: string; attached: boolean }[]> {
  const { items } = await get('volumeattachments');
  return items
    .filter(({ spec }) => spec.source.persistentVolumeName === volume)
    .map(({ spec, status }) => ({ node: spec.nodeName, attached: status.attached }));
}

/** A pod writes on a node that is then cordoned. A VolumeSize grows its volume, which follows it to the other node. */
export async function growAndMove(t: ExecutionContext, driver: LoopDriver): Promise<void> {
  const [pod, claim] = ['db-0', claimOf('db-0')];
  const tenant = await Tenant.create(t, driver, [claim]);
  const volume = tenant.volumeOf(claim);
  const nodeOfPod = async () => (await tenant.get('pod', pod)).spec.nodeName;
  await tenant.allowHolds();
  const isSpare = { key: SPARE, operator: 'Exists' };
  const preferences = [{ weight: 100, preference: { matchExpressions: [isSpare] } }];
  const affinity = { nodeAffinity: { preferredDuringSchedulingIgnoredDuringExecution: preferences } };
  await tenant.create(tenant.statefulSet({ replicas: 1 }, { ...tenant.writer(), tolerations: [isSpare], affinity }));
  await tenant.ready(pod);
  const before = await tenant.disk(pod);
  t.is(await nodeOfPod(), spare);
  t.deepEqual(await attachmentsOf(volume), [{ node: spare, attached: true }]);

  t.teardown(() => kubectl('uncordon', spare));
  await kubectl('cordon', spare);
  await declareSize(tenant);
  await tenant.kubectl('wait', 'volumesize/db', '--for=condition=Ready', '--timeout=7m');

  const other = await nodeOfPod();
  t.not(other, spare);
  t.deepEqual(await attachmentsOf(volume), [{ node: other, attached: true }]);
  await tenant.assertGrown(t, pod, claim, before);
  t.deepEqual(await tenant.callsFor(claim), ['grew']);
  t.deepEqual(await driver.journalOf(volume), [
    `attached ${spare}`,
    `staged ${spare}`,
    `unstaged ${spare}`,
    `detached ${spare}`,
    'called',
    `attached ${other}`,
    `staged ${other}`,
  ]);
}
