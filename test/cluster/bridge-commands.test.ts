// The real controllers roll the pods out, and the played node runs them. Each pod's bridge is a process on loopback.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { load, loadAll } from 'js-yaml';
import { tlsFilesIn } from '../../lab/authority.ts';
import { startBridge } from '../../lab/bridge.ts';
import { runCli, startCli } from '../../lab/cli.ts';
import { eventually } from '../../lab/eventually.ts';
import { LOOPBACK, reservePort } from '../../lab/ports.ts';
import { succeeded } from '../../lab/program.ts';
import { RECORD_ANNOTATION } from '../../lib/cli/bridge/record.ts';
import { CLAIMS, PODS, ROLE_BINDINGS, ROLES, SECRETS } from '../../lib/kube/objects.ts';
import { WORKLOADS } from '../../lib/cli/bridge/workload.ts';
import { repeat } from '../../lib/util/sleep.ts';
import { bridgeSecret, CLIENT_SECRET } from '../../lib/certs/names.ts';
import { ADOPTED_LABEL, BRIDGE_CHANGE_ANNOTATION, NEXT_ANNOTATION } from '../../lib/api/names.ts';
import { ignoring, isNotFound } from '../../lib/kube/errors.ts';
import { packageFile } from '../../lib/util/package.ts';
import { PLUGINS } from '../../lib/api/plugin.ts';
import { paste } from '../support/commands.ts';
import { test } from '../support/controllers.ts';
import { containerNames, controller, driverContainer, resizer, sidecar } from '../support/driver-workloads.ts';
import { newFolder, newWorld, owned, startFunction, useLab } from '../support/lab.ts';

const lab = useLab({ controllers: true });
const BRIDGE = 'csi-expander-bridge';

const cli = (line: string, input?: string) => runCli(line.split(' '), { kubeconfig: lab.kubeconfig, input });
const start = (t, line: string) => owned(t, startCli(line.split(' '), { kubeconfig: lab.kubeconfig }));
const said = (program, words: string) => program.until(`it to say ${words}`, () => program.stdout.includes(words));

/** As the kubelet would. */
async function mountSecret(t, ref) {
  const folder = newFolder(t);
  const { data } = await eventually(`Secret ${ref.name}`, () => lab.admin.get(SECRETS, ref));
  for (const [name, text] of Object.entries(data)) writeFileSync(join(folder, name), atob(text));
  return tlsFilesIn(folder);
}

test.before('install', async (t) => {
  await Promise.all([lab.apply('standalone/deployment.yaml'), cli('certs').then(succeeded)]);
  const { folder } = await mountSecret(t, { namespace: 'csi-expander', name: CLIENT_SECRET });
  await startFunction(t, lab, ['run', `--client-tls-dir=${folder}`, '--health-interval=500ms']);
});

/** A driver whose controller has rolled out. */
async function deploy(t, { kind = 'Deployment', name = 'disks', pod = {}, world } = {}) {
  world ??= await newWorld(t, lab);
  const { namespace, driverName } = world;
  const containers = [
    sidecar('csi-provisioner'),
    resizer({ args: ['-csi-address', '$(ADDRESS)', '--timeout=3m'] }),
    driverContainer({ args: [`--name=${driverName}`] }),
  ];
  const manifest = { apiVersion: 'apps/v1', ...controller({ kind, name, namespace, containers, pod }) };
  const original = await lab.admin.create(WORKLOADS[kind], manifest);
  await world.until(WORKLOADS[kind], original, ({ status }) => status.readyReplicas);
  return {
    world,
    manifest,
    original,
    target: `${driverName} -n ${namespace}`,
    read: () => world.read(WORKLOADS[kind], original),
    plugin: () => lab.admin.get(PLUGINS, { name: driverName }),
  };
}

