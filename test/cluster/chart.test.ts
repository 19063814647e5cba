// Real Helm on a real API server. No pod runs here, so ours are always down, and the test plays the uninstall's Job.
import { cpSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { loadAll } from 'js-yaml';
import { LabAuthority, LOOPBACK_SERVER } from '../../lab/authority.ts';
import { untilPoliciesInEffect } from '../../lab/canary.ts';
import { runCli } from '../../lab/cli.ts';
import { eventually } from '../../lab/eventually.ts';
import { reservePort } from '../../lab/ports.ts';
import { succeeded } from '../../lab/program.ts';
import { StatsKubelet } from '../../lab/stats-kubelet.ts';
import { GATE, GROWN_BY_ANNOTATION, HELD_LABEL, WANTED_SIZE_ANNOTATION } from '../../lib/api/names.ts';
import { checkUsage } from '../../lib/cli/check/claims.ts';
import { checkPort, checkSelectors, webhookPortOf } from '../../lib/cli/check/platform.ts';
import { checkGuard, clientConfigOf } from '../../lib/cli/check/webhooks.ts';
import { CLAIMS, CONFIG_MAPS, DEPLOYMENTS, NAMESPACES, PODS, resource, STATEFUL_SETS } from '../../lib/kube/objects.ts';
import { PLUGINS } from '../../lib/api/plugin.ts';
import { VOLUME_SIZES } from '../../lib/api/volume-size.ts';
import { packageFile } from '../../lib/util/package.ts';
import { CHART, helmOf, HELMS } from '../support/helm.ts';
import { commandIn, paste } from '../support/commands.ts';
import { keepsAnnotations, noteMissingPolicy, servesPolicy } from '../support/edits.ts';
import { newFolder, newWorld, startFunction, useLab } from '../support/lab.ts';
import { blockedPort, playEnforcer, routeWebhooks } from '../support/platforms.ts';
import { STATEFUL_SET } from '../support/releases.ts';
import { declare } from '../support/rollouts.ts';

const lab = useLab({ manifests: [] });
noteMissingPolicy();

const JOBS = resource('batch/v1', 'Job', 'jobs');
const WEBHOOKS = 'validatingwebhookconfigurations,mutatingwebhookconfigurations';
const POLICIES = 'mutatingadmissionpolicies,mutatingadmissionpolicybindings';
const kubectl = async (...args: string[]) => succeeded(await lab.kubectl(args));
const policies = async () => (await list('volumepolicies')).map(({ spec }) => spec.auto.limit);
const list = async (...args: string[]) => JSON.parse(await kubectl('get', ...args, '--output=json')).items;

async function grownClaim(world) {
  const { metadata } = await world.claim({ name: 'files', size: '2Gi' });
  return lab.admin.patch(CLAIMS, metadata, { metadata: { annotations: { [GROWN_BY_ANNOTATION]: 'files' } } });
}

async function removePolicies(t) {
  const { metadata } = await grownClaim(await newWorld(t, lab));
  await kubectl('delete', POLICIES, '--all');
  await eventually('the policies to stop acting', async () => !(await keepsAnnotations(lab, metadata)));
  // A grown claim would count in the next uninstall.
  await lab.admin.patch(CLAIMS, metadata, { metadata: { annotations: null } });
}

/** Runs the hook's command under its account, and reports to Helm as the Job's controller would. */
async function playJob(namespace: string, meanwhile = async (_kubeconfig: string) => {}) {
  const job = await eventually('the Job', async () => {
    const found = await lab.admin.get(JOBS, { namespace, name: 'csi-expander-uninstall' });
    return found && !found.status.conditions && found;
  });
  const { serviceAccountName, containers } = job.spec.template.spec;
  const kubeconfig = await lab.kubeconfigForAccount(serviceAccountName, namespace);
  await meanwhile(kubeconfig);
  const outcome = await runCli(containers[0].args, { kubeconfig });

  const now = new Date().toISOString();
  const conditions = (...types: string[]) => types.map((type) => ({ type, status: 'True' }));
  const status =
    outcome.code === 0
      ? { startTime: now, completionTime: now, conditions: conditions('SuccessCriteriaMet', 'Complete') }
      : { startTime: now, conditions: conditions('FailureTarget', 'Failed') };
  await lab.admin.patch(JOBS, job.metadata, { status }, { subresource: 'status' });
  return outcome;
}

/** The chart of a later release, whose plugins have one more short name. */
function laterChart(t) {
  const folder = newFolder(t);
  cpSync(CHART, folder, { recursive: true });
  const crd = join(folder, 'templates/generated/crd.yaml');
  writeFileSync(crd, readFileSync(crd, 'utf8').replace(/^ {2}names:\n/m, '$&    categories: [later]\n'));
  return folder;
}

for (const [version, variable] of Object.entries(HELMS)) {
  // An uninstall takes five seconds, so each Helm has one of the two endings.
  const keepsLagging = variable === 'HELM4_BIN' && servesPolicy;
  const ending = keepsLagging ? 'leaves the policies that accept it' : 'leaves only its Job once none does';
  const title = `${version} installs and upgrades, stops an uninstall while a template lags, and ${ending}`;
  if (!process.env[variable]) {
    test.skip(`${title} (NOT RUN: set ${variable})`, () => {});
    continue;
  }
  test.serial(title, async (t) => {
    const namespace = `storage-${version.at(-1)}`;
    const labels = { 'pod-security.kubernetes.io/warn': 'restricted' };
    await lab.admin.create(NAMESPACES, { metadata: { name: namespace, labels } });
    const program = helmOf(variable, newFolder(t), lab.kubeconfig);
    const helm = (...args: string[]) => program(...args, `--namespace=${namespace}`);
    const image = '--set=image.repository=example.com/expander';

    // The other CRDs are there already, from kubectl or from another release.
    await kubectl('delete', 'crd/volumepolicies.csi-expander.dev');
    const limit = (value: string) => `--set=volumePolicy.auto.limit=${value}`;
    const installed = await helm('install', 'grow', CHART, image, limit('400%'), '--take-ownership');
    t.like(installed, { code: 0, stderr: '' });
    t.regex(installed.stdout, /from Git[^]*csi-expander\.dev\/hold: enabled[^]*csi-expander\.dev\/hold=enabled/);
    t.notRegex(installed.stdout, /kubectl expand|^ +csi-expander /m, 'the chart brings no command');

    t.deepEqual(await policies(), ['400%']);
    succeeded(await helm('upgrade', 'grow', CHART, image, limit('300%')));
    t.deepEqual(await policies(), ['300%']);
    succeeded(await helm('rollback', 'grow', '1'));
    t.deepEqual(await policies(), ['400%']);

    const caBundle = btoa(lab.authority.keyPair.cert);
    const patch = JSON.stringify([{ op: 'add', path: '/webhooks/0/clientConfig/caBundle', value: caBundle }]);
    await kubectl('patch', WEBHOOKS, 'csi-expander', '--type=json', '--patch', patch);
    await playEnforcer(lab);
    t.deepEqual(await checkSelectors(lab.admin), []);
    succeeded(
      await helm(
        'upgrade',
        'grow',
        laterChart(t),
        image,
        '--set=image.tag=2',
        '--set=usage.enabled=true',
        ...(keepsLagging ? [limit('200%')] : []),
      ),
    );
    t.deepEqual(await policies(), keepsLagging ? ['200%'] : []);
    await untilPoliciesInEffect(lab.admin);
    const clientConfig = { caBundle, service: { namespace } };
    t.like(await list(WEBHOOKS), [{ webhooks: [{ clientConfig }] }, { webhooks: [{ clientConfig }] }]);
    t.like(await list('crds'), [{ spec: { names: { categories: ['later'] } } }]);

    const world = await newWorld(t, lab);
    const plugin = await world.plugin();
    const otherGate = { name: 'example.com/quota' };
    const heldPod = () =>
      world.pod({
        node: null,
        labels: { [HELD_LABEL]: 'true' },
        spec: { schedulingGates: [otherGate, { name: GATE }] },
      });
    const pods = [await heldPod()];
    const [set] = STATEFUL_SET(world, { size: '1Gi', image: 'app:1', replicas: 1 });
    const annotations = { [WANTED_SIZE_ANNOTATION]: '{"data":"2Gi"}' };
    const metadata = { namespace: world.namespace, name: 'db', annotations };
    await lab.admin.create(STATEFUL_SETS, { ...set, metadata });

    if (servesPolicy) {
      t.is((await list(POLICIES)).length, 4);
      await removePolicies(t);
    }
    const [stopped, refusal] = await Promise.all([
      helm('uninstall', 'grow'),
      playJob(namespace, async (kubeconfig) => {
        const relabel = lab.connect(kubeconfig).patch(PODS, pods[0].metadata, { metadata: { labels: { a: 'b' } } });
        await t.throwsAsync(relabel, { message: /only-lifts-holds/ });
      }),
    ]);
    t.is(stopped.code, 1);
    t.regex(stopped.stderr, /csi-expander-uninstall/);
    t.regex(refusal.stderr, new RegExp(`kubectl expand sync-template statefulset/db -n ${world.namespace}`));
    t.is((await list(WEBHOOKS)).length, 2);
    t.is((await world.read(PODS, pods[0])).spec.schedulingGates.length, 2);

    if (servesPolicy) await kubectl('apply', '-k', packageFile('manifests/mutating-policy'));
    // A claim that was grown with no edit makes the template lag too, and no manifest minds that.
    await world.claim({ name: 'data-db-0', size: '2Gi' });
    const files = keepsLagging && (await grownClaim(world));
    if (!keepsLagging) await lab.admin.patch(STATEFUL_SETS, metadata, { metadata: { annotations: null } });
    const [removed, log] = await Promise.all([
      helm('uninstall', 'grow'),
      playJob(namespace),
      // One that the webhook gated at its last moment.
      world
        .until(PODS, pods[0], ({ spec }) => spec.schedulingGates.length === 1)
        .then(async () => pods.push(await heldPod())),
    ]);
    succeeded(log);
    succeeded(removed);
    t.notRegex(log.stderr, /refuses the old size/);
    if (files) {
      t.is((await list(POLICIES)).length, 4);
      t.regex(log.stdout, /policies stay.*\n +StatefulSet \w+\/db: .*\n +Claim \w+\/files has grown to 2Gi/);
      succeeded(await paste(t, lab, commandIn(log.stdout.slice(log.stdout.indexOf('Once that is done')))));
      await lab.admin.delete(STATEFUL_SETS, metadata);
    }
    t.deepEqual([servesPolicy ? await list(POLICIES) : [], await policies()], [[], []]);
    t.regex((await checkGuard(lab.admin))[0].message, /csi-expander-uninstall has run.*Argo CD.*without cascade/);
    t.like(await list('jobs', `--namespace=${namespace}`), [{ metadata: { name: 'csi-expander-uninstall' } }]);
    for (const pod of pods) t.deepEqual((await world.read(PODS, pod)).spec.schedulingGates, [otherGate]);
    const kinds = `${WEBHOOKS},validatingadmissionpolicies,clusterroles,clusterrolebindings,serviceaccounts,deployments`;
    t.notRegex(await kubectl('get', kinds, '--all-namespaces', '--output=name'), /csi-expander/);

    succeeded(await helm('install', 'grow', CHART, image));
    t.like(await world.read(PLUGINS, plugin), { metadata: { uid: plugin.metadata.uid } });
    succeeded(await helm('uninstall', 'grow', '--no-hooks'));
    t.deepEqual(await list(WEBHOOKS), []);
    if (servesPolicy) await removePolicies(t);
  });
}

test.serial('a grown claim that Flux applies stops an uninstall, until its manifest is known to match', async (t) => {
  const world = await newWorld(t, lab);
  const { metadata } = await grownClaim(world);
  const ours = [`--namespace=${world.namespace}`, '--field-manager=kustomize-controller'];
  await kubectl('label', 'pvc', 'files', 'from=git', ...ours);

  const { code, stderr } = await runCli(['prepare-uninstall'], { kubeconfig: lab.kubeconfig });

  t.is(code, 1);
  t.regex(stderr, /nothing was changed[^]*Claim \w+\/files, unless its manifest has 2Gi/);
  const edit = JSON.stringify({ declarative: true, manager: 'kustomize-controller', size: '2Gi' });
  const annotations = { [WANTED_SIZE_ANNOTATION]: '2Gi', 'csi-expander.dev/edit': edit };
  await lab.admin.patch(CLAIMS, metadata, { metadata: { annotations } });
  succeeded(await runCli(['prepare-uninstall'], { kubeconfig: lab.kubeconfig }));
});

test.serial('without the policies, a late edit stops the uninstall too, and what is at risk is named', async (t) => {
  const world = await newWorld(t, lab);
  await world.raise(await grownClaim(world), '3Gi');
  const spec = { target: { kind: 'PersistentVolumeClaim', name: 'files' }, size: '3Gi' };
  await lab.admin.create(VOLUME_SIZES, { metadata: { namespace: world.namespace, name: 'files' }, spec });
  const held = { node: null, labels: { [HELD_LABEL]: 'true' }, spec: { schedulingGates: [{ name: GATE }] } };
  const pod = await world.pod(held);
  const [set] = STATEFUL_SET(world, { size: '1Gi', image: 'app:1', replicas: 1 });
  const annotations = { [WANTED_SIZE_ANNOTATION]: '{"data":"2Gi"}' };
  const metadata = { namespace: world.namespace, name: 'db', annotations };
  const [{ code, stderr }] = await Promise.all([
    runCli(['prepare-uninstall'], { kubeconfig: lab.kubeconfig }),
    world
      .until(PODS, pod, ({ spec }) => !spec.schedulingGates?.length)
      .then(() => lab.admin.create(STATEFUL_SETS, { ...set, metadata })),
  ]);
  t.is(code, 1);
  t.regex(stderr, /webhooks are already removed[^]*sync-template statefulset\/db/);
  for (const warning of [
    `Claim ${world.namespace}/files has grown to 3Gi. Declare that in its manifest: the API server now refuses`,
    `Growth is left unfinished: VolumeSize ${world.namespace}/files has not finished growing pvc/files to 3Gi`,
    `Growth is left unfinished: PersistentVolumeClaim ${world.namespace}/files has 2Gi and requests 3Gi`,
  ])
    t.true(stderr.includes(`Warning: ${warning}`), stderr);
});

/** Installs the chart with Helm 4, for the rest of the file. */
async function installOnPlatform(t, values: object) {
  const [folder, namespace] = [newFolder(t), 'csi-expander'];
  const file = join(folder, 'values.json');
  writeFileSync(file, JSON.stringify({ image: { repository: 'example.com/expander', tag: 1 }, ...values }));
  const helm = (...args: string[]) => helmOf('HELM4_BIN', folder, lab.kubeconfig)(...args, `--namespace=${namespace}`);
  const upgrade = (...flags: string[]) => helm('upgrade', 'grow', CHART, `--values=${file}`, ...flags);
  succeeded(await upgrade('--install', '--create-namespace', '--take-ownership'));
  return { namespace, helm, upgrade };
}

/** Runs the Deployment's container as it is declared, but for the paths of its files. */
async function playPod(t, namespace: string) {
  const { spec } = (await lab.admin.get(DEPLOYMENTS, { namespace, name: 'csi-expander' })).spec.template;
  const { certFile, keyFile } = await lab.certificate();
  const args = spec.containers[0].args
    .filter((flag) => !flag.startsWith('--client-tls-dir'))
    .map((flag) => flag.replace('/tls/webhook/tls.crt', certFile).replace('/tls/webhook/tls.key', keyFile));
  return startFunction(t, lab, args, {
    kubeconfig: await lab.kubeconfigForAccount(spec.serviceAccountName, namespace),
  });
}

async function checkUninstallHook(t, helm) {
  const hooks = loadAll(succeeded(await helm('get', 'hooks', 'grow'))).filter(Boolean);
  t.deepEqual(
    hooks.map(({ kind }) => kind),
    ['ServiceAccount', 'ClusterRoleBinding', 'Job'],
  );
  t.like(hooks.find(({ kind }) => kind === 'Job').spec.template, {
    metadata: { labels: POD_VALUES.podLabels, annotations: POD_VALUES.podAnnotations },
    spec: {
      ...POD_FIELDS,
      containers: [
        {
          image: 'example.com/expander:1',
          resources: POD_VALUES.resources,
          args: ['prepare-uninstall', '--ignore-lagging-templates'],
        },
      ],
    },
  });
}

/** Without the annotation, as in an older release, the enforcer does take the selectors. */
async function recoverFromEnforcer(t, upgrade) {
  await kubectl('annotate', WEBHOOKS, 'csi-expander', 'admissions.enforcer/disabled-');
  await playEnforcer(lab);
  t.regex((await checkSelectors(lab.admin))[0].message, /AKS's admissions enforcer.*--force-conflicts/);
  t.regex((await upgrade()).stderr, /conflicts? with "admissionsenforcer"[^]*namespaceSelector/);
  succeeded(await upgrade('--force-conflicts'));
  await playEnforcer(lab);
  t.deepEqual(await checkSelectors(lab.admin), []);
}

async function growUnderAnotherAuthority(t, configMap) {
  const world = await newWorld(t, lab, { advertises: ['ONLINE'] });
  await world.plugin();
  const authority = await LabAuthority.create();
  const kubelet = await StatsKubelet.start(lab.admin, 'foreign', await authority.issue(LOOPBACK_SERVER));
  t.teardown(() => kubelet.stop());
  const claim = await world.claim();
  await world.pod({ claims: [claim], node: kubelet.name });
  kubelet.report(claim, { percent: 90 });
  const target = { kind: 'PersistentVolumeClaim', name: claim.metadata.name };
  const { object } = await declare(world, { target, size: undefined, auto: { limit: '2Gi' } });
  const until = (pattern) => world.until(VOLUME_SIZES, object, ({ status }) => pattern.test(status?.auto?.message));

  await until(/ConfigMap config\/kubelet-ca does not exist/);
  const named = (await checkUsage(lab.admin)).find(({ about }) => about.includes(world.namespace));
  t.regex(named.message, /cannot be verified.*usage\.kubeletAuthority/);
  await lab.admin.create(CONFIG_MAPS, { metadata: configMap, data: { 'ca-bundle.crt': 'later' } });
  await until(/has no PEM certificate/);
  t.deepEqual(kubelet.tokens, []);
  await lab.admin.patch(CONFIG_MAPS, configMap, { data: { 'ca-bundle.crt': authority.keyPair.cert } });
  await world.until(CLAIMS, claim, ({ spec }) => spec?.resources?.requests?.storage === '2Gi');
}

/** Helm 4 judges a VolumeSize with kstatus, as Flux does. */
async function waitForVolumeSize(t) {
  const [world, chart] = [await newWorld(t, lab), newFolder(t)];
  await world.plugin();
  const claim = await world.claim();
  mkdirSync(join(chart, 'templates'));
  writeFileSync(join(chart, 'Chart.yaml'), JSON.stringify({ apiVersion: 'v2', name: 'db', version: '1.0.0' }));
  const metadata = { namespace: world.namespace, name: 'db' };
  const helm = helmOf('HELM4_BIN', newFolder(t), lab.kubeconfig);
  const deploy = (name: string, ...flags: string[]) => {
    const spec = { target: { kind: 'PersistentVolumeClaim', name }, size: '2Gi', suspend: true };
    const manifest = { apiVersion: VOLUME_SIZES.apiVersion, kind: VOLUME_SIZES.kind, metadata, spec };
    writeFileSync(join(chart, 'templates/size.yaml'), JSON.stringify(manifest));
    return helm('upgrade', 'db', chart, '--install', `--namespace=${world.namespace}`, ...flags);
  };

  succeeded(await deploy(claim.metadata.name));
  await world.until(VOLUME_SIZES, { metadata }, ({ status }) => status?.conditions?.[0]?.reason === 'Suspended');
  t.regex((await deploy(claim.metadata.name, '--wait', '--timeout=1s')).stderr, /VolumeSize.* not ready[^]*deadline/);
  succeeded(await deploy(claim.metadata.name, '--wait=legacy', '--timeout=1m'));
  const stalled = await deploy('missing', '--wait', '--timeout=1m');
  t.regex(stalled.stderr, /VolumeSize.*status: Failed/);
  t.notRegex(stalled.stderr, /deadline/);
}

/** Fails only once all have ended. What one of them started after the test's teardown would never be stopped. */
async function together(...stories: Promise<unknown>[]) {
  await Promise.allSettled(stories);
  await Promise.all(stories);
}

const POD_FIELDS = {
  nodeSelector: { pool: 'system' },
  tolerations: [{ key: 'system', operator: 'Exists' }],
  affinity: { nodeAffinity: {} },
  priorityClassName: 'high',
  imagePullSecrets: [{ name: 'mine' }],
};
const POD_VALUES = {
  ...POD_FIELDS,
  podLabels: { team: 'storage' },
  podAnnotations: { note: 'true' },
  resources: { limits: { memory: '2Gi' } },
};
const PLATFORMS = 'it works under an enforcer, a firewall and a foreign authority, and check names each';
if (!process.env.HELM4_BIN) test.skip(`${PLATFORMS} (NOT RUN: set HELM4_BIN)`, () => {});
else
  test.serial(PLATFORMS, async (t) => {
    const [openPort, configMap] = [await reservePort(), { namespace: 'config', name: 'kubelet-ca' }];
    await lab.admin.create(NAMESPACES, { metadata: { name: configMap.namespace } });
    const { namespace, helm, upgrade } = await installOnPlatform(t, {
      ...POD_VALUES,
      certificates: { provider: 'command' },
      ports: { webhook: openPort },
      usage: { enabled: true, kubeletAuthority: `${configMap.namespace}/${configMap.name}` },
      extraArgs: { run: ['--usage-interval=200ms'] },
      uninstall: { ignoreLaggingTemplates: true },
    });
    await checkUninstallHook(t, helm);
    await together(recoverFromEnforcer(t, upgrade), playPod(t, namespace));

    const podPort = Number(await webhookPortOf(lab.admin, await clientConfigOf(lab.admin, 'Mutating')));
    t.is(podPort, openPort);
    await routeWebhooks(lab, await blockedPort(t), { timeoutSeconds: 1 });
    t.regex((await checkPort(lab.admin))[0].message, /a firewall probably drops.*ports\.webhook.*10250.*hostNetwork/);
    await routeWebhooks(lab, podPort, { timeoutSeconds: 10 });
    t.deepEqual(await checkPort(lab.admin), []);

    await together(growUnderAnotherAuthority(t, configMap), waitForVolumeSize(t));
    t.like(await checkGuard(lab.admin), [{ result: 'ok' }]);
  });
