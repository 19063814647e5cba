// One edit grows the volumes, with each real tool, against the real controller manager.
import type { ExecutionContext } from 'ava';
import { eventually } from '../../lab/eventually.ts';
import { LabWorkload } from '../../lab/workload.ts';
import { ATTACHMENTS, CLAIMS, PODS, STATEFUL_SETS } from '../../lib/kube/objects.ts';
import { newTenant } from '../support/commands.ts';
import { test } from '../support/controllers.ts';
import { POLICY_MODES } from '../support/edits.ts';
import { newWorld } from '../support/lab.ts';
import { DEPLOYMENT, install, TOOLS, useEdits, WISH, type Tool } from '../support/releases.ts';

const lab = useEdits();

const all = (count: number, size: string) => Array(count).fill(`${size}/${size}`);

async function statefulSetStory(t: ExecutionContext, tool: Tool, hasPolicy: boolean) {
  const { world } = await newTenant(t, lab);
  const release = await install(t, lab, world, tool, undefined, { hasPolicy });
  const { db } = release;

  t.regex(await release.apply({ size: '2Gi', image: 'app:2' }), /stays at 1Gi.*want 2Gi.*restart.*one at a time/);
  await release.untilGrown('2Gi');
  t.deepEqual(await db.sizes(), all(3, '2Gi'));
  t.deepEqual(db.stopped, ['db-2', 'db-1', 'db-0', 'db-2', 'db-1', 'db-0'], 'once for the image, once for the size');

  await release.apply({ replicas: 4 });
  await release.untilUpdated();
  t.deepEqual(await db.sizes(), all(4, '2Gi'));
  t.deepEqual([db.stopped.length, world.driver.expansions.length], [6, 3], 'the fourth was born at its size');

  // The 15 seconds of this edit are still running when it is rolled back to the one before.
  t.is((await release.attempt({ size: '3Gi' })).code, 0);
  await release.rollBack(3, { size: '2Gi', image: 'app:2', replicas: 4 });
  t.is((await release.read()).metadata.annotations[WISH], '{"data":"2Gi"}');
  await release.untilGrown('2Gi');

  await release.rollBack();
  await release.untilUpdated();
  t.deepEqual([await db.sizes(), (await release.read()).metadata.annotations[WISH]], [all(4, '2Gi'), undefined]);
  t.deepEqual(db.stopped.slice(6), ['db-3', 'db-2', 'db-1', 'db-0'], 'for the scale and the image alone');

  await release.apply({ size: '3Gi' });
  await release.untilGrown('3Gi');
  t.deepEqual(await db.sizes(), [...all(3, '3Gi'), '2Gi/2Gi']);
  t.deepEqual([db.stopped.slice(10), db.fewestReady], [['db-2', 'db-1', 'db-0'], 2]);
  t.deepEqual(world.driver.expansionsInUse, []);
  t.is((await release.read()).metadata.annotations[WISH], '{"data":"3Gi"}');
}

async function deploymentStory(t: ExecutionContext, tool: Tool, hasPolicy: boolean) {
  const { world } = await newTenant(t, lab);
  const release = await install(t, lab, world, tool, DEPLOYMENT, { hasPolicy });
  const { db } = release;

  t.regex(await release.apply({ size: '2Gi', image: 'app:2' }), /keeps its request of 1Gi.*want 2Gi.*pod restarts/);
  await release.untilGrown('2Gi');
  t.deepEqual(await db.sizes(), ['2Gi/2Gi']);

  db.forget();
  t.regex(await release.rollBack(), /keeps its request of 2Gi: csi-expander has grown it/);
  await release.untilUpdated();
  t.deepEqual([await db.sizes(), db.stopped.length], [['2Gi/2Gi'], 1], 'for the image alone');

  await release.apply({ size: '3Gi' });
  await release.untilGrown('3Gi');
  t.deepEqual([await db.sizes(), db.stopped.length], [['3Gi/3Gi'], 2]);
  t.deepEqual([world.driver.expansions.length, world.driver.expansionsInUse], [2, []]);
}