/** Runs a bridge with the certificate that the command has made, and gives the pods its address. */
async function runBridge(t, { namespace, driver, driverName }, port: number) {
  const tls = await mountSecret(t, { namespace, name: bridgeSecret(driverName) });
  owned(t, (await startBridge(driver.endpoint, { tls, flags: [`--port=${port}`] })).program);
  const stop = new AbortController();
  const addressing = repeat(200, stop.signal, async () => {
    for (const { metadata, status } of await lab.admin.list(PODS, { namespace })) {
      const patch = { status: { podIP: LOOPBACK } };
      if (!status.podIP)
        await lab.admin.patch(PODS, metadata, patch, { subresource: 'status' }).catch(ignoring(isNotFound));
    }
  });
  t.teardown(() => (stop.abort(), addressing));
}

test('a driver is bridged, upgraded twice and given back as it was, and two resizers never overlap', async (t) => {
  const { world, original, target, read, plugin } = await deploy(t);
  const { namespace, driverName } = world;
  const adopted = await lab.admin.create(PLUGINS, {
    metadata: { name: driverName, labels: { [ADOPTED_LABEL]: 'true' } },
    spec: { expansion: { mode: 'Offline', whenInUse: 'Defer' } },
  });
  await lab.admin.create(SECRETS, { metadata: { namespace, name: 'login' }, stringData: { token: 'planted' } });
  const prefix = 'csi.storage.k8s.io/controller-expand-secret';
  await world.storageClass({ parameters: { [`${prefix}-name`]: 'login', [`${prefix}-namespace`]: namespace } });

  const inTurn = await world.claim();
  const mark = (value) =>
    lab.admin.patch(CLAIMS, inTurn.metadata, { metadata: { annotations: { [NEXT_ANNOTATION]: value } } });
  const change = async () => (await plugin()).metadata.annotations?.[BRIDGE_CHANGE_ANNOTATION];
  await mark(JSON.stringify({ size: '2Gi', expires: new Date(Date.now() + 60_000) }));

  // A turn ends first. Then the old pod lingers, and the command is cut off.
  const port = await reservePort();
  world.behavior.stops = () => false;
  const cutOff = start(t, `bridge add ${target} --port=${port} --yes`);
  await said(cutOff, `the resize of claim ${namespace}/${inTurn.metadata.name} to end`);
  t.is((await read()).metadata.generation, 1);
  await mark(null);
  await Promise.all([said(cutOff, 'to stop'), runBridge(t, world, port)]);
  await cutOff.kill();
  t.deepEqual((await plugin()).spec, adopted.spec);
  t.is(await change(), 'add');
  world.behavior.stops = undefined;

  succeeded(await cli(`bridge add ${target}`, 'y\n'));
  const { template } = (await read()).spec;
  t.deepEqual(containerNames(template), ['csi-provisioner', BRIDGE, 'plugin']);
  t.is(template.spec.containers[1].image, 'csi-expander');
  t.like(await plugin(), { spec: { expansion: { timeout: '3m', whenInUse: 'Defer' } }, status: { phase: 'Healthy' } });

  t.is(await change(), undefined);

  const [, giveBack] = /first run: (.*)/.exec(succeeded(await cli(`bridge remove ${target} --dry-run -o yaml`)));
  const givenBack = JSON.parse(succeeded(await paste(t, lab, `${giveBack} --dry-run=server -o json`)));
  t.deepEqual(givenBack.spec, adopted.spec);

  for (const image of ['example.com/ours:2', 'example.com/ours:3']) {
    const { patch } = JSON.parse(succeeded(await cli(`bridge upgrade ${target} --image=${image} -y -o json`)));
    t.like(patch.spec.template.spec.containers, [{ name: 'csi-resizer' }, { image }]);
  }

  // The resizer comes back only when a call of ours has ended.
  let finish;
  world.driver.next('ControllerExpandVolume', { until: new Promise((resolve) => (finish = resolve)) });
  const claim = await world.claim({ csi: { controllerExpandSecretRef: { namespace, name: 'login' } } });
  await world.raise(claim, '2Gi');
  const call = await eventually('the call', () => world.driver.expansions[0]);
  t.deepEqual(call.request.secrets, { token: 'planted' });
  const removal = start(t, `bridge remove ${target} --yes`);
  await said(removal, `the driver call for claim ${namespace}/${claim.metadata.name} to end`);
  t.deepEqual(containerNames((await read()).spec.template), ['csi-provisioner', BRIDGE, 'plugin']);
  finish();
  succeeded(await removal.ended);

  const { metadata, spec } = await read();
  t.deepEqual(spec, original.spec);
  t.is(metadata.annotations[RECORD_ANNOTATION], undefined);
  t.deepEqual((await plugin()).spec, adopted.spec);
  t.deepEqual((await plugin()).metadata.labels, adopted.metadata.labels);
  t.is(await change(), undefined);
  const left = await Promise.all([SECRETS, ROLES, ROLE_BINDINGS].map((kind) => lab.admin.list(kind, { namespace })));
  t.deepEqual(
    left.flat().map((object) => object.metadata.name),
    ['login'],
  );
});

