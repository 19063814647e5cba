// The stories about one pod or one StatefulSet, and the steps that other stories share with them.
import type { ExecutionContext } from 'ava';
import { Availability } from './availability.ts';
import { expander, get, until } from './cluster.ts';
import { LoopDriver } from './driver.ts';
import { footprintOf } from './footprint.ts';
import type { Install } from './install.ts';
import { BIG, Tenant, type Disk } from './tenant.ts';

export const REPLICAS = ['db-0', 'db-1', 'db-2'];
export const claimOf = (pod: string): string => `data-${pod}`;

interface Pauses {
  /** Runs before growth is asked for the second time. */
  beforeGrowth?: () => Promise<unknown>;
}

export async function startWriter(tenant: Tenant, name: string): Promise<Disk> {
  await tenant.create({ apiVersion: 'v1', kind: 'Pod', metadata: { name }, spec: tenant.writer('data') });
  await tenant.ready(name);
  return tenant.disk(name);
}

async function finish(t: ExecutionContext, tenant: Tenant, before: Disk, since: number): Promise<void> {
  const grown = `--for=jsonpath={.spec.capacity.storage}=${BIG}`;
  await tenant.kubectl('wait', 'pv', tenant.volumeOf('data'), grown, '--timeout=7m');
  t.log(`the volume grew after ${((Date.now() - since) / 1000).toFixed(1)} s`);
  await startWriter(tenant, 'second');
  await tenant.assertGrown(t, 'second', 'data', before);
  // With no attachment, nothing shows when the kubelet has unstaged the volume, so a call may come a moment too soon.
  t.regex((await tenant.callsFor('data')).join(), tenant.driver.attachments ? /^grew$/ : /^(refused,)*grew$/);
}

/** `check` proves both webhooks, given a claim and a labelled namespace to try them on. */
export async function proveWebhooks(t: ExecutionContext, driver: LoopDriver, install: Install): Promise<void> {
  const tenant = await Tenant.create(t, driver, ['data']);
  await tenant.allowHolds();
  // A second apply is what could lose the caBundle.
  await install.apply();
  t.regex(await until('check to pass', () => expander('check')), /\b0 with a warning, 0 unproven, 0 failed/);
  t.log((await footprintOf('csi-expander')).summary);
}

/** A pod writes, growth is denied, the pod stops, the volume grows, and a new pod sees the data on a bigger disk. */
export async function growAfterDenial(t: ExecutionContext, driver: LoopDriver, pauses: Pauses = {}): Promise<void> {
  const tenant = await Tenant.create(t, driver, ['data']);
  const before = await startWriter(tenant, 'first');

  // The webhook fails open, so a first request that finds it slow would be admitted, with no way back.
  await until('the webhook to answer', async () => (await tenant.raise('data', '--dry-run=server')).code === 1);
  const denial = await tenant.raise('data');
  t.is(denial.code, 1);
  t.regex(denial.stderr, /denied the request.*offline.*first/s);

  await tenant.kubectl('delete', 'pod', 'first');
  await until('the volume to be free', async () => (await tenant.raise('data', '--dry-run=server')).code === 0);
  await pauses.beforeGrowth?.();
  const since = Date.now();
  t.is((await tenant.raise('data')).code, 0);
  await finish(t, tenant, before, since);
}

/** Growth is admitted while a pod writes, and begins by itself when that pod stops. */
export async function growAfterDeferral(
  t: ExecutionContext,
  driver: LoopDriver,
  install: Install,
  pauses: Pauses = {},
): Promise<void> {
  const tenant = await Tenant.create(t, driver, ['data']);
  const before = await startWriter(tenant, 'first');

  await tenant.kubectl('annotate', 'pvc', 'data', 'csi-expander.dev/when-in-use=Defer');
  const deferral = await tenant.raise('data');
  t.is(deferral.code, 0);
  t.regex(deferral.stderr, /^Warning/);
  await tenant.kubectl('wait', 'pvc/data', '--for=condition=csi-expander.dev/Waiting', '--timeout=4m');

  await pauses.beforeGrowth?.();
  // The driver's own resizer calls at once and is refused. We make no call until the volume is free.
  if (install.guardOnly) await until('a refusal', async () => (await tenant.callsFor('data')).includes('refused'));
  else t.deepEqual(await tenant.callsFor('data'), []);
  const since = Date.now();
  await tenant.kubectl('delete', 'pod', 'first');
  await finish(t, tenant, before, since);
}

export async function restartNeverReadyDriver(t: ExecutionContext): Promise<void> {
  const driver = new LoopDriver('stuck', { neverReady: true });
  t.teardown(() => driver.remove());
  await driver.deploy();
  await driver.bridgeByHand('30s');
  const first = await driver.pod();

  const second = await until('a new driver pod', async () => {
    const pod = await driver.pod();
    return pod.metadata.uid !== first.metadata.uid && pod;
  });
  const lived = Date.parse(second.metadata.creationTimestamp) - Date.parse(first.metadata.creationTimestamp);
  t.true(lived >= 30_000, `the first pod was given ${lived} ms`);
  const { items } = await get('events', '-n', 'default', `--field-selector=involvedObject.name=${driver.name}`);
  t.regex(items.map(({ message }) => message).join('\n'), /30s/);
  await driver.unbridge();
}

