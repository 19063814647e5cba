// The rows of the table of operators, each on a stand-in that does what the row's sources do.
import pLimit from 'p-limit';
import { LabWorkload } from '../../lab/workload.ts';
import { eventually } from '../../lab/eventually.ts';
import { actLikeCloud } from '../../lab/cloud.ts';
import { runCli } from '../../lab/cli.ts';
import { succeeded } from '../../lab/program.ts';
import { WHEN_IN_USE_ANNOTATION } from '../../lib/api/names.ts';
import { OPERATOR_PROFILES } from '../../lib/api/operator-profile.ts';
import { VOLUME_SIZES } from '../../lib/api/volume-size.ts';
import { KEEPS_TEMPLATES } from '../../lib/cli/mutating-policies.ts';
import { CLAIMS, NAMESPACES, PODS, resource, ROLE_BINDINGS, STATEFUL_SETS } from '../../lib/kube/objects.ts';
import { sleep } from '../../lib/util/sleep.ts';
import { KNOWN_OPERATORS } from '../../lib/volume/operator/known-operators.ts';
import { sizesOf } from '../../lib/volume/progress.ts';
import { commandIn, newTenant, useInstall } from '../support/commands.ts';
import { test } from '../support/controllers.ts';
import {
  ageEdits,
  bindPolicy,
  installMutatingPolicy,
  noteMissingPolicy,
  policyModes,
  servesPolicy,
} from '../support/edits.ts';
import { useLab } from '../support/lab.ts';
import { allowEdits, WISH } from '../support/releases.ts';
import { declare, edit, label, operationsIn } from '../support/rollouts.ts';
import { STAND_INS, startOperator } from '../support/stand-in-operators.ts';
import { GENERATIONS, startStandIn } from '../support/stand-in-resizer.ts';

const lab = useLab({ controllers: true });
if (servesPolicy)
  test.serial.before('install the policy for claims', async () => {
    await installMutatingPolicy(lab);
    // With the one for templates, the uninstall below would go ahead, and take the webhooks from every story.
    succeeded(await lab.kubectl(['delete', 'mutatingadmissionpolicybinding', KEEPS_TEMPLATES]));
  });
noteMissingPolicy();
const install = useInstall(lab);

const ROLE = 'csi-expander-operator-restarts';
const ROLL = 'strimzi.io/manual-rolling-update';
const BUDGETS = resource('policy/v1', 'PodDisruptionBudget');
const BY_LABEL = { kind: 'PersistentVolumeClaim', selector: { matchLabels: { app: 'db' } } };
const GUARD_ONLY = { endpoints: undefined, expansion: { mode: 'Offline' } };
const ONLINE = { advertises: ['ONLINE'] };

/** With TEST_ALL every story runs, a few at a time. Otherwise the `usual` ones run, all at once. */
const ALL = Boolean(process.env.TEST_ALL);
const limit = pLimit(ALL ? 5 : Infinity);
function story(title, body, { usual = true } = {}) {
  if (ALL || usual) test(title, (t) => limit(body, t));
}

// Each test that needs the opt-in right binds it in its own namespace.
test.serial.before('add the role for restarts', async () => {
  await lab.apply('operator-restarts/rbac.yaml');
  await lab.kubectl(['delete', 'clusterrolebinding', ROLE]);
});

function allowAsking({ cluster, namespace }) {
  return cluster.create(ROLE_BINDINGS, {
    metadata: { namespace, name: ROLE },
    roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: ROLE },
    subjects: [{ kind: 'ServiceAccount', namespace: 'csi-expander', name: 'csi-expander' }],
  });
}

async function under(t, model, { replicas = 1, edits = true, asks = false, ...options } = {}) {
  const tenant = await newTenant(t, lab, options);
  const { world } = tenant;
  if (edits) await allowEdits(world);
  if (asks) await allowAsking(world);
  const operator = await startOperator(t, lab, world, STAND_INS[model] ?? model, replicas);
  const untilGrown = async (size) => {
    await eventually(`the claims to have ${size}`, () => {
      const sizes = operator.claims().map(({ status }) => status.capacity?.storage);
      if (sizes.length < operator.ordinals.length || sizes.some((each) => each !== size)) throw new Error(sizes.join());
      return true;
    });
    await operator.db.untilReady(operator.ordinals.length);
  };
  return { ...tenant, operator, db: operator.db, untilGrown };
}

