import test from 'ava';
import { sleep } from '../../lib/util/sleep.ts';
import { readRecord } from '../../lib/api/records.ts';
import { resizerLeaseName } from '../../lib/kube/lease.ts';
import { ATTACHMENTS, CLAIMS, LEASES, PODS, SECRETS, STORAGE_CLASSES, VOLUMES } from '../../lib/kube/objects.ts';
import { deliver, objectEvent, pingEvent } from '../../lab/cloudevents.ts';
import { accountUser } from '../../lab/cluster.ts';
import { eventually } from '../../lab/eventually.ts';
import { succeeded } from '../../lab/program.ts';
import { PLUGINS } from '../../lib/api/plugin.ts';
import {
  askedSizes,
  conditionTypes,
  eventNames,
  hasEvents,
  GI,
  growsTo,
  waitingOf,
  waitsFor,
} from '../support/claims.ts';
import { barrier } from '../support/commands.ts';
import { duringStatusWrites, refuseUpdates } from '../support/intercept.ts';
import { newDriver, newWorld, startFunction, useLab } from '../support/lab.ts';

const lab = useLab({ audit: true });
const ONLINE = { advertises: ['ONLINE'] };
const EXPAND = 'ControllerExpandVolume';
/** Two instances that retry quickly, and one whose first retry is an hour away and so never part of a request. */
let expand, second, patient;

test.serial.before('start the functions', async (t) => {
  const start = (...flags) => startFunction(t, lab, ['serve', 'expand', ...flags]);
  [expand, second, patient] = await Promise.all([
    start('--retry-interval-start=200ms'),
    start('--retry-interval-start=200ms'),
    start('--retry-interval-start=1h', '--retry-interval-max=1h'),
  ]);
});

/** A claim of 1Gi that has been raised to 2Gi, with no event sent yet. */
async function raised(t, { driver = {}, plugin = {}, claim = {}, size = '2Gi' } = {}) {
  const world = await newWorld(t, lab, driver);
  await world.plugin(plugin);
  return { world, driver: world.driver, claim: await world.raise(await world.claim(claim), size) };
}

const REFERENCE = { mode: 'Reference' } as const;
const hint = (to, claim) => deliver(to, objectEvent(CLAIMS, claim, REFERENCE));
/** For a request that stays open while it waits for a retry. */
const hintAndGo = (to, claim) => void hint(to, claim).catch(() => {});
const DONE = { status: 204, body: '' };

const called = (driver, count = 1) => eventually(`call ${count}`, () => driver.expansions.length >= count);

for (const mode of ['Resource', 'Reference'] as const) {
  for (const encoding of ['binary', 'structured'] as const) {
    test(`an event in ${mode} mode and ${encoding} encoding expands the volume over one connection`, async (t) => {
      const { world, driver, claim } = await raised(t);
      t.deepEqual(await deliver(expand, objectEvent(CLAIMS, claim, { mode }), encoding), DONE);

      const { status, metadata } = await world.read(CLAIMS, claim);
      t.is(world.bytesOf(claim), 2n * GI);
      t.deepEqual(status, { ...claim.status, capacity: { storage: '2Gi' }, allocatedResources: { storage: '2Gi' } });
      t.deepEqual(metadata.annotations, { 'volume.kubernetes.io/node-expansion-not-required': 'true' });
      t.is((await world.volumeOf(claim)).spec?.capacity?.storage, '2Gi');
      await hasEvents(t, world, claim, ['Normal Resizing', 'Normal VolumeResizeSuccessful']);
      t.is(driver.acceptedConnections, 1);
      await eventually('the connection to close', () => driver.openConnections === 0);
      t.is(
        await expand.metric('csi_expander_driver_calls_total', {
          driver: world.driverName,
          method: EXPAND,
          code: 'OK',
        }),
        1,
      );
    });
  }
}

test('a malformed event gets a short 400, and one that is not for us an empty 2xx', async (t) => {
  const event = objectEvent(CLAIMS, { metadata: { namespace: 'default', name: 'absent' } });
  t.deepEqual(await deliver(expand, event), DONE);
  t.deepEqual(await deliver(expand, { attributes: { ...event.attributes, type: 'com.example.other' } }), DONE);
  t.deepEqual(await deliver(expand, { attributes: { ...event.attributes, id: '' } }), {
    status: 400,
    body: 'event/id must NOT have fewer than 1 characters\n',
  });
  t.is((await deliver(expand, { attributes: { ...event.attributes, namespace: '' } })).status, 400);
  t.is((await fetch(expand.url, { method: 'POST', body: '{}' })).status, 400);
});

test('node expansion leaves FileSystemResizePending alone beside unrelated conditions, and is tidied up after', async (t) => {
  const { world, claim } = await raised(t, { driver: { nodeExpansionRequired: true } });
  await world.cluster.patch(
    CLAIMS,
    claim.metadata,
    { status: { conditions: [{ type: 'example.com/Backup', status: 'True' }] } },
    { subresource: 'status' },
  );
  await hint(expand, claim);

  const pending = await world.read(CLAIMS, claim);
  t.deepEqual(conditionTypes(pending), ['FileSystemResizePending', 'example.com/Backup']);
  t.like(pending.status, { capacity: { storage: '1Gi' }, allocatedResourceStatuses: { storage: 'NodeResizePending' } });
  t.deepEqual((await world.volumeOf(claim)).metadata.annotations, {
    'volume.alpha.kubernetes.io/pre-resize-capacity': '1Gi',
  });

  await deliver(expand, objectEvent(CLAIMS, await world.expandOnNode(claim)));
  t.is((await world.volumeOf(claim)).metadata.annotations, undefined);
});

