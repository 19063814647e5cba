// The whole path, from an event through the bridge to a driver. Real peers are named by environment variables.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { loadSync } from '@grpc/proto-loader';
import test from 'ava';
import { openChannel } from '../../lib/csi/channel.ts';
import { CLAIMS, PODS, SECRETS } from '../../lib/kube/objects.ts';
import { tlsFilesIn } from '../../lab/authority.ts';
import { startBridge } from '../../lab/bridge.ts';
import { runCli } from '../../lab/cli.ts';
import { deliver, objectEvent, pingEvent } from '../../lab/cloudevents.ts';
import { Program, succeeded } from '../../lab/program.ts';
import { packageFile } from '../../lib/util/package.ts';
import { PLUGINS } from '../../lib/api/plugin.ts';
import { growsTo } from '../support/claims.ts';
import { newFolder, newWorld, owned, startFunction, testWith, useLab } from '../support/lab.ts';

const lab = useLab();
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