test('every row has a stand-in, here or beside the hazards of resize', (t) => {
  const without = Object.keys(KNOWN_OPERATORS).filter((name) => !(name in STAND_INS));
  t.deepEqual(without, ['kubevirt', 'kubevirt-hotplug']);
});

const ORPHANING = /^(eck|zalando|percona-(xtradb|mongodb)|rabbitmq|victoria|mariadb|opensearch|cassandra|tidb-v1)/;

for (const name of Object.keys(STAND_INS).filter((each) => !each.startsWith('clickhouse'))) {
  story(
    `${name}: a raise in its resource grows the volume, with one restart`,
    async (t) => {
      const asks = KNOWN_OPERATORS[name].restart === 'Annotate';
      const { world, operator, db, untilGrown } = await under(t, name, { asks });

      operator.size = '2Gi';

      await untilGrown('2Gi');
      await operator.nextRound();
      t.deepEqual([db.stopped.length, operator.errors, world.driver.expansionsInUse], [1, [], []]);
      t.deepEqual(operator.deletions, ORPHANING.test(name) ? ['Orphan'] : []);
      t.deepEqual(operator.restarted, asks ? ['db-0'] : []);
    },
    { usual: name === 'rabbitmq' },
  );
}

for (const name of ['clickhouse', 'clickhouse-keeper']) {
  story(
    `${name}: its own restart is the only one, and its template never lags`,
    async (t) => {
      const { world, operator, db, untilGrown } = await under(t, name);

      operator.size = '2Gi';

      await untilGrown('2Gi');
      t.deepEqual([db.stopped, operator.errors, await operator.stored()], [['db-0'], [422], operator.bytes]);
      t.deepEqual(await operationsIn(world), []);
    },
    { usual: name === 'clickhouse' },
  );
}

for (const [name, leader, order] of [
  ['mariadb', { 'k8s.mariadb.com/role': 'primary' }, ['db-2', 'db-1', 'db-0']],
  // It has no StatefulSet, so each claim has a VolumeSize of its own.
  ['cloudnativepg', { 'cnpg.io/instanceRole': 'primary' }, ['db-1', 'db-0']],
] as const)
  story(
    `${name}: the replicas restart from the highest down, and the leader last, though its claim is raised first`,
    async (t) => {
      const reconcile = async (it) => {
        for (const claim of it.claims().filter((each) => sizesOf(each).request < it.bytes)) {
          await it.raise([claim]);
          await sleep(2000);
        }
        return STAND_INS[name].reconcile(it);
      };
      const model = { ...STAND_INS[name], reconcile };
      const { world, operator, db, untilGrown } = await under(t, model, { replicas: order.length });
      await label(world, 'db-0', leader);

      operator.size = '2Gi';

      await untilGrown('2Gi');
      t.deepEqual([db.stopped, db.fewestReady], [order, order.length - 1]);
    },
    { usual: name === 'cloudnativepg' },
  );

for (const name of ['rabbitmq', 'opensearch', 'zalando']) {
  story(
    `${name}: without edits its raise is still accepted, though a person's is not`,
    async (t) => {
      const { world, operator, db } = await under(t, name, { edits: false });
      await t.throwsAsync(world.raise(await db.claim(0), '3Gi'), { message: /denied the request/ });

      operator.size = '2Gi';

      await eventually('the StatefulSet to be back', async () => (await operator.stored()) === operator.bytes);
      t.deepEqual([await db.sizes(), db.stopped, operator.errors], [['2Gi/1Gi'], [], []]);
    },
    { usual: name === 'opensearch' },
  );
}

story(
  'without edits, the denial stays for an operator that it does not harm',
  async (t) => {
    const { operator, db } = await under(t, 'eck', { edits: false });
    operator.size = '2Gi';
    await operator.nextRound();
    t.deepEqual([await db.sizes(), operator.errors[0], operator.deletions], [['1Gi/1Gi'], 403, []]);
  },
  { usual: false },
);

