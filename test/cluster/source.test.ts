import test from 'ava';
import { startBroker } from '../../lab/broker.ts';
import { runCli } from '../../lab/cli.ts';
import { deliver, objectEvent } from '../../lab/cloudevents.ts';
import { eventually } from '../../lab/eventually.ts';
import { succeeded } from '../../lab/program.ts';
import { readRecord, withRecord, writeStatus } from '../../lib/api/records.ts';
import { hasPreResizeCapacity } from '../../lib/expansion/rules/status.ts';
import { CLAIMS, PODS } from '../../lib/kube/objects.ts';
import { packageFile } from '../../lib/util/package.ts';
import { timestamp } from '../../lib/util/duration.ts';
import { REPEAT_AFTER } from '../../lib/runtime/source.ts';
import { sleep } from '../../lib/util/sleep.ts';
import { growsTo, waitsFor } from '../support/claims.ts';
import { newWorld, startFunction, useLab } from '../support/lab.ts';
import { allowEdits } from '../support/releases.ts';
import { declare } from '../support/rollouts.ts';

const lab = useLab();
let expand, rollout;

test.serial.before('start the functions', async (t) => {
  succeeded(await lab.kubectl(['apply', '-f', packageFile('knative/source-rbac.yaml')]));
  // Its first retry is too far off to wait for inside a request, and a first call has time to spare.
  [expand, rollout] = await Promise.all([
    startFunction(t, lab, ['serve', 'expand', '--request-timeout=15s', '--retry-interval-start=9s']),
    startFunction(t, lab, ['serve', 'rollout', '--request-timeout=15s']),
  ]);
});

/** A source behind a Broker of its own, which hears only of one namespace. */
async function startSource(t, { namespace }, ...flags: string[]) {
  const broker = { sent: [] as string[], fate: 'Delivered', undelivered: 0 };
  const { url, close } = await startBroker({ expand, rollout }, (event) => {
    if ((event.namespace ?? event.name) !== namespace) return 'Lost';
    if (broker.fate === 'Delivered') broker.sent.push(event.name);
    else broker.undelivered++;
    return broker.fate;
  });
  t.teardown(close);
  const env = { K_SINK: url };
  const source = await startFunction(t, lab, ['serve', 'source', ...flags], { env });
  await eventually('it to be ready', async () => (await fetch(`${source.url}/readyz`)).ok);
  return broker;
}

async function newDriverWorld(t) {
  const world = await newWorld(t, lab);
  await world.plugin({ expansion: { timeout: '1s' }, status: { phase: 'Healthy', expansionMode: 'Offline' } });
  return world;
}

test('it sends only what concerns unfinished work, and a pod that ends wakes its claim', async (t) => {
  const world = await newDriverWorld(t);
  const broker = await startSource(t, world);
  const [idle, claim] = [await world.claim({ name: 'idle' }), await world.claim({ name: 'growing' })];
  await world.attach(idle);
  for (const claims of [[], [idle]]) await world.remove(PODS, await world.pod({ claims }));

  const pod = await world.pod({ claims: [claim] });
  await world.raise(claim, '2Gi');
  await waitsFor(world, claim, 'InUse');
  await world.remove(PODS, pod);
  await growsTo(world, claim, '2Gi');
  t.deepEqual([...new Set(broker.sent)], ['growing']);
});

test('what was unfinished before its start is sent, and so is what a Broker that was down refused', async (t) => {
  const world = await newDriverWorld(t);
  const early = await world.raise(await world.claim(), '2Gi');
  const broker = await startSource(t, world);
  await growsTo(world, early, '2Gi');

  broker.fate = 'Refused';
  const late = await world.raise(await world.claim(), '2Gi');
  await eventually('a refusal', () => broker.undelivered > 0);
  broker.fate = 'Delivered';
  t.truthy(await growsTo(world, late, '2Gi'));
});

