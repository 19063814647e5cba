// Edits in the other installs, with the webhook down, and after an upgrade. Each test has the cluster to itself.
import { readFileSync } from 'node:fs';
import { load } from 'js-yaml';
import { startBroker } from '../../lab/broker.ts';
import { runCli, startCli } from '../../lab/cli.ts';
import { eventually } from '../../lab/eventually.ts';
import { succeeded } from '../../lab/program.ts';
import { ignoring, isNotFound } from '../../lib/kube/errors.ts';
import { MUTATING_WEBHOOK_CONFIGURATIONS } from '../../lib/kube/objects.ts';
import { packageFile } from '../../lib/util/package.ts';
import { newTenant } from '../support/commands.ts';
import { test } from '../support/controllers.ts';
import { newWorld, owned, startFunction, useLab } from '../support/lab.ts';
import { allowEdits, DEPLOYMENT, install } from '../support/releases.ts';
import { GROWN } from '../support/rollouts.ts';

const lab = useLab({ controllers: true });
const TOOL = 'kubectl apply --server-side';
const read = (file: string) => readFileSync(packageFile(file), 'utf8');

async function startWebhooks(t, args: string[], options = {}) {
  const started = await startFunction(t, lab, args, { ...options, tls: await lab.certificate() });
  await Promise.all(['validating', 'mutating'].map((kind) => lab.installWebhook(kind, started.tlsPort)));
  return started;
}

test.serial('after an upgrade, check says which webhooks lack a caBundle, and certs gives them one', async (t) => {
  const file = 'manifests/hold/mutating-webhook.yaml';
  const shipped = load(read(file));
  const apply = async (input: string) => succeeded(await lab.kubectl(['apply', '-f', '-'], { input }));
  const cli = (...args: string[]) => runCli(args, { kubeconfig: lab.kubeconfig });
  const checked = async () =>
    JSON.parse((await cli('check', '-o', 'json')).stdout)
      .findings.flatMap(({ result, about, message }) => (about === 'edit webhooks' ? `${result}: ${message}` : []))
      .join();
  const bundles = async () =>
    (await lab.admin.get(MUTATING_WEBHOOK_CONFIGURATIONS, shipped.metadata)).webhooks.map(
      ({ clientConfig }) => clientConfig.caBundle,
    );
  t.teardown(() => lab.admin.delete(MUTATING_WEBHOOK_CONFIGURATIONS, shipped.metadata).catch(ignoring(isNotFound)));

  await apply(JSON.stringify({ ...shipped, webhooks: shipped.webhooks.slice(0, 1) }));
  succeeded(await cli('certs'));
  const [trusted] = await bundles();
  await apply(read(file));
  t.deepEqual((await bundles()).filter(Boolean), [trusted]);
  t.regex(await checked(), /^warning: These webhooks have no caBundle.*templates\.edits.*Run "csi-expander certs"/);
  const world = await newWorld(t, lab);
  await allowEdits(world);
  t.regex(await checked(), /^failed: These webhooks have no caBundle/);
  await allowEdits(world, null);

  succeeded(await cli('certs'));
  t.deepEqual([await bundles(), await checked()], [shipped.webhooks.map(() => trusted), '']);
});

test.serial('guard-only, beside another resizer, a StatefulSet and a claim grow by one edit', async (t) => {
  await lab.apply('guard-only/rbac.yaml');
  await startWebhooks(t, ['run'], { kubeconfig: await lab.kubeconfigForAccount('csi-expander-guard') });
  // Each sidecar also sees the other driver's claim, and must leave the answer to its mark alone.
  const stories = [
    [undefined, GROWN],
    [DEPLOYMENT, ['2Gi/2Gi']],
  ].map(async ([chart, sizes]) => {
    const world = await newWorld(t, lab, { namespaceLabels: { 'csi-expander.dev/hold': 'enabled' } });
    await world.plugin({ endpoints: undefined, expansion: { mode: 'Offline' } });
    owned(t, startCli(['sidecar', `--csi-address=${world.driver.endpoint}`, `--kubeconfig=${lab.kubeconfig}`]));
    const release = await install(t, lab, world, TOOL, chart);
    await release.apply({ size: '2Gi' });
    await release.untilGrown('2Gi');
    t.deepEqual([await release.db.sizes(), world.driver.expansionsInUse], [sizes, []]);
  });
  await Promise.all(stories);
  const { findings } = JSON.parse((await runCli(['check', '-o', 'json'], { kubeconfig: lab.kubeconfig })).stdout);
  t.is(findings.find(({ about }) => about === 'edit webhooks').result, 'ok');
});

test.serial(
  'the functions grow it, fed by the source; with admit down, only a size edit fails, with a 500',
  async (t) => {
    succeeded(await lab.kubectl(['apply', '-f', packageFile('knative/source-rbac.yaml')]));
    const [admit, expand, rollout] = await Promise.all([
      startWebhooks(t, ['serve', 'admit']),
      startFunction(t, lab, ['serve', 'expand']),
      startFunction(t, lab, ['serve', 'rollout']),
    ]);
    const broker = await startBroker({ expand, rollout });
    t.teardown(broker.close);
    await startFunction(t, lab, ['serve', 'source'], { env: { K_SINK: broker.url } });
    const releases = await Promise.all(
      [undefined, DEPLOYMENT].map(async (chart) => {
        const { world } = await newTenant(t, lab, { plugin: null });
        await world.plugin({ status: { phase: 'Healthy', expansionMode: 'Offline' } });
        const release = await install(t, lab, world, TOOL, chart);
        await release.apply({ size: '2Gi' });
        await release.untilGrown('2Gi');
        return { ...release, world };
      }),
    );
    const [set, deployment] = releases;
    t.deepEqual([await set.db.sizes(), await deployment.db.sizes()], [GROWN, ['2Gi/2Gi']]);

    await admit.kill();
    const DOWN = /Internal error occurred: failed calling webhook "\S+\.edits\.csi-expander\.dev"/;
    t.regex((await set.attempt({ size: '3Gi' })).stderr, DOWN);
    t.regex((await deployment.attempt({ size: '1Gi' })).stderr, DOWN);
    await set.apply({ size: '1024Mi', image: 'app:2', replicas: 4 });
    await deployment.apply({ image: 'app:2' });
    await eventually('a new claim', async () => (await set.db.sizes()).length === 4);

    await allowEdits(set.world, null);
    await eventually('the webhook for wishes to be asked', async () =>
      /webhook "wishes\.edits/.test((await set.attempt({ size: '2Gi' })).stderr),
    );
  },
);
