// Which pod may stop: applications, slots, rescues and successors. `run` works beside the real controllers.
import { eventually } from '../../lab/eventually.ts';
import { NODE_NAME } from '../../lab/node/context.ts';
import { isReady } from '../../lab/node/pod-status.ts';
import { APP, LabWorkload } from '../../lab/workload.ts';
import { VOLUME_SIZES } from '../../lib/api/volume-size.ts';
import { CLAIMS, DEPLOYMENTS, NAMESPACES, NODES, PODS, RESOURCE_QUOTAS } from '../../lib/kube/objects.ts';
import { STATEFUL_SETS, VOLUMES } from '../../lib/kube/objects.ts';
import { sizesOf } from '../../lib/volume/progress.ts';
import { barrier, newTenant, useInstall } from '../support/commands.ts';
import { test } from '../support/controllers.ts';
import { useLab } from '../support/lab.ts';
import { allowEdits } from '../support/releases.ts';
import { CLOSED, declare, downUntilGrown, edit, GROWN, label, operationsIn, untilDown } from '../support/rollouts.ts';

const lab = useLab({ controllers: true });
useInstall(lab);

const RELEASE = { 'app.kubernetes.io/instance': 'shop' };
const PARALLEL = { podManagementPolicy: 'Parallel' };
const ALL = ['db-0', 'db-1', 'db-2'];
const ANNOTATED = { spec: { template: { metadata: { annotations: { checksum: 'new' } } } } };

const declareFor = (world, name, spec = {}) => declare(world, { target: { kind: 'StatefulSet', name }, ...spec }, name);
const single = (world, options = {}) => LabWorkload.statefulSet(world, { replicas: 1, ...options });
const endings = async (world) =>
  (await operationsIn(world)).filter(({ status }) => status.evictionTime).map(({ status }) => status.reason);
const untilGrown = (workload, count) =>
  eventually(
    'the claims to grow',
    async () => (await workload.sizes()).filter((sizes) => sizes === '2Gi/2Gi').length === count,
  );

test.serial('a pod whose only node is cordoned stays until it could come back', async (t) => {
  const { world } = await newTenant(t, lab);
  const db = await single(world);
  const cordon = (unschedulable) => world.cluster.patch(NODES, { name: NODE_NAME }, { spec: { unschedulable } });
  await cordon(true);
  t.teardown(() => cordon(false));

  const size = await declare(world);
  await size.until('NodeCordoned');
  t.deepEqual(db.stopped, []);

  await cordon(false);
  await size.until('Grown');
  t.deepEqual(db.stopped, ['db-0']);
});

test.serial('a pod that is down with its node stays, since nothing could stop it', async (t) => {
  const { world } = await newTenant(t, lab);
  const db = await single(world);
  const report = (status) =>
    world.cluster.patch(
      NODES,
      { name: NODE_NAME },
      { status: { conditions: [{ type: 'Ready', status }] } },
      { subresource: 'status' },
    );
  await Promise.all([report('Unknown'), downUntilGrown(world, db, ['db-0'])]);
  t.teardown(() => report('True'));

  const size = await declare(world);
  await size.until('NodeNotReady');
  t.deepEqual(db.stopped, []);

  await report('True');
  await size.until('Grown');
});

test('one edit of a release restarts one pod at a time, the primary last, beside a web server that is down', async (t) => {
  const { world } = await newTenant(t, lab);
  await allowEdits(world);
  const part = (name, replicas, more = {}) =>
    LabWorkload.statefulSet(world, {
      name,
      replicas,
      labels: { ...RELEASE, 'app.kubernetes.io/component': name },
      ...more,
    });
  const [primary, read] = await Promise.all([
    part('primary', 1),
    part('read', 2),
    part('web', 1, { podSpec: { containers: [{ ...APP, image: 'web' }] } }),
  ]);
  world.behavior.state = ({ metadata }) => (metadata.name === 'web-0' ? 'LongUnready' : 'Ready');
  await untilDown(world, 'web-0');
  const all = new LabWorkload(world, 'all', RELEASE);

  await edit(world, primary, '2Gi');
  const ref = { metadata: { namespace: world.namespace, name: 'statefulset-primary' } };
  // Which of the two waits it shows depends on how long ago the web server was created.
  await world.until(VOLUME_SIZES, ref, ({ status }) => status?.states?.EditPending ?? status?.states?.LeaderLast);
  await edit(world, read, '2Gi');

  const { status } = await world.until(VOLUME_SIZES, ref, (now) => now.status?.conditions?.[0]?.reason === 'Grown');
  t.deepEqual([all.stopped, all.fewestReady], [['read-1', 'read-0', 'primary-0'], 2]);
  t.deepEqual(status?.application, {
    workloads: ['statefulset/primary', 'statefulset/read', 'statefulset/web'],
    leader: 'primary-0',
  });
});

