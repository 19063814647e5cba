import test from 'ava';
import { sleep } from '../../lib/util/sleep.ts';
import { GATE, HELD_LABEL, HOLD_AGAIN_ANNOTATION } from '../../lib/api/names.ts';
import {
  conditionOf,
  withCondition,
  withRecord,
  withoutRecords,
  lockedUntil,
  writeStatus,
} from '../../lib/api/records.ts';
import { withHoldSpent } from '../../lib/volume/progress.ts';
import { hasGate } from '../../lib/volume/use.ts';
import { ATTACHMENTS, CLAIMS, EVENTS, PODS, VOLUMES } from '../../lib/kube/objects.ts';
import { runCli } from '../../lab/cli.ts';
import { deliver, objectEvent, pingEvent } from '../../lab/cloudevents.ts';
import { eventually } from '../../lab/eventually.ts';
import { reservePort } from '../../lab/ports.ts';
import { PLUGINS } from '../../lib/api/plugin.ts';
import { timestamp } from '../../lib/util/duration.ts';
import { hasEvents, GI, waitsFor } from '../support/claims.ts';
import { FAST_CLOCK } from '../support/clocks.ts';
import { refuseUpdates } from '../support/intercept.ts';
import { newWorld, startFunction, useLab } from '../support/lab.ts';

const lab = useLab();
const EXPAND = 'ControllerExpandVolume';
const GUARD_ONLY = { endpoints: undefined, expansion: { mode: 'Offline' } };
let admit, expand, startAdmit, restartAdmit;

test.serial.before('start the functions', async (t) => {
  const options = { tls: await lab.certificate(), tlsPort: await reservePort() };
  startAdmit = async () => (admit = await startFunction(t, lab, ['serve', 'admit'], options));
  restartAdmit = async () => (await admit.kill(), startAdmit());
  await startAdmit();
  expand = await startFunction(t, lab, ['serve', 'expand', '--retry-interval-start=1h', '--retry-interval-max=1h']);
  await lab.installWebhook('mutating', options.tlsPort);
});

/** A claim that waits to grow offline, in a namespace where pods may be held. */
async function pending(t, { plugin = {}, namespaceLabels = { 'csi-expander.dev/hold': 'enabled' } as object } = {}) {
  const world = await newWorld(t, lab, { namespaceLabels, nodeExpansionRequired: true });
  await world.plugin({ status: { phase: 'Healthy', expansionMode: 'Offline' }, ...plugin });
  const claim = await world.raise(await world.claim(), '2Gi');
  return { world, claim, newPod: (options = {}) => world.pod({ claims: [claim], node: null, ...options }) };
}

async function held(t, options = {}) {
  const { world, claim, newPod } = await pending(t, options);
  const pod = await newPod();
  t.true(hasGate(pod));
  return { world, claim, newPod, pod };
}

/** The message of the event that tells why the gate was lifted. */
async function lifted(world, pod) {
  await world.until(PODS, pod, (latest) => !hasGate(latest) && !latest.metadata.labels?.[HELD_LABEL]);
  return (
    await eventually('the event', async () => (await world.eventsOf(pod)).find(({ reason }) => reason === 'HoldLifted'))
  ).message;
}

/** Has `expand` review the pod, and lets `admit` do so too. */
async function staysHeld(t, world, pod) {
  await deliver(expand, objectEvent(PODS, pod, { mode: 'Reference' }));
  await sleep(1500);
  t.true(hasGate(await world.read(PODS, pod)));
}

const hint = (claim) => deliver(expand, objectEvent(CLAIMS, claim, { mode: 'Reference' }));
const changeStatus = (world, claim, change) =>
  eventually('the write', async () => {
    const latest = await world.read(CLAIMS, claim);
    return writeStatus(world.cluster, latest, change(latest));
  });