test("a StatefulSet on the host's network, bridged by hand, recovers from an image that does not start", async (t) => {
  const { world, original, target, read, plugin } = await deploy(t, {
    kind: 'StatefulSet',
    pod: { hostNetwork: true },
  });
  const example = readFileSync(packageFile('manifests/examples/bridge/patch.yaml'), 'utf8');
  const patch = JSON.stringify({ spec: load(example.replaceAll('csi.example.com', world.driverName)).spec });
  succeeded(await lab.kubectl(['patch', 'statefulset', 'disks', '-n', world.namespace, '--patch', patch]));
  await world.until(WORKLOADS.StatefulSet, original, ({ status }) => status.observedGeneration === 2);

  world.behavior.state = ({ spec }) =>
    spec.containers.some(({ image }) => image === 'bad') ? 'CrashLooping' : 'Ready';
  const failed = await cli(`bridge upgrade ${target} --image=bad --timeout=1s --yes`);
  t.is(failed.code, 1);
  t.regex(failed.stderr, /gave up after 1s of waiting for the .*\nRun the same command to resume/);
  await eventually('the pod to crash', async () => {
    const pod = await lab.admin.get(PODS, { namespace: world.namespace, name: 'disks-0' });
    return pod?.status.containerStatuses?.[0].state.waiting;
  });

  t.regex(succeeded(await cli(`bridge remove ${target} --yes`)), /Pod .*disks-0: deleted/);
  t.deepEqual((await read()).spec, original.spec);
  t.is(await plugin(), undefined);
});