test('3Gi to 4G asks for exactly 4000000000 bytes', async (t) => {
  const { world, driver, claim } = await raised(t, { claim: { size: '3Gi' }, size: '4G' });
  await hint(expand, claim);
  t.deepEqual(askedSizes(driver), [4_000_000_000n]);
  t.is((await world.read(CLAIMS, claim)).status?.capacity?.storage, '4G');
});

test('OK with no capacity records the requested size with a warning, and does not loop', async (t) => {
  const { world, driver, claim } = await raised(t);
  driver.always(EXPAND, { reply: { capacityBytes: '0' } });
  await hint(expand, claim);
  await hint(expand, claim);
  t.is(driver.expansions.length, 1);
  t.is((await world.read(CLAIMS, claim)).status?.capacity?.storage, '2Gi');
  await eventually('the warning', async () => (await eventNames(world, claim)).includes('Warning CapacityNotReported'));
});

test('OK with less than was asked is an error, and no capacity changes', async (t) => {
  const { world, driver, claim } = await raised(t, { size: '100Gi' });
  driver.always(EXPAND, { reply: { capacityBytes: '100' } });
  await hint(patient, claim);
  const failed = await world.read(CLAIMS, claim);
  t.true(conditionTypes(failed).includes('ControllerResizeError'));
  t.regex(waitingOf(failed)!.message!, /OK with 100 bytes, less than the 100Gi asked for/);
  t.deepEqual(
    [failed.status?.capacity, (await world.volumeOf(claim)).spec?.capacity],
    [{ storage: '1Gi' }, { storage: '1Gi' }],
  );
});

test('a volume that is already larger keeps its capacity', async (t) => {
  const { world, driver, claim } = await raised(t);
  await world.cluster.patch(VOLUMES, { name: claim.spec!.volumeName! }, { spec: { capacity: { storage: '8Gi' } } });
  driver.always(EXPAND, { reply: { capacityBytes: `${2n * GI}` } });
  await hint(expand, claim);
  t.is(driver.expansions.length, 1);
  t.is((await world.volumeOf(claim)).spec?.capacity?.storage, '8Gi');
});

test('an offline volume gets no call while a pod or an attachment has it, and one at once after', async (t) => {
  const { world, driver, claim } = await raised(t);
  const [pod, attachment] = [await world.pod({ claims: [claim] }), await world.attach(claim)];
  await hint(expand, claim);
  await hint(second, claim);
  const waiting = await world.read(CLAIMS, claim);
  t.deepEqual(conditionTypes(waiting), ['csi-expander.dev/Waiting']);
  t.like(waitingOf(waiting), { reason: 'InUse' });
  t.regex(
    waitingOf(waiting)!.message!,
    /only supports offline expansion.*pod app-0 on node node-1.*kubectl delete pod app-0/,
  );
  t.true((await expand.metric('csi_expander_waiting_claims', { reason: 'InUse' })) >= 1);

  await world.remove(PODS, pod);
  await deliver(expand, objectEvent(PODS, pod, { change: 'delete', ...REFERENCE }));
  t.like(waitingOf(await world.read(CLAIMS, claim)), { reason: 'Attached' });
  t.is(driver.expansions.length, 0);

  await world.remove(ATTACHMENTS, attachment);
  await deliver(expand, objectEvent(ATTACHMENTS, attachment, { change: 'delete' }));
  t.deepEqual(conditionTypes(await growsTo(world, claim, '2Gi')), []);
  await hasEvents(t, world, claim, [
    'Warning InUse',
    'Warning Attached',
    'Normal Resizing',
    'Normal VolumeResizeSuccessful',
  ]);
});

test("with no attachments, a pod's completion wakes the claim", async (t) => {
  const { world, claim } = await raised(t);
  const pod = await world.pod({ claims: [claim] });
  await hint(expand, claim);
  await world.cluster.patch(PODS, pod.metadata, { status: { phase: 'Succeeded' } }, { subresource: 'status' });
  await deliver(expand, objectEvent(PODS, pod, REFERENCE));
  t.is(world.bytesOf(claim), 2n * GI);
});

test('a pod that starts between the first look and the lock stops the call, and the lock is undone', async (t) => {
  const { world, driver, claim } = await raised(t);
  let pod;
  await duringStatusWrites(t, lab, world.namespace, () => (pod ??= world.pod({ claims: [claim] })));
  await hint(expand, claim);
  const { status } = await world.read(CLAIMS, claim);
  t.is(driver.expansions.length, 0);
  t.deepEqual(
    { ...status, conditions: status?.conditions?.map(({ reason }) => reason) },
    { ...claim.status, conditions: ['InUse'] },
  );
});

for (const [what, options] of [
  ['an online driver', { driver: ONLINE }],
  ['a driver that says OFFLINE, with mode Online', { plugin: { expansion: { mode: 'Online' } } }],
  [
    'growth that stays below offlineWhenCrossing',
    { driver: ONLINE, plugin: { expansion: { offlineWhenCrossing: '2Gi' } } },
  ],
] as const) {
  test(`a volume in use expands with ${what}`, async (t) => {
    const { world, claim } = await raised(t, options);
    await world.pod({ claims: [claim] });
    await hint(expand, claim);
    t.is(world.bytesOf(claim), 2n * GI);
  });
}

