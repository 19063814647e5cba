// One table of stories, beside each csi-resizer in the folder CSI_RESIZERS_DIR, or else beside stand-ins for them.
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { actLikeCloud } from '../../lab/cloud.ts';
import { eventually } from '../../lab/eventually.ts';
import { LabWorkload } from '../../lab/workload.ts';
import { RESIZER_ANNOTATION } from '../../lib/api/names.ts';
import { OPERATIONS } from '../../lib/api/volume-operation.ts';
import { ATTACHMENTS, CLAIMS, PODS } from '../../lib/kube/objects.ts';
import { sleep } from '../../lib/util/sleep.ts';
import { awaitsNode } from '../../lib/volume/progress.ts';
import { waitsFor } from '../support/claims.ts';
import { barrier, newTenant, useInstall } from '../support/commands.ts';
import { test } from '../support/controllers.ts';
import { useLab } from '../support/lab.ts';
import { declare, GROWN, operationsIn } from '../support/rollouts.ts';
import { grantResizerRights, startCsiResizer } from '../support/sidecar.ts';
import { GENERATIONS, startStandIn } from '../support/stand-in-resizer.ts';

const lab = useLab({ controllers: true });
useInstall(lab);
test.serial.before('grant the rights of a resizer', () => grantResizerRights(lab));

const GUARD_ONLY = { plugin: { endpoints: undefined, expansion: { mode: 'Offline', whenInUse: 'Defer' } } };
const PROMPT = { lingers: 0, hiccups: 0 };
const folder = process.env.CSI_RESIZERS_DIR;
const RESIZERS = folder
  ? readdirSync(folder).map((name) => ({
      resizer: `csi-resizer ${name}`,
      start: (t, world) => startCsiResizer(t, lab, world, { program: join(folder, name) }),
    }))
  : Object.entries(GENERATIONS).map(([name, habits]) => ({
      resizer: `a stand-in for ${name}`,
      start: async (t, world) => startStandIn(t, world, habits),
    }));

const codesOf = ({ driver }) => driver.expansions.map(({ code }) => code);

/** With `started`, the pods that have had a node since it was first ready. */
async function statefulSet(world, replicas = 1, templates?) {
  const db = await LabWorkload.statefulSet(world, { replicas, templates });
  const first = new Set([...world.node.pods.all()].map(({ metadata }) => metadata.uid));
  const started = new Map();
  world.node.pods.listeners.add(({ metadata: { namespace, name, uid }, spec }) => {
    if (namespace === world.namespace && spec.nodeName && !first.has(uid)) started.set(uid, name);
  });
  return Object.assign(db, { started: () => [...started.values()] });
}

/** Raises the claim of db-0 in use, and waits until the resizer has been refused, and has backed off. */
async function defer(world, db, template?) {
  const claim = await world.raise(await db.claim(0, template), '2Gi');
  await eventually('a try that is blocked', async () =>
    (await world.eventsOf(claim)).some(({ message }) => message.includes('currently in-use')),
  );
}

const STORIES = {
  async 'a free claim gets one call'(t, world) {
    actLikeCloud(world.driver, PROMPT);
    await world.until(CLAIMS, await world.raise(await world.claim(), '2Gi'), awaitsNode);
    t.deepEqual(codesOf(world), ['OK']);
  },

  async "explain quotes the driver's refusal of a free claim"(t, world, cli) {
    actLikeCloud(world.driver, { refusal: 'the project has no quota left' });
    const { metadata } = await world.raise(await world.claim(), '2Gi');
    const { message } = await eventually(
      'the failure',
      async () => {
        const report = JSON.parse((await cli(`explain ${metadata.name} -o json`)).stdout);
        return report.state === 'ControllerResizeError' && report;
      },
      { interval: 1500 },
    );
    t.regex(message, /the project has no quota left/);
  },

  async 'a rollout gets one call for each volume'(t, world) {
    actLikeCloud(world.driver, PROMPT);
    const db = await statefulSet(world, 3);
    await (await declare(world)).until('Grown');
    t.deepEqual([await db.sizes(), db.stopped, db.fewestReady], [GROWN, ['db-2', 'db-1', 'db-0'], 2]);
    t.deepEqual(codesOf(world), ['OK', 'OK', 'OK']);
  },

  async 'a deferred claim grows with one restart'(t, world) {
    actLikeCloud(world.driver);
    const db = await statefulSet(world);
    await defer(world, db);
    await waitsFor(world, await db.claim(0), 'InUse');
    await (await declare(world)).until('Grown');
    t.deepEqual(
      [await db.sizes(), db.started(), codesOf(world).filter((code) => code === 'OK')],
      [['2Gi/2Gi'], ['db-0'], ['OK']],
    );
  },

  async "a refusal lets the pod go with the driver's words, and a retry after the fix grows the volume"(t, world) {
    const cloud = actLikeCloud(world.driver, { refusal: 'the project has no quota left' });
    const db = await statefulSet(world);
    const size = await declare(world);
    t.regex((await size.until('GrowthFailed')).message, /the project has no quota left/);
    await db.untilReady(1);
    t.deepEqual([await db.sizes(), db.started()], [['2Gi/1Gi'], ['db-0']]);

    cloud.refusal = undefined;
    const [failed] = await operationsIn(world);
    await world.cluster.delete(OPERATIONS, failed.metadata);
    await size.until('Grown');
    t.deepEqual([await db.sizes(), db.started()], [['2Gi/2Gi'], ['db-0', 'db-0']]);
  },

  async 'a claim that has failed so often that its events are dropped still grows'(t, world) {
    actLikeCloud(world.driver, { lingers: 0 });
    const db = await statefulSet(world);
    await defer(world, db);
    for (let tries = 0; tries < 40; tries++) {
      const annotations = { [RESIZER_ANNOTATION]: `${tries}` };
      await world.cluster.patch(CLAIMS, (await db.claim(0)).metadata, { metadata: { annotations } });
      await sleep(200);
    }
    await (await declare(world)).until('Grown');
    t.deepEqual([await db.sizes(), db.started()], [['2Gi/2Gi'], ['db-0']]);
  },

  async 'a disk that shows as attached for five seconds grows with one restart'(t, world) {
    actLikeCloud(world.driver, { lingers: 5000 });
    const db = await statefulSet(world);
    await (await declare(world)).until('Grown');
    t.deepEqual([await db.sizes(), db.started(), codesOf(world)[0]], [['2Gi/2Gi'], ['db-0'], 'FAILED_PRECONDITION']);
  },
};

