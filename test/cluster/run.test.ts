import test from 'ava';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { loadSync } from '@grpc/proto-loader';
import { tlsFilesIn } from '../../lab/authority.ts';
import { startBridge } from '../../lab/bridge.ts';
import { Program, succeeded } from '../../lab/program.ts';
import { readRecord } from '../../lib/api/records.ts';
import { CONFIGURATION, WEBHOOK_CONFIGURATIONS } from '../../lib/certs/stores.ts';
import { openChannel } from '../../lib/csi/channel.ts';
import { packageFile } from '../../lib/util/package.ts';
import { hasGate } from '../../lib/volume/use.ts';
import { ATTACHMENTS, CLAIMS, PODS, SECRETS, VOLUMES } from '../../lib/kube/objects.ts';
import { runCli } from '../../lab/cli.ts';
import { deliver, objectEvent, pingEvent } from '../../lab/cloudevents.ts';
import { eventually } from '../../lab/eventually.ts';
import { PLUGINS } from '../../lib/api/plugin.ts';
import { askedSizes, conditionTypes, GI, growsTo, waitsFor } from '../support/claims.ts';
import { newFolder, newWorld, owned, startFunction, testWith, useLab } from '../support/lab.ts';

// Each serial test has its own process, which looks after the whole cluster.

const lab = useLab();
const EXPAND = 'ControllerExpandVolume';

test.serial('run probes, denies, defers, holds, expands and tidies up, with no event sent to it', async (t) => {
  const run = await startFunction(t, lab, ['run'], { tls: await lab.certificate() });
  await Promise.all([lab.installWebhook('validating', run.tlsPort), lab.installWebhook('mutating', run.tlsPort)]);
  // A later `certs` would otherwise wait minutes to take the lab's authority out of them.
  t.teardown(() => Promise.all(WEBHOOK_CONFIGURATIONS.map((kind) => lab.admin.delete(kind, CONFIGURATION))));
  const world = await newWorld(t, lab, {
    nodeExpansionRequired: true,
    namespaceLabels: { 'csi-expander.dev/hold': 'enabled' },
  });
  await world.until(PLUGINS, await world.plugin(), ({ status }) => status?.phase === 'Healthy');
  const claim = await world.claim();
  const [pod, attachment] = [await world.pod({ claims: [claim] }), await world.attach(claim)];

  await t.throwsAsync(world.raise(claim, '2Gi'), { message: /only supports offline expansion/ });
  await world.cluster.patch(CLAIMS, claim.metadata, {
    metadata: { annotations: { 'csi-expander.dev/when-in-use': 'Defer' } },
  });
  await world.raise(claim, '2Gi');
  await waitsFor(world, claim, 'InUse');

  await world.remove(PODS, pod);
  const replacement = await world.pod({ claims: [claim], node: null });
  t.true(hasGate(replacement));
  await waitsFor(world, claim, 'Attached');
  t.is(world.driver.expansions.length, 0);

  await world.remove(ATTACHMENTS, attachment);
  await world.until(PODS, replacement, (latest) => !hasGate(latest));
  t.is(world.bytesOf(claim), 2n * GI);
  await world.expandOnNode(claim);
  await world.until(VOLUMES, await world.volumeOf(claim), ({ metadata }) => !metadata.annotations);

  t.deepEqual(
    await Promise.all(['healthz', 'readyz'].map(async (path) => (await fetch(`${run.url}/${path}`)).status)),
    [200, 200],
  );
  t.like(await run.stop(), { code: 0, stderr: '' });
  t.is(run.logs.length, run.stdout.trim().split('\n').length, 'every line is JSON');
});

test.serial('a resize that was asked before the start, or before its plugin existed, is found', async (t) => {
  const [early, unclaimed] = [await newWorld(t, lab), await newWorld(t, lab)];
  await early.plugin();
  const [first, second] = [
    await early.raise(await early.claim(), '2Gi'),
    await unclaimed.raise(await unclaimed.claim(), '2Gi'),
  ];
  await startFunction(t, lab, ['run']);
  await growsTo(early, first, '2Gi');
  t.deepEqual(await unclaimed.read(CLAIMS, second), second, 'a driver without a plugin is left alone');
  await unclaimed.plugin();
  await growsTo(unclaimed, second, '2Gi');
});

test.serial(
  'a resize finishes though the function is killed in mid-call, the driver restarts and the API server goes away',
  async (t) => {
    const world = await newWorld(t, lab);
    const { driver } = world;
    await world.plugin({ expansion: { timeout: '3s' } });
    const [claim, later] = [await world.claim(), await world.claim()];
    const doomed = await startFunction(t, lab, ['run']);
    driver.next(EXPAND, async () => (await doomed.kill(), { hang: true }));
    await world.raise(claim, '2Gi');
    await doomed.ended;
    const { expires } = readRecord(await world.read(CLAIMS, claim), 'Lock')!;

    await driver.restart();
    let away;
    driver.next(EXPAND, async () => (await (away = lab.stopApiServer()), {}));
    const run = await startFunction(t, lab, ['run']);
    await eventually('the second call', () => away && world.bytesOf(claim) === 2n * GI);
    t.true(driver.expansions[1].startedAt >= Date.parse(expires), "a dead holder's lock is waited out");
    await lab.startApiServer();

    t.deepEqual(conditionTypes(await growsTo(world, claim, '2Gi')), []);
    await world.raise(later, '3Gi');
    await growsTo(world, later, '3Gi');
    t.deepEqual(new Set(askedSizes(driver)), new Set([2n * GI, 3n * GI]));
    t.true(run.running);
  },
);

