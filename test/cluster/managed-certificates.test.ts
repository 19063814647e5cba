// `--manage-certificates`, under the shipped component, in an install that kustomize has moved to another namespace.
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import tls from 'node:tls';
import test from 'ava';
import { sleep } from '../../lib/util/sleep.ts';
import { ensureCertificates } from '../../lib/certs/attended.ts';
import {
  applyAll,
  certificateObjects,
  findIssuer,
  grantCertificate,
  revokeCertificate,
} from '../../lib/certs/bridges.ts';
import { isSignedBy, splitBundle } from '../../lib/certs/inspect.ts';
import { createAuthority, issue } from '../../lib/certs/issue.ts';
import { bridgeSecret, OUR_LABELS } from '../../lib/certs/names.ts';
import { CaBundle, CONFIGURATION, TlsSecret, WEBHOOK_CONFIGURATIONS } from '../../lib/certs/stores.ts';
import { checkCertificates } from '../../lib/cli/check/certificates.ts';
import { checkPolicies } from '../../lib/cli/check/policies.ts';
import { Connection } from '../../lib/csi/connection.ts';
import { ignoring, isNotFound } from '../../lib/kube/errors.ts';
import { CLAIMS, DEPLOYMENTS, SECRETS } from '../../lib/kube/objects.ts';
import { PLUGINS } from '../../lib/api/plugin.ts';
import { BRIDGE_CLIENT, bridgeSubject, startBridge } from '../../lab/bridge.ts';
import { untilInEffect, untilPoliciesInEffect } from '../../lab/canary.ts';
import { runCli } from '../../lab/cli.ts';
import { eventually } from '../../lab/eventually.ts';
import { LOOPBACK, reservePort } from '../../lab/ports.ts';
import { succeeded } from '../../lab/program.ts';
import { controller, IMAGE } from '../support/driver-workloads.ts';
import { kustomize } from '../support/kustomize.ts';
import { newFolder, newWorld, owned, startFunction, useLab } from '../support/lab.ts';
import { findingsWithout } from '../support/policies.ts';
import { STAMP, stampUpdates } from '../support/stamps.ts';

const lab = useLab({ manifests: [] });

const namespace = 'storage';
const SERVICE = `csi-expander-webhook.${namespace}.svc`;
const [AUTHORITY, WEBHOOK, CLIENT] = ['authority', 'webhook-tls', 'client-tls'].map((name) => ({
  namespace,
  name: `csi-expander-${name}`,
}));
const [VALIDATING] = WEBHOOK_CONFIGURATIONS;

let configurations;
const read = (ref) => TlsSecret.read(lab.admin, ref);
const secretOf = ({ namespace: where, driver }) => ({ namespace: where, name: bridgeSecret(driver) });
const clientOf = async (account) => lab.connect(await lab.kubeconfigForAccount(account, namespace));
const asAdmin = () => ({ cluster: lab.admin, clock: lab.admin.clock, say() {} });
const readiness = async ({ url }) => (await (await fetch(`${url}/readyz`)).text()).trim();
const untilReady = (replicas) =>
  Promise.all(replicas.map((each) => each.until('it to be ready', async () => (await readiness(each)) === 'ok')));
const warningsOf = (replicas) =>
  replicas.flatMap(({ logs }) => logs.filter(({ level }) => level === 'warn').map(({ msg }) => msg));

async function kubectl(args, items) {
  const input = JSON.stringify({ apiVersion: 'v1', kind: 'List', items });
  succeeded(await lab.kubectl([...args, '--filename=-'], { input }));
}

/** The shipped configurations with no caBundle, each at one of these ports. */
const pointedAt = (ports, annotations?) =>
  configurations.map((configuration) => ({
    ...configuration,
    metadata: { ...configuration.metadata, annotations },
    webhooks: configuration.webhooks.map(({ clientConfig, ...webhook }) => ({
      ...webhook,
      clientConfig: {
        url: `https://${LOOPBACK}:${ports[Number(configuration.kind === VALIDATING.kind)]}${clientConfig.service.path}`,
      },
    })),
  }));

