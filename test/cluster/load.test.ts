// What load may cost, in requests. Times and memory are in the benchmark. Each test has its own process.
import { randomUUID } from 'node:crypto';
import test from 'ava';
import pLimit from 'p-limit';
import { deliver, objectEvent, pingEvent } from '../../lab/cloudevents.ts';
import { accountUser } from '../../lab/cluster.ts';
import { eventually } from '../../lab/eventually.ts';
import { succeeded } from '../../lab/program.ts';
import { World } from '../../lab/world.ts';
import { sleep } from '../../lib/util/sleep.ts';
import { GATE, HELD_LABEL } from '../../lib/api/names.ts';
import { Observer } from '../../lib/volume/observer.ts';
import { hasGate } from '../../lib/volume/use.ts';
import { ATTACHMENTS, CLAIMS, MUTATING_WEBHOOK_CONFIGURATIONS, PODS } from '../../lib/kube/objects.ts';
import { PLUGINS } from '../../lib/api/plugin.ts';
import { VOLUME_SIZES } from '../../lib/api/volume-size.ts';
import { GI, growsTo, waitingOf, waitsFor } from '../support/claims.ts';
import { barrier } from '../support/commands.ts';
import { throttleEvents } from '../support/intercept.ts';
import { newWorld, startFunction, useLab } from '../support/lab.ts';
import { Relay } from '../support/relay.ts';

const lab = useLab({ audit: true });
const EXPAND = 'ControllerExpandVolume';
const RUN = ['run', '--health-interval=1h'];
const OFFLINE = { status: { phase: 'Healthy', expansionMode: 'Offline' } } as const;
const GATED = { node: null, labels: { [HELD_LABEL]: 'true' }, spec: { schedulingGates: [{ name: GATE }] } };

const many = (count, make) => pLimit(8).map(Array.from({ length: count }), () => make());
const ready = (program) => eventually('it to be ready', async () => (await fetch(`${program.url}/readyz`)).ok);

/** Its plugin goes with the test, so that the next test's process leaves its claims alone. */
async function tenant(t, plugin = {}, options = {}) {
  const world = await newWorld(t, lab, options);
  await world.plugin({ ...OFFLINE, ...plugin });
  t.teardown(() => lab.admin.delete(PLUGINS, { name: world.driverName }));
  return world;
}

/** Returns what an account has asked since. */
function requestsFromNow(account) {
  const before = lab.requestsBy(accountUser(account)).length;
  return () => lab.requestsBy(accountUser(account)).slice(before);
}

async function waitingClaims(world, count) {
  const claims = await many(count, async () => world.raise(await world.claim(), '2Gi'));
  await world.pod({ claims });
  return claims;
}

/** A pod's end has been followed up, and so has every change to a pod before it. */
async function caughtUp(world) {
  const claim = await world.claim();
  const pod = await world.pod({ claims: [claim] });
  await waitsFor(world, await world.raise(claim, '2Gi'), 'InUse');
  await world.remove(PODS, pod);
  await growsTo(world, claim, '2Gi');
}

test.serial('beside waiting claims, a pod without volumes and a connection reset cost `run` no request', async (t) => {
  const [world, other] = [await tenant(t), await tenant(t)];
  const claims = await waitingClaims(world, 20);
  const relay = await Relay.start(await lab.kubeconfigForAccount('csi-expander'));
  t.teardown(() => relay.stop());
  await ready(await startFunction(t, lab, RUN, { kubeconfig: relay.kubeconfig }));
  for (const claim of claims) await waitsFor(world, claim, 'InUse');
  await eventually('it to come to rest', async () => {
    const requests = requestsFromNow('csi-expander');
    await caughtUp(other);
    return requests().every(({ namespace }) => namespace !== world.namespace);
  });

  const requests = requestsFromNow('csi-expander');
  await world.remove(PODS, await world.pod());
  relay.resetConnections();
  await caughtUp(other);
  const isSweep = ({ verb, resource, namespace }) => verb === 'list' && resource.startsWith('persistent') && !namespace;
  t.deepEqual(
    requests().filter((request) => request.namespace === world.namespace || isSweep(request)),
    [],
  );
});