for (const { resizer, start } of RESIZERS) {
  for (const [title, story] of Object.entries(STORIES)) {
    test(`beside ${resizer}, ${title}`, async (t) => {
      const { world, cli } = await newTenant(t, lab, GUARD_ONLY);
      await start(t, world);
      await story(t, world, cli);
    });
  }
}

test("both deferred claims of a pod grow in one restart, and none keeps the resizer's annotation", async (t) => {
  const { world } = await newTenant(t, lab, GUARD_ONLY);
  await RESIZERS[0].start(t, world);
  actLikeCloud(world.driver, { delay: 1500 });
  const db = await statefulSet(world, 1, ['data', 'wal']);
  await Promise.all([defer(world, db), defer(world, db, 'wal')]);

  await (
    await declare(world, { target: { kind: 'PersistentVolumeClaim', selector: { matchLabels: { app: 'db' } } } })
  ).until('Grown');

  t.deepEqual([await db.sizes(), db.started()], [['2Gi/2Gi', '2Gi/2Gi'], ['db-0']]);
  for (const template of ['data', 'wal'])
    t.is((await db.claim(0, template)).metadata.annotations[RESIZER_ANNOTATION], undefined);
});

test('a detach that keeps failing is quoted, also once the hold has expired', async (t) => {
  const { world } = await newTenant(t, lab, { plugin: { expansion: { maxHold: '8s' } } });
  const db = await statefulSet(world);
  const { spec } = await db.claim(0);
  world.behavior.detaches = () => false;
  const size = await declare(world);
  await db.untilHeld(0);

  const attachments = await world.cluster.list(ATTACHMENTS);
  const { metadata } = attachments.find(({ spec: { source } }) => source.persistentVolumeName === spec.volumeName);
  const status = { detachError: { message: 'the instance is locked' } };
  await world.cluster.patch(ATTACHMENTS, metadata, { status }, { subresource: 'status' });
  await eventually('the words', async () => (await size.until('Detaching')).message.includes('the instance is locked'));
  await world.until(PODS, await db.pod(0), (pod) => !pod.spec.schedulingGates?.length);
  t.regex((await size.until('GrowthFailed')).message, /the instance is locked/);
});

test("release warns of the resizer's call", async (t) => {
  const { world, cli } = await newTenant(t, lab, GUARD_ONLY);
  startStandIn(t, world, GENERATIONS['up to 1.11']);
  const call = barrier();
  world.driver.always('ControllerExpandVolume', call);
  const db = await statefulSet(world);
  await declare(world);
  await Promise.all([db.untilHeld(0), eventually('the call', () => world.driver.expansions.length)]);

  t.regex((await cli('release db-0')).stderr, /may still be changing the volume of claim data-db-0/);
  call.open();
});

test('pods are refused only until the stored deadline or a release, and never in a dry run', async (t) => {
  const { world, cli } = await newTenant(t, lab, GUARD_ONLY);
  const claim = await world.raise(await world.claim(), '2Gi');
  const conditions = [{ type: 'Resizing', status: 'True', lastTransitionTime: new Date(0).toISOString() }];
  await world.cluster.patch(CLAIMS, claim.metadata, { status: { conditions } }, { subresource: 'status' });
  const refuseFor = (seconds) => {
    const wake = { at: 0, count: 0, triedAt: 0, refuseUntil: Date.now() + seconds * 1000, isSent: true };
    const annotations = {
      'csi-expander.dev/next': JSON.stringify({ size: '2Gi', expires: new Date(Date.now() + 45_000), wake }),
    };
    return world.cluster.patch(CLAIMS, claim.metadata, { metadata: { annotations } });
  };
  const spec = {
    containers: [{ name: 'app', image: 'app' }],
    volumes: [{ name: 'data', persistentVolumeClaim: { claimName: claim.metadata.name } }],
  };
  const create = (options?) =>
    world.cluster.create(PODS, { metadata: { namespace: world.namespace, generateName: 'db-' }, spec }, options).then(
      (pod) => (pod.spec.schedulingGates ? 'held' : 'free'),
      ({ code }) => code,
    );

  await refuseFor(10);
  t.deepEqual([await create(), await create({ dryRun: true })], [403, 'held']);
  for (const seconds of [0, 3600]) {
    await refuseFor(seconds);
    t.is(await create(), 'held');
  }
  await refuseFor(10);
  await cli('release --all');
  t.is(await create(), 'free');
});