for (const annotations of [
  { 'csi-expander.dev/mode': 'Offline' },
  { 'csi-expander.dev/offline-when-crossing': '1536Mi' },
  { 'csi-expander.dev/mode': 'offline' },
  { 'csi-expander.dev/mode': 'Offline\n' },
  { 'csi-expander.dev/Mode': 'Offline' },
  { 'csi-expander.dev/offline-when-crossing': '1GiB' },
]) {
  test(`a StorageClass with ${JSON.stringify(annotations)} makes an online driver wait`, async (t) => {
    const world = await newWorld(t, lab, ONLINE);
    await world.plugin();
    await world.storageClass({ annotations });
    const claim = await world.raise(await world.claim(), '2Gi');
    await world.pod({ claims: [claim] });
    await hint(expand, claim);
    t.like(waitingOf(await world.read(CLAIMS, claim)), { reason: 'InUse' });
    t.is(world.driver.expansions.length, 0);
  });
}

test('after FAILED_PRECONDITION in use no instance calls until the volume is free, even for a new size', async (t) => {
  const { world, driver, claim } = await raised(t, { driver: ONLINE });
  const pod = await world.pod({ claims: [claim] });
  driver.next(EXPAND, { code: 'FAILED_PRECONDITION', details: 'it is attached' });
  await hint(patient, claim);
  await world.raise(claim, '3Gi');
  for (const instance of [expand, second, patient]) await hint(instance, claim);
  t.is(driver.expansions.length, 1);
  t.regex((await waitsFor(world, claim, 'InUse')).message!, /it refused while the volume was in use/);

  await world.remove(PODS, pod);
  await deliver(patient, objectEvent(PODS, pod, { change: 'delete', ...REFERENCE }));
  t.deepEqual(askedSizes(driver), [2n * GI, 3n * GI]);
  t.deepEqual(conditionTypes(await growsTo(world, claim, '3Gi')), []);
});

test('at the longest backoff, the call comes as soon as the pod and its attachment have gone', async (t) => {
  const { world, driver, claim } = await raised(t, { driver: ONLINE });
  const [pod, attachment] = [await world.pod({ claims: [claim] }), await world.attach(claim)];
  driver.next(EXPAND, { code: 'INTERNAL' });
  await hint(patient, claim);
  await world.remove(PODS, pod);
  await deliver(patient, objectEvent(PODS, pod, { change: 'delete', ...REFERENCE }));
  await deliver(patient, objectEvent(ATTACHMENTS, attachment, { change: 'delete' }));
  t.is(driver.expansions.length, 1, 'an event alone shortens nothing');

  await world.remove(ATTACHMENTS, attachment);
  await deliver(patient, objectEvent(ATTACHMENTS, attachment, { change: 'delete' }));
  t.is(world.bytesOf(claim), 2n * GI);
});

test('AttachedOnly waits for a settled attachment, never advises stopping a pod, and only backs off when refused', async (t) => {
  const { world, driver, claim } = await raised(t, { plugin: { expansion: { mode: 'AttachedOnly' } } });
  await world.attach(claim, { attached: false });
  await world.attach(claim, { terminating: true, node: 'node-2' });
  await hint(expand, claim);
  t.notRegex((await waitsFor(world, claim, 'NotAttached')).message!, /stop|delete|scale/i);
  t.is(driver.expansions.length, 0);

  driver.next(EXPAND, { code: 'FAILED_PRECONDITION' });
  await deliver(expand, objectEvent(ATTACHMENTS, await world.attach(claim, { node: 'node-3' }), REFERENCE));
  t.is(driver.expansions.length, 2);
  t.is(world.bytesOf(claim), 2n * GI);
});

test('many copies of an event at two instances make one call, and who finds the lock answers at once', async (t) => {
  const { world, driver, claim } = await raised(t);
  const { until, open } = barrier();
  driver.always(EXPAND, { until });
  const copies = Array.from({ length: 12 }, (_, at) => hint(at % 2 ? expand : second, claim));
  await called(driver);
  t.deepEqual(await hint(patient, claim), DONE);
  open();
  t.deepEqual(await Promise.all(copies), Array(12).fill(DONE));
  t.is(driver.expansions.length, 1);
  await hasEvents(t, world, claim, ['Normal Resizing', 'Normal VolumeResizeSuccessful']);
});

test('a call that outlasts our deadline is repeated with the same size, with no overlap and no failover', async (t) => {
  const world = await newWorld(t, lab);
  const { driver } = world;
  const spare = await newDriver(t, { name: world.driverName, volumes: driver.volumes });
  await world.plugin({ endpoints: [driver.endpoint, spare.endpoint], expansion: { timeout: '2s' } });
  const claim = await world.raise(await world.claim(), '9Gi');
  driver.next(EXPAND, async () => (await world.raise(claim, '3Gi'), { hang: true }), { code: 'ABORTED' });
  await Promise.all([hint(expand, claim), hint(second, claim)]);

  await growsTo(world, claim, '9Gi');
  t.deepEqual(new Set(askedSizes(driver)), new Set([9n * GI]));
  t.true(driver.expansions.length >= 3);
  t.is(driver.mostAtOnce(EXPAND), 1);
  t.is(spare.expansions.length, 0);
});

