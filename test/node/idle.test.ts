import test from 'ava';
import { sleep } from '../../lib/util/sleep.ts';
import { MINUTE, SECOND } from '../../lib/util/duration.ts';
import { driverImage, kubectl, startKubectl, stories } from './support/cluster.ts';
import { LoopDriver } from './support/driver.ts';
import { footprintOf } from './support/footprint.ts';
import { Install, useInstall } from './support/install.ts';
import { lackingKnative, untilAtZero } from './support/knative.ts';
import { SMALL, Tenant } from './support/tenant.ts';
import { startWriter } from './support/stories.ts';

const MINUTES = Number(process.env.IDLE_MINUTES ?? 30);

async function accessReviews(): Promise<number> {
  const lines = (await kubectl('get', '--raw', '/metrics')).split('\n');
  return lines
    .filter((line) => line.startsWith('apiserver_request_total{') && line.includes('"subjectaccessreviews"'))
    .reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
}

stories('the idle Knative install', lackingKnative, () => {
  const install = new Install('knative');
  const driver = new LoopDriver('idle');

  useInstall(install, driver);

  test(`for ${MINUTES} minutes of Jobs and new namespaces, no pod of ours starts or stops`, async (t) => {
    t.timeout((MINUTES + 10) * MINUTE);
    // All that could wake a function is there: a volume in use, a namespace that allows edits, and a VolumeSize.
    const tenant = await Tenant.create(t, driver, ['data']);
    await kubectl('label', 'namespace', tenant.namespace, 'csi-expander.dev/edits=enabled');
    await startWriter(tenant, 'writer');
    const spec = { target: { kind: 'PersistentVolumeClaim', name: 'data' }, size: SMALL };
    await tenant.create({
      apiVersion: 'csi-expander.dev/v1alpha1',
      kind: 'VolumeSize',
      metadata: { name: 'data' },
      spec,
    });
    await tenant.kubectl('wait', 'volumesize/data', '--for=condition=Ready', '--timeout=2m');
    await untilAtZero('expand', 'rollout');

    const changes = startKubectl('-n', 'csi-expander', 'get', 'pods', '--watch-only', '--no-headers');
    t.teardown(() => changes.kill());
    const reviewsBefore = await accessReviews();
    let rounds = 0;
    for (const end = Date.now() + MINUTES * MINUTE; Date.now() < end; await sleep(30 * SECOND)) {
      const name = `job-${++rounds}`;
      await tenant.kubectl('create', 'job', name, `--image=${driverImage}`, '--', 'true');
      await tenant.kubectl('wait', `job/${name}`, '--for=condition=Complete', '--timeout=2m');
      await tenant.kubectl('delete', `job/${name}`);
      await kubectl('create', 'namespace', `${tenant.namespace}-${name}`);
      await kubectl('delete', 'namespace', `${tenant.namespace}-${name}`, '--wait=false');
    }
    t.log(`${rounds} Jobs and namespaces, and ${(await accessReviews()) - reviewsBefore} access reviews by anyone`);
    const [own, knative] = [
      await footprintOf('csi-expander'),
      await footprintOf('knative-serving', 'knative-eventing'),
    ];
    t.log(`ours: ${own.summary}\nKnative: ${knative.summary}`);
    t.like(changes, { running: true, stdout: '' });
    t.is(own.pods, 4);
  });
});
