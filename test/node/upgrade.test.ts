import { join } from 'node:path';
import test from 'ava';
import { runCli } from '../../lab/cli.ts';
import { succeeded } from '../../lab/program.ts';
import { GATE } from '../../lib/api/names.ts';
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
import { startWriter } from './support/stories.ts';
import { Tenant } from './support/tenant.ts';

const root = process.env.RELEASED_DIR ?? '';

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

  test("the release's hold lasts through an upgrade and a move to the chart, and then ends well", async (t) => {
    const tenant = await Tenant.create(t, driver, ['data']);
    await tenant.allowHolds();
    const before = await startWriter(tenant, 'first');
    await tenant.kubectl('annotate', 'pvc', 'data', 'csi-expander.dev/when-in-use=Defer');
    t.regex((await tenant.raise('data')).stderr, /^Warning/);
    // A detach that is slow, so that the hold lasts as long as the story needs.
    const slowDetach = {
      apiVersion: 'storage.k8s.io/v1',
      kind: 'VolumeAttachment',
      metadata: { name: tenant.namespace },
      spec: {
        attacher: 'slow.example.com',
        nodeName: 'lost',
        source: { persistentVolumeName: tenant.volumeOf('data') },
      },
    };
    await kubectlOn(['create'], [slowDetach]);
    t.teardown(() => kubectlOn(['delete', '--ignore-not-found'], [slowDetach]));
    await tenant.kubectl('delete', 'pod', 'first');
    await tenant.create({ apiVersion: 'v1', kind: 'Pod', metadata: { name: 'second' }, spec: tenant.writer('data') });
    const assertHeld = async () => t.deepEqual((await tenant.get('pod/second')).spec.schedulingGates, [{ name: GATE }]);
    await assertHeld();

    await install.configure({}).apply();
    await expander('certs');
    await rolledOut();
    await assertHeld();
    await installChart('csi-expander', '--take-ownership', '--force-conflicts');
    await until('the older pods to go', async () => (await get('-n', 'csi-expander', 'pods')).items.length === 2);
    await assertHeld();
    t.deepEqual(await tenant.callsFor('data'), []);

    await kubectlOn(['delete'], [slowDetach]);
    await tenant.ready('second');
    await tenant.assertGrown(t, 'second', 'data', before);
    t.deepEqual(await tenant.callsFor('data'), ['grew']);
    const report = await expander('check');
    t.log(report);
    t.regex(report, /\b0 failed/);
  });
});