test('an edit during the call is no failure, and a further raise follows by itself', async (t) => {
  const { world, driver, claim } = await raised(t);
  driver.next(EXPAND, async () => {
    await world.raise(claim, '3Gi');
    await world.cluster.patch(VOLUMES, { name: claim.spec!.volumeName! }, { metadata: { labels: { touched: 'yes' } } });
    return {};
  });
  await hint(expand, claim);
  t.deepEqual(askedSizes(driver), [2n * GI, 3n * GI]);
  t.false((await eventNames(world, claim)).some((name) => name.startsWith('Warning')));
});

test('the capacity is recorded on the volume even if the claim has been replaced meanwhile', async (t) => {
  const { world, driver, claim } = await raised(t);
  let successor;
  driver.next(EXPAND, async () => {
    await world.remove(CLAIMS, claim);
    successor = await world.claim({ name: claim.metadata.name });
    return {};
  });
  t.deepEqual(await hint(expand, claim), DONE);
  t.is((await world.volumeOf(claim)).spec?.capacity?.storage, '2Gi');
  t.deepEqual(await world.read(CLAIMS, claim), successor);
});

test('a lost connection moves on to the next endpoint at once, with the same size', async (t) => {
  const world = await newWorld(t, lab);
  const [dead, spare] = await Promise.all(
    [1, 2].map(() => newDriver(t, { name: world.driverName, volumes: world.driver.volumes })),
  );
  const impostor = await newDriver(t, { name: 'another.csi.test' });
  dead.kill();
  await world.plugin({ endpoints: [world.driver, dead, impostor, spare].map(({ endpoint }) => endpoint) });
  const claim = await world.raise(await world.claim(), '9Gi');
  world.driver.next(EXPAND, async () => (await world.raise(claim, '3Gi'), world.driver.kill(), {}));

  await hint(patient, claim);
  t.deepEqual([world.driver, impostor, spare].map(askedSizes), [[9n * GI], [], [9n * GI]]);
  t.is((await world.read(CLAIMS, claim)).status?.capacity?.storage, '9Gi');
});

test('failover to another endpoint checks again that the volume is free', async (t) => {
  const world = await newWorld(t, lab);
  const spare = await newDriver(t, { name: world.driverName, volumes: world.driver.volumes });
  await world.plugin({ endpoints: [world.driver.endpoint, spare.endpoint] });
  const claim = await world.raise(await world.claim(), '2Gi');
  world.driver.next(EXPAND, async () => (await world.pod({ claims: [claim] }), world.driver.kill(), {}));
  await hint(patient, claim);
  t.is(spare.expansions.length, 0);
  t.is(readRecord(await world.read(CLAIMS, claim), 'Lock'), undefined);
});

test('with no live endpoint no lock is kept, the claim says so, and it goes on when the driver is back', async (t) => {
  const { world, driver, claim } = await raised(t);
  driver.next(EXPAND, () => (driver.kill(), {}));
  const request = hint(expand, claim);
  t.regex((await waitsFor(world, claim, 'PluginUnavailable')).message!, /connection refused/);
  t.is(readRecord(await world.read(CLAIMS, claim), 'Lock'), undefined);
  await driver.restart();
  t.deepEqual(await request, DONE);
  t.is(world.bytesOf(claim), 2n * GI);
});

test('endpoints come from ready pods, and healthy ones are tried first', async (t) => {
  const world = await newWorld(t, lab, { tcp: true });
  const pod = (name, ready) =>
    world.pod({
      name,
      labels: { app: 'csi' },
      status: { podIP: '127.0.0.1', conditions: [{ type: 'Ready', status: ready }] },
    });
  await pod('unready', 'False');
  await world.plugin({
    insecure: true,
    pods: { namespace: world.namespace, selector: { matchLabels: { app: 'csi' } }, port: world.driver.address.port },
  });
  const claim = await world.raise(await world.claim(), '2Gi');
  hintAndGo(expand, claim);
  t.regex((await waitsFor(world, claim, 'PluginUnavailable')).message!, /none of its pods is ready/);
  await pod('ready', 'True');
  await growsTo(world, claim, '2Gi');

  const listed = await newWorld(t, lab);
  const healthy = await newDriver(t, { name: listed.driverName, volumes: listed.driver.volumes });
  const instance = ({ endpoint }, phase) => ({ name: endpoint, phase, startedAt: new Date().toISOString() });
  await listed.plugin({
    endpoints: [listed.driver.endpoint, healthy.endpoint],
    status: { instances: [instance(listed.driver, 'Unhealthy'), instance(healthy, 'Healthy')] },
  });
  await hint(expand, await listed.raise(await listed.claim(), '2Gi'));
  t.deepEqual([listed.driver.calls.length, healthy.expansions.length], [0, 1]);
});

test('plain TCP is not used unless the plugin allows it', async (t) => {
  const { world, driver, claim } = await raised(t, { driver: { tcp: true }, plugin: { insecure: false } });
  hintAndGo(second, claim);
  t.regex((await waitsFor(world, claim, 'PluginUnavailable')).message!, /--client-tls-dir, or set spec.insecure/);
  t.is(driver.acceptedConnections, 0);
});

