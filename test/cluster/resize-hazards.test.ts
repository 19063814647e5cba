// What is particular to `resize` and its plan, and whether the commands that we advise work when they are pasted.
import { eventually } from '../../lab/eventually.ts';
import { succeeded } from '../../lab/program.ts';
import { LabWorkload } from '../../lab/workload.ts';
import {
  CLAIMS,
  DEPLOYMENTS,
  NAMESPACES,
  PODS,
  REPLICA_SETS,
  resource,
  ROLE_BINDINGS,
  STATEFUL_SETS,
} from '../../lib/kube/objects.ts';
import { VOLUME_SIZES } from '../../lib/api/volume-size.ts';
import { growsTo } from '../support/claims.ts';
import { commandIn, newTenant, paste, tenantUser, useInstall } from '../support/commands.ts';
import { test } from '../support/controllers.ts';
import { useLab } from '../support/lab.ts';
import { OWNERS, playOperator } from '../support/operator.ts';
import { downUntilGrown, label, UNTOUCHED, untilDown } from '../support/rollouts.ts';

const lab = useLab({ controllers: true });
useInstall(lab);

const RESIZE = 'resize statefulset/db 2Gi --yes';
const ONLINE = { driver: { advertises: ['ONLINE' as const] } };
const volumeOn = (claimName) => [{ name: 'data', persistentVolumeClaim: { claimName } }];

for (const template of ['data', 'wal']) {
  test(`no pod is evicted that alone keeps its deleted ${template} claim`, async (t) => {
    const { world, cli } = await newTenant(t, lab);
    const db = await LabWorkload.statefulSet(world, { replicas: 2, templates: ['data', 'wal'] });
    await world.cluster.delete(CLAIMS, (await db.claim(0, template)).metadata);

    const { code, stderr } = await cli(`${RESIZE} --template data --timeout 20s`);

    t.is(code, 1);
    t.regex(stderr, new RegExp(`not stop pod db-0: claim ${template}-db-0 has been deleted[^]*Nothing was changed`));
    t.deepEqual([db.stopped, await db.sizes('data')], [[], UNTOUCHED.slice(1)]);
    t.notRegex(succeeded(await cli('explain data-db-0')), /kubectl (delete pod|expand resize)/);
  });
}

test('the plan and an event name the ephemeral volumes that go with a pod', async (t) => {
  const { world, cli } = await newTenant(t, lab);
  const resources = { requests: { storage: '1Gi' } };
  const spec = { accessModes: ['ReadWriteOnce'], storageClassName: world.driverName, resources };
  const volumes = [{ name: 'cache', ephemeral: { volumeClaimTemplate: { spec } } }];
  const db = await LabWorkload.statefulSet(world, { replicas: 1, podSpec: { volumes } });

  const { code, stderr } = await cli(RESIZE);

  t.is(code, 0, stderr);
  t.regex(stderr, /ephemeral volumes of pod db-0 are deleted with it: db-0-cache/);
  const events = await world.eventsOf(await db.claim(0));
  t.regex(events.find(({ reason }) => reason === 'Evicted')?.message ?? '', /are deleted with it: db-0-cache/);
});

test('a later replica that someone raises further during the run keeps that request', async (t) => {
  const { world, cli } = await newTenant(t, lab, { plugin: { expansion: { whenInUse: 'Defer' } } });
  const db = await LabWorkload.statefulSet(world, { replicas: 2 });
  world.driver.next('ControllerExpandVolume', async () => (await world.raise(await db.claim(0), '5Gi'), {}));

  const { code, stderr } = await cli(RESIZE);

  t.is(code, 0, stderr);
  t.deepEqual(await db.sizes(), ['5Gi/5Gi', '2Gi/2Gi']);
});

test('a request that the plan showed is lowered', async (t) => {
  const { world, cli } = await newTenant(t, lab, { plugin: { expansion: { whenInUse: 'Defer' } } });
  const db = await LabWorkload.statefulSet(world, { replicas: 1 });
  await world.raise(await db.claim(0), '20Gi');

  const { code, stdout, stderr } = await cli(RESIZE);

  t.is(code, 0, stderr);
  t.regex(stdout, /lower the request from 20Gi, evict pod db-0/);
  t.deepEqual([await db.sizes(), world.bytesOf(await db.claim(0))], [['2Gi/2Gi'], 2n ** 31n]);
});

