// Edits that go wrong: typos, upgrades that fail, sizes that are corrected, and sets that are replaced.
import { eventually } from '../../lab/eventually.ts';
import { succeeded } from '../../lab/program.ts';
import { LabWorkload } from '../../lab/workload.ts';
import { VOLUME_SIZES } from '../../lib/api/volume-size.ts';
import { CLAIMS, RESOURCE_QUOTAS, STATEFUL_SETS } from '../../lib/kube/objects.ts';
import { commandIn, newTenant, paste } from '../support/commands.ts';
import { test } from '../support/controllers.ts';
import { ageEdits, POLICY_MODES } from '../support/edits.ts';
import { DEPLOYMENT, install, STATEFUL_SET, TOOLS, useEdits, WISH, withWebServer } from '../support/releases.ts';
import { declare, GROWN } from '../support/rollouts.ts';

const lab = useEdits();

const SERVER_SIDE = 'kubectl apply --server-side';
const ONLINE = { driver: { advertises: ['ONLINE'] } };
const all = (count: number, size: string) => Array(count).fill(`${size}/${size}`);

async function newRelease(t, { tool = SERVER_SIDE, chart = STATEFUL_SET, hasPolicy = false, ...options } = {}) {
  const tenant = await newTenant(t, lab, options);
  return { ...tenant, release: await install(t, lab, tenant.world, tool, chart, { hasPolicy }) };
}

for (const [mode, hasPolicy] of POLICY_MODES) {
  for (const [tool, variable] of Object.entries(TOOLS)) {
    const [define, note] = variable && !process.env[variable] ? [test.skip, ` (NOT RUN: set ${variable})`] : [test, ''];

    // The online driver would grow every volume at once.
    define(
      `${tool}, ${mode}: an upgrade whose web server fails is rolled back, and nothing has grown${note}`,
      async (t) => {
        const { world, release } = await newRelease(t, { tool, hasPolicy, chart: withWebServer, ...ONLINE });
        world.behavior.state = ({ spec }) => (spec.containers[0].image === 'app:2' ? 'Unready' : 'Ready');
        const failing = { size: '2Gi', image: 'app:2' };
        const helm = variable && release.upgrade(failing, tool === 'Helm 3' ? '--atomic' : '--rollback-on-failure');
        if (!helm) succeeded(await release.attempt(failing));
        await eventually('the edit', async () => (await release.read()).metadata.annotations?.[WISH]);
        await ageEdits(world);
        t.regex(
          (await release.until('UpdateInProgress')).message,
          /update of deployment\/web to finish or to be rolled back/,
        );
        // A signal fails the upgrade as its timeout would.
        if (helm) t.regex((await helm.stop()).stderr, /has been rolled back/);
        else t.regex(await release.rollBack(), /edit of template data .* to 2Gi is cancelled/);

        t.like(await release.until('Cancelled'), { status: 'True' });
        t.deepEqual([await release.db.sizes(), release.db.stopped, world.driver.expansions], [['1Gi/1Gi'], [], []]);
      },
    );

    define(`${tool}, ${mode}: a claim's edit that waits is rolled back${note}`, async (t) => {
      const { world, release } = await newRelease(t, { tool, hasPolicy, chart: DEPLOYMENT });
      const own = await declare(world, { target: { kind: 'Deployment', name: 'db' }, size: undefined, suspend: true });
      await release.apply({ size: '2Gi' });
      await own.until('Suspended');
      t.regex(await release.rollBack(), /edit of claim data to 2Gi is cancelled/);
      await own.change({ suspend: false });
      await own.until('Cancelled');
      t.deepEqual([await release.db.sizes(), release.db.stopped], [['1Gi/1Gi'], []]);
    });
  }

  test(`${mode}: a typo is accepted, and waits for the command that it prints`, async (t) => {
    const { world, release, cli } = await newRelease(t, { hasPolicy, ...ONLINE });
    const warnings = await release.apply({ size: '1Ti', replicas: 4 });
    t.regex(warnings, /Nothing grows to 1Ti yet: 1Ti is at least 10 times the present 1Gi/);
    await release.untilUpdated();
    const { message } = await release.until('Unconfirmed');
    t.regex((await cli('wait statefulset/db')).stderr, /has stopped \(Unconfirmed\)/);
    t.regex((await cli('sync-template db')).stderr, /left as it is/);
    t.deepEqual([await release.db.sizes(), world.driver.expansions], [all(4, '1Gi'), []]);

    t.is(commandIn(message), commandIn(warnings));
    succeeded(await paste(t, lab, commandIn(message)));
    succeeded(await cli('wait statefulset/db'));
    t.deepEqual(await release.db.sizes(), all(4, '1Ti'));
  });

  for (const [kind, options] of Object.entries({ online: ONLINE, offline: {} })) {
    test(`${mode}: an ${kind} driver refuses 90Gi for now, and the claims end at the corrected 50Gi`, async (t) => {
      const { world, release } = await newRelease(t, { hasPolicy, ...options });
      world.driver.always('ControllerExpandVolume', { code: 'OUT_OF_RANGE' });
      await release.apply({ size: '90Gi' });
      await release.until('GrowthFailed');
      world.driver.always('ControllerExpandVolume', {});
      await release.apply({ size: '50Gi' });
      await release.untilGrown('50Gi');
      t.deepEqual(await release.db.sizes(), all(3, '50Gi'));
    });
  }
}