for (const name of ['strimzi', 'mariadb']) {
  story(
    `${name}: beside the driver's own resizer its request is kept until the volume is free`,
    async (t) => {
      const asks = name === 'strimzi';
      const { world, operator, db, untilGrown } = await under(t, name, { asks, plugin: GUARD_ONLY });
      actLikeCloud(world.driver, { lingers: 0, hiccups: 0 });
      startStandIn(t, world, GENERATIONS['up to 1.11']);

      operator.size = '2Gi';

      await untilGrown('2Gi');
      t.deepEqual([db.stopped, operator.restarted, operator.errors], [['db-0'], asks ? ['db-0'] : [], []]);
      t.is(world.driver.expansions.length, 1);
    },
    { usual: false },
  );
}

for (const name of ['strimzi', 'crunchy', 'percona-postgresql', 'cloudnativepg']) {
  story(
    `${name}: its smaller size is absorbed, and a new replica starts at its sibling's`,
    async (t) => {
      const { world, operator, db, untilGrown } = await under(t, name, { asks: true, edits: false });
      await declare(world, { target: BY_LABEL });
      await untilGrown('2Gi');

      operator.ordinals.push(1);

      await untilGrown('2Gi');
      await operator.nextRound();
      t.deepEqual([await db.sizes(), operator.errors], [['2Gi/2Gi', '2Gi/2Gi'], []]);
      t.deepEqual([db.stopped.length, world.driver.expansions.length], [1, 1]);
    },
    { usual: name === 'strimzi' },
  );
}

for (const [name, size] of [
  ['rabbitmq', '3Gi'],
  ['opensearch', '2Gi'],
]) {
  story(
    `${name}: a later raise to ${size} is accepted after growth to 3Gi`,
    async (t) => {
      const { world, operator, db, untilGrown } = await under(t, name, { driver: ONLINE });
      await declare(world, { size: '3Gi' });
      await untilGrown('3Gi');

      operator.size = size;

      await operator.nextRound();
      await eventually('the StatefulSet to be there', () => operator.stored());
      t.deepEqual([await db.sizes(), db.stopped, operator.errors], [['3Gi/3Gi'], [], []]);
    },
    { usual: false },
  );
}

story('prometheus: its lagging template stops an uninstall, until sync-template has stored its own size', async (t) => {
  const { world, operator, db, cli, untilGrown } = await under(t, 'prometheus', { driver: ONLINE });
  operator.size = '2Gi';
  await world.until(STATEFUL_SETS, { metadata: db.ref }, ({ metadata }) => metadata.annotations);
  await declare(world, { size: '3Gi' });
  await untilGrown('3Gi');

  const { code, stderr } = await runCli(['prepare-uninstall', '--ignore-lagging-templates'], {
    kubeconfig: lab.kubeconfig,
  });
  t.is(code, 1);
  t.true(stderr.includes(`Store that with: kubectl expand sync-template statefulset/db -n ${world.namespace}`), stderr);

  succeeded(await cli('sync-template db'));
  await operator.nextRound();
  t.deepEqual([await operator.stored(), operator.deletions, operator.errors], [operator.bytes, [], []]);
  t.deepEqual(db.stopped, []);
});

story(
  'prometheus: without edits its raise is denied, stops no pod, and is carried out once they are allowed',
  async (t) => {
    const { world, operator, db, untilGrown } = await under(t, 'prometheus', { edits: false, driver: ONLINE });
    operator.size = '2Gi';
    await operator.nextRound();
    t.deepEqual([operator.errors[0], operator.deletions], [403, []]);
    await t.throwsAsync(operator.updateTemplate(), { message: /kubectl label namespace .*edits=enabled/ });

    await allowEdits(world);

    await untilGrown('2Gi');
    t.deepEqual([db.stopped, operator.deletions], [[], []]);
  },
);

story(
  'prometheus: only its own return to the old size takes a raise back',
  async (t) => {
    const { world, operator, db, cli } = await under(t, 'prometheus');
    const untilWanted = (wanted) =>
      world.until(STATEFUL_SETS, { metadata: db.ref }, ({ metadata }) => metadata.annotations?.[WISH] === wanted);
    operator.size = '2Gi';
    await untilWanted('{"data":"2Gi"}');

    t.regex((await cli('cancel statefulset/db')).stderr, /put the old size back there/);
    const touched = await world.cluster.patch(STATEFUL_SETS, db.ref, { spec: { minReadySeconds: 1 } });
    t.is(touched.metadata.annotations[WISH], '{"data":"2Gi"}');

    operator.size = '1Gi';
    await operator.nextRound();
    await operator.updateTemplate();
    await untilWanted(undefined);
    t.deepEqual([await db.sizes(), operator.errors, operator.deletions], [['1Gi/1Gi'], [], []]);
  },
  { usual: false },
);

