// VolumeOperations, `history` and `wait`, and the hazards that every way of asking shares. `run` carries them out.
import { eventually } from '../../lab/eventually.ts';
import { succeeded } from '../../lab/program.ts';
import { LabWorkload } from '../../lab/workload.ts';
import { OPERATIONS } from '../../lib/api/volume-operation.ts';
import { VOLUME_SIZES } from '../../lib/api/volume-size.ts';
import { CLAIMS, LEASES, NAMESPACES, PODS } from '../../lib/kube/objects.ts';
import { probeHolds } from '../../lib/volume/dry-runs.ts';
import { hasGate } from '../../lib/volume/use.ts';
import { barrier, commandIn, newTenant, paste, tenantUser, useInstall } from '../support/commands.ts';
import { hasControllers, test } from '../support/controllers.ts';
import { duringEvictions } from '../support/intercept.ts';
import { testWith, useLab } from '../support/lab.ts';
import { monitorGrowth } from '../support/monitoring.ts';
import { allowEdits } from '../support/releases.ts';
import {
  CLOSED,
  declare,
  edit,
  GROWN,
  label,
  operationsIn,
  ourAnnotations,
  RESIZED,
  UNTOUCHED,
  untilDown,
} from '../support/rollouts.ts';

const lab = useLab({ controllers: true });
const install = useInstall(lab);

const ONLINE = { driver: { advertises: ['ONLINE' as const] } };
const GUARD_ONLY = { plugin: { endpoints: undefined, expansion: { mode: 'Offline' as const } } };
const DATA = { kind: 'StatefulSet', name: 'db', template: 'data' } as const;

const json = ({ stdout }) => JSON.parse(stdout);
const volumeSizesIn = ({ cluster, namespace }) => cluster.list(VOLUME_SIZES, { namespace });
const untilOperation = (world, what, check) => eventually(what, async () => (await operationsIn(world)).find(check));

test('one edit of two templates restarts each pod once; a viewer waits for it, and reads its history', async (t) => {
  const { world, cli } = await newTenant(t, lab);
  const db = await LabWorkload.statefulSet(world, { replicas: 2, templates: ['data', 'wal'] });
  const [kubeconfig] = await Promise.all([tenantUser(lab, world, 'view'), allowEdits(world)]);
  await eventually('the label to take effect', () => edit(world, db, '2Gi').then(() => true));

  const waited = await cli('wait statefulset/db -o json', { kubeconfig });

  t.deepEqual([waited.code, json(waited)], [0, { target: 'statefulset/db', ready: true }], waited.stderr);
  t.deepEqual([db.stopped, db.fewestReady, new Set(await db.sizes())], [['db-1', 'db-0'], 1, new Set(['2Gi/2Gi'])]);
  const { items } = json(await cli('history sts/db -o json', { kubeconfig }));
  t.deepEqual(
    items.map(({ pod, phase, requestedBy, claims }) => [
      pod,
      phase,
      requestedBy.source,
      claims.toSorted((a, b) => (a.name < b.name ? -1 : 1)),
    ]),
    ['db-1', 'db-0'].map((pod) => [
      pod,
      'Succeeded',
      'Edit',
      ['data', 'wal'].map((each) => ({ name: `${each}-${pod}`, from: '1Gi', size: '2Gi' })),
    ]),
  );
  for (const { downtime } of items) t.regex(downtime, /^\d+s$/);
  t.is(json(await cli('history pvc/wal-db-0 -o json')).items.length, 1);
  t.regex(
    succeeded(await lab.kubectl(['get', 'volumeoperations', '-n', world.namespace])),
    /POD +FROM +TO +PHASE +STEP +REASON +DOWNTIME[^]* db-0 +1Gi +2Gi +Succeeded +Start +ReplicaReady +\d+s/,
  );
});

