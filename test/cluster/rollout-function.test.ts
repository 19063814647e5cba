// Turns with the functions apart and few events, as under Knative; beside a real csi-resizer; and with an older release.
import { once } from 'node:events';
import { deliver, objectEvent, pingEvent } from '../../lab/cloudevents.ts';
import { eventually } from '../../lab/eventually.ts';
import { succeeded } from '../../lab/program.ts';
import { LabWorkload } from '../../lab/workload.ts';
import { repeat } from '../../lib/util/sleep.ts';
import { CLAIMS, PODS } from '../../lib/kube/objects.ts';
import { VOLUME_SIZES } from '../../lib/api/volume-size.ts';
import { growsTo, waitsFor } from '../support/claims.ts';
import { newTenant, tenantUser } from '../support/commands.ts';
import { test } from '../support/controllers.ts';
import { duringEvictions } from '../support/intercept.ts';
import { startFunction, useLab } from '../support/lab.ts';
import { declare, GROWN, ourAnnotations } from '../support/rollouts.ts';
import { grantResizerRights, startCsiResizer } from '../support/sidecar.ts';

const lab = useLab({ controllers: true });
const functions = {};
const stopping = new AbortController();
test.after.always(() => stopping.abort());

const pointWebhooksAt = ({ tlsPort }) =>
  Promise.all([lab.installWebhook('validating', tlsPort), lab.installWebhook('mutating', tlsPort)]);
const needing = (variable, declared, title, body) =>
  process.env[variable] ? declared(title, body) : test.skip(`${title} (NOT RUN: set ${variable})`, body);

test.serial.before('install', async (t) => {
  const tls = await lab.certificate();
  [functions.admit, functions.expand, functions.health] = await Promise.all([
    startFunction(t, lab, ['serve', 'admit'], { tls }),
    startFunction(t, lab, ['serve', 'expand']),
    startFunction(t, lab, ['serve', 'health']),
  ]);
  await pointWebhooksAt(functions.admit);
  void repeat(1000, stopping.signal, () => deliver(functions.health, pingEvent()).catch(() => {}));
});

/** A Broker that tells `expand` of a mark while the claim's pod is still running, and of nothing else. */
function deliverOnlyMarks(t, { cluster, namespace }) {
  const [ending, told] = [new AbortController(), new Set()];
  const running = repeat(200, ending.signal, async () => {
    for (const claim of await cluster.list(CLAIMS, { namespace })) {
      const turn = claim.metadata.annotations?.['csi-expander.dev/turn'];
      if (!turn?.includes('"Marked"') || told.has(turn)) continue;
      told.add(turn);
      deliver(functions.expand, objectEvent(CLAIMS, claim)).catch(() => {});
    }
  });
  t.teardown(() => (ending.abort(), running));
}

needing('RELEASED_CLI', test.serial, 'resize works with the released functions, which know no marks', async (t) => {
  const released = await startFunction(t, lab, ['run'], {
    cli: process.env.RELEASED_CLI,
    tls: await lab.certificate(),
  });
  await pointWebhooksAt(released);
  t.teardown(() => pointWebhooksAt(functions.admit));
  const { world, cli } = await newTenant(t, lab);
  const db = await LabWorkload.statefulSet(world, { replicas: 2 });

  const byAdmin = succeeded(await cli('resize pvc/data-db-1 2Gi --yes'));
  const byEditor = succeeded(await cli('resize sts/db 2Gi --yes', { kubeconfig: await tenantUser(lab, world) }));

  t.regex(
    byAdmin + byEditor,
    /data-db-1 asks for 2Gi[^]*evicted pod db-1[^]*data-db-0 asks for 2Gi[^]*evicted pod db-0/,
  );
  t.deepEqual([await db.sizes(), db.stopped, db.fewestReady], [GROWN.slice(1), ['db-1', 'db-0'], 1]);
  t.deepEqual(await ourAnnotations(world), [{}, {}]);
});

test.serial('run is ready, and grows volumes, without the rights of a rollout', async (t) => {
  succeeded(await lab.kubectl(['delete', 'clusterrolebinding', 'csi-expander-rollout']));
  t.teardown(() => lab.apply('rollout/rbac.yaml'));
  const run = await startFunction(t, lab, ['run'], { tls: await lab.certificate() });
  const { world } = await newTenant(t, lab, { driver: { nodeExpansionRequired: false } });

  await run.until('it to notice', () => run.logs.some(({ controller }) => controller === 'rollout'));
  await run.until('it to be ready', async () => (await fetch(`${run.url}/readyz`)).ok);
  const claim = await world.raise(await world.claim(), '2Gi');
  await growsTo(world, claim, '2Gi');
  t.is((await run.stop()).code, 0);
});

test('one event carries a whole rollout, and none is needed while a pod is down', async (t) => {
  const [{ world }, rollout] = await Promise.all([newTenant(t, lab), startFunction(t, lab, ['serve', 'rollout'])]);
  const db = await LabWorkload.statefulSet(world);
  deliverOnlyMarks(t, world);
  const size = await declare(world);

  t.is((await deliver(rollout, objectEvent(VOLUME_SIZES, size.object))).status, 204);

  t.like((await world.read(VOLUME_SIZES, size.object)).status, { progress: '3/3', conditions: [{ status: 'True' }] });
  t.deepEqual([await db.sizes(), db.stopped, db.fewestReady], [GROWN, ['db-2', 'db-1', 'db-0'], 2]);
});