test('one of three replicas is replaced: its volume grows while the others run, and its gate is lifted', async (t) => {
  const { world, claim, newPod } = await pending(t);
  const others = [await world.raise(await world.claim(), '2Gi'), await world.raise(await world.claim(), '2Gi')];
  for (const other of others) await world.pod({ claims: [other] });
  const attachment = await world.attach(claim);

  const pod = await newPod({
    labels: { app: 'db' },
    owner: { kind: 'StatefulSet', name: 'db' },
    spec: { schedulingGates: [{ name: 'example.com/quota' }] },
  });
  t.deepEqual(pod.spec?.schedulingGates, [{ name: 'example.com/quota' }, { name: GATE }]);
  t.deepEqual(pod.metadata.labels, { app: 'db', [HELD_LABEL]: 'true' });
  await staysHeld(t, world, pod);
  t.regex(
    (await eventually('the event', async () => (await world.eventsOf(pod))[0])).message!,
    /Waiting for the volume of claim data-0 to detach and grow\. The wait ends at .*kubectl expand release/,
  );

  await world.remove(ATTACHMENTS, attachment);
  await deliver(expand, objectEvent(ATTACHMENTS, attachment, { change: 'delete' }));
  for (const other of others) await hint(other);
  await lifted(world, pod);
  const { spec, metadata } = await world.read(PODS, pod);
  t.deepEqual([spec?.schedulingGates, metadata.labels], [[{ name: 'example.com/quota' }], { app: 'db' }]);
  t.deepEqual(
    [claim, ...others].map((each) => world.bytesOf(each)),
    [2n * GI, GI, GI],
  );
  await hasEvents(t, world, pod, ['Normal HeldForExpansion', 'Normal HoldLifted']);
  t.false(hasGate(await newPod()), 'node expansion needs a running pod');
});

test('crossing offlineWhenCrossing holds a pod, and staying below it does not', async (t) => {
  const plugin = (offlineWhenCrossing) => ({ plugin: { expansion: { mode: 'Online', offlineWhenCrossing } } });
  await held(t, plugin('1536Mi'));
  t.false(hasGate(await (await pending(t, plugin('2Gi'))).newPod()));
});

for (const [what, options, pod] of [
  ['in a namespace without the label', { namespaceLabels: {} }, {}],
  ['that names its node', {}, { node: 'node-1' }],
  ['of a Job', {}, { owner: { kind: 'Job', name: 'backup' } }],
  ['while the plugin is unhealthy', { plugin: { status: { phase: 'Unhealthy', expansionMode: 'Offline' } } }, {}],
  ['on an online driver', { plugin: { status: { expansionMode: 'Online' } } }, {}],
  ['on a driver that needs the volume attached', { plugin: { expansion: { mode: 'AttachedOnly' } } }, {}],
] as const) {
  test(`no hold for a pod ${what}`, async (t) => {
    t.false(hasGate(await (await pending(t, options)).newPod(pod)));
  });
}

test('no hold for a claim that is not growing, waits for its first consumer, or does not exist', async (t) => {
  const { world } = await pending(t);
  const claims = [
    await world.claim(),
    await world.claim({ bound: false }),
    { metadata: { name: 'absent' } },
    { metadata: { name: '../x' } },
  ];
  t.false(hasGate(await world.pod({ claims, node: null })));
});

test('a surge rollout is not held, and Waiting says that it grows nothing', async (t) => {
  const { world, claim, newPod } = await pending(t);
  await world.pod({
    claims: [claim],
    labels: { 'pod-template-hash': '5d8f' },
    owner: { kind: 'ReplicaSet', name: 'web-5d8f' },
  });
  t.false(hasGate(await newPod()));
  await hint(claim);
  t.regex((await waitsFor(world, claim, 'InUse')).message!, /\(Deployment web\).*A rolling update .* grows nothing/);
});

test('a terminating user does not prevent a hold, and a new user of a shared claim ends it', async (t) => {
  const { world, claim, newPod } = await pending(t);
  await world.pod({ claims: [claim], terminating: true });
  const pod = await newPod();
  await staysHeld(t, world, pod);
  await world.pod({ claims: [claim] });
  t.regex(await lifted(world, pod), /another pod uses the volume/);
});

test('a pod that brings the gate along gets no second one, and is lifted', async (t) => {
  const { world } = await pending(t);
  const pod = await world.pod({
    claims: [await world.claim()],
    node: null,
    spec: { schedulingGates: [{ name: GATE }] },
  });
  t.deepEqual(pod.spec?.schedulingGates, [{ name: GATE }]);
  t.regex(await lifted(world, pod), /none of its volumes is waiting/);
});

