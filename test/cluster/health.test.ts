import { once } from 'node:events';
import { createServer } from 'node:net';
import { join } from 'node:path';
import test from 'ava';
import { findCondition } from '../../lib/kube/conditions.ts';
import { resizerLeaseName } from '../../lib/kube/lease.ts';
import { CLAIMS, LEASES, PODS } from '../../lib/kube/objects.ts';
import { LOOPBACK_SERVER } from '../../lab/authority.ts';
import { BRIDGE_CLIENT, bridgeSubject, startBridge } from '../../lab/bridge.ts';
import { deliver, objectEvent, pingEvent } from '../../lab/cloudevents.ts';
import { accountUser } from '../../lab/cluster.ts';
import { eventually } from '../../lab/eventually.ts';
import { succeeded } from '../../lab/program.ts';
import { packageVersion } from '../../lib/util/package.ts';
import { newHeartbeat } from '../../lib/volume/driver/heartbeat.ts';
import { PLUGINS } from '../../lib/api/plugin.ts';
import { timestamp } from '../../lib/util/duration.ts';
import { eventNames, hasEvents, GI } from '../support/claims.ts';
import { barrier, tenantUser } from '../support/commands.ts';
import { newDriver, newFolder, newWorld, owned, startFunction, useLab } from '../support/lab.ts';

const lab = useLab({ audit: true });
let health;

test.serial.before('start the function', async (t) => {
  health = await startFunction(t, lab, ['serve', 'health']);
});

// A ping looks at every plugin, so the tests that send one run alone, and remove their plugins.

async function setUp(t, spec = {}, driverOptions = {}) {
  const world = await newWorld(t, lab, driverOptions);
  const plugin = await world.plugin(typeof spec === 'function' ? spec(world) : spec);
  t.teardown(() => world.cluster.delete(PLUGINS, plugin.metadata));
  const after = async (event) => {
    t.deepEqual(await deliver(health, event), { status: 204, body: '' });
    const { status, metadata } = await world.read(PLUGINS, plugin);
    return { ...status!, version: metadata.resourceVersion, ready: findCondition(status?.conditions, 'Ready')! };
  };
  return {
    world,
    plugin,
    driver: world.driver,
    tick: () => after(pingEvent()),
    look: () => after(objectEvent(PLUGINS, plugin)),
  };
}

const secondsAgo = (seconds) => timestamp(Date.now() - seconds * 1000);

const renewedIn = (seconds) => ({
  holderIdentity: 'csi-0',
  leaseDurationSeconds: 3600,
  renewTime: new Date(Date.now() + seconds * 1000).toISOString().replace('Z', '000Z'),
});

const byLabel =
  (spec = {}) =>
  (world) => ({
    insecure: true,
    pods: { namespace: world.namespace, selector: { matchLabels: { app: 'csi' } }, port: world.driver.address.port },
    ...spec,
  });

function podStatus(driverStartedAt) {
  const running = (name, startedAt) => ({
    name,
    image: name,
    imageID: '',
    ready: false,
    restartCount: 0,
    state: { running: { startedAt } },
  });
  return {
    podIP: '127.0.0.1',
    containerStatuses: [running('csi-provisioner', secondsAgo(0)), running('driver', driverStartedAt)],
  };
}

function driverPod(world, name, startedAt) {
  const containers = ['csi-provisioner', 'driver'].map((container) => ({ name: container, image: container }));
  return world.pod({ name, labels: { app: 'csi' }, spec: { containers }, status: podStatus(startedAt) });
}

test.serial('a ping records phase and advertised mode, closes its connection, and then writes nothing', async (t) => {
  const { world, plugin, driver, tick } = await setUp(t);
  const first = await tick();
  t.like(first, { phase: 'Healthy', expansionMode: 'Offline', ready: { status: 'True', observedGeneration: 1 } });
  t.deepEqual(await tick(), first);
  await hasEvents(t, world, plugin, ['Normal Healthy']);
  t.is(await health.metric('csi_expander_plugin_healthy', { driver: world.driverName }), 1);
  await eventually('the connections to close', () => driver.openConnections === 0);
});

