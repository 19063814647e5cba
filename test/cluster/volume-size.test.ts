// VolumeSizes, carried out by `run` beside the real controller manager and scheduler.
import { eventually } from '../../lab/eventually.ts';
import { succeeded } from '../../lab/program.ts';
import { APP, LabWorkload } from '../../lab/workload.ts';
import { CLAIMS, LEASES, PODS, STATEFUL_SETS } from '../../lib/kube/objects.ts';
import { VOLUME_SIZES } from '../../lib/api/volume-size.ts';
import { eventNames } from '../support/claims.ts';
import { barrier, commandIn, newTenant, paste, tenantUser, useInstall } from '../support/commands.ts';
import { test } from '../support/controllers.ts';
import { duringEvictions } from '../support/intercept.ts';
import { useLab } from '../support/lab.ts';
import {
  CLOSED,
  declare,
  downUntilGrown,
  GROWN,
  label,
  ourAnnotations,
  UNTOUCHED,
  untilDown,
} from '../support/rollouts.ts';

const lab = useLab({ controllers: true });
const install = useInstall(lab);

const ONLINE = { driver: { advertises: ['ONLINE' as const] } };
const ALWAYS = { schedule: '* * * * *', duration: '2m' };
const kubectl = async (world, line) => succeeded(await lab.kubectl([...line.split(' '), '-n', world.namespace]));
const newImage = { template: { spec: { containers: [{ ...APP, image: 'new' }] } } };

test("an editor's VolumeSize grows three replicas, the leader last, and later ones too", async (t) => {
  const { world } = await newTenant(t, lab);
  const db = await LabWorkload.statefulSet(world);
  await label(world, 'db-2', { role: 'primary' });

  const size = await declare(world, {}, 'db', lab.connect(await tenantUser(lab, world)));
  await kubectl(world, 'wait vsize/db --for=condition=Ready --timeout=90s');

  t.deepEqual([await db.sizes(), db.stopped, db.fewestReady], [GROWN, ['db-1', 'db-0', 'db-2'], 2]);
  t.deepEqual([world.driver.expansions.length, world.driver.expansionsInUse], [3, []]);
  t.deepEqual(await ourAnnotations(world), Array(3).fill({ 'csi-expander.dev/grown-by': 'volumesize/db' }));
  t.regex(
    await kubectl(world, 'get volumesizes'),
    /TARGET +SIZE +PROGRESS .*\ndb +statefulset\/db +2Gi +3\/3 +True +Grown/,
  );
  const reasons = await eventually('the last event', async () => {
    const all = (await world.eventsOf(size.object)).map(({ reason }) => reason);
    return all.includes('Grown') && all;
  });
  t.deepEqual(reasons.slice(0, 3), ['Evicted', 'Raised', 'ReplicaReady']);
  t.true((await install.run.metric('csi_expander_evictions_total')) >= 3);

  await world.cluster.patch(STATEFUL_SETS, db.ref, { spec: { replicas: 4 } });
  await world.until(VOLUME_SIZES, size.object, ({ status }) => status?.progress === '4/4');
  t.is((await db.sizes())[3], '2Gi/2Gi');
});

test('online volumes all grow at once, with no eviction and no window', async (t) => {
  const { world } = await newTenant(t, lab, { ...ONLINE, holds: false });
  const db = await LabWorkload.statefulSet(world);
  const calls = barrier();
  world.driver.always('ControllerExpandVolume', calls);

  const size = await declare(world, { restarts: { window: CLOSED } });
  await eventually('three calls at once', () => world.driver.expansions.length === 3);
  t.like(await size.until('Growing'), { progress: '0/3', states: { Growing: 3 } });
  calls.open();

  await size.until('Grown');
  t.deepEqual([await db.sizes(), db.stopped], [GROWN, []]);
});

test('a ready replica waits for the window, one that is down does not, and the commands say so', async (t) => {
  const { world, cli } = await newTenant(t, lab);
  const db = await LabWorkload.statefulSet(world, { replicas: 2 });
  await downUntilGrown(world, db, ['db-1']);

  const size = await declare(world, { restarts: { window: CLOSED } });
  t.like(await size.until('WindowClosed'), {
    ready: 'False',
    progress: '1/2',
    claims: [
      { name: 'data-db-0', capacity: '1Gi', state: 'WindowClosed' },
      { name: 'data-db-1', capacity: '2Gi', state: 'Grown' },
    ],
  });
  t.deepEqual([db.stopped, await db.sizes()], [['db-1'], ['1Gi/1Gi', '2Gi/2Gi']]);
  t.true((await install.run.metric('csi_expander_waiting_volume_sizes', { reason: 'WindowClosed' })) >= 1);
  const kubeconfig = await tenantUser(lab, world, 'view');
  t.regex((await cli('status', { kubeconfig })).stdout, /^db +statefulset\/db +2Gi +1\/2 +WindowClosed +Waiting for/m);
  t.regex(
    (await cli('explain data-db-0', { kubeconfig })).stdout,
    /VolumeSize: +db wants 2Gi \(WindowClosed\).*opens at/,
  );

  await size.change({ restarts: { window: ALWAYS } });
  await size.until('Grown');
  t.deepEqual(db.stopped, ['db-1', 'db-0']);
});