test('a pod with two claims waits for both', async (t) => {
  const { world, claim } = await pending(t);
  const slow = await world.raise(await world.claim(), '2Gi');
  const attachment = await world.attach(slow);
  const pod = await world.pod({ claims: [claim, slow], node: null });
  await staysHeld(t, world, pod);
  t.is(world.bytesOf(claim), 2n * GI);
  await world.remove(ATTACHMENTS, attachment);
  await hint(slow);
  await lifted(world, pod);
});

test('a driver that fails four times lifts the hold, and none follows until the request changes', async (t) => {
  const { world, claim, pod, newPod } = await held(t);
  world.driver.always(EXPAND, { code: 'INTERNAL' });
  await hint(claim);
  t.regex(await lifted(world, pod), /the expansion failed.*The driver failed with INTERNAL/);
  t.is(world.driver.expansions.length, 4);
  t.false(hasGate(await newPod()));
  const started = await world.pod({ claims: [claim], owner: { kind: 'StatefulSet', name: 'db' } });
  await hint(claim);
  t.regex(
    (await waitsFor(world, claim, 'InUse')).message!,
    /the next pod would not wait for it.*INTERNAL.*resize pvc\/data-0 2Gi/,
  );
  await world.remove(PODS, started);
  await world.raise(claim, '3Gi');
  t.true(hasGate(await newPod()));
});

for (const code of ['INTERNAL', 'FAILED_PRECONDITION', 'INVALID_ARGUMENT']) {
  test(`a disk that the cloud still calls attached, with ${code}, grows within the one hold`, async (t) => {
    const { world, claim, pod } = await held(t);
    const stillAttached = { code, details: 'still attached' };
    world.driver.next(EXPAND, stillAttached, stillAttached, stillAttached);
    await hint(claim);
    t.regex(await lifted(world, pod), /none of its volumes is waiting/);
    t.is(world.bytesOf(claim), 2n * GI);
  });
}

test('each cause has its own tries in a hold, and hold-again begins them anew', async (t) => {
  const { world, claim, pod, newPod } = await held(t);
  const quick = await startFunction(t, lab, ['serve', 'expand', '--retry-interval-start=10ms']);
  const failures = (code, count) => Array.from({ length: count }, () => ({ code }));
  const gatedInCall = (current) => async () => (
    t.true(hasGate(await world.read(PODS, current))),
    { code: 'OUT_OF_RANGE' }
  );

  world.driver.next(EXPAND, ...failures('DEADLINE_EXCEEDED', 4), ...failures('UNAVAILABLE', 3), gatedInCall(pod));
  await deliver(quick, objectEvent(CLAIMS, claim));
  t.regex(await lifted(world, pod), /the expansion failed/);

  await world.cluster.patch(CLAIMS, claim.metadata, { metadata: { annotations: { [HOLD_AGAIN_ANNOTATION]: 'now' } } });
  const next = await newPod();
  world.driver.next(EXPAND, ...failures('UNAVAILABLE', 3));
  await deliver(quick, objectEvent(CLAIMS, claim));
  t.regex(await lifted(world, next), /none of its volumes is waiting/);
  t.is(world.driver.expansions.length, 12);
});

test('a driver that is still at work keeps the hold', async (t) => {
  const { world, pod } = await held(t);
  world.driver.always(EXPAND, { code: 'ABORTED' });
  await staysHeld(t, world, pod);
  t.is(world.driver.expansions.length, 1);
});

for (const [what, change, why] of [
  ['the claim is deleted', (world, claim) => world.remove(CLAIMS, claim), /none of its volumes is waiting/],
  [
    'the plugin is deleted',
    (world) => world.cluster.delete(PLUGINS, { name: world.driverName }),
    /none of its volumes is waiting/,
  ],
  [
    'the mode becomes Online',
    (world) => world.cluster.patch(PLUGINS, { name: world.driverName }, { spec: { expansion: { mode: 'Online' } } }),
    /can grow while it runs/,
  ],
  [
    'the plugin turns unhealthy',
    (world) =>
      world.cluster.patch(
        PLUGINS,
        { name: world.driverName },
        { status: { phase: 'Unhealthy' } },
        { subresource: 'status' },
      ),
    /the driver is unhealthy/,
  ],
] as const) {
  test(`the hold lifts, with no event delivered, when ${what}`, async (t) => {
    const { world, claim, pod } = await held(t);
    await change(world, claim);
    t.regex(await lifted(world, pod), why);
  });
}