test("a person's VolumeSize binds an edit by any kind of target, and binds all but resize", async (t) => {
  const { world, cli } = await newTenant(t, lab);
  const db = await LabWorkload.statefulSet(world, { replicas: 1 });
  const target = { kind: 'PersistentVolumeClaim', selector: { matchLabels: { app: 'db' } } };
  const own = await declare(world, { target, size: undefined, suspend: true, restarts: { window: CLOSED } }, 'own');
  await allowEdits(world);
  await eventually('the label to take effect', () => edit(world, db, '2Gi').then(() => true));
  const other = await declare(world);

  t.like(await own.until('Suspended'), { size: '2Gi' });
  await other.until('Suspended');
  t.like(json(await cli('wait sts/db -o json')), { ready: false, reason: 'Suspended' });
  await own.change({ suspend: null });
  await Promise.all([own.until('WindowClosed'), other.until('WindowClosed')]);
  const timedOut = await cli('wait sts/db --timeout 1s -o json');
  t.deepEqual([timedOut.code, json(timedOut).reason, db.stopped], [1, 'WindowClosed', []]);

  const resized = await cli('resize sts/db 2Gi --yes -o json');
  t.is(json(resized).warnings.filter((warning) => warning.startsWith('VolumeSize own ')).length, 1, resized.stderr);
  t.deepEqual([db.stopped, await db.sizes()], [['db-0'], ['2Gi/2Gi']]);
  t.deepEqual(
    (await volumeSizesIn(world)).map(({ metadata }) => metadata.name),
    ['db', 'own'],
  );
});

test('an approval lapses with its pod, whose successor waits for the window', async (t) => {
  const { world, start } = await newTenant(t, lab);
  const db = await LabWorkload.statefulSet(world, { replicas: 1 });
  await declare(world, { size: undefined, restarts: { window: CLOSED } });
  const run = start('resize sts/db 2Gi');
  await run.until('the question', () => run.stdout.includes('[y/N]'));
  await world.remove(PODS, (await db.pod(0))!).catch(() => {});
  await eventually('its successor', () => db.stopped.length === 1 && db.readyCount === 1);

  run.child.stdin.end('y\n');

  await eventually('the window', async () =>
    (await volumeSizesIn(world)).some(
      ({ spec, status }) => spec.approval && status?.conditions[0].reason === 'WindowClosed',
    ),
  );
  t.is((await run.kill('SIGINT')).code, 130);
  t.deepEqual([db.stopped.length, await db.sizes(), (await volumeSizesIn(world)).length], [1, ['1Gi/1Gi'], 1]);
});

test('an approval that nobody took up in its time is deleted, and restarts nothing', async (t) => {
  const { world } = await newTenant(t, lab);
  const db = await LabWorkload.statefulSet(world, { replicas: 1 });
  const { name, uid } = (await db.claim(0)).metadata;
  const claims = [{ name, uid, mayEvict: true, podUID: (await db.pod(0))!.metadata.uid }];
  const time = new Date(Date.now() - 20 * 60_000).toISOString();

  await declare(world, { approval: { user: 'admin', time, claims, timeout: '15m', readyTimeout: '5m' } });

  await eventually('it to go', async () => (await volumeSizesIn(world)).length === 0);
  t.deepEqual([db.stopped, await operationsIn(world)], [[], []]);
});

test('a resize whose terminal is lost finishes, names its user in the history, and leaves nothing else', async (t) => {
  const { world, cli, start } = await newTenant(t, lab);
  const db = await LabWorkload.statefulSet(world, { replicas: 2 });
  const run = start('resize sts/db 2Gi --yes');
  await eventually('the first eviction', () => db.stopped.length > 0);

  await run.kill('SIGHUP');

  succeeded(await cli('wait sts/db'));
  await eventually('its VolumeSize to go', async () => (await volumeSizesIn(world)).length === 0);
  t.deepEqual(
    [db.stopped, await db.sizes(), await ourAnnotations(world)],
    [['db-1', 'db-0'], GROWN.slice(1), [RESIZED, RESIZED]],
  );
  t.like(json(await cli('history -o json')).items, Array(2).fill({ requestedBy: { source: 'Resize', user: 'admin' } }));
});