test('suspended in a restart, it finishes that one, and the next waits for the replica to settle', async (t) => {
  const { world } = await newTenant(t, lab);
  const db = await LabWorkload.statefulSet(world, { replicas: 2 });
  world.behavior.detaches = () => false;
  const size = await declare(world);
  await db.untilHeld(1);

  await size.change({ suspend: true });
  world.behavior.detaches = undefined;
  await size.until('Suspended');
  t.deepEqual([db.stopped, db.readyCount, await db.sizes()], [['db-1'], 2, ['1Gi/1Gi', '2Gi/2Gi']]);

  await size.change({ suspend: null, restarts: { settle: '1h' } });
  t.regex((await size.until('Settling')).message, /pod db-1 to settle/);
  t.deepEqual(db.stopped, ['db-1']);
  await size.change({ restarts: { settle: '1s' } });
  await size.until('Grown');
});

test('a request that the API server refuses is a reason, and the rollout goes on once it is allowed', async (t) => {
  const { world } = await newTenant(t, lab);
  const db = await LabWorkload.statefulSet(world, { replicas: 1 });
  let refusal: object | undefined = { code: 500, reason: 'InternalError', message: 'the policy engine is down' };
  await duringEvictions(t, lab, world.namespace, () => refusal);

  const size = await declare(world);
  t.regex((await size.until('RequestFailed')).message, /the policy engine is down/);
  refusal = undefined;
  await size.until('Grown');
  t.deepEqual(db.stopped, ['db-0']);
});

test('a size that is no whole GiB gets a warning before any pod goes', async (t) => {
  const { world } = await newTenant(t, lab);
  await LabWorkload.statefulSet(world, { replicas: 1 });
  const { object } = await declare(world, { size: '15G', restarts: { window: CLOSED } });
  const event = await eventually('the warning', async () =>
    (await world.eventsOf(object)).find(({ reason }) => reason === 'SizeMayNotFit'),
  );
  t.regex(event.message!, /14Gi is safe/);
});

test('two VolumeSizes on one workload share each restart', async (t) => {
  const { world } = await newTenant(t, lab);
  const db = await LabWorkload.statefulSet(world, { replicas: 2, templates: ['data', 'wal'] });

  const sizes = await Promise.all(
    ['data', 'wal'].map((template) =>
      declare(world, { target: { kind: 'StatefulSet', name: 'db', template } }, template),
    ),
  );
  for (const size of sizes) await size.until('Grown');

  t.deepEqual([db.stopped.length, db.fewestReady, new Set(await db.sizes())], [2, 1, new Set(['2Gi/2Gi'])]);
});

test('a failure stops the rollout after one eviction, and the command that it names tries again', async (t) => {
  const { world } = await newTenant(t, lab);
  const db = await LabWorkload.statefulSet(world, { replicas: 2 });
  world.driver.always('ControllerExpandVolume', { code: 'OUT_OF_RANGE', details: 'the pool is full' });
  const size = await declare(world);
  await size.until('GrowthFailed');
  await db.untilReady(2);

  // A new generation proves that it has looked again, with every replica ready.
  await size.change({ restarts: { settle: '0s' } });
  const { message } = await size.until('GrowthFailed');
  t.regex(message, /data-db-1 did not grow.*the pool is full.*No more pods are evicted/);
  t.deepEqual([db.stopped, await db.sizes()], [['db-1'], ['1Gi/1Gi', '2Gi/1Gi']]);
  await eventually('the warning', async () => (await eventNames(world, size.object)).includes('Warning GrowthFailed'));
  const series = new RegExp(
    `^csi_expander_waiting_volume_size_progress{volumesize_namespace="${world.namespace}".*`,
    'm',
  );
  const served = async () => series.exec(await (await fetch(`${install.run.url}/metrics`)).text())?.[0] ?? '';
  t.regex(await served(), /volumesize="db"} 0$/);

  world.driver.always('ControllerExpandVolume', {});
  succeeded(await paste(t, lab, commandIn(message.slice(message.indexOf('To retry')))));
  await size.until('Grown');
  t.deepEqual(db.stopped, ['db-1', 'db-1', 'db-0']);
  t.is(await served(), '');
});

test('what makes no sense gets a clear message, and changes nothing', async (t) => {
  const { world } = await newTenant(t, lab, ONLINE);
  const db = await LabWorkload.statefulSet(world, { replicas: 1, templates: ['data', 'wal'] });
  const target = { kind: 'StatefulSet', name: 'db', template: 'data' } as const;
  const before = await db.claim(0);

  for (const [name, spec, reason, ready, message] of [
    ['typo', { target: { ...target, name: 'bd' } }, 'TargetNotFound', 'False', /no StatefulSet "bd" in namespace/],
    ['vague', {}, 'InvalidTarget', 'False', /several volumeClaimTemplates.*data, wal/],
    ['small', { target, size: '500Mi' }, 'AlreadyLarger', 'True', /cannot shrink/],
    [
      'never',
      { target, restarts: { window: { ...ALWAYS, schedule: '0 25 * * *' } } },
      'InvalidWindow',
      'False',
      /five cron/,
    ],
    [
      'nowhere',
      { target, restarts: { window: { ...ALWAYS, timeZone: 'Mars/Base' } } },
      'InvalidWindow',
      'False',
      /Mars/,
    ],
    ['none', { target: { kind: CLAIMS.kind, selector: { matchLabels: { a: 'b' } } } }, 'NoClaims', 'False', /no claim/],
  ] as const) {
    const status = await (await declare(world, spec, name)).until(reason);
    t.is(status.ready, ready);
    t.regex(status.message, message);
  }
  t.deepEqual(await db.claim(0), before);
});