test.serial('only several failures in a row turn it unhealthy; it keeps its mode, and recovers', async (t) => {
  const { world, plugin, driver, tick, look } = await setUp(t);
  await tick();
  for (let blip = 0; blip < 3; blip++) {
    driver.next('Probe', { code: 'INTERNAL' });
    t.is((await tick()).phase, 'Healthy');
    t.is((await tick()).phase, 'Healthy');
  }

  driver.kill();
  t.is((await tick()).phase, 'Healthy');
  for (let echo = 0; echo < 3; echo++)
    t.is((await look()).phase, 'Healthy', 'our own write coming back counts no failure');
  t.is((await tick()).phase, 'Healthy');
  const down = await tick();
  t.like(down, { phase: 'Unhealthy', expansionMode: 'Offline', ready: { status: 'False', reason: 'ProbeFailed' } });
  t.deepEqual(await tick(), down);

  await driver.restart();
  t.is((await tick()).phase, 'Healthy');
  await hasEvents(t, world, plugin, ['Normal Healthy', 'Warning ProbeFailed', 'Normal Healthy']);
});

test.serial('the time of a probe is stored once a minute, and only by a probe that confirms the phase', async (t) => {
  const { world, plugin, driver, tick } = await setUp(t);
  const age = (seconds) => {
    const status = newHeartbeat(Date.now() - seconds * 1000, 60_000);
    return world.cluster.patch(PLUGINS, plugin.metadata, { status }, { subresource: 'status' });
  };
  const gauge = (name) => health.metric(`csi_expander_${name}`, { driver: world.driverName });
  const first = await tick();
  t.is(Date.parse(first.staleTime) - Date.parse(first.lastProbeTime), 150_000);
  await age(61);
  t.true((await tick()).lastProbeTime >= first.lastProbeTime);

  const { lastProbeTime } = (await age(600)).status;
  driver.kill();
  t.like(await tick(), { phase: 'Healthy', lastProbeTime });
  t.deepEqual([await gauge('plugin_health_stale'), await gauge('plugin_healthy')], [1, 0]);
  await tick();
  t.true((await tick()).lastProbeTime >= first.lastProbeTime);
  t.is(await gauge('plugin_health_stale'), 0);
  await hasEvents(t, world, plugin, ['Normal Healthy', 'Warning ProbeFailed']);
});

test.serial('200 plugins at rest cost one list of plugins and one of Leases for each tick', async (t) => {
  const { world, driver, tick } = await setUp(t);
  // The driver has another name than these, so each stays Starting.
  const [labels, spec] = [{ test: world.namespace }, { endpoints: [driver.endpoint], healthTimeout: '1h' }];
  t.teardown(() => lab.kubectl(['delete', '--raw', `/apis/${PLUGINS.apiVersion}/csiplugins?labelSelector=test`]));
  await Promise.all(
    Array.from({ length: 199 }, (_, at) =>
      lab.admin.create(PLUGINS, { metadata: { name: `p${at}.test`, labels }, spec }),
    ),
  );
  await tick();

  const requests = () => lab.requestsBy(accountUser('csi-expander-health'));
  const [asked, probed] = [requests().length, driver.callsTo('GetPluginInfo').length];
  await tick();
  t.deepEqual(
    requests()
      .slice(asked)
      .map(({ verb, resource }) => `${verb} ${resource}`),
    ['list csiplugins', 'list leases'],
  );
  t.is(driver.callsTo('GetPluginInfo').length - probed, 200);
});

test.serial("a tick sees another resizer's Lease, and forgets a plugin that has gone", async (t) => {
  const { world, tick } = await setUp(t, ({ driver, namespace }) => ({
    endpoints: [driver.endpoint],
    leaseNamespace: namespace,
  }));
  const gone = await newWorld(t, lab);
  const plugin = await gone.plugin();
  const isMeasured = async () =>
    (await (await fetch(`${health.url}/metrics`)).text()).includes(`plugin_healthy{driver="${gone.driverName}"`);
  t.like(findCondition((await tick()).conditions, 'OtherResizer'), { status: 'False' });
  t.true(await isMeasured());

  const metadata = { namespace: world.namespace, name: resizerLeaseName(world.driverName) };
  await lab.admin.create(LEASES, { metadata, spec: renewedIn(0) });
  await lab.admin.delete(PLUGINS, plugin.metadata);
  t.like(findCondition((await tick()).conditions, 'OtherResizer'), { status: 'True' });
  t.false(await isMeasured());
});