test('gaps grow though our writes come back as events and the function restarts in between', async (t) => {
  const { world, driver, claim } = await raised(t);
  driver.always(EXPAND, { code: 'INTERNAL' });
  for (let calls = 1; calls <= 4; calls++) {
    const instance = await startFunction(t, lab, ['serve', 'expand', '--retry-interval-start=500ms']);
    await eventually(`failure ${calls}`, async () => {
      const echo = await world.read(CLAIMS, claim);
      if ((readRecord(echo, 'Retry')?.failures ?? 0) >= calls) return true;
      return void deliver(instance, objectEvent(CLAIMS, echo)).catch(() => {});
    });
    await instance.stop();
  }
  const starts = driver.expansions.map(({ startedAt }) => startedAt);
  starts.slice(1).forEach((start, at) => t.true(start - starts[at] >= 500 * 2 ** at, `gap ${at + 1}`));
  await hasEvents(t, world, claim, ['Normal Resizing', 'Warning VolumeResizeFailed']);
});

test('retries that are due soon happen inside the one request', async (t) => {
  const { world, driver, claim } = await raised(t);
  driver.next(EXPAND, { code: 'INTERNAL' }, { code: 'UNAVAILABLE' });
  t.deepEqual(await hint(expand, claim), DONE);
  t.is(driver.expansions.length, 3);
  t.deepEqual(conditionTypes(await world.read(CLAIMS, claim)), []);
});

test('an infeasible size waits long, and a lowered request completes at once while in use', async (t) => {
  const { world, driver, claim } = await raised(t, { driver: ONLINE, claim: { size: '10Gi' }, size: '10Pi' });
  await world.pod({ claims: [claim] });
  driver.next(EXPAND, { code: 'OUT_OF_RANGE', details: 'at most 16Ti' });
  await hint(expand, claim);
  t.regex((await waitsFor(world, claim, 'Infeasible')).message!, /at most 16Ti.*Lower the request/);
  const stuck = await world.read(CLAIMS, claim);
  t.is(stuck.status?.allocatedResourceStatuses?.storage, 'ControllerResizeInfeasible');
  t.true(Date.parse(readRecord(stuck, 'Retry')!.notBefore) >= driver.expansions[0].startedAt + 300_000);

  await hint(expand, await world.raise(claim, '20Gi'));
  t.deepEqual(conditionTypes(await growsTo(world, claim, '20Gi')), []);
});

test('a request that was lowered during an uncertain call is tried as soon as the old size has failed for good', async (t) => {
  const { world, driver, claim } = await raised(t, { size: '8Gi' });
  driver.next(EXPAND, async () => (await world.raise(claim, '3Gi'), { code: 'ABORTED' }), { code: 'OUT_OF_RANGE' });
  await hint(patient, claim);
  t.deepEqual(askedSizes(driver), [8n * GI, 8n * GI, 3n * GI]);
});

test("the kubelet's error stays on the claim when the resize is handed back to it", async (t) => {
  const { world, claim } = await raised(t, { driver: { nodeExpansionRequired: true } });
  await hint(expand, claim);
  const status = {
    allocatedResourceStatuses: { storage: 'NodeResizeInfeasible' },
    conditions: [{ type: 'NodeResizeError', status: 'True' }],
  };
  await hint(expand, await world.cluster.patch(CLAIMS, claim.metadata, { status }, { subresource: 'status' }));
  t.deepEqual(conditionTypes(await world.read(CLAIMS, claim)), ['FileSystemResizePending', 'NodeResizeError']);
});

test('UNIMPLEMENTED is not retried, and a driver that cannot expand is not called', async (t) => {
  const { world, driver, claim } = await raised(t);
  driver.always(EXPAND, { code: 'UNIMPLEMENTED' });
  await hint(expand, claim);
  await sleep(400);
  await hint(expand, claim);
  t.is(driver.expansions.length, 1);
  await waitsFor(world, claim, 'Unsupported');

  const unable = await raised(t, { driver: { controllerExpands: false, nodeExpands: false } });
  await hint(expand, unable.claim);
  await waitsFor(unable.world, unable.claim, 'Unsupported');
  t.is(unable.driver.expansions.length, 0);
});

test('a request too short for any call gets a warning at the start', async (t) => {
  t.regex((await startFunction(t, lab, ['serve', 'expand', '--request-timeout=5s'])).output, /more than 6s/);
});

test('a timeout that would outlast the request is shortened, and an event says so', async (t) => {
  const { world, driver, claim } = await raised(t);
  const hurried = await startFunction(t, lab, ['serve', 'expand', '--request-timeout=1m']);
  driver.always(EXPAND, { hang: true });
  hintAndGo(hurried, claim);
  const locked = await world.until(CLAIMS, claim, (now) => readRecord(now, 'Lock'));
  t.true(Date.parse(readRecord(locked, 'Lock').expires) <= Date.now() + 61_000);
  const { message } = await eventually('the event', async () =>
    (await world.eventsOf(claim)).find(({ reason }) => reason === 'TimeoutShortened'),
  );
  t.regex(message, /The call's timeout is \d\ds instead of the plugin's 2m/);
});

async function grantSecrets({ namespace }) {
  succeeded(await lab.kubectl(['-n', namespace, 'create', 'role', 'secrets', '--verb=get', '--resource=secrets']));
  const user = accountUser('csi-expander-expand');
  succeeded(
    await lab.kubectl(['-n', namespace, 'create', 'rolebinding', 'secrets', '--role=secrets', `--user=${user}`]),
  );
}