story(
  'percona-xtradb: a VolumeSize waits, until a profile says that the operator has been mended',
  async (t) => {
    const mended = { ...STAND_INS['percona-xtradb'], labels: { mended: 'soon' } };
    const { world, operator, db, cli } = await under(t, mended, { driver: ONLINE });
    const volumeSize = await declare(world);

    t.regex((await volumeSize.until('OperatorWouldBreak')).message, /Raise the size to 2Gi in that resource/);
    t.regex((await cli('resize statefulset/db 2Gi --yes')).stderr, /fails on a claim that is larger/);
    t.deepEqual([await db.sizes(), operator.errors], [['1Gi/1Gi'], []]);

    await lab.admin.create(OPERATOR_PROFILES, { metadata: { name: 'mended' }, spec: { labels: ['mended=soon'] } });
    await volumeSize.until('Grown');
  },
  { usual: false },
);

for (const [name, plugin] of Object.entries({ 'percona-xtradb': undefined, 'tidb-v2': GUARD_ONLY }))
  for (const [how, hasPolicy] of policyModes(1))
    story(
      `${name}: a person's edit waits, until the operator asks for the same size, ${how}`,
      async (t) => {
        const { world, operator, db, untilGrown } = await under(t, name, plugin && { plugin });
        if (plugin) startStandIn(t, world, GENERATIONS['up to 1.11']);
        if (hasPolicy) await bindPolicy(world);
        const { metadata } = await db.claim(0);
        await world.cluster.patch(CLAIMS, metadata, {
          metadata: { annotations: { [WHEN_IN_USE_ANNOTATION]: 'Restart' } },
        });
        await world.raise({ metadata }, '2Gi');
        await ageEdits(world);
        await eventually('the edit to wait for the operator', async () => {
          const [volumeSize] = await world.cluster.list(VOLUME_SIZES, { namespace: world.namespace });
          return volumeSize?.status?.conditions?.[0].reason === 'OperatorWouldBreak';
        });

        operator.size = '2Gi';

        await untilGrown('2Gi');
        t.deepEqual([db.stopped, operator.errors, world.driver.expansionsInUse], [['db-0'], [], []]);
      },
      { usual: !plugin },
    );

story("cloudnativepg: the primary waits for the operator's switchover, and then goes", async (t) => {
  const { world, db, untilGrown } = await under(t, 'cloudnativepg', { replicas: 2 });
  const role = (value) => ({ 'cnpg.io/instanceRole': value });
  await label(world, 'db-1', role('primary'));
  const spec = { minAvailable: 1, selector: { matchLabels: role('primary') } };
  await world.cluster.create(BUDGETS, { metadata: db.ref, spec });

  const { message } = await (await declare(world, { target: BY_LABEL })).until('LeaderProtected');

  t.is(commandIn(message), `kubectl cnpg promote db db-0 -n ${world.namespace}`);
  t.deepEqual(db.stopped, ['db-0']);
  await label(world, 'db-0', role('primary'));
  await label(world, 'db-1', role('replica'));
  await untilGrown('2Gi');
  t.deepEqual([db.stopped, db.fewestReady], [['db-0', 'db-1'], 1]);
});