test('the first failure stops every StatefulSet of one owner', async (t) => {
  const { world } = await newTenant(t, lab);
  const names = ['a', 'b', 'c'];
  const { metadata } = await world.cluster.get(NAMESPACES, { name: world.namespace });
  const ownerReferences = [
    { apiVersion: 'v1', kind: 'Namespace', name: metadata.name, uid: metadata.uid, controller: true },
  ];
  const sets = await Promise.all(names.map((name) => single(world, { name })));
  for (const { ref } of sets) await world.cluster.patch(STATEFUL_SETS, ref, { metadata: { ownerReferences } });
  world.driver.always('ControllerExpandVolume', { code: 'OUT_OF_RANGE', details: 'too large' });

  const sizes = await Promise.all(names.map((name) => declareFor(world, name)));

  for (const size of sizes) await size.until('GrowthFailed');
  t.is(sets.flatMap(({ stopped }) => stopped).length, 1);
});

test('a driver has at most maxRestarts pods down, and one that has crashed passes the line', async (t) => {
  const { world } = await newTenant(t, lab, { plugin: { expansion: { maxRestarts: 2 } } });
  const names = ['a', 'b', 'c', 'd', 'e', 'f'];
  await Promise.all(
    [...names, 'crashed'].map((name) => single(world, { name, labels: { tier: name === 'crashed' ? name : 'db' } })),
  );
  const [healthy, all] = [new LabWorkload(world, 'db', { tier: 'db' }), new LabWorkload(world, 'all', {})];
  await downUntilGrown(world, all, ['crashed-0'], 'CrashLooping');
  const calls = barrier();
  world.driver.always('ControllerExpandVolume', calls);
  const untilInLine = (count) =>
    eventually(`${count} operations to wait for a slot`, async () => {
      const waiting = (await operationsIn(world)).filter(({ status }) => status.reason === 'DriverBusy');
      return waiting.length === count && world.driver.expansions.length === 2;
    });

  const sizes = await Promise.all(names.map((name) => declareFor(world, name)));
  await untilInLine(4);
  sizes.push(await declareFor(world, 'crashed'));
  await untilInLine(5);
  t.deepEqual([all.stopped.length, healthy.fewestReady], [2, 4]);
  calls.open();

  for (const size of sizes) await size.until('Grown');
  t.is(all.stopped.length, 7);
  t.true(all.stopped.slice(2, 4).includes('crashed-0'), all.stopped.join());
  t.deepEqual(world.driver.expansionsInUse, []);
});

test('a primary that fails a probe is left alone outside the window, and a restore even inside it', async (t) => {
  const { world } = await newTenant(t, lab);
  const states = { 'restore-0': 'Initializing' };
  world.behavior.state = ({ metadata }) => states[metadata.name] ?? 'Ready';
  const podSpec = { initContainers: [{ name: 'restore-wait', image: 'restore' }] };
  const [db, restore] = await Promise.all([single(world), single(world, { name: 'restore', podSpec, ready: 0 })]);
  await eventually('the restore to run', async () => (await restore.pod(0))?.status?.initContainerStatuses);
  await label(world, 'db-0', { role: 'primary' });
  states['db-0'] = 'Unready';
  await untilDown(world, 'db-0');

  const sizes = [await declare(world, { restarts: { window: CLOSED } }), await declareFor(world, 'restore')];

  await sizes[1].until('PodStarting');
  await eventually('the reason', async () => (await world.read(VOLUME_SIZES, sizes[0].object)).status?.states);
  t.deepEqual([db.stopped, restore.stopped, await operationsIn(world)], [[], [], []]);
  delete states['db-0'];
  delete states['restore-0'];
  await Promise.all([sizes[0].until('WindowClosed'), sizes[1].until('Grown')]);
  t.deepEqual([db.stopped, restore.stopped], [[], ['restore-0']]);
});

test('a pod stays while Pod Security or a quota would refuse its successor, but not for the room that it frees', async (t) => {
  const { world } = await newTenant(t, lab);
  const { cluster, namespace } = world;
  const db = await single(world, { podSpec: { containers: [{ ...APP, resources: { requests: { cpu: '1500m' } } }] } });
  const enforce = (level) =>
    cluster.patch(
      NAMESPACES,
      { name: namespace },
      { metadata: { labels: { 'pod-security.kubernetes.io/enforce': level } } },
    );
  const metadata = { namespace, name: 'compute' };
  const untilCounted = (cpu) =>
    world.until(
      RESOURCE_QUOTAS,
      { metadata },
      ({ status }) => status?.hard?.cpu === cpu && status.used?.cpu === '1500m',
    );
  await cluster.create(RESOURCE_QUOTAS, { metadata, spec: { hard: { cpu: '1', pods: '1' } } });
  await Promise.all([untilCounted('1'), enforce('restricted')]);
  const untilQuoted = (text) =>
    eventually(text, async () => (await size.until('SuccessorRefused')).message.includes(text));

  const size = await declare(world);
  await untilQuoted('violates PodSecurity');
  await enforce(null);
  await untilQuoted('exceeded quota: compute');
  t.deepEqual(db.stopped, []);

  await cluster.patch(RESOURCE_QUOTAS, metadata, { spec: { hard: { cpu: '1500m' } } });
  await size.until('Grown');
  t.deepEqual(db.stopped, ['db-0']);
});