test('a forbidden Secret and a missing one each say their own mend, and the resize then goes on', async (t) => {
  const world = await newWorld(t, lab);
  await world.plugin();
  const ref = { namespace: world.namespace, name: 'cloud' };
  const claim = await world.raise(
    await world.claim({
      csi: { controllerExpandSecretRef: ref, fsType: 'xfs' },
      volumeSpec: { mountOptions: ['noatime'] },
    }),
    '2Gi',
  );
  const quick = await startFunction(t, lab, [
    'serve',
    'expand',
    '--retry-interval-start=200ms',
    '--retry-interval-max=200ms',
  ]);
  const request = hint(quick, claim);
  t.regex((await waitsFor(world, claim, 'SecretForbidden')).message!, /Grant "get".*RoleBinding in namespace/);
  await grantSecrets(world);
  t.regex((await waitsFor(world, claim, 'SecretMissing')).message!, /does not exist. Create it/);
  t.false(conditionTypes(await world.read(CLAIMS, claim)).includes('Resizing'));

  await world.cluster.create(SECRETS, { metadata: ref, stringData: { token: 'süß\n' } });
  await request;
  t.deepEqual(
    world.driver.expansions.map(({ request: { secrets, volumeCapability } }) => [secrets, volumeCapability.mount]),
    [[{ token: 'süß\n' }, { fsType: 'xfs', mountFlags: ['noatime'] }]],
  );
});

test('a Secret that the class names but the volume does not is named as the likely cause', async (t) => {
  const world = await newWorld(t, lab);
  await world.plugin();
  await world.storageClass({ parameters: { 'csi.storage.k8s.io/controller-expand-secret-name': 'cloud' } });
  const claim = await world.raise(await world.claim(), '2Gi');
  world.driver.always(EXPAND, { code: 'INVALID_ARGUMENT', details: 'secrets are empty' });
  await hint(patient, claim);
  t.regex(
    (await waitsFor(world, claim, 'SecretNotOnVolume')).message!,
    /secrets are empty.*controllerExpandSecretRef.*kubectl edit pv/,
  );
});

test('an in-tree volume is expanded once its resizer annotation comes in a second update', async (t) => {
  const volumeSpec = { csi: undefined, cinder: { volumeID: 'disk-1' } };
  const { world, driver, claim } = await raised(t, {
    driver: { name: 'cinder.csi.openstack.org' },
    claim: { volumeSpec, csi: { volumeHandle: 'disk-1' } },
  });
  await deliver(expand, objectEvent(CLAIMS, claim));
  await waitsFor(world, claim, 'NotMigrated');
  const annotations = { 'volume.kubernetes.io/storage-resizer': world.driverName };
  await deliver(
    expand,
    objectEvent(CLAIMS, await world.cluster.patch(CLAIMS, claim.metadata, { metadata: { annotations } })),
  );
  t.is(driver.volumes.sizeOf('disk-1'), 2n * GI);
});

test('a class is applied while the size waits for the volume to be free', async (t) => {
  const { world, driver, claim } = await raised(t, {
    driver: { modifies: true },
    plugin: { expansion: { extraModifyMetadata: true } },
  });
  await world.pod({ claims: [claim] });
  await world.attributesClass(world.namespace, { iops: '9' });
  await hint(
    expand,
    await world.cluster.patch(CLAIMS, claim.metadata, { spec: { volumeAttributesClassName: world.namespace } }),
  );

  const after = await world.read(CLAIMS, claim);
  t.like(driver.volumes.parameters.get(claim.spec!.volumeName!), {
    iops: '9',
    'csi.storage.k8s.io/pvc/name': claim.metadata.name,
  });
  t.is(after.status?.currentVolumeAttributesClassName, world.namespace);
  t.like(waitingOf(after), { reason: 'InUse' });
  t.is(driver.expansions.length, 0);
});

test('guard-only writes Waiting and no other resize field', async (t) => {
  const { world, driver, claim } = await raised(t, {
    plugin: { endpoints: undefined, expansion: { mode: 'Offline' } },
  });
  const pod = await world.pod({ claims: [claim] });
  await hint(expand, claim);
  await waitsFor(world, claim, 'InUse');
  await world.remove(PODS, pod);
  await hint(expand, claim);
  const { status } = await world.read(CLAIMS, claim);
  t.deepEqual(
    { ...status, conditions: status?.conditions?.map(({ reason }) => reason) },
    { ...claim.status, conditions: ['OtherResizer'] },
  );
  t.deepEqual(driver.calls, []);
});

test("it stands back while another resizer's Lease is live", async (t) => {
  const { world, driver, claim } = await raised(t, { driver: ONLINE });
  const metadata = { namespace: 'kube-system', name: resizerLeaseName(world.driverName) };
  const renewTime = new Date().toISOString().replace('Z', '000Z');
  await world.cluster.create(LEASES, {
    metadata,
    spec: { holderIdentity: 'csi-0', leaseDurationSeconds: 3600, renewTime },
  });
  await hint(expand, claim);
  t.deepEqual(driver.calls, []);
  t.true((await waitsFor(world, claim, 'OtherResizer')).message!.includes(`Lease kube-system/${metadata.name}`));

  await world.cluster.patch(LEASES, metadata, { spec: { renewTime: '2020-01-01T00:00:00.000000Z' } });
  await hint(expand, claim);
  t.is(world.bytesOf(claim), 2n * GI);
});