test('once the driver has refused the free volume too, its pod is not evicted again', async (t) => {
  const { world, cli } = await newTenant(t, lab, { driver: { advertises: [] } });
  const db = await LabWorkload.statefulSet(world, { replicas: 1 });
  world.driver.always('ControllerExpandVolume', { code: 'FAILED_PRECONDITION', details: 'it has a snapshot' });

  t.regex((await cli(RESIZE)).stderr, /its pod must restart after all/);
  t.regex((await cli(RESIZE)).stderr, /did not grow.*it has a snapshot/);
  await db.untilReady(1);
  const third = await cli(`${RESIZE} --timeout 3s`);

  t.is(third.code, 1);
  t.regex(third.stderr, /it has a snapshot/);
  t.deepEqual(db.stopped, ['db-0']);
});

test('online, a replica with no pod keeps no other from growing, and says why it is unfinished', async (t) => {
  const { world, cli } = await newTenant(t, lab, ONLINE);
  const db = await LabWorkload.statefulSet(world);
  world.behavior.state = ({ metadata }) => (metadata.name === 'db-0' ? 'Unready' : 'Ready');
  await untilDown(world, 'db-0');
  // Under OrderedReady it is not made again.
  await world.remove(PODS, (await db.pod(1))!);

  const { code, stderr } = await cli(`${RESIZE} --ready-timeout 1s --timeout 20s`);

  t.is(code, 1);
  t.regex(stderr, /a pod to use claim data-db-1: its volume has grown/);
  t.deepEqual(await db.sizes(), ['2Gi/2Gi', '2Gi/1Gi', '2Gi/2Gi']);
});

test('an online volume that cannot be described to its driver is refused before any change', async (t) => {
  const { world, cli } = await newTenant(t, lab, ONLINE);
  const claim = await world.claim({ spec: { accessModes: ['ReadWriteOnce', 'ReadOnlyMany'] } });

  t.regex((await cli('resize pvc/data-0 2Gi --yes')).stderr, /cannot be described[^]*Nothing was changed/);
  t.is((await world.read(CLAIMS, claim)).spec?.resources?.requests?.storage, '1Gi');
});

test('a size that the driver cannot take is refused, with the size to use', async (t) => {
  const { world, cli } = await newTenant(t, lab, { plugin: { expansion: { sizeStep: '1Gi' } } });
  const db = await LabWorkload.statefulSet(world, { replicas: 1 });

  const { stderr } = await cli('resize sts/db 15G --yes');

  t.regex(stderr, /takes only multiples of 1Gi, so it would never reach 15G. Use 14Gi.\nNothing was changed/);

  const metadata = { namespace: world.namespace, name: 'db' };
  const spec = { target: { kind: 'StatefulSet', name: 'db' }, size: '15G' };
  const declared = await world.cluster.create(VOLUME_SIZES, { metadata, spec });
  const { status } = await world.until(VOLUME_SIZES, declared, (now) => now.status?.conditions);
  t.like(status.conditions[0], { status: 'False', reason: 'UnsuitableSize' });
  t.regex(status.conditions[0].message, /Use 14Gi/);
  t.deepEqual([db.stopped, await db.sizes()], [[], ['1Gi/1Gi']]);
});

for (const [mode, tenant] of Object.entries({ online: ONLINE, offline: {} })) {
  test(`after ${mode} growth, the next server-side apply needs no force`, async (t) => {
    const { world, cli } = await newTenant(t, lab, tenant);
    const db = await LabWorkload.statefulSet(world, { replicas: 1 });
    const apply = (storage) => {
      const metadata = {
        name: 'data-db-0',
        namespace: world.namespace,
        annotations: { 'csi-expander.dev/when-in-use': 'Defer' },
      };
      const claim = { apiVersion: 'v1', kind: CLAIMS.kind, metadata, spec: { resources: { requests: { storage } } } };
      return lab.kubectl(['apply', '--server-side', '--field-manager=helm', '-f', '-'], {
        input: JSON.stringify(claim),
      });
    };
    succeeded(await apply('1Gi'));
    succeeded(await cli(RESIZE));

    const { code, stderr } = await apply('3Gi');

    t.is(code, 0, stderr);
    t.regex((await db.sizes())[0]!, /^3Gi/);
  });
}