test('the hold lifts when the request is lowered below the threshold', async (t) => {
  const { world, claim, pod } = await held(t, {
    plugin: { expansion: { mode: 'Online', offlineWhenCrossing: '1536Mi' } },
  });
  await world.raise(claim, '1200Mi');
  t.regex(await lifted(world, pod), /can grow while it runs/);
});

test('at maxHold admit lifts the gate by itself, and the claim holds no more pods until it is asked anew', async (t) => {
  const { world, claim, pod, newPod } = await held(t, { plugin: { expansion: { maxHold: '3s' } } });
  t.regex(await lifted(world, pod), /maxHold has passed/);
  t.true(Date.now() >= Date.parse(pod.metadata.creationTimestamp) + 3000);
  t.is(conditionOf(await world.read(CLAIMS, claim), 'csi-expander.dev/HoldSpent')?.reason, 'Expired');
  t.false(hasGate(await newPod()));

  await world.cluster.patch(CLAIMS, claim.metadata, { metadata: { annotations: { [HOLD_AGAIN_ANNOTATION]: 'now' } } });
  t.true(hasGate(await newPod()));
});

test('a pod that loses its label is still let go at maxHold', async (t) => {
  const { world, pod } = await held(t, { plugin: { expansion: { maxHold: '4s' } } });
  t.true(hasGate(await world.cluster.patch(PODS, pod.metadata, { metadata: { labels: null } })));
  t.regex(await lifted(world, pod), /maxHold has passed/);
});

test('a live lock keeps the gate down past maxHold', async (t) => {
  const { world, claim, newPod } = await pending(t, { plugin: { expansion: { maxHold: '1s' } } });
  const lock = { token: 'another', expires: timestamp(Date.now() + 3_600_000) };
  await changeStatus(world, claim, (latest) => withRecord(latest, 'Lock', 'Expanding', lock, Date.now()));
  const pod = await newPod();
  await sleep(1000);
  await staysHeld(t, world, pod);
  await changeStatus(world, claim, (latest) => withoutRecords(latest, 'Lock'));
  t.regex(await lifted(world, pod), /maxHold has passed/);
});

test('a policy that refuses to record the new size is a reason with a backoff, and ends the hold', async (t) => {
  const { world, claim, pod } = await held(t);
  await refuseUpdates(lab, 'persistentvolumes', await world.volumeOf(claim));
  await hint(claim);
  t.regex(await lifted(world, pod), /the expansion failed/);
  t.regex((await waitsFor(world, claim, 'VolumeUpdateRefused')).message!, /this test forbids it.*Next try/);
  await hint(claim);
  t.is(world.driver.expansions.length, 1);

  await world.pod({ claims: [claim], owner: { kind: 'StatefulSet', name: 'db' } });
  const { stdout } = await runCli(['explain', 'data-0', '-n', world.namespace], { kubeconfig: lab.kubeconfig });
  t.regex(stdout, /An earlier hold ended .*refused to record that on volume .*this test forbids it.*\. To retry: /);
  t.is(stdout.match(/kubectl expand resize/g).length, 1);
});

test('no call starts for a pod that is overdue, so two claims that hang in turn do not hold it for good', async (t) => {
  const { world, claim } = await pending(t, { plugin: { expansion: { maxHold: '6s', timeout: '14s' } } });
  const later = await world.raise(await world.claim(), '2Gi');
  const attachment = await world.attach(later);
  const pod = await world.pod({ claims: [claim, later], node: null });
  world.driver.always(EXPAND, { hang: true });
  const first = hint(claim);
  await eventually('the first call', () => world.driver.expansions.length > 0);
  await sleep(Date.parse(pod.metadata.creationTimestamp) + 6000 - Date.now());

  await world.remove(ATTACHMENTS, attachment);
  void hint(later).catch(() => {});
  await waitsFor(world, later, 'HoldEnding');
  t.regex(await lifted(world, pod), /maxHold has passed/);
  t.is(world.driver.expansions.length, 1);
  await first;
});

