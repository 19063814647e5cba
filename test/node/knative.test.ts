import test from 'ava';
import { MINUTE } from '../../lib/units/duration.ts';
import { get, kubectl, stories, tryKubectl, until } from './support/cluster.ts';
import { LoopDriver } from './support/driver.ts';
import { Install } from './support/install.ts';
import {
  growAfterDeferral,
  growAfterDenial,
  proveWebhooks,
  growStatefulSet,
  restartNeverReadyDriver,
} from './support/stories.ts';

const { code } = await tryKubectl('get', 'crd', 'services.serving.knative.dev', 'brokers.eventing.knative.dev');

const pods = async (name: string) =>
  (await get('-n', 'csi-expander', 'pods', `--selector=serving.knative.dev/service=${name}`)).items;

/** Waits for a moment with no `expand` and no sweep near, so that only an event can do what comes next. */
async function expandAtZero(): Promise<void> {
  const sweepIsFar = () => Date.now() % (5 * MINUTE) > 0.5 * MINUTE && Date.now() % (5 * MINUTE) < 4.25 * MINUTE;
  await until('expand to scale to zero', async () => sweepIsFar() && (await pods('expand')).length === 0, 12 * MINUTE);
}

stories(
  'the Knative install',
  code !== 0 && 'set TEST_KUBECONFIG to a cluster with Knative Serving and Eventing',
  () => {
    const install = new Install('knative');
    const driver = new LoopDriver('example');
    const direct = new LoopDriver('direct', { attachments: false });

    test.before('install', async () => {
      await Promise.all([install.start(), driver.deploy(), direct.deploy()]);
      const kinds = 'ksvc,broker,trigger,apiserversource,pingsource';
      await kubectl('-n', 'csi-expander', 'wait', kinds, '--all', '--for=condition=Ready', '--timeout=5m');
      for (const each of [driver, direct]) {
        await each.bridge();
        await each.pluginReady();
      }
    });
    test.after.always('uninstall', async () => {
      for (const each of [driver, direct]) await each.unbridge().catch(() => {});
      await install.remove();
      for (const each of [driver, direct]) await each.remove();
    });

    test('check proves both webhooks, after the manifests are applied again', (t) => proveWebhooks(t, driver, install));

    test('growth is denied while a pod writes, and afterwards starts expand from zero', (t) =>
      growAfterDenial(t, driver, { beforeGrowth: expandAtZero }));

    test('the same on a driver with no attachments', (t) => growAfterDenial(t, direct));

    test("on that driver, a pod's end starts expand from zero", (t) =>
      growAfterDeferral(t, direct, { beforeGrowth: expandAtZero }));

    test('a driver that never gets ready is restarted after its timeout', restartNeverReadyDriver);

    test('a StatefulSet grows with never fewer than two replicas ready', (t) => growStatefulSet(t, driver));
  },
);