story('strimzi: the right to ask is opt-in and confined, and a request can be withdrawn', async (t) => {
  const deaf = { ...STAND_INS.strimzi, reconcile: (it) => it.keepPods() };
  const { world, db } = await under(t, deaf, { edits: false });
  const ours = lab.connect(await lab.kubeconfigForAccount('csi-expander'));
  const annotate = (annotations, name = 'db-0') =>
    ours.patch(PODS, { ...db.ref, name }, { metadata: { annotations } }, { dryRun: true });
  const refusal = { message: /may not change a pod's annotations/ };

  await t.throwsAsync(annotate({ [ROLL]: 'true' }), refusal);
  const volumeSize = await declare(world, { target: BY_LABEL });
  const { message } = await volumeSize.until('OperatorRestart');
  t.is(commandIn(message), `kubectl annotate pod db-0 ${ROLL}=true -n ${world.namespace}`);

  await allowAsking(world);
  await volumeSize.until('RestartRequested');
  t.is((await db.pod(0)).metadata.annotations[ROLL], 'true');
  await t.throwsAsync(annotate({ other: 'true' }), refusal);
  await t.throwsAsync(annotate({ [ROLL]: 'false', other: 'true' }), refusal);
  await world.pod({ name: 'no-claim' });
  await t.throwsAsync(annotate({ [ROLL]: 'true' }, 'no-claim'), refusal);

  await world.cluster.delete(VOLUME_SIZES, volumeSize.object.metadata);
  await world.until(PODS, await db.pod(0), ({ metadata }) => !(ROLL in metadata.annotations));
  t.deepEqual(db.stopped, []);

  const labels = { 'csi-expander.dev/hold': null };
  await world.cluster.patch(NAMESPACES, { name: world.namespace }, { metadata: { labels } });
  const refused = () => annotate({ [ROLL]: 'true' }).then(() => undefined, String);
  t.regex(await eventually('the policy to see the namespace', refused), refusal.message);
});

story("an unknown operator is left alone, until an administrator's profile describes it", async (t) => {
  const { world, operator, db, untilGrown } = await under(t, { ...STAND_INS.minio, group: 'store.example.com' });
  operator.size = '2Gi';
  await operator.nextRound();
  t.deepEqual([await db.sizes(), operator.errors[0]], [['1Gi/1Gi'], 403]);
  await t.throwsAsync(operator.updateTemplate(), { message: /updates to statefulset spec .* are forbidden/ });

  const spec = { owners: [{ group: 'store.example.com' }], onRaise: ['RaisesClaims'] };
  await lab.admin.create(OPERATOR_PROFILES, { metadata: { name: 'store' }, spec });

  await untilGrown('2Gi');
  t.deepEqual([db.stopped, world.driver.expansionsInUse], [['db-0'], []]);
});

test('a profile that could not be followed is refused', async (t) => {
  for (const spec of [{ restart: 'Annotate' }, { onRaise: ['Deletes'] }, { leaderLabels: ['role'] }]) {
    const created = lab.admin.create(OPERATOR_PROFILES, { metadata: { name: 'bad' }, spec }, { dryRun: true });
    await t.throwsAsync(created, { message: /is invalid/ });
  }
});

// A hook, because it takes the install away from every other test.
test.after('while we are down, Prometheus meets no 422, and no write of ClickHouse depends on us', async (t) => {
  const { world } = await newTenant(t, lab);
  await allowEdits(world);
  const codes = {};
  const [prometheus, clickhouse, keeper] = await Promise.all(
    ['monitoring.coreos.com', 'clickhouse.altinity.com', 'clickhouse-keeper.altinity.com'].map(async (group, at) => {
      const db = await LabWorkload.statefulSet(world, { name: `db${at}`, replicas: 1 });
      const owner = { apiVersion: `${group}/v1`, kind: 'Database', name: 'db', uid: group, controller: true };
      await world.cluster.patch(STATEFUL_SETS, db.ref, { metadata: { ownerReferences: [owner] } });
      return db;
    }),
  );
  await install.run.kill();

  for (const [name, write] of Object.entries({
    'a template of Prometheus': () => edit(world, prometheus, '2Gi'),
    'a template of ClickHouse': () => edit(world, clickhouse, '2Gi'),
    'a template of Keeper': () => edit(world, keeper, '2Gi'),
    'a claim of ClickHouse': async () => world.raise(await clickhouse.claim(0), '2Gi'),
    'another update': () => world.cluster.patch(STATEFUL_SETS, clickhouse.ref, { spec: { minReadySeconds: 1 } }),
  }))
    codes[name] = await write().then(
      () => 200,
      ({ code }) => code,
    );

  t.deepEqual(codes, {
    'a template of Prometheus': 500,
    // As without csi-expander.
    'a template of ClickHouse': 422,
    'a template of Keeper': 422,
    'a claim of ClickHouse': 200,
    'another update': 200,
  });
});
