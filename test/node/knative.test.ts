import test from 'ava';
import { packageFile } from '../../lib/util/package.ts';
import { Availability } from './support/availability.ts';
import { expander, kubectl, kubectlOn, stories, tryExpander, until } from './support/cluster.ts';
import { Install } from './support/install.ts';
import { lackingKnative, ours, untilAtZero, untilReady } from './support/knative.ts';
import { sharedStories } from './support/shared-stories.ts';
import { declareSize, finishVolumeSize, startStatefulSet } from './support/stories.ts';
import { SMALL } from './support/tenant.ts';

async function scaleBrokerIngress(replicas: number): Promise<void> {
  const eventing = (...args: string[]) => kubectl('-n', 'knative-eventing', ...args);
  await eventing('scale', 'deployment/mt-broker-ingress', `--replicas=${replicas}`);
  await eventing('rollout', 'status', 'deployment/mt-broker-ingress', '--timeout=2m');
}

stories('the Knative install', lackingKnative, () => {
  const install = new Install('knative');
  const driver = sharedStories(install, { untilAtZero: () => untilAtZero('expand') });

  test.serial('with the Broker down, check fails and no pod is evicted', async (t) => {
    const { tenant } = await startStatefulSet(t, driver);
    const availability = await Availability.watch(t, tenant.namespace, 3);
    t.teardown(() => scaleBrokerIngress(1));
    await scaleBrokerIngress(0);
    t.regex(
      (await until('check to fail', async () => (await tryExpander('check')).stdout.match(/^failed.*/gim))).join(),
      /Broker/,
    );
    // Or `rollout` would never hear of the VolumeSize, and have nothing to hold back.
    const sink = { ref: { apiVersion: 'serving.knative.dev/v1', kind: 'Service', name: 'rollout' } };
    const ping = {
      apiVersion: 'sources.knative.dev/v1',
      kind: 'PingSource',
      metadata: { namespace: 'csi-expander', name: 'test' },
      spec: { schedule: '*/10 * * * * *', sink },
    };
    await kubectlOn(['create'], [ping]);
    t.teardown(() => kubectlOn(['delete'], [ping]));

    await declareSize(tenant);
    const silent = '--for=jsonpath={.status.conditions[0].reason}=ExpanderSilent';
    await tenant.kubectl('wait', 'volumesize/db', silent, '--timeout=3m');
    t.like(availability, { stops: 0, fewest: 3 });
    const { items } = await tenant.get('pvc');
    t.deepEqual(
      items.map(({ spec }) => spec.resources.requests.storage),
      [SMALL, SMALL, SMALL],
    );
  });

  test.serial(
    'fed by the ApiServerSources, a VolumeSize grows three replicas too, and our source can come back',
    async (t) => {
      await ours('delete', 'containersource/source', 'trigger/reconcile-claims', 'trigger/reconcile-volumesizes');
      await install.configure({ components: ['knative/apiserver-sources'] }).apply();
      const { tenant, before } = await startStatefulSet(t, driver);
      // The new namespace has restarted them.
      await untilReady('apiserversource,trigger');
      const availability = await Availability.watch(t, tenant.namespace, 3);
      await declareSize(tenant);
      await finishVolumeSize(t, tenant, before, availability);

      // As docs/knative.md says.
      await install.configure({}).apply();
      await untilReady('containersource');
      await kubectl('delete', '-k', packageFile('knative/apiserver-sources'));
      t.regex(await until('check to pass', () => expander('check')), /\b0 failed/);
    },
  );
});
