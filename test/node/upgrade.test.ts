import { join } from 'node:path';
import test from 'ava';
import { runCli } from '../../lab/cli.ts';
import { succeeded } from '../../lab/program.ts';
import { GATE, TURN_ANNOTATION } from '../../lib/api/names.ts';
import { releasedImage } from './machine/images.ts';
import {
  expander,
  get,
  installChart,
  kubectl,
  kubectlOn,
  lackingHelm,
  stories,
  tryHelm,
  until,
} from './support/cluster.ts';
import { LoopDriver } from './support/driver.ts';
import { Install, rolledOut } from './support/install.ts';
import { Availability } from './support/availability.ts';
import { declareSize, finishVolumeSize, startStatefulSet, startWriter } from './support/stories.ts';
import { Tenant } from './support/tenant.ts';

const root = process.env.RELEASED_DIR ?? '';

const olderPodsGone = () =>
  until('the older pods to go', async () => (await get('-n', 'csi-expander', 'pods')).items.length === 2);

/** Keeps the claim's volume attached, so that a hold lasts as long as the story needs. It resolves with what ends that. */
async function slowDetach(t, tenant: Tenant, claim: string) {
  const attachment = {
    apiVersion: 'storage.k8s.io/v1',
    kind: 'VolumeAttachment',
    metadata: { name: tenant.namespace },
    spec: { attacher: 'slow.example.com', nodeName: 'lost', source: { persistentVolumeName: tenant.volumeOf(claim) } },
  };
  await kubectlOn(['create'], [attachment]);
  const end = () => kubectlOn(['delete', '--ignore-not-found'], [attachment]);
  t.teardown(end);
  return end;
}

stories('the upgrade', lackingHelm || (!root && 'set RELEASED_DIR to a built checkout of the last release'), () => {
  const image = process.env.TEST_RELEASED_IMAGE ?? releasedImage;
  const install = new Install('manifests', 'manifests/standalone').configure({ root, image });
  const driver = new LoopDriver('older');
  const released = async (...args: string[]) =>
    succeeded(await runCli(args, { cli: join(root, 'dist/cli.js'), kubeconfig: process.env.TEST_KUBECONFIG }));

  test.before("install the release, with the release's bridge", async () => {
    await Promise.all([driver.deploy(), kubectl('apply', '-k', join(root, 'manifests'))]);
    await released('certs', '--bridge', `kube-system/${driver.name}`);
    await install.apply();
    await Promise.all([rolledOut(), driver.applyBridge({ root, image })]);
    await driver.pluginReady();
  });
  test.after.always('uninstall', async () => {
    await tryHelm('uninstall', 'expander', '-n', 'csi-expander', '--no-hooks');
    await Promise.all([install.remove(), driver.remove()]);
  });

  test("the release's turn is finished after an upgrade, and its hold lasts through a move to the chart too", async (t) => {
    const tenant = await Tenant.create(t, driver, ['data']);
    await tenant.allowHolds();
    const before = await startWriter(tenant, 'first');
    await tenant.kubectl('annotate', 'pvc', 'data', 'csi-expander.dev/when-in-use=Defer');
    t.regex((await tenant.raise('data')).stderr, /^Warning/);
    const detach = await slowDetach(t, tenant, 'data');
    await tenant.kubectl('delete', 'pod', 'first');
    await tenant.create({ apiVersion: 'v1', kind: 'Pod', metadata: { name: 'second' }, spec: tenant.writer('data') });
    const assertHeld = async () => t.deepEqual((await tenant.get('pod/second')).spec.schedulingGates, [{ name: GATE }]);
    await assertHeld();

    const db = await startStatefulSet(t, driver);
    const availability = await Availability.watch(t, db.tenant.namespace, 3);
    const detachReplica = await slowDetach(t, db.tenant, 'data-db-2');
    await declareSize(db.tenant);
    const heldReplica = await until('the turn to hold its pod', async () => {
      const pod = await db.tenant.get('pod/db-2');
      return pod.spec.schedulingGates && pod.metadata.uid;
    });
    t.like(JSON.parse((await db.tenant.get('pvc/data-db-2')).metadata.annotations[TURN_ANNOTATION]), {
      phase: 'Evicting',
    });

    await install.configure({}).apply();
    await expander('certs');
    await rolledOut();
    await olderPodsGone();
    t.like(await db.tenant.get('pod/db-2'), {
      metadata: { uid: heldReplica },
      spec: { schedulingGates: [{ name: GATE }] },
    });
    await detachReplica();
    await finishVolumeSize(t, db.tenant, db.before, availability);
    const { items } = JSON.parse(await expander('history', '-n', db.tenant.namespace, '-o', 'json'));
    t.like(
      items,
      ['db-2', 'db-1', 'db-0'].map((pod) => ({ pod, phase: 'Succeeded' })),
    );

    await assertHeld();
    await installChart('csi-expander', '--take-ownership', '--force-conflicts');
    await olderPodsGone();
    await assertHeld();
    t.deepEqual(await tenant.callsFor('data'), []);

    await detach();
    await tenant.ready('second');
    await tenant.assertGrown(t, 'second', 'data', before);
    t.deepEqual(await tenant.callsFor('data'), ['grew']);
    const report = await expander('check');
    t.log(report);
    t.regex(report, /\b0 failed/);
  });
});