test('a lock is never believed beyond the longest call, whoever wrote it', async (t) => {
  const { world, claim, newPod } = await pending(t, { plugin: { expansion: { maxHold: '1s', timeout: '1s' } } });
  const lock = { token: 'fast', expires: timestamp(Date.now() + 3_600_000) };
  await changeStatus(world, claim, (latest) => withRecord(latest, 'Lock', 'Expanding', lock, Date.now()));
  t.regex(await lifted(world, await newPod()), /maxHold has passed/);

  await hint(claim);
  t.true(lockedUntil(await world.read(CLAIMS, claim), 0)! <= Date.now() + 7000);
  t.is(world.driver.expansions.length, 0, 'it may guard a real call');
});

test("an instance whose clock is an hour fast takes its lock by the API server's", async (t) => {
  const { world, claim } = await pending(t, { plugin: { expansion: { timeout: '20s' } } });
  const fast = await startFunction(t, lab, ['serve', 'expand'], { env: FAST_CLOCK });
  world.driver.next(EXPAND, async () => (await fast.kill(), { hang: true }));
  await t.throwsAsync(deliver(fast, objectEvent(CLAIMS, claim)));
  t.true(Math.abs(lockedUntil(await world.read(CLAIMS, claim), 0)! - Date.now()) < 60_000);
});

for (const [what, before, during] of [
  ['its plugin has been deleted', () => {}, (world) => world.cluster.delete(PLUGINS, { name: world.driverName })],
  [
    'its holds are spent',
    (world, claim) => changeStatus(world, claim, (latest) => withHoldSpent(latest, 'DriverFailed', Date.now())),
    () => {},
  ],
] as const) {
  test(`a call in flight holds every new pod of a claim, even if ${what}`, async (t) => {
    const { world, claim, newPod } = await pending(t);
    await before(world, claim);
    let pods;
    world.driver.next(EXPAND, async () => {
      await during(world);
      pods = [await newPod(), await newPod({ owner: { kind: 'Job', name: 'backup' } })];
      await sleep(1500);
      for (const pod of pods) t.true(hasGate(await world.read(PODS, pod)));
      return {};
    });
    await hint(claim);
    for (const pod of pods) t.regex(await lifted(world, pod), /none of its volumes is waiting/);
  });
}

test('an online call holds no pod', async (t) => {
  const { world, claim, newPod } = await pending(t, { plugin: { expansion: { mode: 'Online' } } });
  world.driver.next(EXPAND, async () => (t.false(hasGate(await newPod())), {}));
  await hint(claim);
  t.is(world.bytesOf(claim), 2n * GI);
});

const mark = (world, claim, seconds) => {
  const next = JSON.stringify({ size: '2Gi', expires: timestamp(Date.now() + seconds * 1000) });
  return world.cluster.patch(CLAIMS, claim.metadata, { metadata: { annotations: { 'csi-expander.dev/next': next } } });
};

test('a mark is answered, holds the next pod, and one event sees the whole turn through', async (t) => {
  const { world } = await pending(t);
  const claim = await world.claim();
  const old = await world.pod({ claims: [claim] });
  const request = hint(await mark(world, claim, 55));
  await waitsFor(world, claim, 'Marked');

  await world.remove(PODS, old);
  const pod = await world.pod({ claims: [claim], node: null });
  t.true(hasGate(pod));
  await world.raise(claim, '2Gi');
  await request;
  t.is(world.bytesOf(claim), 2n * GI);
  await lifted(world, pod);
});

test('a mark whose writer has died ends its hold, and one that would last too long begins none', async (t) => {
  const { world } = await pending(t);
  const claim = await mark(world, await world.claim(), 3600);
  t.false(hasGate(await world.pod({ claims: [claim], node: null })));
  await mark(world, claim, 8);
  const pod = await world.pod({ claims: [claim], node: null });
  t.true(hasGate(pod));
  t.regex(await lifted(world, pod), /none of its volumes is waiting/);
});