/** The kubeconfig of a user who may read and approve, but neither create nor delete a pod. */
async function approver({ cluster, namespace }) {
  const [metadata, apiGroup] = [{ namespace, name: 'approver' }, 'rbac.authorization.k8s.io'];
  const rules = [
    { apiGroups: ['*'], resources: ['*'], verbs: ['get', 'list'] },
    { apiGroups: [''], resources: ['persistentvolumeclaims'], verbs: ['patch'] },
    { apiGroups: [''], resources: ['pods/eviction'], verbs: ['create'] },
    { apiGroups: ['csi-expander.dev'], resources: ['volumesizes'], verbs: ['create', 'patch', 'delete'] },
  ];
  await cluster.create(resource(`${apiGroup}/v1`, 'Role'), { metadata, rules });
  const roleRef = { apiGroup, kind: 'Role', name: 'approver' };
  await cluster.create(ROLE_BINDINGS, { metadata, roleRef, subjects: [{ kind: 'User', name: namespace }] });
  const kubeconfig = await lab.kubeconfigForUser(namespace);
  await eventually('the binding to take effect', () => lab.connect(kubeconfig).list(PODS, { namespace }));
  return kubeconfig;
}

test('a crashed pod is rescued past its budget, for a user who may neither create nor delete pods', async (t) => {
  const { world, cli } = await newTenant(t, lab);
  const db = await LabWorkload.statefulSet(world, { replicas: 1 });
  await downUntilGrown(world, db, ['db-0'], 'CrashLooping');
  await db.budget({ minAvailable: 1 });

  const result = JSON.parse(succeeded(await cli(`${RESIZE} -o json`, { kubeconfig: await approver(world) })));

  t.deepEqual(result.application, { workloads: ['statefulset/db'], leader: '<none>' });
  t.deepEqual(result.steps[0].cautions, ['OnlyReplica', 'Rescue']);
  t.deepEqual([db.stopped, await db.sizes()], [['db-0'], ['2Gi/2Gi']]);
});

test("the plan is for the crashed pod of a Deployment's stuck update, and the other stops too", async (t) => {
  const { world, cli } = await newTenant(t, lab);
  const app = await LabWorkload.deployment(world);
  const [old] = await world.cluster.list(PODS, { namespace: world.namespace });
  world.behavior.state = (_, [claim]) => (claim?.status?.capacity?.storage === '1Gi' ? 'CrashLooping' : 'Ready');
  await untilDown(world, old.metadata.name);
  // No node fits the new pod, so it never runs.
  const template = { spec: { nodeSelector: { full: 'no' } } };
  await world.cluster.patch(DEPLOYMENTS, app.ref, { spec: { template } });
  await eventually('a second pod', async () => (await world.cluster.list(PODS, app.ref)).length === 2);

  const { steps } = JSON.parse(succeeded(await cli('resize deployment/db 2Gi --dry-run -o json')));

  t.like(steps, [{ pod: old.metadata.name }]);
  t.true(steps[0].cautions.includes('OthersStop'));
});

for (const [cause, prepare, says] of [
  [
    'its successor would be refused',
    async ({ cluster, namespace }) => {
      const labels = { 'pod-security.kubernetes.io/enforce': 'restricted' };
      await cluster.patch(NAMESPACES, { name: namespace }, { metadata: { labels } });
    },
    /violates PodSecurity/,
  ],
  [
    'its StatefulSet is being deleted',
    async ({ cluster }, { ref }) => {
      await cluster.patch(STATEFUL_SETS, ref, { metadata: { finalizers: ['example.com/keep'] } });
      await cluster.delete(STATEFUL_SETS, ref);
    },
    /statefulset\/db is being deleted/,
  ],
] as const) {
  test(`an editor's plan fails for a pod when ${cause}`, async (t) => {
    const { world, cli } = await newTenant(t, lab);
    const db = await LabWorkload.statefulSet(world, { replicas: 1 });
    await prepare(world, db);

    const { code, stderr } = await cli(RESIZE, { kubeconfig: await tenantUser(lab, world) });

    t.is(code, 1);
    t.regex(stderr, says);
    t.regex(stderr, /Nothing was changed/);
    t.deepEqual([db.stopped, await db.sizes()], [[], ['1Gi/1Gi']]);
  });
}

test('a budget that never lets the leader go is in the plan', async (t) => {
  const { world, cli } = await newTenant(t, lab);
  await LabWorkload.statefulSet(world, { replicas: 2 });
  await label(world, 'db-1', { 'spilo-role': 'master' });
  await new LabWorkload(world, 'leader', { 'spilo-role': 'master' }).budget({ minAvailable: 1 });

  const { application, steps, warnings } = JSON.parse(succeeded(await cli(`${RESIZE} --dry-run -o json`)));

  t.is(application.leader, 'db-1');
  t.like(steps, [{ pod: 'db-0' }, { pod: 'db-1' }]);
  t.regex(warnings.join(), /Pod db-1 is the leader, and a PodDisruptionBudget forbids its eviction/);
});