/** One `run` and one `serve admit`, started together. */
async function startReplicas(t, ports, flags = []) {
  const start = async (command, account, port) => {
    const kubeconfig = await lab.kubeconfigForAccount(account, namespace);
    succeeded(
      await lab.kubectl([
        'config',
        'set-context',
        '--current',
        `--namespace=${namespace}`,
        `--kubeconfig=${kubeconfig}`,
      ]),
    );
    return startFunction(t, lab, [...command, '--manage-certificates', `--tls-port=${port}`, ...flags], { kubeconfig });
  };
  return Promise.all([
    start(['run'], 'csi-expander', ports[0]),
    start(['serve', 'admit'], 'csi-expander-admit', ports[1]),
  ]);
}

/** The certificate at a port, if a new connection accepts it with each caBundle. */
async function shownAt(port) {
  let shown;
  for (const { trusted } of await CaBundle.readAll(lab.admin)) {
    const socket = tls.connect({ host: LOOPBACK, port, servername: SERVICE, ca: trusted });
    await once(socket, 'secureConnect');
    shown = socket.getPeerX509Certificate().toString();
    socket.destroy();
  }
  return shown;
}

/** A driver with a plugin that names its bridge, and an edit that only the webhook refuses. */
async function bridgedWorld(t) {
  const world = await newWorld(t, lab);
  const pods = { namespace: world.namespace, selector: { matchLabels: { app: 'driver' } }, port: 9810 };
  await world.plugin({ pods, expansion: { mode: 'Offline' } });
  t.teardown(() => lab.admin.delete(PLUGINS, { name: world.driverName }));
  const claim = await world.claim();
  await world.pod({ claims: [claim] });
  const raise = { spec: { resources: { requests: { storage: '2Gi' } } } };
  const edit = () =>
    lab.admin.patch(CLAIMS, claim.metadata, raise, { dryRun: true }).then(
      () => 'unjudged',
      ({ message }) => (/only supports offline expansion/.test(message) ? 'denied' : message),
    );
  return { world, claim, edit, bridge: { namespace: world.namespace, driver: world.driverName } };
}

test.serial.before('install', async (t) => {
  const components = ['manifests/certificates'];
  const objects = await kustomize(t, lab, ['manifests', 'manifests/standalone'], { namespace, components });
  configurations = objects.filter(({ webhooks }) => webhooks);
  // Nothing calls the Service: no claim or pod is written until the webhooks point at loopback.
  await kubectl(['apply', '--server-side', '--force-conflicts'], objects);
  await untilPoliciesInEffect(lab.admin);
});

test.serial.afterEach.always('delete the certificates', async () => {
  for (const ref of [AUTHORITY, WEBHOOK, CLIENT]) await lab.admin.delete(SECRETS, ref).catch(ignoring(isNotFound));
});