test.serial(
  'on SIGTERM a call in flight is finished and stored, and a wait is handed back for redelivery',
  async (t) => {
    const world = await newWorld(t, lab);
    await world.plugin();
    const [waiting, calling] = [
      await world.raise(await world.claim(), '2Gi'),
      await world.raise(await world.claim(), '2Gi'),
    ];
    const expand = await startFunction(t, lab, ['serve', 'expand', '--retry-interval-start=4m']);
    world.driver.next(EXPAND, { code: 'INTERNAL' }, async () => {
      expand.child.kill('SIGTERM');
      await expand.until('the drain', () => expand.logs.some(({ msg }) => msg === 'draining'));
      return {};
    });
    const wait = deliver(expand, objectEvent(CLAIMS, waiting));
    await waitsFor(world, waiting, 'Backoff');

    t.is((await deliver(expand, objectEvent(CLAIMS, calling))).status, 204);
    t.is((await wait).status, 503);
    t.is((await expand.ended).code, 0);
    t.is((await world.read(CLAIMS, calling)).status?.capacity?.storage, '2Gi');
  },
);

for (const [args, message] of [
  [['serve', 'admit', '--tls-cert-file=tls.crt'], /needs both --tls-cert-file and --tls-private-key-file/],
  [
    ['serve', 'admit', '--tls-cert-file=absent.crt', '--tls-private-key-file=absent.key'],
    /cannot use the certificate absent.crt/,
  ],
  [['run', '--sweep-interval=5'], /such as 30s/],
  [['serve', 'expand', '--workers=0'], /whole number from 1/],
] as const) {
  test(`${args.join(' ')} stops with the cause and the mend`, async (t) => {
    const { code, stderr } = await runCli([...args, '--port=0', '--bind-address=127.0.0.1'], {
      kubeconfig: lab.kubeconfig,
    });
    t.is(code, 1);
    t.regex(stderr, message);
  });
}

// The whole path, from an event through the bridge to a driver. Real peers are named by environment variables.

const GIB = 2 ** 30;

let lastCertsRun = Promise.resolve();

/** Functions and a bridge with the certificates that `certs` makes, mounted as the kubelet would. */
async function bridged(t, world, socket) {
  const certs = () =>
    runCli(['certs', `--bridge=${world.namespace}/${world.driverName}`], { kubeconfig: lab.kubeconfig });
  succeeded(await (lastCertsRun = lastCertsRun.then(certs)));
  const mount = async (namespace, name) => {
    const folder = newFolder(t);
    const { data } = await lab.admin.get(SECRETS, { namespace, name });
    for (const [file, content] of Object.entries(data)) writeFileSync(join(folder, file), atob(content));
    return tlsFilesIn(folder);
  };
  const bridge = await startBridge(socket, {
    tls: await mount(world.namespace, `csi-expander-bridge-${world.driverName}`),
  });
  owned(t, bridge.program);
  const clientTls = `--client-tls-dir=${(await mount('csi-expander', 'csi-expander-client-tls')).folder}`;
  const [health, expand] = await Promise.all(
    ['health', 'expand'].map((name) => startFunction(t, lab, ['serve', name, clientTls])),
  );
  return { bridge, health, expand };
}

async function probed(health, world, plugin) {
  await deliver(health, pingEvent());
  return (await world.until(PLUGINS, plugin, ({ status }) => status?.phase === 'Healthy')).status;
}

/** Starts csi-driver-host-path, and has it make a volume of 1Gi. */
async function startHostpath(t, name) {
  const folder = newFolder(t);
  const socket = join(folder, 'csi.sock');
  const flags = [`--endpoint=unix://${socket}`, `--statedir=${folder}`, `--drivername=${name}`, '--nodeid=node-1'];
  const program = owned(t, new Program(process.env.HOSTPATH_PLUGIN_BIN, flags));

  // The product never makes a volume, so proto/ does not know these two.
  writeFileSync(
    join(folder, 'create.proto'),
    `syntax = "proto3"; import "csi.proto";
     message Request { string name = 1; csi.v1.CapacityRange range = 2; repeated csi.v1.VolumeCapability uses = 3; }
     message Response { Volume volume = 1; message Volume { string id = 2; } }`,
  );
  const { Request, Response } = loadSync('create.proto', { includeDirs: [folder, packageFile('proto')] });
  const request = { name: 'data', range: { requiredBytes: GIB }, uses: [{ mount: {}, accessMode: { mode: 1 } }] };
  const { volume } = await program.until('a volume', () => {
    const client = openChannel({ endpoint: { kind: 'unix', path: socket } });
    return new Promise((resolve, reject) => {
      client.makeUnaryRequest(
        '/csi.v1.Controller/CreateVolume',
        Request.serialize,
        Response.deserialize,
        request,
        (error, reply) => (error ? reject(error) : resolve(reply)),
      );
    }).finally(() => client.close());
  });
  const size = () => JSON.parse(readFileSync(join(folder, 'state.json'), 'utf8')).Volumes[0].VolSize;
  return { socket, volumeHandle: volume.id, size };
}