test('a failed operation outlives its VolumeSize and blocks its application, until an editor deletes it', async (t) => {
  const { world, cli } = await newTenant(t, lab);
  const db = await LabWorkload.statefulSet(world, { replicas: 2, templates: ['data', 'wal'] });
  const editor = lab.connect(await tenantUser(lab, world));
  world.driver.always('ControllerExpandVolume', { code: 'OUT_OF_RANGE' });
  const first = await declare(world, { target: DATA });
  const waited = await cli('wait volumesize/db -o json');
  t.deepEqual([waited.code, json(waited).reason], [1, 'GrowthFailed']);
  await world.cluster.delete(VOLUME_SIZES, first.object.metadata);
  await db.untilReady(2);
  world.driver.always('ControllerExpandVolume', {});

  const second = await declare(world, { target: { ...DATA, template: 'wal' } }, 'wal');
  await second.until('GrowthFailed');
  const [failed] = await operationsIn(world);
  t.like(failed, { spec: { pod: { name: 'db-1' } }, status: { phase: 'Failed', reason: 'GrowthFailed' } });
  t.deepEqual(db.stopped, ['db-1']);
  await t.throwsAsync(editor.patch(OPERATIONS, failed.metadata, { status: { phase: 'Succeeded' } }), { code: 403 });
  await t.throwsAsync(editor.create(OPERATIONS, { metadata: { ...db.ref }, spec: failed.spec }), { code: 403 });

  await editor.delete(OPERATIONS, failed.metadata);
  await second.until('Grown');
  t.deepEqual(await db.sizes('wal'), GROWN.slice(1));
});

for (const [when, tenant, step, sizes] of [
  ['before the raise', {}, 'Detach', ['1Gi/1Gi']],
  // Nothing calls this driver.
  ['after the raise', GUARD_ONLY, 'Expand', ['2Gi/1Gi']],
] as const) {
  test(`deleting an operation ${when} releases its pod and its Lease`, async (t) => {
    const { world } = await newTenant(t, lab, tenant);
    const db = await LabWorkload.statefulSet(world, { replicas: 1 });
    world.behavior.detaches = () => step !== 'Detach';
    const size = await declare(world);
    const { metadata } = await untilOperation(world, step, ({ status }) => status?.step === step && status.held);
    await size.change({ suspend: true });

    succeeded(await lab.kubectl(['delete', 'volumeoperation', metadata.name, '-n', world.namespace]));

    await world.until(PODS, (await db.pod(0))!, (pod) => !hasGate(pod));
    await size.until('Suspended');
    const [lease] = await world.cluster.list(LEASES, { namespace: world.namespace });
    t.deepEqual([db.stopped, await db.sizes(), lease.spec.holderIdentity], [['db-0'], sizes, undefined]);
  });
}

test('a pod that was not held is restarted again later, with nobody asking', async (t) => {
  const { world } = await newTenant(t, lab);
  const db = await LabWorkload.statefulSet(world, { replicas: 1 });
  const allowHolds = (value) =>
    world.cluster.patch(
      NAMESPACES,
      { name: world.namespace },
      { metadata: { labels: { 'csi-expander.dev/hold': value } } },
    );
  world.behavior.stops = () => false;
  const size = await declare(world);
  await eventually('the eviction', () => db.stopped.length > 0);
  // To its pod, this is the same as a webhook that is down.
  await allowHolds(null);
  await eventually(
    'the webhook to be left out',
    async () => (await probeHolds(world.cluster, world.namespace)).kind !== 'Answered',
  );
  world.behavior.stops = undefined;

  const { status } = await untilOperation(world, 'its end', (each) => each.status?.completionTime);
  t.like(status, { phase: 'Cancelled', reason: 'Interrupted' });
  t.deepEqual(await db.sizes(), ['1Gi/1Gi']);
  await allowHolds('enabled');

  await untilOperation(world, 'the next attempt', ({ spec }) => spec.attempt === 2);
  await size.until('Grown');
  t.deepEqual(db.stopped, ['db-0', 'db-0']);
});