test.serial('the rights are confined, and check proves it', async (t) => {
  const guard = await clientOf('csi-expander-guard');
  const verdict = (write) =>
    write.then(
      () => 'admitted',
      ({ message }) =>
        /'csi-expander-(only-[\w-]+)'.*csi-expander may/.exec(message)?.[1] ??
        (/cannot \w+ resource/.test(message) ? 'RBAC' : message),
    );
  const create = (metadata, type = 'kubernetes.io/tls') => {
    const secret = {
      metadata: { ...WEBHOOK, labels: OUR_LABELS, ...metadata },
      type,
      data: { 'tls.crt': '', 'tls.key': '' },
    };
    return verdict(guard.create(SECRETS, secret, { dryRun: true }));
  };
  const patch = (kind, op, path, value?) =>
    verdict(guard.patch(kind, CONFIGURATION, [{ op, path, value }], { dryRun: true }));

  t.is(await create({}), 'admitted');
  t.is(await create({ namespace: 'kube-system' }), 'RBAC');
  t.is(await create({}, 'Opaque'), 'only-stores-certificates');
  const annotations = { 'kubernetes.io/service-account.name': 'default' };
  t.is(await create({ annotations }, 'kubernetes.io/service-account-token'), 'only-stores-certificates');
  for (const metadata of [
    { name: 'other' },
    { name: bridgeSecret('other') },
    { annotations },
    { finalizers: ['a.b/c'] },
  ])
    t.is(await create(metadata), 'only-stores-certificates', JSON.stringify(metadata));
  t.is(await verdict(guard.list(SECRETS, { namespace })), 'RBAC');
  t.is(await verdict(guard.get(SECRETS, { namespace, name: 'other' })), 'RBAC');

  for (const kind of WEBHOOK_CONFIGURATIONS) {
    t.is(await patch(kind, 'add', '/webhooks/0/clientConfig/caBundle', btoa('anything')), 'admitted');
    for (const change of [
      ['remove', '/webhooks/0'],
      ['remove', '/webhooks/0/matchConditions'],
      ['replace', '/webhooks/0/rules/0/resources', ['secrets']],
      ['replace', '/webhooks/0/failurePolicy', 'Fail'],
      ['replace', '/webhooks/0/clientConfig/service/namespace', 'other'],
      ['replace', '/webhooks/0/clientConfig', { url: `https://${LOOPBACK}/` }],
      ['add', '/metadata/annotations', { note: 'other' }],
    ])
      t.is(await patch(kind, ...change), 'only-sets-ca-bundles', JSON.stringify(change));
  }

  const findings = await checkPolicies(lab.admin);
  t.like(findings, [{ result: 'ok' }]);
  t.notRegex(findings[0].message, /ca-bundles|stores-certificates/, 'both were tried');
  for (const policy of ['only-sets-ca-bundles', 'only-stores-certificates']) {
    const failed = (await findingsWithout(lab, policy)).filter(({ message }) => message.includes('has no binding'));
    t.like(failed, [{ result: 'failed', about: `policy ${policy}` }]);
  }
  t.deepEqual(await findIssuer(lab.admin), { kind: 'Managed', namespace });
  const said = succeeded(await runCli(['certs'], { kubeconfig: lab.kubeconfig }));
  t.regex(said, /Secret storage\/csi-expander-authority: created/, 'certs finds the namespace');
});

test.serial("check finds the install's Secrets while the validating webhook is missing", async (t) => {
  await ensureCertificates(asAdmin(), { bridges: [], propagation: 1, detach: true });
  const stored = await lab.admin.get(VALIDATING, CONFIGURATION);
  await lab.admin.delete(VALIDATING, CONFIGURATION);
  t.teardown(() =>
    lab.admin.create(VALIDATING, { ...stored, metadata: { ...stored.metadata, resourceVersion: undefined } }),
  );
  const findings = await checkCertificates(lab.admin);
  t.is(findings.find(({ about }) => about === `Secret ${namespace}/${WEBHOOK.name}`)?.result, 'ok');
});

test.serial("a webhook's stamp on a Secret is not taken for our doing", async (t) => {
  const secret = new TlsSecret(WEBHOOK);
  const guard = await clientOf('csi-expander-guard');
  await secret.write(guard, { 'tls.crt': '', 'tls.key': '' });
  await stampUpdates(t, lab);
  await secret.write(guard, { 'tls.crt': 'patched' });
  await new TlsSecret(CLIENT).write(guard, { 'tls.crt': '', 'tls.key': '' });
  for (const ref of [WEBHOOK, CLIENT]) t.truthy((await lab.admin.get(SECRETS, ref)).metadata.labels[STAMP]);
});