test.serial('as an event it costs one read, or two lists once the pod has gone', async (t) => {
  const world = await tenant(t);
  await waitingClaims(world, 20);
  const [expand, pod] = [await startFunction(t, lab, ['serve', 'expand']), await world.pod()];
  const requests = requestsFromNow('csi-expander-expand');
  await deliver(expand, objectEvent(PODS, pod));
  await deliver(expand, objectEvent(PODS, pod, { mode: 'Reference' }));
  await deliver(expand, objectEvent(PODS, pod, { mode: 'Reference', change: 'delete' }));
  t.deepEqual(
    requests().map(({ verb, resource }) => `${verb} ${resource}`),
    ['get pods', 'list persistentvolumeclaims', 'list pods'],
  );
});

test.serial("behind a flood of slow calls a neighbour's held pod goes first, and a queued claim says so", async (t) => {
  const flood = await tenant(t);
  const neighbour = await World.create(lab.admin, `${flood.namespace}-neighbour`, flood.driver);
  const claims = await many(20, async () => flood.raise(await flood.claim(), '2Gi'));
  const urgent = await neighbour.claim();
  const { until, open } = barrier();
  flood.driver.always(EXPAND, ({ volumeId }) => (volumeId === urgent.spec.volumeName ? {} : { until }));
  const expand = await startFunction(t, lab, ['serve', 'expand', '--workers=8']);
  const sweep = deliver(expand, pingEvent());

  const reasons = async () =>
    (await lab.admin.list(CLAIMS, { namespace: flood.namespace })).map((claim) => waitingOf(claim)?.reason);
  await eventually('each claim to have a call or a reason', async () => {
    const queued = (await reasons()).filter((reason) => reason === 'Queued');
    return queued.length + flood.driver.expansions.length === claims.length;
  });
  const pod = await neighbour.pod({ claims: [urgent], ...GATED });
  await deliver(expand, objectEvent(CLAIMS, await neighbour.raise(urgent, '2Gi')));
  t.is(neighbour.bytesOf(urgent), 2n * GI);
  t.false(hasGate(await neighbour.read(PODS, pod)));

  open();
  await sweep;
  t.deepEqual(new Set(claims.map((claim) => flood.bytesOf(claim))), new Set([2n * GI]));
  t.deepEqual(new Set(await reasons()), new Set([undefined]));
  t.is(flood.driver.mostAtOnce(EXPAND), 8);
});

test.serial(
  'a claim whose size waits, and whose class is queued behind slow calls, lists nothing meanwhile',
  async (t) => {
    const world = await tenant(t, {}, { modifies: true });
    const [slow, claim] = [await world.raise(await world.claim(), '2Gi'), await world.claim()];
    const { until, open } = barrier();
    world.driver.always(EXPAND, { until });
    await startFunction(t, lab, [...RUN, '--workers=1']);
    await eventually('the slow call', async () => world.driver.expansions.length === 1);

    await world.pod({ claims: [claim] });
    const name = world.namespace;
    await world.attributesClass(name, { iops: '9' });
    await world.cluster.patch(CLAIMS, claim.metadata, {
      spec: { volumeAttributesClassName: name, resources: { requests: { storage: '2Gi' } } },
    });
    await waitsFor(world, claim, 'InUse');
    const requests = requestsFromNow('csi-expander');
    await sleep(1000);
    t.deepEqual(
      requests().filter(({ namespace, verb }) => namespace === name && verb === 'list'),
      [],
    );

    open();
    await growsTo(world, slow, '2Gi');
    await world.until(CLAIMS, claim, ({ status }) => status?.currentVolumeAttributesClassName === name);
  },
);

test.serial('of a pod that names thousands of claims, only those that exist are kept', async (t) => {
  const world = await tenant(t);
  const claim = await world.claim();
  const names = [...Array.from({ length: 2000 }, (_, at) => `absent-${at}`), 'x'.repeat(100_000), claim.metadata.name];
  await world.pod({ claims: names.map((name) => ({ metadata: { name } })) });
  const users = await new Observer(lab.admin).pods(claim);
  t.deepEqual(
    users.map(({ claims }) => claims),
    [[claim.metadata.name]],
  );
});

test.serial('events that the API server does not take hold up no call', async (t) => {
  const world = await tenant(t);
  await throttleEvents(t, lab, world.namespace);
  await startFunction(t, lab, RUN);
  for (let round = 0; round < 5; round++) await caughtUp(world);
  const stored = lab
    .requestsBy(accountUser('csi-expander'))
    .filter(({ resource, namespace }) => resource === 'events' && namespace === world.namespace);
  t.deepEqual(new Set(stored.flatMap(({ code }) => code ?? [])), new Set([429]));
});