for (const [what, kind, find] of [
  ['StatefulSet', STATEFUL_SETS, (db) => db.ref],
  ['volume', VOLUMES, async (db) => ({ name: (await db.claim(0)).spec.volumeName })],
] as const) {
  test(`a pod stays while its ${what} is being deleted`, async (t) => {
    const { world } = await newTenant(t, lab);
    const db = await single(world);
    const ref = await find(db);
    await world.cluster.patch(kind, ref, { metadata: { finalizers: ['example.com/backup'] } });
    await world.cluster.delete(kind, ref);

    await (await declare(world)).until('BeingDeleted');

    t.deepEqual(db.stopped, []);
  });
}

test('no pod stops until one that was scaled down has', async (t) => {
  const { world } = await newTenant(t, lab);
  const db = await LabWorkload.statefulSet(world, { replicas: 2 });
  world.behavior.stops = () => false;
  await world.cluster.patch(STATEFUL_SETS, db.ref, { spec: { replicas: 1 } });

  const size = await declare(world);
  await size.until('ScalingDown');
  await eventually('the scale-down', () => db.stopped.length > 0);
  t.deepEqual(db.stopped, ['db-1']);

  world.behavior.stops = undefined;
  await size.until('Grown');
  t.deepEqual(db.stopped, ['db-1', 'db-0']);
});

for (const [reason, metadata] of [
  ['DoNotDisrupt', { annotations: { 'karpenter.sh/do-not-disrupt': 'true' } }],
  ['NeedsPerson', { labels: { 'vault-sealed': 'false' } }],
] as const) {
  test(`a ready pod stays for ${reason}, until a person runs resize`, async (t) => {
    const { world, cli } = await newTenant(t, lab);
    const db = await single(world);
    await world.cluster.patch(PODS, { ...db.ref, name: 'db-0' }, { metadata });

    const size = await declare(world);
    const { message } = await size.until(reason);
    t.deepEqual(db.stopped, []);

    t.like(await cli(`${/kubectl expand (resize .*?) -n/.exec(message)[1]} --yes`), { code: 0 });
    await size.until('Grown');
    t.deepEqual(db.stopped, ['db-0']);
  });
}

test('a peer without a readiness probe is not relied on at once', async (t) => {
  const { world } = await newTenant(t, lab);
  const db = await LabWorkload.statefulSet(world, {
    replicas: 2,
    podSpec: { containers: [{ name: 'app', image: 'app' }] },
  });

  await (await declare(world)).until('PeerDown');

  t.deepEqual(db.stopped, []);
});

test("a claim that is restored with yesterday's records grows with nobody asking", async (t) => {
  const { world } = await newTenant(t, lab);
  const db = await single(world);
  const since = new Date(Date.now() - 86_400_000).toISOString();
  const annotations = {
    'csi-expander.dev/turn': JSON.stringify({
      owner: 'volumesize/db',
      size: '2Gi',
      phase: 'Growing',
      since,
      podUID: 'gone',
    }),
    'csi-expander.dev/next': JSON.stringify({ size: '2Gi', expires: since }),
  };
  await world.cluster.patch(CLAIMS, (await db.claim(0)).metadata, { metadata: { annotations } });

  const size = await declare(world);

  await eventually('the eviction', () => db.stopped.length > 0);
  await size.until('Grown');
  t.deepEqual([db.stopped, world.driver.expansions.length], [['db-0'], 1]);
});

test('the only replica is rescued past its budget and a closed window, but not while that is suspended', async (t) => {
  const { world } = await newTenant(t, lab);
  const db = await single(world);
  await db.budget({ minAvailable: 1 });
  await downUntilGrown(world, db, ['db-0'], 'CrashLooping');

  const size = await declare(world, { suspend: true, restarts: { window: CLOSED } });
  await size.until('Suspended');
  t.deepEqual(db.stopped, []);
  await size.change({ suspend: null });

  await size.until('Grown');
  await db.untilReady(1);
  t.deepEqual([db.stopped, await endings(world)], [['db-0'], ['Rescued']]);
});

