// Real Helm on a real API server. No pod runs here, so ours are always down, and the test plays the uninstall's Job.
import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import test from 'ava';
import { untilPoliciesInEffect } from '../../lab/canary.ts';
import { runCli } from '../../lab/cli.ts';
import { eventually } from '../../lab/eventually.ts';
import { succeeded } from '../../lab/program.ts';
import { GATE, GROWN_BY_ANNOTATION, HELD_LABEL, WANTED_SIZE_ANNOTATION } from '../../lib/api/names.ts';
import { CLAIMS, NAMESPACES, PODS, resource, STATEFUL_SETS } from '../../lib/kube/objects.ts';
import { PLUGINS } from '../../lib/api/plugin.ts';
import { VOLUME_SIZES } from '../../lib/api/volume-size.ts';
import { packageFile } from '../../lib/util/package.ts';
import { CHART, helmOf, HELMS } from '../support/helm.ts';
import { commandIn, paste } from '../support/commands.ts';
import { newFolder, newWorld, useLab } from '../support/lab.ts';
import { STATEFUL_SET } from '../support/releases.ts';

const lab = useLab({ manifests: [] });

const JOBS = resource('batch/v1', 'Job', 'jobs');
const WEBHOOKS = 'validatingwebhookconfigurations,mutatingwebhookconfigurations';
const POLICIES = 'mutatingadmissionpolicies,mutatingadmissionpolicybindings';
const kubectl = async (...args: string[]) => succeeded(await lab.kubectl(args));
const list = async (...args: string[]) => JSON.parse(await kubectl('get', ...args, '--output=json')).items;

async function grownClaim(world) {
  const { metadata } = await world.claim({ name: 'files', size: '2Gi' });
  return lab.admin.patch(CLAIMS, metadata, { metadata: { annotations: { [GROWN_BY_ANNOTATION]: 'files' } } });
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
  const keepsLagging = variable === 'HELM4_BIN';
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

    // The CRDs are there already, from kubectl or from another release.
    const installed = await helm('install', 'grow', CHART, image, '--take-ownership');
    t.like(installed, { code: 0, stderr: '' });
    t.regex(installed.stdout, /csi-expander\.dev\/hold=enabled/);

    const caBundle = btoa(lab.authority.keyPair.cert);
    const patch = JSON.stringify([{ op: 'add', path: '/webhooks/0/clientConfig/caBundle', value: caBundle }]);
    await kubectl('patch', WEBHOOKS, 'csi-expander', '--type=json', '--patch', patch);
    succeeded(await helm('upgrade', 'grow', laterChart(t), image, '--set=image.tag=2', '--set=usage.enabled=true'));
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

    t.is((await list(POLICIES)).length, 4);
    await kubectl('delete', POLICIES, '--all');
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

    await kubectl('apply', '-k', packageFile('manifests/mutating-policy'));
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
    t.deepEqual(await list(POLICIES), []);
    t.like(await list('jobs', `--namespace=${namespace}`), [{ metadata: { name: 'csi-expander-uninstall' } }]);
    for (const pod of pods) t.deepEqual((await world.read(PODS, pod)).spec.schedulingGates, [otherGate]);
    const kinds = `${WEBHOOKS},validatingadmissionpolicies,clusterroles,clusterrolebindings,serviceaccounts,deployments`;
    t.notRegex(await kubectl('get', kinds, '--all-namespaces', '--output=name'), /csi-expander/);

    succeeded(await helm('install', 'grow', CHART, image));
    t.like(await world.read(PLUGINS, plugin), { metadata: { uid: plugin.metadata.uid } });
    succeeded(await helm('uninstall', 'grow', '--no-hooks'));
    t.deepEqual(await list(WEBHOOKS), []);
    await kubectl('delete', POLICIES, '--all');
  });
}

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