test.serial('two replicas agree on one authority, restore what is lost, and serve only named bridges', async (t) => {
  const ports = [await reservePort(), await reservePort()];
  await kubectl(['replace'], pointedAt(ports));
  const replicas = await startReplicas(t, ports);
  await untilReady(replicas);
  const { cert: authority } = (await read(AUTHORITY)).keyPair;
  const untilAllAgree = () =>
    eventually('both replicas to show the stored certificate', async () => {
      const { cert } = (await read(WEBHOOK)).keyPair;
      return (await Promise.all(ports.map(shownAt))).every((shown) => shown === cert);
    });
  await untilAllAgree();
  t.is(replicas.flatMap(({ logs }) => logs.filter(({ msg }) => /authority: created/.test(msg))).length, 1);
  t.deepEqual(
    warningsOf(replicas).filter((line) => /certificate|reconciling/.test(line)),
    [],
  );

  // The next sweep is ten minutes away, which is longer than any wait here.
  await kubectl(['replace'], pointedAt(ports));
  await lab.admin.delete(SECRETS, WEBHOOK);
  await untilAllAgree();

  const issuer = await findIssuer(lab.admin, namespace);
  const { edit, bridge } = await bridgedWorld(t);
  const tenant = { namespace: 'default', driver: bridge.driver };
  await new TlsSecret(secretOf(tenant)).write(lab.admin, { 'tls.crt': '', 'tls.key': '' });
  await eventually('a warning', () =>
    warningsOf(replicas).some((line) => line.includes(`${bridge.driver} cannot be renewed`)),
  );

  const untilIssued = () =>
    eventually("the bridge's certificate", async () =>
      isSignedBy((await read(secretOf(bridge))).keyPair.cert, authority),
    );
  const complaints = async () => (await checkCertificates(lab.admin)).filter(({ result }) => result !== 'ok');
  t.like(await complaints(), [{ result: 'warning', about: `bridge ${bridge.namespace}/${bridge.driver}` }]);
  for (const each of [tenant, bridge]) await applyAll(asAdmin(), certificateObjects(issuer, each));
  await eventually('an edit to be denied', async () => (await edit()) === 'denied');
  await untilIssued();
  await lab.admin.delete(SECRETS, secretOf(bridge));
  await untilIssued();
  t.is((await read(secretOf(tenant))).keyPair.cert, '', 'a Secret and a Role of its own get a tenant nothing');
  t.deepEqual(await complaints(), []);

  const unplugged = { ...bridge, driver: 'no-plugin.csi.test' };
  // The pods of a bridge that comes from Git need their Secret before its plugin is applied.
  const cli = async (line) => succeeded(await runCli(line.split(' '), { kubeconfig: lab.kubeconfig }));
  await lab.admin.create(DEPLOYMENTS, controller({ namespace: bridge.namespace }));
  const target = `${unplugged.driver} -n ${bridge.namespace} --workload=deployment/disks --image=${IMAGE}`;
  const printed = await cli(`bridge add ${target} --dry-run -o yaml`);
  const [, firstStep] = /^# First run: csi-expander (.*)/.exec(printed);
  // These webhooks name no Service, from which the command would learn the namespace.
  const said = await cli(`${firstStep} -n ${namespace}`);
  t.regex(said, /Secret storage\/csi-expander-authority: kept[^]*RoleBinding .*no-plugin.csi.test: created/);
  t.true(isSignedBy((await read(secretOf(unplugged))).keyPair.cert, authority));
  await lab.admin.delete(SECRETS, secretOf(unplugged));
  await grantCertificate(asAdmin(), issuer, unplugged);
  t.true(isSignedBy((await read(secretOf(unplugged))).keyPair.cert, authority));
  await revokeCertificate(asAdmin(), issuer, unplugged);
  await revokeCertificate(asAdmin(), issuer, unplugged);
  t.notRegex(succeeded(await lab.kubectl(['get', 'secrets,roles,rolebindings', '-n', bridge.namespace])), /no-plugin/);
  t.is((await read(AUTHORITY)).file('bridges'), '');
  t.is((await read(AUTHORITY)).keyPair.cert, authority);
});