test('a volume that has grown needs no second outage when the claim missed the news', async (t) => {
  const { world, driver, claim } = await raised(t);
  const metadata = { annotations: { 'volume.alpha.kubernetes.io/pre-resize-capacity': '1Gi' } };
  await world.cluster.patch(
    VOLUMES,
    { name: claim.spec!.volumeName! },
    { metadata, spec: { capacity: { storage: '2Gi' } } },
  );
  await world.pod({ claims: [claim] });
  await hint(expand, claim);
  t.deepEqual(conditionTypes(await world.read(CLAIMS, claim)), ['FileSystemResizePending']);
  t.is(driver.expansions.length, 0);
});

/** A claim in use that waits for 2Gi, on an online driver whose class has these annotations. */
async function inUseWithClass(t, annotations, claimOptions = (_world) => ({})) {
  const world = await newWorld(t, lab, ONLINE);
  await world.plugin();
  await world.storageClass({ annotations });
  const claim = await world.raise(await world.claim(claimOptions(world)), '2Gi');
  await world.pod({ claims: [claim] });
  return { world, claim };
}

test('a class that has gone is not taken as safe, and the claim goes on when it is back', async (t) => {
  const { world, claim } = await inUseWithClass(t, { 'csi-expander.dev/mode': 'Offline' });
  await world.cluster.delete(STORAGE_CLASSES, { name: world.driverName });
  const request = hint(expand, claim);
  t.regex((await waitsFor(world, claim, 'StorageClassMissing')).message!, /Create the class again/);
  t.is(world.driver.expansions.length, 0);
  await world.storageClass();
  await request;
  t.is(world.bytesOf(claim), 2n * GI);
});

test('a class whose mode makes no sense waits, and says how to fix it', async (t) => {
  const { world, claim } = await inUseWithClass(t, { 'csi-expander.dev/mode': 'cold' });
  const request = hint(expand, claim);
  t.regex((await waitsFor(world, claim, 'InvalidStorageClass')).message!, /"cold".*must be one of.*kubectl edit/);
  t.is(world.driver.expansions.length, 0);
  await world.remove(CLAIMS, claim);
  await request;
});

test('a class that is named only by the beta annotation counts', async (t) => {
  const { world, claim } = await inUseWithClass(t, { 'csi-expander.dev/mode': 'Offline' }, ({ driverName }) => ({
    annotations: { 'volume.beta.kubernetes.io/storage-class': driverName },
    spec: { storageClassName: undefined },
  }));
  await hint(expand, claim);
  t.like(waitingOf(await world.read(CLAIMS, claim)), { reason: 'InUse' });
});

test('a capacity that was set by hand is no proof of growth', async (t) => {
  const { world, driver, claim } = await raised(t, { driver: { nodeExpansionRequired: true } });
  await hint(expand, claim);
  await world.pod({ claims: [claim] });
  await world.expandOnNode(claim);
  await world.raise(claim, '6Gi');
  await world.cluster.patch(VOLUMES, { name: claim.spec!.volumeName! }, { spec: { capacity: { storage: '6Gi' } } });
  await hint(expand, claim);
  t.deepEqual(conditionTypes(await world.read(CLAIMS, claim)), ['csi-expander.dev/Waiting']);
  t.deepEqual(askedSizes(driver), [2n * GI]);
});

const KEPT = { metadata: { finalizers: ['example.com/protection'] } };

test('a deleted claim gets no call when its pod ends', async (t) => {
  const { world, driver, claim } = await raised(t);
  await world.cluster.patch(CLAIMS, claim.metadata, KEPT);
  await world.cluster.delete(CLAIMS, claim.metadata);
  await hint(expand, claim);
  t.like(waitingOf(await world.read(CLAIMS, claim)), { reason: 'ClaimDeleted' });
  t.is(driver.expansions.length, 0);
});

test("when a pod's other claim is deleted, Waiting stops advising a restart", async (t) => {
  const { world, claim } = await raised(t);
  const other = await world.cluster.patch(CLAIMS, (await world.claim({ name: 'logs' })).metadata, KEPT);
  await world.pod({ claims: [claim, other] });
  await hint(expand, claim);
  await world.cluster.delete(CLAIMS, other.metadata);
  await deliver(expand, objectEvent(CLAIMS, await world.read(CLAIMS, other)));
  const { message } = waitingOf(await world.read(CLAIMS, claim))!;
  t.regex(message!, /Do not stop pod app-0: claim logs has been deleted/);
  t.notRegex(message!, /kubectl/);
});

test('a phase that the sizes contradict is ignored', async (t) => {
  const { world, claim } = await raised(t, { claim: { size: '2Gi' }, size: '3Gi' });
  const status = {
    allocatedResources: { storage: '2Gi' },
    allocatedResourceStatuses: { storage: 'NodeResizePending' },
  };
  await hint(expand, await world.cluster.patch(CLAIMS, claim.metadata, { status }, { subresource: 'status' }));
  t.is(world.bytesOf(claim), 3n * GI);
});

test('with an explicit Online, FAILED_PRECONDITION in use only backs off', async (t) => {
  const { world, driver, claim } = await raised(t, { plugin: { expansion: { mode: 'Online' } } });
  await world.pod({ claims: [claim] });
  driver.next(EXPAND, { code: 'FAILED_PRECONDITION', details: 'a snapshot exists' });
  await hint(expand, claim);
  t.is(world.bytesOf(claim), 2n * GI);
});