async function replicaSet(world) {
  const labels = { app: 'db' };
  const db = new LabWorkload(world, 'db');
  await world.claim({ name: 'db-data', labels });
  const spec = { containers: [{ name: 'app', image: 'app' }], volumes: volumeOn('db-data') };
  await world.cluster.create(REPLICA_SETS, {
    metadata: db.ref,
    spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec } },
  });
  await db.untilReady(1);
  return db;
}

async function setWithNoTemplate(world) {
  await world.claim({ name: 'db-data', labels: { app: 'db' } });
  return LabWorkload.statefulSet(world, { replicas: 1, templates: [], podSpec: { volumes: volumeOn('db-data') } });
}

async function denialOf(t, world, name) {
  const claim = { metadata: { namespace: world.namespace, name } };
  return { claim, denial: (await t.throwsAsync(world.raise(claim, '2Gi'), { message: /denied/ })).message };
}

for (const [owner, name, make] of [
  ['a StatefulSet', 'data-db-0', (world) => LabWorkload.statefulSet(world, { replicas: 1 })],
  [
    'a StatefulSet with two templates',
    'wal-db-0',
    (world) => LabWorkload.statefulSet(world, { replicas: 1, templates: ['data', 'wal'] }),
  ],
  ['a StatefulSet with no template', 'db-data', setWithNoTemplate],
  ['a Deployment', 'db-data', (world) => LabWorkload.deployment(world)],
  ['a ReplicaSet', 'db-data', replicaSet],
  ["Kruise's StatefulSet", 'data-db-0', (world, t) => playOperator(t, world, OWNERS.kruise)],
  ['CloudNativePG', 'data-db-0', (world, t) => playOperator(t, world, OWNERS.cnpg)],
  ['another operator', 'data-db-0', (world, t) => playOperator(t, world, OWNERS.other)],
] as const) {
  test(`the command in the denial grows the claim of ${owner}`, async (t) => {
    const { world } = await newTenant(t, lab);
    const db = await make(world, t);
    const { claim, denial } = await denialOf(t, world, name);

    const { code, stderr } = await paste(t, lab, commandIn(denial));

    t.is(code, 0, stderr);
    t.is((await world.read(CLAIMS, claim)).status?.capacity?.storage, '2Gi');
    t.is(db.stopped.length, 1);
  });
}

test('a StatefulSet with no template can be named, if its pod names one claim', async (t) => {
  const { world, cli } = await newTenant(t, lab);
  const db = await setWithNoTemplate(world);
  succeeded(await cli(RESIZE));
  t.deepEqual([db.stopped, await db.sizes()], [['db-0'], ['2Gi/2Gi']]);
});

test('the command in the denial frees the claim of a bare pod, which can then grow', async (t) => {
  const { world } = await newTenant(t, lab);
  const stored = await world.claim();
  await world.pod({ claims: [stored] });
  const { claim, denial } = await denialOf(t, world, 'data-0');

  succeeded(await paste(t, lab, commandIn(denial)));

  await eventually('the raise to be admitted', () => world.raise(claim, '2Gi'));
  t.true(await eventually('the volume to grow', () => world.bytesOf(stored) === 2n ** 31n));
});

for (const [operator, owner, restart] of [
  ['Strimzi', OWNERS.strimzi, /^kubectl annotate pod db-0 strimzi.io\/manual-rolling-update=true -n /],
  ['KubeVirt', OWNERS.kubevirt, /^virtctl restart db -n /],
] as const) {
  test(`a pod of ${operator} is never evicted, and the restart that we name grows its claim`, async (t) => {
    const { world } = await newTenant(t, lab);
    const db = await playOperator(t, world, owner);
    const { claim, denial } = await denialOf(t, world, 'data-db-0');

    const { code, stderr } = await paste(t, lab, commandIn(denial));

    t.is(code, 1);
    t.regex(commandIn(stderr), restart);
    t.deepEqual([db.stopped, await db.sizes()], [[], ['2Gi/1Gi']]);
    // What each of these operators does on that command.
    await world.cluster.delete(PODS, (await db.pod(0))!.metadata);
    await growsTo(world, claim, '2Gi');
  });
}
