// Each test has a policy for its own StorageClass, so they share one cluster.
import { LOOPBACK_SERVER } from '../../lab/authority.ts';
import { runCli } from '../../lab/cli.ts';
import { eventually } from '../../lab/eventually.ts';
import { NODE_NAME } from '../../lab/node/context.ts';
import { succeeded } from '../../lab/program.ts';
import { StatsKubelet } from '../../lab/stats-kubelet.ts';
import { LabWorkload } from '../../lab/workload.ts';
import { VOLUME_POLICIES } from '../../lib/api/volume-policy.ts';
import { VOLUME_SIZES } from '../../lib/api/volume-size.ts';
import { CLAIMS, STATEFUL_SETS } from '../../lib/kube/objects.ts';
import { parseBytes } from '../../lib/util/quantity.ts';
import { newTenant, useInstall } from '../support/commands.ts';
import { test } from '../support/controllers.ts';
import { ageEdits } from '../support/edits.ts';
import { useLab } from '../support/lab.ts';
import { allowEdits } from '../support/releases.ts';
import { CLOSED, declare, edit } from '../support/rollouts.ts';

const lab = useLab({ controllers: true });
let kubelet: StatsKubelet;
test.serial.before('let usage be read', async () => {
  await lab.apply('usage/rbac.yaml', 'usage/policy.yaml');
  kubelet = await StatsKubelet.start(lab.admin, NODE_NAME, await lab.authority.issue(LOOPBACK_SERVER));
});
test.after.always(() => kubelet?.stop());
useInstall(lab, '--usage-interval=2s');

const ONLINE = { driver: { advertises: ['ONLINE'] } };

async function newPolicy(t, spec: object, options = {}) {
  const tenant = await newTenant(t, lab, options);
  const { world } = tenant;
  const { cluster, namespace, driverName } = world;
  await world.defaultClass();
  const metadata = { name: namespace };
  await cluster.create(VOLUME_POLICIES, { metadata, spec: { storageClasses: [driverName], ...spec } });
  const volumeSizes = () => cluster.list(VOLUME_SIZES, { namespace });
  const until = (name: string, check) =>
    world.until(VOLUME_SIZES, { metadata: { namespace, name } }, ({ status }) => status && check(status));
  return {
    ...tenant,
    until,
    change: (change: object) => cluster.patch(VOLUME_POLICIES, metadata, { spec: change }),
    untilStatus: async (check) =>
      (await world.until(VOLUME_POLICIES, { metadata }, ({ status }) => status && check(status))).status,
    untilNamed: (...names: string[]) =>
      eventually(
        `the VolumeSizes ${names.join()}`,
        async () => (await volumeSizes()).map((each) => each.metadata.name).join() === names.join(),
      ),
    /** Its file system has the claim's present capacity. */
    fill: async (name: string, percent: number) => {
      const claim = await world.read(CLAIMS, { metadata: { namespace, name } });
      kubelet.report(claim, { percent, gibibytes: Number(parseBytes(claim.status.capacity.storage)) / 2 ** 30 });
    },
  };
}
const untilSizes = (db, ...sizes: string[]) =>
  eventually(
    `the sizes ${sizes.join()}`,
    async () => (await db.sizes()).join() === sizes.map((size) => `${size}/${size}`).join(),
  );

test('a later workload grows alone, to a limit that neither growth nor sync-template moves, and nothing is left behind', async (t) => {
  const { world, cli, change, fill, until, untilNamed, untilStatus } = await newPolicy(
    t,
    { auto: { limit: '300%', recommendOnly: true } },
    ONLINE,
  );
  const [db, other] = await Promise.all(
    ['db', 'other'].map((name) => LabWorkload.statefulSet(world, { name, replicas: 2 })),
  );
  await untilNamed('auto-statefulset-db', 'auto-statefulset-other');
  await Promise.all([fill('data-db-0', 85), fill('data-other-0', 4)]);
  await until('auto-statefulset-db', ({ auto }) => auto?.reason === 'Recommended');
  t.deepEqual(world.driver.expansions, []);

  await change({ auto: { recommendOnly: null } });
  await untilSizes(db, '2Gi', '2Gi');
  succeeded(await cli('sync-template db'));
  await fill('data-db-0', 85);
  await untilSizes(db, '3Gi', '3Gi');
  await fill('data-db-0', 85);
  const { status } = await until('auto-statefulset-db', ({ auto }) => auto?.reason === 'AtLimit');
  t.regex(status.auto.message, /limit of 300%, which is 3Gi.*kubectl patch volumepolicy /);
  t.like(await untilStatus(({ added }) => added === '4Gi'), { covered: 4, volumeSizes: 2, leftOut: 0 });

  await declare(world, { size: undefined }, 'mine');
  await world.cluster.patch(STATEFUL_SETS, other.ref, {
    metadata: { annotations: { 'csi-expander.dev/auto': 'disabled' } },
  });
  await untilNamed('mine');
  const { reasons } = await untilStatus(({ covered }) => covered === 0);
  t.like(reasons, [
    { reason: 'Declared', claims: 2 },
    { reason: 'OptedOut', claims: 2 },
  ]);
  const { unprotected } = JSON.parse(
    succeeded(await runCli(['report', '-n', world.namespace, '-o', 'json'], { kubeconfig: lab.kubeconfig })),
  );
  t.deepEqual(unprotected.map(({ name, reason }) => `${name} ${reason}`).sort(), [
    'data-db-0 Declared',
    'data-db-1 Declared',
    'data-other-0 OptedOut',
    'data-other-1 OptedOut',
  ]);
  await world.cluster.delete(VOLUME_SIZES, { namespace: world.namespace, name: 'mine' });
  await untilNamed('auto-statefulset-db');
  await world.cluster.delete(VOLUME_POLICIES, { name: world.namespace });
  await untilNamed();
  t.deepEqual(
    [await db.sizes(), await other.sizes()],
    [
      ['3Gi/3Gi', '3Gi/3Gi'],
      ['1Gi/1Gi', '1Gi/1Gi'],
    ],
  );
});