test('a pod that is down without crashing passes no budget, and keeps no crashed peer from its rescue', async (t) => {
  const { world } = await newTenant(t, lab);
  const db = await LabWorkload.statefulSet(world, { replicas: 2, spec: PARALLEL });
  world.behavior.state = ({ metadata }, [claim]) => {
    if (metadata.name === 'db-0') return 'LongUnready';
    return sizesOf(claim).capacity === 2n ** 30n ? 'CrashLooping' : 'Ready';
  };
  await untilDown(world, 'db-0', 'db-1');
  await db.budget({ minAvailable: 2 });

  await (await declare(world)).until('BudgetRefused');

  t.deepEqual(db.stopped, ['db-1']);
});

test('a quorum whose members all crash grows, though none gets ready alone', async (t) => {
  const { world } = await newTenant(t, lab);
  const db = await LabWorkload.statefulSet(world, { spec: PARALLEL });
  const hasRoom = new Set();
  world.behavior.state = ({ metadata }, [claim]) => {
    if (sizesOf(claim).capacity === 2n ** 30n) return 'CrashLooping';
    return hasRoom.add(metadata.name).size === 3 ? 'Ready' : 'Unready';
  };
  await untilDown(world, ...ALL);
  await db.budget({ maxUnavailable: 1 });

  await (await declare(world)).until('Grown');

  await db.untilReady(3);
  t.deepEqual([db.stopped, await db.sizes(), await endings(world)], [ALL, GROWN, Array(3).fill('Rescued')]);
});

for (const type of ['RollingUpdate', 'OnDelete']) {
  test(`under ${type}, crashed pods grow although the edit has also changed their annotations`, async (t) => {
    const { world } = await newTenant(t, lab);
    const db = await LabWorkload.statefulSet(world, { spec: { updateStrategy: { type } } });
    await downUntilGrown(world, db, ALL, 'CrashLooping');
    await db.budget({ maxUnavailable: 1 });
    await world.cluster.patch(STATEFUL_SETS, db.ref, ANNOTATED);

    await declare(world);

    await untilGrown(db, 3);
    await db.untilReady(3);
    t.deepEqual(db.stopped.slice(0, 3), ALL);
  });
}

test('an unattended rescue starts no image that the StatefulSet would not have rolled out', async (t) => {
  const { world } = await newTenant(t, lab);
  const db = await single(world, { spec: { updateStrategy: { type: 'OnDelete' } } });
  await downUntilGrown(world, db, ['db-0'], 'CrashLooping');
  const template = { spec: { containers: [{ ...APP, image: 'app:2' }] } };
  await world.cluster.patch(STATEFUL_SETS, db.ref, { spec: { template } });

  await (await declare(world)).until('RevisionWouldChange');

  t.deepEqual(db.stopped, []);
});

test("both pods of a Deployment's update, which crash on one full disk, are rescued", async (t) => {
  const { world } = await newTenant(t, lab);
  const app = await LabWorkload.deployment(world);
  world.behavior.state = (_, [claim]) => (sizesOf(claim).capacity === 2n ** 30n ? 'CrashLooping' : 'Ready');
  await world.cluster.patch(DEPLOYMENTS, app.ref, ANNOTATED);
  const crashed = await eventually('two pods to crash', async () => {
    const pods = await world.cluster.list(PODS, { namespace: world.namespace });
    return pods.length === 2 && pods.every((pod) => pod.status?.containerStatuses && !isReady(pod)) && pods;
  });
  await app.budget({ minAvailable: 1 });

  await (await declare(world, { target: { kind: 'Deployment', name: 'db' } })).until('Grown');

  await app.untilReady(1);
  t.deepEqual(app.stopped.slice(0, 2).sort(), crashed.map(({ metadata }) => metadata.name).sort());
  t.deepEqual([world.driver.expansions.length, world.driver.expansionsInUse], [1, []]);
});

test('the wait for a restarted pod makes way for a replica that crashes meanwhile', async (t) => {
  const { world } = await newTenant(t, lab);
  const db = await LabWorkload.statefulSet(world, { replicas: 2, spec: PARALLEL });
  let [hasCrashed, hasRoom] = [false, false];
  world.behavior.state = ({ metadata }, [claim]) => {
    const hasGrown = sizesOf(claim).capacity > 2n ** 30n;
    if (metadata.name === 'db-1') return (hasCrashed ||= hasGrown) && !hasRoom ? 'Unready' : 'Ready';
    return (hasRoom = hasGrown) || !hasCrashed ? 'Ready' : 'CrashLooping';
  };

  await (await declare(world)).until('Grown');

  t.deepEqual(
    [db.stopped, await endings(world)],
    [
      ['db-1', 'db-0'],
      ['MadeWay', 'Rescued'],
    ],
  );
});