test('with Auto, a refusal is quoted with the override, and one of the free volume too is remembered', async (t) => {
  const { world, driver, claim } = await raised(t, { driver: ONLINE });
  const pod = await world.pod({ claims: [claim] });
  driver.always(EXPAND, { code: 'FAILED_PRECONDITION', details: 'a snapshot exists' });
  await hint(expand, claim);
  t.regex(waitingOf(await world.read(CLAIMS, claim))!.message!, /a snapshot exists.*csi-expander.dev\/mode=Online/);

  await world.remove(PODS, pod);
  const request = hint(expand, claim);
  await world.until(CLAIMS, claim, (latest) => /a restart does not help/.test(waitingOf(latest)?.message ?? ''));
  await world.pod({ claims: [claim] });
  await called(driver, driver.expansions.length + 1);
  driver.always(EXPAND, {});
  await request;
  t.is(world.bytesOf(claim), 2n * GI, 'it grew in use');
});

test('a steady RESOURCE_EXHAUSTED lets a lowered request be tried', async (t) => {
  const { world, driver, claim } = await raised(t, { size: '40Gi' });
  driver.next(EXPAND, async () => (await world.raise(claim, '20Gi'), { code: 'RESOURCE_EXHAUSTED' }));
  driver.always(EXPAND, ({ capacityRange }) =>
    BigInt(capacityRange.requiredBytes) > 20n * GI ? { code: 'RESOURCE_EXHAUSTED' } : {},
  );
  hintAndGo(expand, claim);
  await growsTo(world, claim, '20Gi');
  t.deepEqual(askedSizes(driver), [40n * GI, 40n * GI, 40n * GI, 20n * GI]);
});

test('when a guard-only plugin turns Online, its claims stop saying InUse', async (t) => {
  const { world, claim } = await raised(t, { plugin: { endpoints: undefined, expansion: { mode: 'Offline' } } });
  await world.pod({ claims: [claim] });
  await hint(expand, claim);
  await waitsFor(world, claim, 'InUse');
  await world.cluster.patch(PLUGINS, { name: world.driverName }, { spec: { expansion: { mode: 'Online' } } });
  await hint(expand, claim);
  t.is(waitingOf(await world.read(CLAIMS, claim)), undefined);
});

test('a refused write of the lock makes no call, and is told in an event', async (t) => {
  const { world, driver, claim } = await raised(t);
  await refuseUpdates(lab, 'persistentvolumeclaims', claim, 'status');
  t.is((await hint(expand, claim)).status, 503);
  await hasEvents(t, world, claim, ['Warning RequestRefused']);
  t.is(driver.expansions.length, 0);
});

// These come first and alone, because they count every request or sweep every claim.

test.serial('an online resize takes 4 reads and 5 writes, its echoes included', async (t) => {
  const status = { conditions: [{ type: 'OtherResizer', status: 'False', observedGeneration: 1 }] };
  const { world, driver, claim } = await raised(t, {
    driver: { ...ONLINE, nodeExpansionRequired: true },
    plugin: { status },
  });
  const requests = () => lab.requestsBy(accountUser('csi-expander-expand')).map(({ verb }) => verb);
  const echo = async () => deliver(second, objectEvent(CLAIMS, await world.read(CLAIMS, claim)));
  const before = requests().length;
  driver.next(EXPAND, async () => (await echo(), {}));
  await deliver(expand, objectEvent(CLAIMS, claim));
  await echo();
  t.deepEqual(requests().slice(before).sort(), [
    'create',
    'create',
    'get',
    'get',
    'get',
    'get',
    'patch',
    'patch',
    'patch',
  ]);
});

test.serial(
  'one ping finishes every resize, though one driver hangs, and lists no running pods of other namespaces',
  async (t) => {
    const [stuck, well] = [await newWorld(t, lab), await newWorld(t, lab)];
    const { until, open } = barrier();
    stuck.driver.always(EXPAND, { until });
    const claims = [];
    for (const world of [stuck, well]) {
      await world.plugin();
      for (let made = 0; made < 6; made++) claims.push([world, await world.raise(await world.claim(), '2Gi')]);
    }
    const narrow = await startFunction(t, lab, ['serve', 'expand', '--workers=2']);
    const ping = deliver(narrow, pingEvent());
    await eventually(
      'the other driver to finish',
      () => well.driver.expansions.filter(({ code }) => code === 'OK').length === 6,
    );
    await called(stuck.driver, 2);
    open();

    t.deepEqual(await ping, DONE);
    t.deepEqual(
      claims.map(([world, claim]) => world.bytesOf(claim)),
      Array(12).fill(2n * GI),
    );
    t.is(stuck.driver.mostAtOnce(EXPAND), 2);
    const lists = lab.requestsBy(accountUser('csi-expander-expand')).filter(({ verb }) => verb === 'list');
    t.deepEqual(
      lists.filter(({ uri }) => !uri.includes('limit=') || uri.includes('resourceVersion')),
      [],
    );
    const ofUnscheduled = (uri) => new URL(uri, 'http://api').searchParams.get('fieldSelector') === 'spec.nodeName=';
    t.deepEqual(
      lists.filter(({ resource, namespace, uri }) => resource === 'pods' && !namespace && !ofUnscheduled(uri)),
      [],
    );
  },
);