test.serial(
  'short-lived certificates and their authority are renewed, with no unjudged edit and no failed call',
  async (t) => {
    const LIFETIME = 10_000;
    const ports = [await reservePort(), await reservePort()];
    await kubectl(['replace'], pointedAt(ports, { 'cert-manager.io/inject-ca-from': 'some/where' }));
    const { world, claim, edit, bridge } = await bridgedWorld(t);
    await kubectl(['apply'], certificateObjects({ kind: 'Managed', namespace }, bridge));
    const mounts = { client: newFolder(t), bridge: newFolder(t) };
    const toStartWith = await lab.authority.write(mounts.bridge, bridgeSubject(bridge.driver));
    const [replicas, { program, address }] = await Promise.all([
      startReplicas(t, ports, [`--certificate-lifetime=${LIFETIME}ms`]),
      startBridge(world.driver.endpoint, { tls: toStartWith }),
    ]);
    owned(t, program);

    for (const replica of replicas) {
      await replica.until('it to leave all to cert-manager', () => replica.output.includes('cert-manager manages'));
      t.regex(await readiness(replica), /no certificate yet/);
    }
    t.false((await read(AUTHORITY)).exists);

    // The Secrets as the first release of `certs` stored them, with an authority that is about to fall due.
    const refs = { webhook: WEBHOOK, client: CLIENT, bridge: secretOf(bridge) };
    const subjects = {
      webhook: { commonName: 'csi-expander-webhook', usage: 'server', names: [SERVICE, LOOPBACK] },
      client: BRIDGE_CLIENT,
      bridge: bridgeSubject(bridge.driver),
    };
    const validity = { from: Date.now(), until: Date.now() + LIFETIME + 2000 };
    const first = await createAuthority('an earlier authority', validity);
    const store = (ref, { cert, key }, more) =>
      new TlsSecret(ref).write(lab.admin, { 'tls.crt': cert, 'tls.key': key, ...more });
    await store(AUTHORITY, first, { bridges: `${bridge.namespace}/${bridge.driver}` });
    for (const [party, ref] of Object.entries(refs))
      await store(ref, await issue(first, subjects[party], validity), { 'ca.crt': first.cert });
    for (const kind of WEBHOOK_CONFIGURATIONS)
      await lab.admin.patch(kind, CONFIGURATION, { metadata: { annotations: null } });
    await untilReady(replicas);
    await untilInEffect(lab.admin, VALIDATING);

    const request = {
      volumeId: claim.spec.volumeName,
      capacityRange: { requiredBytes: `${2 ** 31}` },
      volumeCapability: { block: {}, accessMode: { mode: 'SINGLE_NODE_WRITER' } },
    };
    const seen = { client: new Set(), bridge: new Set(), [ports[0]]: new Set(), [ports[1]]: new Set() };
    let recent = [];
    let rounds = 0;
    while (Object.values(seen).some(({ size }) => size < 4)) {
      t.true(Date.now() < validity.from + 90_000, 'the certificates are renewed');
      // As the kubelets would: either side may be up to a second behind, which is half of what the rotation allows.
      recent.push({ at: Date.now(), client: await read(refs.client), bridge: await read(refs.bridge) });
      recent = recent.filter(({ at }) => at >= recent.at(-1).at - 1000);
      for (const [party, folder] of Object.entries(mounts)) {
        const secret = recent.at((party === 'client') === (rounds % 2 === 0) ? 0 : -1)[party];
        for (const file of ['ca.crt', 'tls.crt', 'tls.key']) writeFileSync(join(folder, file), secret.file(file));
        seen[party].add(secret.keyPair.cert);
      }
      const connection = new Connection({ endpoint: address, driver: bridge.driver, clientTlsDir: mounts.client });
      await connection.call('ControllerExpandVolume', request, Date.now() + 60_000).finally(() => connection.close());
      t.is(await edit(), 'denied');
      // The API server keeps its connection, so only a new one tries a renewed certificate.
      for (const port of ports) seen[port].add(await shownAt(port));
      rounds++;
      await sleep(200);
    }

    t.log(`${rounds} edits and calls`);
    t.is(world.driver.expansions.length, rounds);
    const { cert } = (await read(AUTHORITY)).keyPair;
    t.not(cert, first.cert);
    for (const { trusted } of [
      ...(await Promise.all(Object.values(refs).map(read))),
      ...(await CaBundle.readAll(lab.admin)),
    ])
      t.deepEqual(trusted, splitBundle(cert));

    const leftovers = async () => (await checkCertificates(lab.admin)).filter(({ about }) => about === 'certificates');
    t.deepEqual(await leftovers(), []);
    await lab.admin.patch(SECRETS, refs.bridge, { metadata: { annotations: { 'cert-manager.io/issuer-name': 'a' } } });
    const [{ result, message }] = await leftovers();
    t.is(result, 'failed');
    t.true(message.endsWith(`kubectl delete secret ${refs.bridge.name} -n ${bridge.namespace}`));
  },
);