test.serial('more hanging drivers than there are workers keep no other plugin waiting', async (t) => {
  const hanging = await newDriver(t);
  const { until, open: release } = barrier();
  hanging.always('GetPluginInfo', { until });
  t.teardown(() => lab.kubectl(['delete', '--raw', `/apis/${PLUGINS.apiVersion}/csiplugins?labelSelector=test`]));
  for (let at = 0; at < 40; at++) {
    const metadata = { name: `a${at}.test`, labels: { test: 'hanging' } };
    await lab.admin.create(PLUGINS, { metadata, spec: { endpoints: [hanging.endpoint] } });
  }
  const { driver, tick } = await setUp(t);

  const ticking = tick();
  await eventually('every probe to begin', () => hanging.calls.length === 40 && driver.calls.length > 0);
  t.true(driver.calls[0].startedAt < Math.min(...hanging.calls.map(({ deadline }) => deadline)));
  t.is(hanging.mostAtOnce('GetPluginInfo'), 40);
  release();
  t.is((await ticking).phase, 'Healthy');
});

test.serial('overlapping ticks do not overlap probes or flap', async (t) => {
  const { world, plugin, driver, tick } = await setUp(t);
  await tick();
  driver.next('Probe', { delay: 1000, code: 'UNAVAILABLE' });
  const phases = (await Promise.all(Array.from({ length: 8 }, tick))).map(({ phase }) => phase);
  t.deepEqual(new Set(phases), new Set(['Healthy']));
  t.is(driver.mostAtOnce('Probe'), 1);
  await hasEvents(t, world, plugin, ['Normal Healthy']);
});

test.serial('a driver that hangs, answers garbage or sends a huge reply affects only its own plugin', async (t) => {
  const socket = join(newFolder(t), 'garbage.sock');
  const garbage = createServer((connection) =>
    connection.on('error', () => {}).end('HTTP/1.1 200 OK\r\n\r\n\u001b[31mhello'),
  );
  await once(garbage.listen(socket), 'listening');
  t.teardown(() => garbage.close());
  const [hanging, babbling, huge, well] = [
    await setUp(t),
    await setUp(t, { endpoints: [`unix://${socket}`] }),
    await setUp(t),
    await setUp(t),
  ];
  hanging.driver.always('Probe', { hang: true });
  huge.driver.always('GetPluginInfo', { reply: { name: 'x'.repeat(8 << 20) } });

  t.is((await well.tick()).phase, 'Healthy');
  const causes = [];
  for (const { world, plugin } of [hanging, babbling, huge])
    causes.push((await world.read(PLUGINS, plugin)).status?.instances?.[0]?.cause);
  t.deepEqual(causes, ['NoAnswer', 'Failed', 'Failed']);
  t.true(well.driver.calls[0].startedAt < hanging.driver.callsTo('Probe')[0].deadline, 'it did not wait its turn');
});

for (const [advertises, expansionMode] of [
  [['ONLINE', 'OFFLINE'], 'Online'],
  [[], 'Unknown'],
] as const) {
  test(`a driver that advertises [${advertises.join()}] is ${expansionMode}, and no word on readiness means ready`, async (t) => {
    t.like(await (await setUp(t, {}, { advertises, ready: null })).look(), { phase: 'Healthy', expansionMode });
  });
}

for (const [healthTimeout, phase, events] of [
  ['5m', 'Starting', ['Normal Healthy']],
  ['30s', 'Unhealthy', ['Warning HealthTimeout', 'Normal Healthy']],
] as const) {
  test(`a socket that appears after 90 s, with a healthTimeout of ${healthTimeout}`, async (t) => {
    const { world, plugin, driver, look } = await setUp(t, { healthTimeout });
    driver.unplug();
    // The clock is in the API, so this is what another process left 90 s ago.
    const instances = [{ name: driver.endpoint, phase: 'Starting', startedAt: secondsAgo(90) }];
    await world.cluster.patch(PLUGINS, plugin.metadata, { status: { instances } }, { subresource: 'status' });
    const late = await look();
    t.is(late.phase, phase);
    t.regex(late.ready.message!, new RegExp(`${healthTimeout}.*no socket`));

    await driver.restart();
    t.is((await look()).phase, 'Healthy');
    await hasEvents(t, world, plugin, events);
  });
}