for (const [tool, variable] of Object.entries(TOOLS)) {
  const isMissing = variable && !process.env[variable];
  if (isMissing && process.env.CI) throw new Error(`CI must run every test, but ${variable} is not set`);
  const [define, note] = isMissing ? [test.skip ?? test, ` (NOT RUN: set ${variable})`] : [test, ''];
  for (const [mode, hasPolicy] of POLICY_MODES) {
    const story = 'is raised, rolled back and raised again';
    define(`${tool}, ${mode}: a StatefulSet ${story}${note}`, statefulSetStory, tool, hasPolicy);
    define(`${tool}, ${mode}: a Deployment's claim ${story}${note}`, deploymentStory, tool, hasPolicy);
  }
}

// The lab's own node, which these stories rest on.

async function restart(world, db, ordinal) {
  const before = db.stopped.length;
  await world.cluster.delete(PODS, (await db.pod(ordinal)).metadata);
  await eventually('the pod to stop', () => db.stopped.length > before);
}

const attachmentsOf = async (world) =>
  (await world.cluster.list(ATTACHMENTS)).filter(({ spec }) => spec.attacher === world.driverName);

test('a rolling update stops the pods from the last to the first, one at a time', async (t) => {
  const world = await newWorld(t, lab);
  const db = await LabWorkload.statefulSet(world);
  t.deepEqual(await db.sizes(), ['1Gi/1Gi', '1Gi/1Gi', '1Gi/1Gi']);
  t.is((await attachmentsOf(world)).length, 3);

  await world.cluster.patch(STATEFUL_SETS, db.ref, { spec: { template: { metadata: { labels: { version: '2' } } } } });
  await eventually('every pod to be new', () => db.stopped.length === 3 && db.readyCount === 3);
  t.deepEqual(db.stopped, ['db-2', 'db-1', 'db-0']);
  t.is(db.fewestReady, 2);
});

test('a budget refuses an eviction while a peer is crash-looping', async (t) => {
  const world = await newWorld(t, lab);
  world.behavior.state = ({ metadata }) => (metadata.name === 'db-1' ? 'CrashLooping' : 'Ready');
  const db = await LabWorkload.statefulSet(world, { replicas: 2, ready: 1 });
  await eventually('db-1 to run', async () => (await db.pod(1))?.status.phase === 'Running');
  await db.budget({ maxUnavailable: 1 });
  const eviction = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { ...db.ref, name: 'db-0' } };
  const evict = () => world.cluster.create(PODS, eviction, { subresource: 'eviction' });
  await t.throwsAsync(evict(), { message: /disruption budget/ });

  world.behavior.state = undefined;
  await eventually('the eviction', evict);
});

test('a deleted claim lasts as long as its pod, and then its volume goes', async (t) => {
  const world = await newWorld(t, lab);
  const db = await LabWorkload.statefulSet(world, { replicas: 1 });
  const claim = await db.claim(0);
  await world.cluster.delete(CLAIMS, claim.metadata);
  t.truthy((await db.claim(0)).metadata.deletionTimestamp);
  t.is(world.bytesOf(claim), 1024n ** 3n);

  await restart(world, db, 0);
  await eventually('the volume to go', () => world.bytesOf(claim) === undefined);
});

test('a file system that grows only at a mount waits for a new pod', async (t) => {
  const world = await newWorld(t, lab, { advertises: ['ONLINE'], nodeExpansionRequired: true });
  await world.plugin();
  world.behavior.growsAtMountOnly = true;
  const db = await LabWorkload.statefulSet(world, { replicas: 1 });
  const claim = await world.raise(await db.claim(0), '2Gi');
  await world.until(CLAIMS, claim, ({ status }) => status.allocatedResourceStatuses?.storage === 'NodeResizePending');
  t.is(world.driver.expansionsInUse.length, 1);
  t.deepEqual(await db.sizes(), ['2Gi/1Gi']);

  await restart(world, db, 0);
  await db.untilReady(1);
  t.deepEqual(await db.sizes(), ['2Gi/2Gi']);
});

test("an offline driver refuses to grow a Deployment's attached volume", async (t) => {
  const world = await newWorld(t, lab, { advertises: ['ONLINE'], growsInUse: false });
  await world.plugin();
  const db = await LabWorkload.deployment(world);
  await world.raise({ metadata: { ...db.ref, name: 'db-data' } }, '2Gi');
  await eventually('a call', () => world.driver.expansions[0]?.code);
  t.like(world.driver.expansions[0], { code: 'FAILED_PRECONDITION', inUse: true });
});