test("guard-only: the resizer's call in progress keeps the gate past maxHold", async (t) => {
  const { world, claim, newPod } = await pending(t, {
    plugin: { endpoints: undefined, expansion: { mode: 'Offline', maxHold: '1s' } },
  });
  await hint(claim);
  await changeStatus(world, claim, (latest) => withCondition(latest, { type: 'Resizing' }, Date.now()));
  const pod = await newPod();
  await sleep(1000);
  await staysHeld(t, world, pod);
  await failAsResizer(world, claim);
  t.regex(await lifted(world, pod), /maxHold has passed/);
});

const failAsResizer = (world, claim) =>
  changeStatus(world, claim, (latest) => withCondition(latest, { type: 'ControllerResizeError' }, Date.now()));

/** Held guard-only, with the volume seen free after the driver's own resizer failed on it while attached. */
async function heldAfterEarlierError(t) {
  const { world, claim, pod } = await held(t, { plugin: GUARD_ONLY });
  const attachment = await world.attach(claim);
  await hint(claim);
  await sleep(1000);
  await failAsResizer(world, claim);
  await staysHeld(t, world, pod);
  await world.remove(ATTACHMENTS, attachment);
  await hint(claim);
  await waitsFor(world, claim, 'OtherResizer');
  await staysHeld(t, world, pod);
  return { world, claim, pod };
}

test("guard-only: errors from before the detach lift nothing, and the resizer's success does", async (t) => {
  const { world, claim, pod } = await heldAfterEarlierError(t);
  await world.cluster.patch(VOLUMES, { name: claim.spec!.volumeName! }, { spec: { capacity: { storage: '2Gi' } } });
  const status = {
    allocatedResources: { storage: '2Gi' },
    allocatedResourceStatuses: { storage: 'NodeResizePending' },
  };
  await world.cluster.patch(CLAIMS, claim.metadata, { status }, { subresource: 'status' });
  t.regex(await lifted(world, pod), /none of its volumes is waiting/);
  t.deepEqual(world.driver.calls, []);
});

test("guard-only: the resizer's event of a failure after the detach lifts the hold", async (t) => {
  const { world, claim, pod } = await heldAfterEarlierError(t);
  const { name, namespace, uid } = claim.metadata;
  const involvedObject = { kind: 'PersistentVolumeClaim', name, namespace, uid };
  await world.cluster.create(EVENTS, {
    metadata: { name, namespace },
    involvedObject,
    reason: 'VolumeResizeFailed',
    lastTimestamp: timestamp(Date.now()),
  });
  t.regex(await lifted(world, pod), /own resizer failed/);
});

test("guard-only: the resizer's first error after the detach lifts the hold", async (t) => {
  const { world, claim, pod, newPod } = await held(t, { plugin: GUARD_ONLY });
  await staysHeld(t, world, pod);
  await failAsResizer(world, claim);
  t.regex(await lifted(world, pod), /own resizer failed/);
  t.false(hasGate(await newPod()));
});

test.serial('a hold outlives a kill of admit and of expand in mid-call, and still ends', async (t) => {
  const { world, claim, pod } = await held(t, { plugin: { expansion: { timeout: '2s' } } });
  const doomed = await startFunction(t, lab, ['serve', 'expand']);
  world.driver.next(EXPAND, async () => (await doomed.kill(), { hang: true }));
  await t.throwsAsync(deliver(doomed, objectEvent(CLAIMS, claim)));
  await restartAdmit();
  t.true(hasGate(await world.read(PODS, pod)));

  await eventually(
    'the lock to expire, and the next call',
    async () => (await hint(claim), world.bytesOf(claim) === 2n * GI),
    { interval: 500 },
  );
  await lifted(world, pod);
});

test.serial('with admit down pods start unheld, and a ping to expand lifts a hold whose claim has gone', async (t) => {
  const { world, claim, pod, newPod } = await held(t);
  await admit.kill();
  t.teardown(startAdmit);
  t.false(hasGate(await newPod()));

  await world.remove(CLAIMS, claim);
  await deliver(expand, pingEvent());
  t.false(hasGate(await world.read(PODS, pod)));
  t.true((await expand.metric('csi_expander_holds_lifted_total', { reason: 'NothingPending' })) >= 1);
});