test('what is finished wakes no function at a sweep, and what a lost event has left undone does', async (t) => {
  const world = await newDriverWorld(t);
  await allowEdits(world);
  await world.claim({ name: 'first', labels: { app: 'db' } });
  // Its volume has grown, and keeps its pre-resize capacity until a pod mounts it.
  const unmounted = await world.raise(await world.claim(), '2Gi');
  world.driver.settings.nodeExpansionRequired = true;
  await deliver(expand, objectEvent(CLAIMS, unmounted));
  world.driver.settings.nodeExpansionRequired = false;
  t.true(hasPreResizeCapacity(await world.volumeOf(unmounted)));
  const target = { kind: 'PersistentVolumeClaim', selector: { matchLabels: { app: 'db' } } };
  const size = await declare(world, { target });
  // It never finishes, so each sweep sends it.
  await declare(world, { target: { kind: 'StatefulSet', name: 'missing' }, suspend: true }, 'unfinished');
  const broker = await startSource(t, world, '--sweep-interval=500ms');
  const sentInSweeps = async (count) => {
    broker.sent.length = 0;
    await eventually('sweeps', () => broker.sent.filter((name) => name === 'unfinished').length >= count);
    return [...new Set(broker.sent)];
  };
  await size.until('Grown');
  await eventually('it to come to rest', async () => (await sentInSweeps(2)).length === 1);
  t.deepEqual(await sentInSweeps(3), ['unfinished']);

  broker.fate = 'Lost';
  const late = await world.claim({ name: 'late', labels: { app: 'db' } });
  broker.undelivered = 0;
  await eventually('events to be lost', () => broker.undelivered >= 4);
  broker.fate = 'Delivered';
  await growsTo(world, late, '2Gi');
});

test('an event that the Broker has lost is sent again, long before the next sweep', async (t) => {
  const world = await newDriverWorld(t);
  const [raised, declared] = [await world.claim(), await world.claim()];
  const broker = await startSource(t, world);
  broker.fate = 'Lost';
  await world.raise(raised, '2Gi');
  await declare(world, { target: { kind: CLAIMS.kind, name: declared.metadata.name } });
  await eventually('both to be lost', () => broker.undelivered >= 2);

  broker.fate = 'Delivered';

  for (const claim of [raised, declared]) t.truthy(await growsTo(world, claim, '2Gi'));
});

test('a deferred claim is not sent again while it waits, but the lost end of its pod is', async (t) => {
  const world = await newDriverWorld(t);
  const claim = await world.claim();
  const pod = await world.pod({ claims: [claim] });
  const broker = await startSource(t, world);
  await world.raise(claim, '2Gi');
  await waitsFor(world, claim, 'InUse');
  // The event for the function's own write may still be on its way.
  const sent = broker.sent.length;
  await sleep(3.2 * REPEAT_AFTER);
  t.true(broker.sent.length <= sent + 1, `${broker.sent.length - sent} more events`);

  broker.fate = 'Lost';
  await world.remove(PODS, pod);
  await eventually('the event to be lost', () => broker.undelivered > 0);
  broker.fate = 'Delivered';
  t.truthy(await growsTo(world, claim, '2Gi'));
});

test("a key is sent when its time has come: a dead holder's lock, and a retry", async (t) => {
  const world = await newDriverWorld(t);
  const claim = await world.raise(await world.claim(), '2Gi');
  const lock = { token: 'dead', expires: timestamp(Date.now() + 6000) };
  await writeStatus(world.cluster, claim, withRecord(claim, 'Lock', 'Expanding', lock, Date.now()));
  world.driver.next('ControllerExpandVolume', { code: 'INTERNAL' });
  await startSource(t, world);

  const { notBefore } = readRecord(await world.until(CLAIMS, claim, (latest) => readRecord(latest, 'Retry')), 'Retry');
  await growsTo(world, claim, '2Gi');
  const [first, second] = world.driver.expansions;
  t.true(first.startedAt >= Date.parse(lock.expires) && second.startedAt >= Date.parse(notBefore));
});

test('without a sink, or with a bad one, it stops and says what it needs', async (t) => {
  t.regex((await runCli(['serve', 'source'])).stderr, /required option '--sink <url>'/);
  t.regex((await runCli(['serve', 'source'], { env: { K_SINK: 'broker' } })).stderr, /Give an address such as/);
});