for (const [cause, spoil] of [
  ['connection refused', (driver) => driver.kill()],
  ['not ready', (driver) => (driver.settings.ready = false)],
  ['wrong driver: it is "other.csi.test"', (driver) => (driver.settings.name = 'other.csi.test')],
] as const) {
  test(`the timeout's event gives the timeout and the last cause: ${cause}`, async (t) => {
    const { world, plugin, driver, look } = await setUp(t, { healthTimeout: '500ms' });
    spoil(driver);
    t.is((await look()).phase, 'Starting');
    await eventually('the timeout', async () => (await look()).phase === 'Unhealthy');
    await hasEvents(t, world, plugin, ['Warning HealthTimeout']);
    const [{ message }] = await world.eventsOf(plugin);
    t.true(message!.includes(`healthTimeout of 500ms; last cause: ${cause}`), message);
  });
}

test('one healthy instance is enough, and each is listed', async (t) => {
  const dead = await newDriver(t);
  dead.kill();
  const status = await (await setUp(t, ({ driver }) => ({ endpoints: [dead.endpoint, driver.endpoint] }))).look();
  t.like(status, {
    phase: 'Healthy',
    healthyInstances: '1/2',
    instances: [{ cause: 'Refused' }, { phase: 'Healthy' }],
  });
});

test("the clock is the driver's container's, and starts again when that does", async (t) => {
  const { world, look } = await setUp(t, byLabel({ healthTimeout: '5m' }), { tcp: true, ready: false });
  t.regex((await look()).ready.message!, /no pod in namespace \w+ matches app=csi/);
  const pod = await driverPod(world, 'csi-0', secondsAgo(400));
  t.is((await look()).phase, 'Unhealthy');
  await look();
  await world.cluster.patch(PODS, pod.metadata, { status: podStatus(secondsAgo(1)) }, { subresource: 'status' });
  t.is((await look()).phase, 'Starting');
  t.is((await world.read(PODS, pod)).metadata.deletionTimestamp, undefined, 'Report deletes nothing');
});

test('RestartPod says what to grant, and with the right deletes one pod in each timeout', async (t) => {
  const { world, plugin, look } = await setUp(t, byLabel({ healthTimeout: '2s', onHealthTimeout: 'RestartPod' }), {
    tcp: true,
    ready: false,
  });
  const pods = [await driverPod(world, 'csi-0', secondsAgo(400)), await driverPod(world, 'csi-1', secondsAgo(400))];
  const restartOf = (name, isWanted) =>
    eventually(`a try at ${name}`, async () => {
      const { lastRestart } = await look();
      return lastRestart?.pod === name && isWanted(lastRestart) && lastRestart;
    });

  const first = await restartOf('csi-0', ({ error }) => error);
  t.regex((await look()).ready.message!, new RegExp(`grant "delete" on pods.*in namespace ${world.namespace}`));
  await restartOf('csi-0', ({ at }) => at !== first.at);
  t.is((await eventNames(world, plugin)).filter((name) => name === 'Warning RestartFailed').length, 1);

  const kubectl = async (...args) => succeeded(await lab.kubectl(['-n', world.namespace, ...args]));
  await kubectl('create', 'role', 'restart', '--verb=delete', '--resource=pods');
  await kubectl('create', 'rolebinding', 'restart', '--role=restart', `--user=${accountUser('csi-expander-health')}`);
  const [one, two] = [await restartOf('csi-0', ({ error }) => !error), await restartOf('csi-1', () => true)];
  t.true(Date.parse(two.at) - Date.parse(one.at) >= 2000);
  for (const pod of pods) t.truthy((await world.read(PODS, pod)).metadata.deletionTimestamp);
});

test('a failure whose words differ each time is stored once, so its echo ends', async (t) => {
  const { driver, look } = await setUp(t, { healthTimeout: '1h' });
  driver.always('Probe', () => ({ code: 'INTERNAL', details: `request ${driver.calls.length}` }));
  t.deepEqual(await look(), await look());
});