test.serial('with only the list of volumes failing, `run` works on, and is not ready', async (t) => {
  const rules = JSON.parse(
    succeeded(await lab.kubectl(['get', 'clusterroles', 'csi-expander-expand', '-o', 'json'])),
  ).rules;
  const setRules = async (next) =>
    succeeded(
      await lab.kubectl([
        'patch',
        'clusterrole',
        'csi-expander-expand',
        '--type=merge',
        '-p',
        JSON.stringify({ rules: next }),
      ]),
    );
  const listsVolumes = ({ resources }) => resources.includes('persistentvolumes');
  await setRules(rules.map((rule) => (listsVolumes(rule) ? { ...rule, verbs: ['get', 'patch'] } : rule)));
  const world = await tenant(t);
  const run = await startFunction(t, lab, RUN);

  await caughtUp(world);
  const answer = await fetch(`${run.url}/readyz`);
  t.deepEqual(
    [answer.status, await answer.text()],
    [503, 'these have not started yet, or keep failing: the expansion sweep\n'],
  );
  await setRules(rules);
  await ready(run);
});

async function startAdmit(t, options = {}) {
  const admit = await startFunction(t, lab, ['serve', 'admit'], options);
  const review = async (path, request, query = '') => {
    const body = JSON.stringify({
      apiVersion: 'admission.k8s.io/v1',
      kind: 'AdmissionReview',
      request: { uid: 'u', ...request },
    });
    return (await (await fetch(`${admit.url}/${path}${query}`, { method: 'POST', body })).json()).response;
  };
  const raise = (claim, query?) => {
    const object = { ...claim, spec: { ...claim.spec, resources: { requests: { storage: '9Gi' } } } };
    return review('validate', { kind: { kind: CLAIMS.kind }, operation: 'UPDATE', object, oldObject: claim }, query);
  };
  const create = (pod) =>
    review('mutate', {
      kind: { kind: PODS.kind },
      operation: 'CREATE',
      namespace: pod.metadata.namespace,
      object: pod,
    });
  return { raise, create };
}

test.serial(
  'among many pods and attachments, a verdict reads those that name the claim or its volume, and lists none',
  async (t) => {
    const world = await tenant(t);
    await many(60, () => world.pod());
    const [used, pending] = [await world.claim(), await world.raise(await world.claim(), '2Gi')];
    await world.pod({ claims: [used] });
    const attached = await world.claim();
    await world.attach(attached);
    const others = await many(60, () => world.attach({ spec: { volumeName: `other-${randomUUID()}` } }));
    t.teardown(() => Promise.all(others.map((each) => world.remove(ATTACHMENTS, each))));
    const newPod = await world.pod({ claims: [pending], node: null });
    const watches = requestsFromNow('csi-expander-admit');
    const { raise, create } = await startAdmit(t);
    const opened = () => watches().filter(({ verb, code }) => verb === 'watch' && code === 200);
    await eventually('both watches to open', () => opened().length === 2);
    await raise(used);

    const requests = requestsFromNow('csi-expander-admit');
    t.false((await raise(used)).allowed);
    t.truthy((await create(newPod)).patch);
    t.false((await raise(attached)).allowed);
    t.deepEqual(
      requests().flatMap(({ verb, resource, namespace }) =>
        (resource === 'pods' && namespace) || resource === 'volumeattachments' ? `${verb} ${resource}` : [],
      ),
      ['get pods', 'get pods', 'get volumeattachments'],
    );
  },
);

test.serial('a review that has been answered makes no more reads', async (t) => {
  const world = await tenant(t);
  const claim = await world.claim();
  await world.pod({ claims: [claim] });
  const relay = await Relay.start(await lab.kubeconfigForAccount('csi-expander-admit'));
  t.teardown(() => relay.stop());
  const { raise } = await startAdmit(t, { kubeconfig: relay.kubeconfig });
  await raise(claim);

  relay.answers = 'Stall';
  const verdicts = await Promise.all(Array.from({ length: 200 }, () => raise(claim, '?timeout=2s')));
  t.true(verdicts.every(({ allowed }) => allowed));
  const requests = requestsFromNow('csi-expander-admit');
  relay.resume();
  t.false((await raise(claim)).allowed);
  t.is(requests().filter(({ resource }) => resource === 'persistentvolumes').length, 1);
});

