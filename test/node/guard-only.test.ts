import test from 'ava';
import { MINUTE } from '../../lib/units/duration.ts';
import { kubectl, kubectlOn, stories, until } from './support/cluster.ts';
import { LoopDriver } from './support/driver.ts';
import { Install } from './support/install.ts';
import {
  claimOf,
  growAfterDenial,
  proveWebhooks,
  REPLICAS,
  resizeStatefulSet,
  startStatefulSet,
} from './support/stories.ts';

stories('the guard-only install', !process.env.CSI_RESIZER_BIN && 'set CSI_RESIZER_BIN', () => {
  const install = new Install('manifests', 'manifests/guard-only');
  // Its first retry is as late as its last, which by default it reaches after 8.5 minutes of refusals.
  const fullBackoff = '--retry-interval-start=5m';
  const driver = new LoopDriver('managed', { resizerFlags: [fullBackoff, '--handle-volume-inuse-error=false'] });

  async function guard({ name }: LoopDriver): Promise<void> {
    const plugin = { apiVersion: 'csi-expander.dev/v1alpha1', kind: 'CSIPlugin', metadata: { name } };
    await kubectlOn(['apply'], [{ ...plugin, spec: { expansion: { mode: 'Offline' } } }]);
  }

  test.before('install', async () => {
    await Promise.all([install.start(), driver.deploy()]);
    await kubectl('-n', 'csi-expander', 'rollout', 'status', 'deployment/csi-expander', '--timeout=4m');
    await guard(driver);
    await driver.pluginReady();
  });
  test.after.always('uninstall', async () => {
    await install.remove();
    await driver.remove();
  });

  test('check proves both webhooks, after the manifests are applied again', (t) => proveWebhooks(t, driver, install));

  test("growth is denied while a pod writes, and the driver's resizer does it afterwards", (t) =>
    growAfterDenial(t, driver));

  test('a StatefulSet grows beside a resizer at full backoff', async (t) => {
    const { tenant, before } = await startStatefulSet(t, driver);
    await tenant.kubectl('annotate', 'pvc', '--all', 'csi-expander.dev/when-in-use=Defer');
    for (const claim of REPLICAS.map(claimOf)) {
      t.like(await tenant.raise(claim), { code: 0 });
    }
    // If its first write conflicts with our Waiting condition, its first call comes a whole backoff later.
    for (const claim of REPLICAS.map(claimOf)) {
      await until('a refusal', async () => (await tenant.callsFor(claim)).includes('refused'), 7 * MINUTE);
    }
    await resizeStatefulSet(t, tenant, before);
  });
});