test('a guard-only plugin is Ready, also when it had instances before', async (t) => {
  const { world, plugin, look } = await setUp(t, { expansion: { mode: 'Offline' } });
  await look();
  await world.cluster.patch(PLUGINS, plugin.metadata, { spec: { endpoints: null } });
  t.like(await look(), {
    phase: 'Healthy',
    instances: undefined,
    ready: { status: 'True', reason: 'GuardOnly', observedGeneration: 2 },
  });

  const status = { lastProbeTime: secondsAgo(600), staleTime: secondsAgo(450) };
  await world.cluster.patch(PLUGINS, plugin.metadata, { status }, { subresource: 'status' });
  t.true(Date.parse((await look()).staleTime) > Date.now());
});

test("the status says when another resizer's Lease is live in the driver's namespace", async (t) => {
  const { world, look } = await setUp(t, byLabel(), { tcp: true });
  const otherResizer = async () => findCondition((await look()).conditions, 'OtherResizer');
  const spec = renewedIn(0);
  const name = resizerLeaseName(world.driverName);
  await world.cluster.create(LEASES, { metadata: { namespace: 'default', name }, spec });
  t.like(await otherResizer(), { status: 'False' });
  await world.cluster.create(LEASES, { metadata: { namespace: world.namespace, name }, spec });
  t.true((await otherResizer())?.message?.includes(`Another resizer holds Lease ${world.namespace}/${name}`));
});

test("a tenant's Lease pauses nothing, unless an administrator chooses its namespace", async (t) => {
  const { world, plugin, look } = await setUp(t, {}, { advertises: ['ONLINE'] });
  const otherResizer = async () => findCondition((await look()).conditions, 'OtherResizer')?.status;
  const metadata = { namespace: world.namespace, name: resizerLeaseName(world.driverName) };
  const tenant = lab.connect(await tenantUser(lab, world));
  await tenant.create(LEASES, { metadata, spec: renewedIn(0) });

  const claim = await world.raise(await world.claim(), '2Gi');
  await deliver(await startFunction(t, lab, ['serve', 'expand']), objectEvent(CLAIMS, claim));
  t.is(world.bytesOf(claim), 2n * GI);
  t.is(await otherResizer(), 'False');

  await world.cluster.patch(PLUGINS, plugin.metadata, { spec: { leaseNamespace: world.namespace } });
  t.is(await otherResizer(), 'True');
  await tenant.patch(LEASES, metadata, { spec: renewedIn(70 * 365 * 86_400) });
  t.is(await otherResizer(), 'False');
});

test('an expired certificate is named in the status and the log, and each expiry is a metric', async (t) => {
  const world = await newWorld(t, lab);
  const until = (year) => ({ from: 0, until: Date.UTC(year, 0) });
  const write = (subject, year, folder = newFolder(t)) => lab.authority.write(folder, subject, until(year));
  const bridge = await startBridge(world.driver.endpoint, { tls: await write(bridgeSubject(world.driverName), 2090) });
  owned(t, bridge.program);
  const [client, tls] = [await write(BRIDGE_CLIENT, 2020), await write(LOOPBACK_SERVER, 2021)];
  const [admit, own] = await Promise.all([
    startFunction(t, lab, ['serve', 'admit'], { tls }),
    startFunction(t, lab, ['serve', 'health', `--client-tls-dir=${client.folder}`]),
  ]);
  const plugin = await world.plugin({ endpoints: [bridge.endpoint] });
  const look = async () => {
    await deliver(own, objectEvent(PLUGINS, plugin));
    return findCondition((await world.read(PLUGINS, plugin)).status.conditions, 'Ready');
  };
  const yearOf = async (program, metric, labels) =>
    new Date((await program.metric(`csi_expander_${metric}_expiry_timestamp_seconds`, labels)) * 1000).getUTCFullYear();

  t.regex((await look()).message, /our client certificate expired at 2020-01-01/);
  t.regex(own.output, /the client certificate expired at 2020-01-01/);
  t.regex(admit.output, /the webhook certificate expired at 2021-01-01/);
  t.is(await yearOf(admit, 'certificate', { certificate: 'webhook' }), 2021);
  t.is(await yearOf(own, 'certificate', { certificate: 'client' }), 2020);

  await write(BRIDGE_CLIENT, 2080, client.folder);
  t.is((await look()).status, 'True');
  t.is((await world.read(PLUGINS, plugin)).status.instances[0].bridgeVersion, packageVersion());
  t.is(await yearOf(own, 'certificate', { certificate: 'client' }), 2080);
  t.is(await yearOf(own, 'plugin_certificate', { driver: world.driverName }), 2090);
});