test('the patch for Git works with kustomize, and remove undoes it after a vendor brings the resizer back', async (t) => {
  const { world, manifest, original, target, read, plugin } = await deploy(t);
  const printed = succeeded(await cli(`bridge add ${target} --dry-run -o yaml`));
  t.regex(printed, /^# First run: csi-expander certs --bridge /);
  t.regex((await cli(`bridge add ${target}`, 'n\n')).stderr, /declined, so nothing was changed/);
  t.is((await read()).metadata.generation, 1);
  t.deepEqual([await plugin(), await lab.admin.list(SECRETS, { namespace: world.namespace })], [undefined, []]);

  const [patch, ...objects] = loadAll(printed);
  const folder = newFolder(t);
  const kustomization = { resources: ['all.yaml'], patches: [{ patch: JSON.stringify(patch) }] };
  writeFileSync(join(folder, 'kustomization.yaml'), JSON.stringify(kustomization));
  writeFileSync(join(folder, 'all.yaml'), [manifest, ...objects].map((each) => JSON.stringify(each)).join('\n---\n'));
  const rendered = succeeded(await lab.kubectl(['kustomize', folder]));
  const [deployment] = loadAll(rendered).filter(({ kind }) => kind === 'Deployment');
  t.deepEqual(containerNames(deployment.spec.template).sort(), [BRIDGE, 'csi-provisioner', 'plugin']);
  succeeded(await lab.kubectl(['apply', '--server-side', '--force-conflicts', '-f', '-'], { input: rendered }));

  manifest.spec.template.spec.containers[1].image = 'example.com/csi-resizer:2';
  const vendor = ['apply', '--server-side', '--force-conflicts', '--field-manager=vendor', '-f', '-'];
  succeeded(await lab.kubectl(vendor, { input: JSON.stringify(manifest) }));
  t.is((await read()).spec.template.spec.containers.length, 4);

  succeeded(await cli(`bridge remove ${target} --yes`));
  original.spec.template.spec.containers[1].image = 'example.com/csi-resizer:2';
  t.deepEqual((await read()).spec, original.spec);
  t.is(await plugin(), undefined);
});

test('the printed steps of a removal from Git leave no certificate behind', async (t) => {
  const { world, original, target, read } = await deploy(t);
  const { namespace } = world;
  const run = async (printed: string, step: RegExp, flags = '') => succeeded(await cli(step.exec(printed)[1] + flags));
  const patchWith = (printed: string) =>
    lab.kubectl(['patch', 'deployment/disks', '-n', namespace, '--patch', JSON.stringify(loadAll(printed)[0])]);

  const addition = succeeded(await cli(`bridge add ${target} --dry-run -o yaml`));
  await run(addition, /First run: csi-expander (.*)/);
  succeeded(await patchWith(addition));
  t.is((await lab.admin.list(SECRETS, { namespace })).length, 1);

  const removal = succeeded(await cli(`bridge remove ${target} --dry-run -o yaml`));
  succeeded(await patchWith(removal));
  await run(removal, /certificate with: csi-expander (.*)/, ' --yes');
  t.deepEqual(containerNames((await read()).spec.template).sort(), containerNames(original.spec.template).sort());
  t.deepEqual(await lab.admin.list(SECRETS, { namespace }), []);
});

test('a workload is chosen unasked only if it alone matches, and has the rights of a resizer', async (t) => {
  const { world } = await deploy(t);
  const { namespace, driverName } = world;
  const plan = (flags = '') => cli(`bridge add ${driverName} --dry-run${flags}`);
  t.regex((await plan()).stderr, /no Deployment or StatefulSet is known .* with -n NAMESPACE and --workload/);

  const account = `--serviceaccount=${namespace}:default`;
  await lab.kubectl(['create', 'clusterrolebinding', namespace, '--clusterrole=csi-expander-expand', account]);
  t.regex(succeeded(await plan()), new RegExp(`^Deployment ${namespace}/disks: .*\n  - container csi-resizer\n`));

  await deploy(t, { world, kind: 'StatefulSet', name: 'second' });
  t.regex((await plan()).stderr, /several workloads may be .*disks, StatefulSet .*second\): choose one with/);
  t.regex(succeeded(await plan(' --workload=sts/second')), /^StatefulSet .*second: /);

  const annotations = { [RECORD_ANNOTATION]: JSON.stringify({ driver: driverName }) };
  await lab.admin.patch(WORKLOADS.Deployment, { namespace, name: 'disks' }, { metadata: { annotations } });
  t.regex((await plan(' --workload=sts/second')).stderr, /the bridge of .* is in Deployment .*disks/);
});

test('an edit made while the command asks is not overwritten', async (t) => {
  const { original, target, read } = await deploy(t);
  const asking = start(t, `bridge add ${target}`);
  await said(asking, 'Continue?');
  const edit = [{ op: 'replace', path: '/spec/template/spec/containers/2/image', value: 'example.com/disks:2' }];
  const edited = await lab.admin.patch(WORKLOADS.Deployment, original.metadata, edit);
  asking.child.stdin.end('y\n');
  t.regex((await asking.ended).stderr, /has changed since the plan was made: run this again/);
  t.deepEqual((await read()).spec, edited.spec);
});