test('while no event reaches the expander, no pod is evicted and no request is raised', async (t) => {
  const { world, cli } = await newTenant(t, lab);
  const db = await LabWorkload.statefulSet(world, { replicas: 1 });

  const { code, stderr } = await cli('resize sts/db 2Gi --yes --timeout 3s');

  t.is(code, 1);
  t.regex(stderr, /timed out after \S+ waiting for csi-expander to see the request/);
  t.deepEqual([db.stopped, await db.sizes(), await ourAnnotations(world)], [[], ['1Gi/1Gi'], [{}]]);
});

test('nor when the Broker goes down after it has delivered an earlier deferral', async (t) => {
  const { world, cli } = await newTenant(t, lab, { plugin: { expansion: { whenInUse: 'Defer' } } });
  const db = await LabWorkload.statefulSet(world, { replicas: 1 });
  const claim = await world.raise(await db.claim(0), '2Gi');
  await deliver(functions.expand, objectEvent(CLAIMS, claim));
  await waitsFor(world, claim, 'InUse');

  const { code, stderr } = await cli('resize sts/db 2Gi --yes --timeout 3s');
  t.deepEqual([code, db.stopped], [1, []]);
  t.regex(stderr, /timed out after \S+ waiting for csi-expander to see the request/);

  // The stored reason is now out of date, and nothing comes to correct it.
  succeeded(await lab.kubectl(['scale', 'statefulset/db', '--replicas=0', '-n', world.namespace]));
  await eventually('the volume to be free', () => !world.driver.volumes.isInUse(claim.spec.volumeName));
  await eventually('explain to see that', async () =>
    /yes \(Requested\)/.test((await cli('explain data-db-0')).stdout),
  );
  t.regex((await cli('status')).stdout, /data-db-0 +1Gi +2Gi +Requested/);
});

test('killed before the raise, and again in the call, the next instance goes on with no second eviction', async (t) => {
  const { world } = await newTenant(t, lab);
  const db = await LabWorkload.statefulSet(world, { replicas: 1 });
  deliverOnlyMarks(t, world);
  const size = await declare(world);
  const event = objectEvent(VOLUME_SIZES, size.object, { mode: 'Reference' });
  const [first, second, third] = await Promise.all([1, 2, 3].map(() => startFunction(t, lab, ['serve', 'rollout'])));

  world.behavior.detaches = () => false;
  deliver(first, event).catch(() => {});
  await db.untilHeld(0);
  await first.kill();
  world.behavior.detaches = undefined;

  const killed = new Promise((resolve) =>
    world.driver.next('ControllerExpandVolume', async () => (resolve(await second.kill()), {})),
  );
  deliver(second, event).catch(() => {});
  await killed;

  t.is((await deliver(third, event)).status, 204);
  t.deepEqual([db.stopped, await db.sizes()], [['db-0'], ['2Gi/2Gi']]);
  t.deepEqual(await ourAnnotations(world), [{ 'csi-expander.dev/grown-by': 'volumesize/db' }]);
  t.truthy((await world.read(PODS, { metadata: { ...db.ref, name: 'db-0' } })).spec?.nodeName);
});

test('an eviction that hangs is cancelled before its turn is given up, and so cannot come after that', async (t) => {
  const [{ world }, rollout] = await Promise.all([newTenant(t, lab), startFunction(t, lab, ['serve', 'rollout'])]);
  const db = await LabWorkload.statefulSet(world, { replicas: 1 });
  deliverOnlyMarks(t, world);
  let isHanging = false;
  const ended = new AbortController();
  await duringEvictions(t, lab, world.namespace, async ({ dryRun }) => {
    isHanging ||= !dryRun;
    if (!dryRun) await once(ended.signal, 'abort');
  });
  const size = await declare(world);
  const delivered = deliver(rollout, objectEvent(VOLUME_SIZES, size.object));
  await eventually('the eviction', () => isHanging);

  await lab.admin.patch(VOLUME_SIZES, size.object.metadata, { spec: { suspend: true } });
  await eventually('the turn to be withdrawn', async () =>
    JSON.stringify(await ourAnnotations(world)).includes('Withdrawing'),
  );
  ended.abort();
  await delivered;

  t.deepEqual([db.stopped, await ourAnnotations(world)], [[], [{}]]);
});

needing('CSI_RESIZER_BIN', test, 'csi-resizer on its default flags is never refused, and never fails', async (t) => {
  const [{ world }, rollout] = await Promise.all([
    newTenant(t, lab, { plugin: { endpoints: undefined, expansion: { mode: 'Offline' } } }),
    startFunction(t, lab, ['serve', 'rollout']),
    grantResizerRights(lab),
  ]);
  const [db, resizer] = await Promise.all([LabWorkload.statefulSet(world), startCsiResizer(t, lab, world)]);
  // Long enough for a write of ours to land in the middle of it.
  world.driver.always('ControllerExpandVolume', { delay: 1500 });
  deliverOnlyMarks(t, world);
  const size = await declare(world);

  await deliver(rollout, objectEvent(VOLUME_SIZES, size.object));

  t.deepEqual([await db.sizes(), db.stopped, db.fewestReady], [GROWN, ['db-2', 'db-1', 'db-0'], 2]);
  t.deepEqual(world.driver.expansionsInUse, []);
  t.deepEqual(
    world.driver.expansions.map(({ code }) => code),
    ['OK', 'OK', 'OK'],
  );
  // Each error that it logs costs a backoff.
  t.notRegex(resizer.output, /Error syncing PVC/);
});