/** Three replicas that keep writing, under a budget of two, in a namespace that allows holds. */
export async function startStatefulSet(t: ExecutionContext, driver: LoopDriver) {
  const tenant = await Tenant.create(t, driver, REPLICAS.map(claimOf));
  await tenant.allowHolds();
  const set = tenant.statefulSet({ replicas: REPLICAS.length });
  const spec = { selector: set.spec.selector, minAvailable: 2 };
  await tenant.create(set, { apiVersion: 'policy/v1', kind: 'PodDisruptionBudget', metadata: set.metadata, spec });
  await tenant.ready(...REPLICAS);
  return { tenant, before: await Promise.all(REPLICAS.map((pod) => tenant.disk(pod))) };
}

async function resizeStatefulSet(t: ExecutionContext, tenant: Tenant, before: Disk[], ready = REPLICAS.length) {
  const availability = await Availability.watch(t, tenant.namespace, ready);
  t.log(await expander('resize', '-n', tenant.namespace, 'statefulset/db', BIG, '--yes'));
  await assertReplicasGrown(t, tenant, before, availability);
  return availability;
}

export async function assertReplicasGrown(t: ExecutionContext, tenant: Tenant, before: Disk[], seen: Availability) {
  await until('the watch to show every replica back', () => seen.downtimes.size === REPLICAS.length);
  t.log(seen.summary);
  t.is(seen.fewest, 2);
  for (const [at, pod] of REPLICAS.entries()) await tenant.assertGrown(t, pod, claimOf(pod), before[at]);
}

/** `resize` grows a running StatefulSet, and the driver is called once for each volume, when it is free. */
export async function growStatefulSet(t: ExecutionContext, driver: LoopDriver): Promise<void> {
  const { tenant, before } = await startStatefulSet(t, driver);
  await resizeStatefulSet(t, tenant, before);
  for (const pod of REPLICAS) t.deepEqual(await tenant.callsFor(claimOf(pod)), ['grew']);
}

export async function growCrashingReplica(t: ExecutionContext, driver: LoopDriver): Promise<void> {
  const { tenant, before } = await startStatefulSet(t, driver);
  const fill = 'fallocate -l $(( ($(stat -f -c %a /data) - 1000) * 4096 )) /data/ballast';
  // The writer's death may cut this short.
  await tenant.kubectl('exec', 'db-1', '--', 'sh', '-c', fill).catch(() => {});
  await until(
    'db-1 to crash twice',
    async () => (await tenant.get('pod/db-1')).status.containerStatuses[0].restartCount > 1,
  );

  const { downtimes } = await resizeStatefulSet(t, tenant, before, 2);
  t.is([...downtimes.keys()][0], 'db-1');
}

/** The driver's own resizer has been refused, and on its default flags makes no call while any pod names the claim. */
export async function growRefusedClaim(t: ExecutionContext, driver: LoopDriver): Promise<void> {
  const claim = claimOf('db-0');
  const tenant = await Tenant.create(t, driver, [claim]);
  await tenant.allowHolds();
  await tenant.create(tenant.statefulSet({ replicas: 1 }));
  await tenant.ready('db-0');
  const before = await tenant.disk('db-0');
  await tenant.kubectl('annotate', 'pvc', claim, 'csi-expander.dev/when-in-use=Defer');
  t.is((await tenant.raise(claim)).code, 0);
  await until('a refusal', async () => (await tenant.callsFor(claim)).includes('refused'));

  await expander('resize', '-n', tenant.namespace, 'statefulset/db', BIG, '--yes');

  t.log(await expander('history', '-n', tenant.namespace));
  await tenant.assertGrown(t, 'db-0', claim, before);
  t.deepEqual(await tenant.callsFor(claim), ['refused', 'grew']);
}

export async function declareSize(tenant: Tenant): Promise<void> {
  const spec = { target: { kind: 'StatefulSet', name: 'db' }, size: BIG };
  await tenant.create({ apiVersion: 'csi-expander.dev/v1alpha1', kind: 'VolumeSize', metadata: { name: 'db' }, spec });
}

/** A VolumeSize grows a running StatefulSet with no command. Each pod stops once, and each volume gets one call. */
export async function growByVolumeSize(t: ExecutionContext, driver: LoopDriver): Promise<Availability> {
  const { tenant, before } = await startStatefulSet(t, driver);
  const availability = await Availability.watch(t, tenant.namespace, REPLICAS.length);
  await declareSize(tenant);
  await finishVolumeSize(t, tenant, before, availability);
  return availability;
}

export async function finishVolumeSize(t: ExecutionContext, tenant: Tenant, before: Disk[], seen: Availability) {
  await tenant.kubectl('wait', 'volumesize/db', '--for=condition=Ready', '--timeout=7m');
  await assertReplicasGrown(t, tenant, before, seen);
  t.is(seen.stops, REPLICAS.length);
  for (const pod of REPLICAS) t.deepEqual(await tenant.callsFor(claimOf(pod)), ['grew']);
}

export async function removeBridge(t: ExecutionContext, driver: LoopDriver): Promise<void> {
  const containers = async () => (await driver.pod()).spec.containers.map(({ name }) => name).sort();
  t.deepEqual(await containers(), ['csi-attacher', 'csi-expander-bridge', 'driver']);
  await driver.unbridge();
  t.deepEqual(await containers(), ['csi-attacher', 'csi-resizer', 'driver']);
}