const manifest = (name, spec) =>
  JSON.stringify({ apiVersion: PLUGINS.apiVersion, kind: PLUGINS.kind, metadata: { name }, spec });

test('kubectl get tells the story, kubectl wait works, and kubectl diff shows one field', async (t) => {
  const {
    endpoint,
    settings: { name },
  } = await newDriver(t, { name: 'kubectl.csi.test' });
  succeeded(await lab.kubectl(['apply', '-f-'], { input: manifest(name, { endpoints: [endpoint] }) }));
  const waiting = lab.kubectl(['wait', '--for=condition=Ready', `csiplugin/${name}`, '--timeout=90s']);
  await deliver(health, objectEvent(PLUGINS, { metadata: { name } }, { change: 'add', mode: 'Reference' }));
  t.is((await waiting).code, 0);

  const table = succeeded(await lab.kubectl(['get', 'csiplugins', name]))
    .split('\n')
    .map((line) => line.split(/ +/).slice(0, 8));
  t.deepEqual(table.slice(0, 2), [
    ['NAME', 'PHASE', 'REASON', 'HEALTHY', 'MODE', 'ADVERTISED', 'OTHER-RESIZER', 'HEALTH-TIMEOUT'],
    [name, 'Healthy', 'Healthy', '1/1', 'Auto', 'Offline', 'False', '30s'],
  ]);

  const { stdout } = await lab.kubectl(['diff', '-f-'], {
    input: manifest(name, { endpoints: [endpoint], healthTimeout: '5m' }),
  });
  const changed = stdout.split('\n').filter((line) => /^[-+] /.test(line) && !line.includes('generation:'));
  t.deepEqual(changed, ['-  healthTimeout: 30s', '+  healthTimeout: 5m']);
});

const endpoints = ['unix:///csi/csi.sock'];
const pods = (selector) => ({ pods: { namespace: 'kube-system', selector } });
for (const [spec, example] of [
  [{ endpoints, healthTimeout: '5 minutes' }, 'such as 30s, 5m or 1h30m'],
  [{ endpoints, healthTimeout: '30' }, 'such as 30s, 5m or 1h30m'],
  [{ endpoints, healthTimeout: '0s' }, 'such as 30s, 5m or 1h30m'],
  [{ endpoints, expansion: { maxHold: '1d' } }, 'such as 30s, 5m or 1h30m'],
  [{ endpoints, expansion: { timeout: '10m1s' } }, 'at most 10m, such as 30s'],
  [{ endpoints, expansion: { offlineWhenCrossing: '4TB' } }, 'such as 4Ti'],
  [{ endpoints: ['/csi/csi.sock'] }, 'unix:///csi/csi.sock'],
  [{ endpoints: ['tcp://driver'] }, 'tcp://driver.kube-system.svc:9810'],
  [{ endpoints: ['tcp://driver:65536'] }, 'tcp://driver.kube-system.svc:9810'],
  [pods({}), '{matchLabels: {app: my-csi-controller}}'],
  [pods({ matchLabels: { 'app=csi': '' } }), '{app.kubernetes.io/name: my-csi-controller}'],
  [pods({ matchLabels: { app: 'a,b' } }), '{app: my-csi-controller}'],
  [pods({ matchExpressions: [{ key: 'app', operator: 'Equals', values: ['csi'] }] }), 'operator: In'],
  [{ endpoints, ...pods({ matchLabels: { app: 'csi' } }) }, 'either endpoints or pods'],
  [{ endpoints, onHealthTimeout: 'RestartPod' }, 'needs spec.pods'],
  [{}, '"mode: Offline"'],
] as const) {
  test(`the API server refuses ${JSON.stringify(spec)}, and shows a right one`, async (t) => {
    const { message } = await t.throwsAsync(
      lab.admin.create(PLUGINS, { metadata: { name: 'bad.csi.test' }, spec }, { dryRun: true }),
    );
    t.true(message.includes(example), message);
  });
}