test.serial("held pods that name a thousand claims cost lists, and a neighbour's hold ends", async (t) => {
  const [hostile, neighbour] = [await tenant(t), await tenant(t, { expansion: { maxHold: '3s' } })];
  const names = Array.from({ length: 1000 }, (_, at) => ({ metadata: { name: `absent-${at}` } }));
  const claims = [await hostile.raise(await hostile.claim(), '2Gi'), ...names];
  await many(20, () => hostile.pod({ claims, ...GATED }));
  const requests = requestsFromNow('csi-expander-admit');
  await startAdmit(t);

  const pod = await neighbour.pod({ claims: [await neighbour.raise(await neighbour.claim(), '2Gi')], ...GATED });
  await neighbour.until(PODS, pod, (latest) => !hasGate(latest));
  const reads = requests().filter(
    ({ resource, namespace }) => resource === CLAIMS.plural && namespace === hostile.namespace,
  );
  t.deepEqual(new Set(reads.map(({ verb }) => verb)), new Set(['list']));
  await lab.kubectl(['delete', 'pods', '--all', '-n', hostile.namespace]);
});

/** Resolves with the count once no request has been added for a while. Watches, which are renewed, do not count. */
async function whenQuiet(asked) {
  for (let before; ; await sleep(1500)) {
    const count = asked().filter(({ verb }) => verb !== 'watch').length;
    if (count === before) return count;
    before = count;
  }
}

/** Each has a claim of its own. */
async function declareMany(world, count, spec) {
  const claims = await many(count, () => world.claim());
  const declared = ({ metadata: { namespace, name } }) => ({
    metadata: { namespace, name },
    spec: { target: { kind: CLAIMS.kind, name }, ...spec },
  });
  return {
    claims,
    create: () => pLimit(8).map(claims, (claim) => world.cluster.create(VOLUME_SIZES, declared(claim))),
  };
}

const untilAll = ({ cluster, namespace }, reason) =>
  eventually(`all to be ${reason}`, async () =>
    (await cluster.list(VOLUME_SIZES, { namespace })).every(({ status }) => status?.conditions?.[0].reason === reason),
  );
const forget = (t, { namespace }) =>
  t.teardown(() =>
    lab.kubectl(['delete', '--raw', `/apis/csi-expander.dev/v1alpha1/namespaces/${namespace}/volumesizes`]),
  );

test.serial('a pass over VolumeSizes that have nothing to grow shares the reads of their namespace', async (t) => {
  const world = await tenant(t);
  forget(t, world);
  await (await declareMany(world, 150, { size: '1Gi' })).create();
  const rollout = await startFunction(t, lab, ['serve', 'rollout']);
  await deliver(rollout, pingEvent());
  await untilAll(world, 'Grown');
  const asked = requestsFromNow('csi-expander-rollout');

  await deliver(rollout, pingEvent());

  const reads = asked().filter(({ namespace }) => namespace === world.namespace);
  // Six lists. Keys that were queued in the very millisecond in which those began get a second set.
  t.true([6, 12].includes(reads.length), reads.map(({ uri }) => uri).join(' '));
});

test.serial('60 VolumeSizes that wait for a window make no request, nor does an unrelated pod cost one', async (t) => {
  const world = await tenant(
    t,
    { endpoints: undefined, expansion: { mode: 'Offline' } },
    { namespaceLabels: { 'csi-expander.dev/hold': 'enabled' } },
  );
  forget(t, world);
  const run = await startFunction(t, lab, RUN, { tls: await lab.certificate() });
  await Promise.all([ready(run), lab.installWebhook('mutating', run.tlsPort)]);
  t.teardown(() => lab.admin.delete(MUTATING_WEBHOOK_CONFIGURATIONS, { name: 'csi-expander' }));
  const window = { schedule: `0 0 1 ${((new Date().getUTCMonth() + 6) % 12) + 1} *`, duration: '1s' };
  const { claims, create } = await declareMany(world, 60, { size: '2Gi', restarts: { window } });
  const unrelated = await world.claim();
  await pLimit(8).map(claims, async (claim) => {
    const { metadata } = await world.pod({ claims: [claim] });
    const ownerReferences = [
      { apiVersion: 'example.com/v1', kind: 'Store', name: metadata.name, uid: metadata.uid, controller: true },
    ];
    await world.cluster.patch(PODS, metadata, { metadata: { ownerReferences } });
    await world.cluster.patch(
      PODS,
      metadata,
      { status: { conditions: [{ type: 'Ready', status: 'True' }] } },
      { subresource: 'status' },
    );
  });
  const asked = requestsFromNow('csi-expander');
  await create();
  await untilAll(world, 'WindowClosed');
  const before = await whenQuiet(asked);

  await world.pod({ claims: [unrelated] });
  await sleep(3000);

  t.true((await whenQuiet(asked)) - before <= 1, JSON.stringify(asked().slice(before)));
});
