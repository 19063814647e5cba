// Whole installs, in a namespace that kustomize has chosen. Knative is only its objects here: the test writes their status.
import { readFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { load } from 'js-yaml';
import { untilInEffect } from '../../lab/canary.ts';
import { runCli } from '../../lab/cli.ts';
import { eventually } from '../../lab/eventually.ts';
import { reservePort } from '../../lab/ports.ts';
import { runProgram, succeeded } from '../../lab/program.ts';
import { LabWorkload } from '../../lab/workload.ts';
import { CLIENT_SECRET, OUR_LABELS } from '../../lib/certs/names.ts';
import { checkFunctions } from '../../lib/cli/check/functions.ts';
import {
  DEPLOYMENTS,
  MUTATING_WEBHOOK_CONFIGURATIONS,
  NAMESPACES,
  PODS,
  resource,
  SECRETS,
} from '../../lib/kube/objects.ts';
import { packageFile } from '../../lib/util/package.ts';
import { newHeartbeat } from '../../lib/volume/driver/heartbeat.ts';
import { PLUGINS } from '../../lib/api/plugin.ts';
import { newTenant, tenantUser } from '../support/commands.ts';
import { test } from '../support/controllers.ts';
import { kustomize } from '../support/kustomize.ts';
import { startFunction, useLab } from '../support/lab.ts';
import { declare, GROWN } from '../support/rollouts.ts';
import { STAMP, stampUpdates } from '../support/stamps.ts';

const lab = useLab({ controllers: true });
const namespace = 'storage';

const KNATIVE = {
  'serving.knative.dev': ['Service'],
  'eventing.knative.dev': ['Broker', 'Trigger'],
  'sources.knative.dev': ['PingSource', 'ApiServerSource', 'ContainerSource'],
};
const CRDS = resource('apiextensions.k8s.io/v1', 'CustomResourceDefinition', 'customresourcedefinitions');
const SLICES = resource('discovery.k8s.io/v1', 'EndpointSlice', 'endpointslices');
const READY = {
  conditions: [{ type: 'Ready', status: 'True' }],
  address: { url: 'http://broker-ingress.knative-eventing.svc.cluster.local/storage/csi-expander' },
};

const resourceOf = ({ apiVersion, kind }) => resource(apiVersion, kind, `${kind.toLowerCase()}s`);
const create = (object) => lab.admin.create(resourceOf(object), object);
const remove = (object) => lab.admin.delete(resourceOf(object), object.metadata);
const render = (t, resources, options?) => kustomize(t, lab, resources, { namespace, ...options });
const kubectl = async (line, items?) =>
  succeeded(
    await lab.kubectl(line.split(' '), { input: items && JSON.stringify({ apiVersion: 'v1', kind: 'List', items }) }),
  );
const problemsIn = (findings) =>
  findings
    .flatMap(({ result, about, message }) => (result === 'ok' ? [] : `${result} ${about}: ${message}`))
    .join('\n');
const problems = async () => problemsIn(await checkFunctions(lab.admin));

async function check(...flags) {
  const { code, stdout, stderr } = await runCli(['check', '-o', 'json', ...flags], { kubeconfig: lab.kubeconfig });
  return { code, problems: stdout ? problemsIn(JSON.parse(stdout).findings) : stderr };
}

/** The shell block that follows a heading of a page, for our namespace. */
function scriptIn(page, heading) {
  const [, after] = readFileSync(packageFile(page), 'utf8').split(heading);
  return /```sh\n(.*?)```/s.exec(after)[1].replaceAll('-n csi-expander', `-n ${namespace}`);
}

test.serial.before('apply the base, whose webhooks nothing serves', async (t) => {
  const base = await render(t, ['manifests']);
  const accounts = base.filter(({ kind }) => /Namespace|ServiceAccount/.test(kind));
  // Beside the lab's own bindings, which the later tests need.
  const bindings = base
    .filter(({ kind }) => kind === 'ClusterRoleBinding')
    .map((binding) => ({ ...binding, metadata: { name: `${namespace}-${binding.metadata.name}` } }));
  await kubectl('apply --server-side --filename=-', [
    ...accounts,
    ...bindings,
    base.find(({ kind }) => kind === 'ValidatingWebhookConfiguration'),
  ]);
});

test.serial('check fails while nothing is there to expand or roll out, in any install', async (t) => {
  t.regex(
    await problems(),
    /^failed function expand: Nothing in namespace storage runs it[^]*^failed function rollout/m,
  );

  const objects = (await render(t, ['manifests', 'manifests/guard-only'])).filter(
    ({ kind, metadata }) => kind === DEPLOYMENTS.kind || metadata.name.includes('guard'),
  );
  const deployment = objects.find(({ kind }) => kind === DEPLOYMENTS.kind);
  deployment.spec.replicas = 0;
  await kubectl('apply --server-side --filename=-', objects);
  t.teardown(() => remove(deployment));
  await eventually('the rights to take effect', async () => !(await problems()).includes('may not evict'));
  t.regex(await problems(), /^failed deployment storage\/csi-expander: It has no ready pod[^\n]*$/);

  const plugin = await lab.admin.create(PLUGINS, {
    metadata: { name: 'called.test' },
    spec: { endpoints: ['unix:///none'] },
  });
  t.regex(await problems(), /^failed function expand: .*csi-expander-guard may not patch volumes.*called.test/m);
  await lab.admin.delete(PLUGINS, plugin.metadata);
});

test.serial('on Knative, with either feed, check fails for each object that is missing or not Ready', async (t) => {
  const version = { name: 'v1', served: true, storage: true };
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  for (const [group, kinds] of Object.entries(KNATIVE))
    for (const kind of kinds) {
      const { plural } = resourceOf({ apiVersion: group, kind });
      const names = { kind, plural, shortNames: kind === 'Service' ? ['ksvc'] : [] };
      const spec = { group, scope: 'Namespaced', names, versions: [{ ...version, schema }] };
      await lab.admin.create(CRDS, { metadata: { name: `${plural}.${group}` }, spec });
    }
  await kubectl('wait crd --all --for=condition=Established');

  for (const components of [['knative/apiserver-sources'], []]) {
    const rendered = await render(t, ['knative'], { components });
    const objects = rendered
      .filter(({ apiVersion }) => apiVersion.includes('knative.dev'))
      .map((object) => ({ ...object, status: READY }));
    await Promise.all(objects.map(create));
    const source = objects.find(({ kind }) => kind === 'ContainerSource');
    if (source) {
      t.regex(await problems(), /^failed function source: .*may not list volumesizes[^]*may not watch statefulsets/);
      await kubectl(
        'apply --server-side --filename=-',
        rendered.filter(({ metadata }) => metadata.name === 'csi-expander-source'),
      );
      await eventually("the source's rights to take effect", async () => !(await problems()).includes('may not'));
      const sendTo = (name) =>
        lab.admin.patch(resourceOf(source), source.metadata, { spec: { sink: { ref: { name } } } });
      await sendTo('default');
      t.regex(await problems(), /^failed Knative: The ContainerSource's sink is not Broker csi-expander[^\n]*$/);
      await sendTo('csi-expander');
    }
    t.is(await problems(), '');

    for (const object of objects) {
      await remove(object);
      t.regex(await problems(), /^failed /m, `without ${object.kind} ${object.metadata.name}`);
      await create(object);
    }
    const ingress = { type: 'IngressReady', status: 'False', reason: 'EndpointSlicesUnavailable' };
    const setStatus = (status) =>
      Promise.all(objects.map((object) => lab.admin.patch(resourceOf(object), object.metadata, { status })));
    await setStatus({ conditions: [{ type: 'Ready', status: 'False' }, ingress] });
    t.is(
      (await problems()).match(/^failed .*not Ready \(IngressReady: EndpointSlicesUnavailable\)/gm).length,
      objects.length,
    );
    await setStatus(READY);
    if (components.length > 0) await Promise.all(objects.map(remove));
    else t.teardown(() => Promise.all(objects.map(remove)));
  }

  // The Broker still says Ready, as it does while its controller is down too.
  await lab.admin.create(NAMESPACES, { metadata: { name: 'knative-eventing' } });
  const labels = { 'kubernetes.io/service-name': 'broker-ingress' };
  const metadata = { namespace: 'knative-eventing', name: 'broker-ingress', labels };
  await lab.admin.create(SLICES, { metadata, addressType: 'IPv4', endpoints: [] });
  t.regex(await problems(), /^failed Knative: Service knative-eventing\/broker-ingress has no ready pod[^\n]*$/);
  await lab.admin.patch(SLICES, metadata, { endpoints: [{ addresses: ['192.0.2.1'] }] });
  t.is(await problems(), '');
});

test.serial("Istio's injector leaves a source's pod in our namespace alone", async (t) => {
  // Its selectors for a pod that asks, as Knative's do. Nothing listens, so a pod that it would change is refused.
  const absent = ['istio-injection', 'istio.io/rev'].map((key) => ({ key, operator: 'DoesNotExist' }));
  const labels = { 'sidecar.istio.io/inject': 'true' };
  const webhook = {
    name: 'object.sidecar-injector.istio.io',
    clientConfig: { url: `https://127.0.0.1:${await reservePort()}` },
    admissionReviewVersions: ['v1'],
    sideEffects: 'None',
    namespaceSelector: { matchExpressions: absent },
    objectSelector: { matchLabels: labels },
    rules: [{ operations: ['CREATE'], apiGroups: [''], apiVersions: ['v1'], resources: ['pods'] }],
  };
  await lab.admin.create(MUTATING_WEBHOOK_CONFIGURATIONS, { metadata: { name: 'istio' }, webhooks: [webhook] });
  await untilInEffect(lab.admin, MUTATING_WEBHOOK_CONFIGURATIONS);
  const { spec } = (await render(t, ['knative'])).find(({ kind }) => kind === 'ContainerSource').spec.template;
  const start = (where) =>
    lab.admin.create(
      PODS,
      { metadata: { namespace: where, name: 'source', labels }, spec: { ...spec, serviceAccountName: 'default' } },
      { dryRun: true },
    );
  await t.throwsAsync(start('default'), { message: /sidecar-injector/ });
  await t.notThrowsAsync(start(namespace));
});

test.serial("the documented patch gives the monitor and the rules kube-prometheus-stack's label", async (t) => {
  const [, snippet] = /## Monitoring.*?```yaml\n(.*?)```/s.exec(readFileSync(packageFile('docs/install.md'), 'utf8'));
  const { patches } = load(snippet);
  const objects = await render(t, ['manifests'], { components: ['manifests/prometheus'], patches });
  t.deepEqual(
    objects.filter(({ metadata }) => metadata.labels?.release).map(({ kind }) => kind),
    ['PodMonitor', 'PrometheusRule'],
  );
});

test.serial('the documented step leaves no pod whose grace period the namespace would wait for', async (t) => {
  const [deployment] = await render(t, ['manifests/standalone']);
  deployment.spec.template.spec.terminationGracePeriodSeconds = 600;
  await create(deployment);
  lab.node.behaviorIn(namespace).stops = ({ metadata }) =>
    Date.now() > Date.parse(metadata.deletionTimestamp) - 598_000;
  await eventually(
    'its pods',
    async () => (await lab.admin.get(DEPLOYMENTS, deployment.metadata)).status.readyReplicas,
  );
  t.is(await problems(), '');
  const type = { apiVersion: 'serving.knative.dev/v1', kind: 'Service' };
  const { name, uid } = (await create({ ...type, metadata: { namespace, name: 'expand' } })).metadata;
  const ownerReferences = [{ ...type, name, uid, blockOwnerDeletion: true }];
  await lab.admin.patch(DEPLOYMENTS, deployment.metadata, { metadata: { ownerReferences } });

  const env = {
    PATH: `${dirname(lab.binaries.kubectl)}:${process.env.PATH}`,
    KUBECONFIG: lab.kubeconfig,
    KUBECACHEDIR: lab.path('kubectl-cache'),
  };
  succeeded(
    await runProgram('sh', ['-ec', scriptIn('docs/install.md', '### If the namespace stays Terminating')], { env }),
  );
  t.deepEqual(await lab.admin.list(PODS, { namespace }), []);
});

test.serial(
  'a fresh install passes --strict and grows a database beside a webhook that stamps, until its health is stale',
  async (t) => {
    const tls = await lab.certificate();
    // One probe for each change of a plugin, and no more.
    const { tlsPort } = await startFunction(t, lab, ['run', '--health-interval=1h'], { tls });
    await Promise.all([
      lab.installWebhook('validating', tlsPort),
      lab.installWebhook('mutating', tlsPort),
      stampUpdates(t, lab),
    ]);
    const { world, cli } = await newTenant(t, lab);
    const db = await LabWorkload.statefulSet(world, { replicas: 1 });
    t.deepEqual(await check('--strict'), { code: 0, problems: '' });

    const size = await declare(world);
    await size.until('Grown');
    t.deepEqual([await db.sizes(), db.stopped, world.driver.expansionsInUse], [[GROWN[0]], ['db-0'], []]);
    t.truthy((await db.claim(0)).metadata.annotations[STAMP]);

    const status = newHeartbeat(Date.now() - 600_000, 60_000);
    await lab.admin.patch(PLUGINS, { name: world.driverName }, { status }, { subresource: 'status' });
    await size.change({ size: '3Gi' });
    await size.until('HealthUnknown');
    const kubeconfig = await tenantUser(lab, world);
    const [checked, explained, listed] = await Promise.all([
      check(),
      cli('explain data-db-0', { kubeconfig }),
      cli('status'),
    ]);
    t.is(checked.code, 1);
    t.regex(checked.problems, /^failed driver .*was last probed at .*health is unknown/);
    t.regex(explained.stdout, /^Health: +Unknown[^]*^Needs action: .*health is unknown/m);
    t.regex(listed.stderr, /Warning: Driver .*health is unknown/);
    t.deepEqual(db.stopped, ['db-0']);
  },
);
test.serial("a certificate's Secret may be stamped, and may not be annotated by us", async (t) => {
  await Promise.all([lab.apply('certificates/policy.yaml', 'certificates/rbac.yaml'), stampUpdates(t, lab)]);
  const client = lab.connect(await lab.kubeconfigForAccount('csi-expander'));
  const store = (annotations?) => {
    const metadata = { namespace: 'csi-expander', name: CLIENT_SECRET, labels: OUR_LABELS, annotations };
    const secret = { metadata, type: 'kubernetes.io/tls', data: { 'tls.crt': '', 'tls.key': '' } };
    return client.create(SECRETS, secret, { dryRun: true }).catch((error) => error);
  };
  t.regex((await store({ ours: 'x' })).message, /only-stores-cert/);
  t.truthy((await store()).metadata.annotations[STAMP]);
});
