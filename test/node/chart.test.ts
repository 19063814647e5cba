import test, { type ExecutionContext } from 'ava';
import { packageFile } from '../../lib/util/package.ts';
import { CHART } from '../support/helm.ts';
import { Availability } from './support/availability.ts';
import {
  expander,
  helm,
  installChart,
  kubectl,
  lackingHelm,
  stories,
  tryHelm,
  tryKubectl,
  until,
} from './support/cluster.ts';
import { LoopDriver } from './support/driver.ts';
import { lackingKnative } from './support/knative.ts';
import { assertReplicasGrown, claimOf, REPLICAS } from './support/stories.ts';
import { Tenant } from './support/tenant.ts';

const NAMESPACE = 'storage';
const DATABASE = packageFile('test/node/database');
const onKnative = !lackingKnative;

/** usage.test.ts has growth by usage. This shows that the function gets its pings and figures on Knative. */
async function measureUsage(t: ExecutionContext, tenant: Tenant): Promise<void> {
  const patch = JSON.stringify({ spec: { auto: { limit: '2Gi' } } });
  await tenant.kubectl('patch', 'volumesize/statefulset-db', '--type=merge', '--patch', patch);
  t.regex(
    await until('a figure', async () => (await tenant.get('volumesize/statefulset-db')).status.auto?.used),
    /^\d+%$/,
  );
}

stories('the chart', lackingHelm || (!process.env.CSI_RESIZER_BIN && 'set CSI_RESIZER_BIN'), () => {
  // Under the name of a known offline driver, and with the real csi-resizer on its default flags.
  const driver = new LoopDriver('civo');

  test.after.always('clean up', async () => {
    await tryHelm('uninstall', 'expander', '-n', NAMESPACE, '--no-hooks');
    await kubectl('delete', `namespace/${NAMESPACE}`, '--ignore-not-found', '--wait=false');
    await tryKubectl('delete', 'crd', 'csiplugins.csi-expander.dev', 'volumesizes.csi-expander.dev');
    await driver.remove();
  });

  test(`after helm install${onKnative ? ' on Knative' : ''} and the labels, a helm upgrade grows a database`, async (t) => {
    await driver.deploy();
    const [tenant] = await Promise.all([
      Tenant.create(t, driver, REPLICAS.map(claimOf), { small: '1Gi', big: '2Gi' }),
      installChart(NAMESPACE, ...(onKnative ? ['--set=knative.enabled=true,usage.enabled=true'] : [])),
    ]);
    // Helm does not wait for these, and an event before them is lost until the next sweep.
    if (onKnative) await kubectl('-n', NAMESPACE, 'wait', 'trigger', '--all', '--for=condition=Ready', '--timeout=4m');
    const { namespace } = tenant;
    await kubectl('label', 'namespace', namespace, 'csi-expander.dev/hold=enabled', 'csi-expander.dev/edits=enabled');

    const values = [`--set=storageClass=${driver.name}`, `--set-json=pod=${JSON.stringify(tenant.writer())}`];
    const deploy = (size: string) =>
      helm('upgrade', '--install', 'db', DATABASE, '-n', namespace, ...values, `--set=size=${size}`);
    await deploy('1Gi');
    await tenant.ready(...REPLICAS);
    const before = await Promise.all(REPLICAS.map((pod) => tenant.disk(pod)));
    const availability = await Availability.watch(t, namespace, REPLICAS.length);
    await deploy('2Gi');
    await assertReplicasGrown(t, tenant, before, availability);
    await tenant.kubectl('wait', 'volumesize/statefulset-db', '--for=condition=Ready');
    t.is(availability.stops, REPLICAS.length);
    for (const pod of REPLICAS) t.deepEqual(await tenant.callsFor(claimOf(pod)), ['grew']);
    if (onKnative) await measureUsage(t, tenant);
    // Others have written to its objects by now, which an upgrade must neither undo nor conflict with.
    await helm('upgrade', 'expander', CHART, '-n', NAMESPACE, '--reuse-values');
    t.regex(await expander('check', '--strict'), /\b0 unproven, 0 failed/);

    const stopped = await tryHelm('uninstall', 'expander', '-n', NAMESPACE);
    t.log(stopped.stdout + stopped.stderr);
    t.is(stopped.code, 1);
    t.regex(await kubectl('logs', 'job/csi-expander-uninstall', '-n', NAMESPACE), /sync-template statefulset\/db/);
    await expander('sync-template', 'statefulset/db', '-n', namespace);
    await helm('uninstall', 'expander', '-n', NAMESPACE);
    const webhooks = await kubectl('get', 'validatingwebhookconfigurations,mutatingwebhookconfigurations');
    t.notRegex(webhooks, /csi-expander/);
    await t.notThrowsAsync(deploy('2Gi'));
  });
});