test('an operation from a backup is inert, and one with a step from a later release waits', async (t) => {
  const { world } = await newTenant(t, lab);
  const db = await LabWorkload.statefulSet(world, { replicas: 2 });
  const create = async (ordinal, uid, steps) => {
    const { metadata } = await db.claim(ordinal);
    const spec = {
      workload: 'statefulset/db',
      requestedBy: { source: 'VolumeSize' },
      pod: { name: `db-${ordinal}`, uid, wasUp: true, readyTimeout: '5m' },
      claims: [{ name: metadata.name, uid: metadata.uid, from: '1Gi', size: '2Gi' }],
      steps,
    };
    const own = { namespace: world.namespace, name: `db-${ordinal}`, finalizers: ['csi-expander.dev/restart'] };
    return world.cluster.create(OPERATIONS, { metadata: own, spec });
  };

  const restored = await create(0, 'of-yesterday', ['Hold', 'Evict', 'Detach', 'Expand', 'Start']);
  const newer = await create(1, (await db.pod(1))!.metadata.uid, ['Hold', 'Snapshot', 'Evict']);

  t.like(await world.until(OPERATIONS, restored, ({ metadata }) => !metadata.finalizers), {
    status: { phase: 'Cancelled' },
  });
  t.like(await world.until(OPERATIONS, newer, ({ status }) => status), { status: { reason: 'UnknownStep' } });
  t.deepEqual([db.stopped, await db.sizes(), await ourAnnotations(world)], [[], UNTOUCHED.slice(1), [{}, {}]]);
});

test('online growth leaves a record without a pod, and a workload keeps its last ten', async (t) => {
  const { world, cli } = await newTenant(t, lab, { driver: { advertises: ['ONLINE'], nodeExpansionRequired: false } });
  await LabWorkload.statefulSet(world, { replicas: 2 });
  const size = await declare(world);
  for (let gibibytes = 2; gibibytes <= 13; gibibytes++) {
    await size.change({ size: `${gibibytes}Gi` });
    await size.until('Grown');
  }

  const { items } = json(await cli('history -o json'));

  t.deepEqual(
    items.map(({ pod, phase, claims }) => [pod, phase, claims.map(({ size }) => size)]),
    Array.from({ length: 10 }, (_, at) => [undefined, 'Succeeded', Array(2).fill(`${at + 4}Gi`)]),
  );
});

test('a size that is corrected while the pod is down is the one that is raised', async (t) => {
  const { world } = await newTenant(t, lab);
  const db = await LabWorkload.statefulSet(world, { replicas: 1 });
  world.behavior.detaches = () => false;
  const size = await declare(world, { size: '20Gi' });
  await db.untilHeld(0);

  await size.change({ size: '2Gi' });
  world.behavior.detaches = undefined;

  await size.until('Grown');
  t.deepEqual([db.stopped, await db.sizes()], [['db-0'], ['2Gi/2Gi']]);
});

test('wait follows a plain raise too, and names what it cannot find', async (t) => {
  const { world, cli, start } = await newTenant(t, lab, ONLINE);
  const db = await LabWorkload.statefulSet(world, { replicas: 1 });
  const call = barrier();
  world.driver.next('ControllerExpandVolume', call);
  await world.raise(await db.claim(0), '2Gi');

  const run = start('wait pvc data-db-0');
  await run.until('it to wait', () => run.stdout);
  call.open();

  t.deepEqual([(await run.ended).code, await db.sizes()], [0, ['2Gi/2Gi']]);
  for (const target of ['sts/bd', 'vsize/bd', 'pvc/bd'])
    t.like(json(await cli(`wait ${target} -o json`)), { ready: false, reason: 'TargetNotFound' });
});

test('a claim that is deleted during a rollout stops it before that restart', async (t) => {
  const { world } = await newTenant(t, lab);
  const db = await LabWorkload.statefulSet(world, { replicas: 2, templates: ['data', 'wal'] });
  const wal = await db.claim(0, 'wal');
  world.driver.next('ControllerExpandVolume', async () => (await world.cluster.delete(CLAIMS, wal.metadata), {}));

  await (await declare(world, { target: DATA })).until('WouldLoseData');

  t.deepEqual([db.stopped, world.bytesOf(wal)], [['db-1'], 2n ** 30n]);
});