test('a threshold that is far too low grows one workload, and then meets the cap', async (t) => {
  const spec = { auto: { limit: '200%', threshold: '8%' }, maxGrowthPerDay: '1Gi' };
  const { world, fill, untilStatus } = await newPolicy(t, spec, ONLINE);
  const names = ['a', 'b', 'c'];
  await Promise.all(names.map((name) => LabWorkload.statefulSet(world, { name, replicas: 1 })));
  await Promise.all(names.map((name) => fill(`data-${name}-0`, 10)));
  const capped = async () =>
    (await world.cluster.list(VOLUME_SIZES, { namespace: world.namespace })).filter(
      ({ status }) => status?.auto?.reason === 'PolicyCap',
    );
  await eventually('two to wait', async () => (await capped()).length === 2);
  t.like(await untilStatus(({ conditions }) => conditions[0].reason === 'PolicyCap'), { added: '1Gi' });
  await eventually('one to grow', () => world.driver.expansions.length === 1);
});

test("its window and its suspend bind an edit, and a VolumeSize's own window comes first", async (t) => {
  const { world, change, until } = await newPolicy(t, { restarts: { window: CLOSED } });
  const [db] = await Promise.all([LabWorkload.statefulSet(world, { replicas: 1 }), allowEdits(world)]);
  await eventually('the label to take effect', () => edit(world, db, '2Gi').then(() => true));
  const { status } = await until('statefulset-db', ({ conditions }) => conditions?.[0].reason === 'WindowClosed');
  t.true(Date.parse(status.windowOpens) > Date.now());

  await change({ suspend: true });
  await until('statefulset-db', ({ conditions }) => conditions[0].message.includes(`volumepolicy/${world.namespace}`));
  const own = await declare(world, {
    size: undefined,
    restarts: { window: { schedule: '* * * * *', duration: '2m' } },
  });
  await own.until('Suspended');
  const plan = await runCli(['resize', 'statefulset/db', '3Gi', '-n', world.namespace, '--dry-run'], {
    kubeconfig: lab.kubeconfig,
  });
  t.regex(plan.stdout + plan.stderr, /VolumePolicy \S+ is suspended, and resize does not wait/);
  t.deepEqual(db.stopped, []);
  await change({ suspend: null });
  await own.until('Grown');
});

test("its whenInUse lets a plain claim grow by an edit, unless the claim's own annotation says otherwise", async (t) => {
  const { world, until } = await newPolicy(t, { whenInUse: 'Restart' });
  const [db] = await Promise.all([LabWorkload.deployment(world), allowEdits(world)]);
  const claim = { metadata: { namespace: world.namespace, name: 'db-data' } };
  const annotate = (value) =>
    world.cluster.patch(CLAIMS, claim.metadata, {
      metadata: { annotations: { 'csi-expander.dev/when-in-use': value } },
    });
  await annotate('Deny');
  await t.throwsAsync(world.raise(claim, '2Gi'), { code: 403 });
  await annotate(null);
  await world.raise(claim, '2Gi');
  await ageEdits(world);
  await until('pvc-db-data', ({ conditions }) => conditions?.[0].reason === 'Grown');
  t.deepEqual([await db.sizes(), db.stopped.length], [['2Gi/2Gi'], 1]);
});

test('a policy that makes no sense is refused with the cause', async (t) => {
  for (const [spec, message] of [
    [{ auto: { limit: '40%' } }, /whole percentage above 100%, such as 400%/],
    [{ auto: { limit: '4x' } }, /such as 500Gi/],
    [{ auto: {} }, /limit: Required/],
    [{ storageClasses: [] }, /at least 1 items/],
    [{ whenInUse: 'restart' }, /"Deny", "Defer", "Restart"/],
    [{ maxGrowthPerDay: '10' }, /at least 1Mi/],
  ] as const)
    await t.throwsAsync(lab.admin.create(VOLUME_POLICIES, { metadata: { name: 'bad' }, spec }, { dryRun: true }), {
      message,
    });
});