/** Starts Knative's ApiServerSource adapter on the claims of a namespace. */
function startAdapter(t, world, sink, mode) {
  const config = {
    namespaces: [world.namespace],
    mode,
    resources: [{ gvr: { Group: '', Version: 'v1', Resource: CLAIMS.plural } }],
  };
  const env = {
    SYSTEM_NAMESPACE: 'default',
    NAMESPACE: world.namespace,
    NAME: 'claims',
    PROFILING_PORT: '0',
    K_SINK: sink.url,
    K_SOURCE_CONFIG: JSON.stringify(config),
  };
  return owned(t, new Program(process.env.KNATIVE_ADAPTER_BIN, [`--kubeconfig=${lab.kubeconfig}`], { env }));
}

/** The adapter says nothing of what happened before its watch began, so the claim is touched until it passes the check. */
function touchUntil(adapter, world, claim, check) {
  return adapter.until('its event to take effect', async () => {
    await lab.admin.patch(CLAIMS, claim.metadata, { metadata: { annotations: { touched: `${Date.now()}` } } });
    return check(await world.read(CLAIMS, claim));
  });
}

test('a driver is probed and expanded through its bridge, which is found by its pod', async (t) => {
  const world = await newWorld(t, lab);
  const { bridge, health, expand } = await bridged(t, world, world.driver.endpoint);
  await world.pod({
    labels: { app: 'driver' },
    status: { podIP: '127.0.0.1', conditions: [{ type: 'Ready', status: 'True' }] },
  });
  const pods = { namespace: world.namespace, selector: { matchLabels: { app: 'driver' } }, port: bridge.address.port };
  t.like(await probed(health, world, await world.plugin({ pods })), { expansionMode: 'Offline' });

  const claim = await world.raise(await world.claim(), '2Gi');
  t.like(await deliver(expand, objectEvent(CLAIMS, claim)), { status: 204 });
  await growsTo(world, claim, '2Gi');
  t.is(world.bytesOf(claim), BigInt(2 * GIB));
});

testWith('HOSTPATH_PLUGIN_BIN')('the real hostpath driver is probed and expanded through the bridge', async (t) => {
  const world = await newWorld(t, lab);
  const { socket, volumeHandle, size } = await startHostpath(t, world.driverName);
  const { bridge, health, expand } = await bridged(t, world, socket);
  t.like(await probed(health, world, await world.plugin({ endpoints: [bridge.endpoint] })), {
    expansionMode: 'Unknown',
  });
  t.is(await (await fetch(`${bridge.url}/healthz`)).text(), 'ok');

  const claim = await world.raise(await world.claim({ csi: { volumeHandle } }), '3Gi');
  await deliver(expand, objectEvent(CLAIMS, claim));
  t.is(size(), 3 * GIB);
  t.is((await world.volumeOf(claim)).spec.capacity.storage, '3Gi');
  t.deepEqual(
    (await world.read(CLAIMS, claim)).status.conditions.map(({ type }) => type),
    ['FileSystemResizePending'],
  );
});

for (const mode of ['Resource', 'Reference']) {
  testWith('HOSTPATH_PLUGIN_BIN', 'KNATIVE_ADAPTER_BIN')(
    `the real ApiServerSource adapter, in ${mode} mode, has a free hostpath volume expanded`,
    async (t) => {
      const world = await newWorld(t, lab);
      const { socket, volumeHandle, size } = await startHostpath(t, world.driverName);
      const expand = await startFunction(t, lab, ['serve', 'expand']);
      await world.plugin({ endpoints: [`unix://${socket}`], expansion: { mode: 'Offline' } });
      const claim = await world.claim({ csi: { volumeHandle } });
      const pod = await world.pod({ claims: [claim] });
      const adapter = startAdapter(t, world, expand, mode);

      await world.raise(claim, '2Gi');
      const has = (wanted) => (latest) =>
        latest.status.conditions?.some(({ type, reason }) => [type, reason].includes(wanted));
      await touchUntil(adapter, world, claim, has('InUse'));
      t.is(size(), GIB);
      await world.remove(PODS, pod);
      await touchUntil(adapter, world, claim, has('FileSystemResizePending'));
      t.is(size(), 2 * GIB);
    },
  );
}