test('with a selector, the pods of one StatefulSet for each instance are peers', async (t) => {
  const { world } = await newTenant(t, lab);
  const labels = { cluster: 'pg' };
  const [a, b] = await Promise.all([
    LabWorkload.statefulSet(world, { name: 'a', replicas: 1, labels }),
    LabWorkload.statefulSet(world, { name: 'b', replicas: 1, labels, size: '2Gi' }),
  ]);
  world.behavior.state = ({ metadata }) => (metadata.name === 'b-0' ? 'Unready' : 'Ready');
  await untilDown(world, 'b-0');

  const size = await declare(world, { target: { kind: 'PersistentVolumeClaim', selector: { matchLabels: labels } } });
  t.regex((await size.until('PeerDown')).message, /pod b-0, which is not ready: a-0 is not evicted/);
  t.deepEqual(a.stopped, []);

  world.behavior.state = undefined;
  await size.until('Grown');
  t.deepEqual([a.stopped, b.stopped], [['a-0'], []]);
  const leases = await world.cluster.list(LEASES, { namespace: world.namespace });
  t.is(leases.length, 2);
});

test("with only a target, it finishes a Deployment's deferred growth", async (t) => {
  const { world } = await newTenant(t, lab, { plugin: { expansion: { whenInUse: 'Defer' } } });
  const app = await LabWorkload.deployment(world);
  await world.raise({ metadata: { namespace: world.namespace, name: 'db-data' } }, '3Gi');

  await (await declare(world, { target: { kind: 'Deployment', name: 'db' }, size: undefined })).until('Grown');

  t.deepEqual([app.stopped.length, await app.sizes()], [1, ['3Gi/3Gi']]);
});

test('a rolling update goes first, so that no second replica is down', async (t) => {
  const { world } = await newTenant(t, lab);
  const db = await LabWorkload.statefulSet(world);
  world.behavior.stops = () => false;
  await world.cluster.patch(STATEFUL_SETS, db.ref, { spec: newImage });

  const size = await declare(world);
  await world.until(VOLUME_SIZES, size.object, ({ status }) => status?.conditions?.[0]?.status === 'False');
  t.deepEqual(await db.sizes(), UNTOUCHED);
  world.behavior.stops = undefined;

  await size.until('Grown');
  t.deepEqual([await db.sizes(), db.fewestReady], [GROWN, 2]);
});

test("no restart changes a pod's revision unasked", async (t) => {
  const { world } = await newTenant(t, lab);
  const db = await LabWorkload.statefulSet(world, { replicas: 1, spec: { updateStrategy: { type: 'OnDelete' } } });
  await world.cluster.patch(STATEFUL_SETS, db.ref, { spec: newImage });

  const size = await declare(world);
  const { message } = await size.until('RevisionWouldChange');
  t.deepEqual(db.stopped, []);

  succeeded(await paste(t, lab, commandIn(message)));
  await size.until('Grown');
  t.deepEqual(db.stopped, ['db-0']);
});

test('deleted in a restart, it lets the pod start and leaves the claim as it was', async (t) => {
  const { world } = await newTenant(t, lab);
  const db = await LabWorkload.statefulSet(world, { replicas: 1 });
  world.behavior.detaches = () => false;
  const size = await declare(world);
  await db.untilHeld(0);

  await world.cluster.delete(VOLUME_SIZES, size.object.metadata);

  await world.until(PODS, (await db.pod(0))!, ({ spec }) => spec?.nodeName);
  t.deepEqual([await db.sizes(), await ourAnnotations(world)], [['1Gi/1Gi'], [{}]]);
});

test('resize --detach writes a VolumeSize and returns, and a second one changes that', async (t) => {
  const { world, cli } = await newTenant(t, lab);
  const db = await LabWorkload.statefulSet(world, { replicas: 1 });
  const kubeconfig = await tenantUser(lab, world);
  succeeded(await cli('resize sts/db 2Gi --detach --dry-run', { kubeconfig }));
  t.deepEqual(await world.cluster.list(VOLUME_SIZES, db.ref), []);

  for (const size of ['2Gi', '3Gi']) {
    const output = succeeded(await cli(`resize sts/db ${size} --detach --yes -o json`, { kubeconfig }));
    t.like(JSON.parse(output), { volumeSize: 'db', size });
    await kubectl(world, 'wait vsize/db --for=condition=Ready --timeout=90s');
    t.deepEqual(await db.sizes(), [`${size}/${size}`]);
  }
});