test('an edit waits for 15 seconds', async (t) => {
  const { world, release } = await newRelease(t, ONLINE);
  const began = Date.now();
  succeeded(await release.attempt({ size: '2Gi' }));
  await release.untilGrown('2Gi');
  t.true(world.driver.expansions.every(({ startedAt }) => startedAt >= began + 15_000));
});

test('a pod that was crashing before the edit does not wait, even for the update that replaces it', async (t) => {
  const { world, release } = await newRelease(t, { chart: DEPLOYMENT });
  world.behavior.state = (_, [claim]) => (claim.status.capacity.storage === '1Gi' ? 'CrashLooping' : 'Ready');
  await eventually('the crash', () => release.db.readyCount === 0);
  succeeded(await release.attempt({ size: '2Gi', image: 'app:2' }));
  await release.untilGrown('2Gi');
  t.deepEqual(await release.db.sizes(), ['2Gi/2Gi']);
});

test('while the call for the first size is running, the warning and the status say that it stands', async (t) => {
  const { world, release } = await newRelease(t, ONLINE);
  world.driver.always('ControllerExpandVolume', { hang: true });
  await release.apply({ size: '90Gi' });
  await eventually('the calls', () => world.driver.expansions.length === 3);
  const STANDS = /The earlier size of 90Gi stands for claim data-db-\d: a call for it may be running/;
  t.regex(await release.apply({ size: '50Gi' }), STANDS);
  await t.notThrowsAsync(eventually('the status', async () => STANDS.test((await release.until('Growing')).message)));
});

test('a typo in a VolumeSize, or in a claim of an online driver, waits too; resize confirms its own', async (t) => {
  const { world, release, cli } = await newRelease(t, { chart: DEPLOYMENT, ...ONLINE });
  t.regex(
    await release.apply({ size: '1Ti' }),
    /keeps its request of 1Gi[^]*kubectl annotate pvc\/data \S+confirm=1Ti/,
  );
  await release.until('Unconfirmed');
  await release.rollBack();

  const own = await declare(world, { target: { kind: 'Deployment', name: 'db' }, size: '2Ti' });
  t.like(await own.until('Unconfirmed'), { ready: 'False', progress: '0/1', size: '2Ti' });
  t.deepEqual(await release.db.sizes(), ['1Gi/1Gi']);
  succeeded(await cli('resize deployment/db 1Ti --detach --yes'));
  await own.until('Grown');
  t.deepEqual(await release.db.sizes(), ['1Ti/1Ti']);
});