test('an eviction that is told to retry is not sent again before another look at the peers', async (t) => {
  const { world } = await newTenant(t, lab);
  const db = await LabWorkload.statefulSet(world);
  let asked = 0;
  await duringEvictions(t, lab, world.namespace, async ({ dryRun }) => {
    if (dryRun || asked++ > 0) return undefined;
    world.behavior.state = ({ metadata }) => (metadata.name === 'db-0' ? 'Unready' : 'Ready');
    await untilDown(world, 'db-0');
    return { code: 429, message: 'not now', details: { retryAfterSeconds: 1 } };
  });

  await (await declare(world, { target: { kind: CLAIMS.kind, name: 'data-db-2' } })).until('PeerDown');

  t.deepEqual([asked, db.stopped, db.fewestReady], [1, [], 2]);
  t.deepEqual(await db.sizes(), UNTOUCHED);
});

test('an eviction webhook that answers 429 for a while is waited for', async (t) => {
  const { world } = await newTenant(t, lab);
  const db = await LabWorkload.statefulSet(world, { replicas: 1 });
  const refusals = { dryRuns: Infinity, evictions: 2 };
  await duringEvictions(t, lab, world.namespace, ({ dryRun }) =>
    refusals[dryRun ? 'dryRuns' : 'evictions']-- > 0 ? { code: 429, message: 'another zone is down' } : undefined,
  );
  const size = await declare(world);

  t.regex((await size.until('EvictionDelayed')).message, /another zone is down/);
  refusals.dryRuns = 0;

  await size.until('Grown');
  t.deepEqual([db.stopped, await db.sizes(), (await operationsIn(world)).length], [['db-0'], ['2Gi/2Gi'], 1]);
});

test('three VolumeSizes at once, one for each replica, take turns with no budget', async (t) => {
  const { world } = await newTenant(t, lab);
  const db = await LabWorkload.statefulSet(world, { spec: { podManagementPolicy: 'Parallel' } });

  const names = [0, 1, 2].map((ordinal) => `data-db-${ordinal}`);
  const sizes = await Promise.all(names.map((name) => declare(world, { target: { kind: CLAIMS.kind, name } }, name)));

  for (const size of sizes) await size.until('Grown');
  t.deepEqual([await db.sizes(), db.stopped.length, db.fewestReady], [GROWN, 3, 2]);
});

test('a later replica that someone raises further during a rollout keeps that request', async (t) => {
  const { world } = await newTenant(t, lab, { plugin: { expansion: { whenInUse: 'Defer' } } });
  const db = await LabWorkload.statefulSet(world, { replicas: 2 });
  world.driver.next('ControllerExpandVolume', async () => (await world.raise(await db.claim(0), '5Gi'), {}));

  await (await declare(world)).until('Grown');

  t.deepEqual(await db.sizes(), ['5Gi/5Gi', '2Gi/2Gi']);
});

test('a budget that never lets the leader go is waited out until a switchover', async (t) => {
  const { world } = await newTenant(t, lab);
  const db = await LabWorkload.statefulSet(world, { replicas: 2 });
  await label(world, 'db-1', { 'spilo-role': 'master' });
  await new LabWorkload(world, 'leader', { 'spilo-role': 'master' }).budget({ minAvailable: 1 });
  const size = await declare(world);

  await size.until('LeaderProtected');
  t.deepEqual(db.stopped, ['db-0']);
  await label(world, 'db-0', { 'spilo-role': 'master' });
  await label(world, 'db-1', { 'spilo-role': null });

  await size.until('Grown');
  t.deepEqual(db.stopped, ['db-0', 'db-1']);
});

test('a file system that grows only at the next mount says so, and the restart that it names finishes it', async (t) => {
  const { world } = await newTenant(t, lab, ONLINE);
  const db = await LabWorkload.statefulSet(world, { replicas: 1 });
  world.behavior.growsAtMountOnly = true;
  const size = await declare(world);

  succeeded(await paste(t, lab, commandIn((await size.until('FileSystemPending')).message)));

  await size.until('Grown');
  t.deepEqual(await db.sizes(), ['2Gi/2Gi']);
});

(hasControllers ? testWith('PROMETHEUS_BIN') : test)(
  'a real Prometheus that scrapes a growth answers every query of the dashboard, and evaluates every alert',
  (t) => monitorGrowth(t, lab, install.run),
);