test("Terraform's claim waits, and is told what to put in lifecycle", async (t) => {
  const { world } = await newTenant(t, lab, ONLINE);
  await world.defaultClass();
  const input = JSON.stringify(DEPLOYMENT(world, { size: '1Gi', image: 'app', replicas: 0 })[0]);
  succeeded(await lab.kubectl(['create', '--field-manager=HashiCorp', '-n', world.namespace, '-f', '-'], { input }));
  const own = await declare(world, { target: { kind: 'PersistentVolumeClaim', name: 'data' } });
  const { message } = await own.until('Unconfirmed');
  t.regex(message, /Terraform manages claim data.*lifecycle \{ ignore_changes = \[spec\[0\]\.resources\[0\]\.requests/);
  t.deepEqual(world.driver.expansions, []);
  succeeded(await paste(t, lab, commandIn(message)));
  await own.until('Grown');
});

test('after a resize, the old manifest of the claim still applies', async (t) => {
  const { release, cli } = await newRelease(t, { chart: DEPLOYMENT, ...ONLINE });
  succeeded(await cli('resize pvc/data 2Gi --yes'));
  t.regex(await release.apply(), /keeps its request of 2Gi/);
});

test('a new replica starts, at a size that fits, while an edit is above the quota and after it is reverted', async (t) => {
  const { world, release } = await newRelease(t, ONLINE);
  const metadata = { namespace: world.namespace, name: 'storage' };
  const quota = await world.cluster.create(RESOURCE_QUOTAS, {
    metadata,
    spec: { hard: { 'requests.storage': '10Gi' } },
  });
  await world.until(RESOURCE_QUOTAS, quota, ({ status }) => status?.used);
  await release.apply({ size: '20Gi', replicas: 4 });
  await release.untilUpdated();
  await release.until('QuotaExceeded');
  await release.apply({ size: '1Gi', replicas: 5 });
  await release.untilUpdated();
  t.deepEqual(await release.db.sizes(), all(5, '1Gi'));
});

test("a rebuilt replica starts at its siblings' size, with no label, and after its VolumeSize has gone", async (t) => {
  const { world } = await newTenant(t, lab, ONLINE);
  const db = await LabWorkload.statefulSet(world);
  const own = await declare(world);
  await own.until('Grown');
  await world.cluster.delete(VOLUME_SIZES, own.object.metadata);
  const { metadata } = await db.claim(2);
  await world.cluster.patch(STATEFUL_SETS, db.ref, { spec: { replicas: 2 } });
  await world.cluster.delete(CLAIMS, metadata);
  await eventually('the claim to go', async () => (await db.sizes()).length === 2);
  await world.cluster.patch(STATEFUL_SETS, db.ref, { spec: { replicas: 3 } });
  await db.untilReady(3);
  t.deepEqual([await db.sizes(), world.driver.expansions.length], [GROWN, 3]);
});

test('after a lower size is declared, a new replica starts at the template again', async (t) => {
  const { release } = await newRelease(t, ONLINE);
  await release.apply({ size: '2Gi' });
  await release.untilGrown('2Gi');
  await release.apply({ size: '1Gi', replicas: 4 });
  await release.untilUpdated();
  t.deepEqual(await release.db.sizes(), [...GROWN, '1Gi/1Gi']);
});

test('a set that is orphaned in a rollout, and applied again at the new size, finishes', async (t) => {
  const { world, release, cli } = await newRelease(t);
  let isReplaced = false;
  world.behavior.state = (_, [claim]) => (isReplaced || claim.status.capacity.storage === '1Gi' ? 'Ready' : 'Unready');
  await release.apply({ size: '2Gi' });
  await eventually('one replica to grow', async () => (await release.db.sizes())[2] === '2Gi/2Gi');
  succeeded(await lab.kubectl(['delete', 'statefulset/db', '--cascade=orphan', '-n', world.namespace]));
  t.regex(await release.apply(), /Template data of StatefulSet db has 2Gi/);
  isReplaced = true;
  await release.untilGrown('2Gi');
  succeeded(await cli('wait statefulset/db'));
  t.deepEqual([await release.db.sizes(), release.db.stopped], [GROWN, ['db-2', 'db-1', 'db-0']]);
});

test("another writer's change cancels nothing", async (t) => {
  const { world, release } = await newRelease(t, { holds: false });
  await release.apply({ size: '2Gi' });
  const kubectl = async (...args: string[]) => succeeded(await lab.kubectl([...args, '-n', world.namespace]));
  await kubectl('annotate', 'statefulset/db', 'team=a');
  await kubectl('scale', 'statefulset/db', '--replicas=3');
  await kubectl('set', 'image', 'statefulset/db', 'app=app:2');
  await kubectl('rollout', 'restart', 'statefulset/db');
  t.is((await release.read()).metadata.annotations[WISH], '{"data":"2Gi"}');
});
