// The two promises: what a release offered keeps working, and what it stored still opens. test/compatibility has a
// record of each release. Nothing here compares prose.
import { X509Certificate } from 'node:crypto';
import test from 'ava';
import { eventually } from '../../lab/eventually.ts';
import { succeeded } from '../../lab/program.ts';
import { ATTACHMENTS, CLAIMS, PODS, VOLUMES } from '../../lib/kube/objects.ts';
import { packageFile } from '../../lib/util/package.ts';
import { PLUGINS } from '../../lib/api/plugin.ts';
import { DAY, SECOND } from '../../lib/util/duration.ts';
import { observe } from '../compatibility/behavior.ts';
import { authorityOf, readSecrets, restoreSecrets, rotationOf } from '../compatibility/certificates.ts';
import { byKey, differences, readRecord, releases } from '../compatibility/records.ts';
import { conditionOf, healthyPlugin, isHeld, Stage, waitsFor, WEBHOOKS } from '../compatibility/stage.ts';
import { restore } from '../compatibility/stored.ts';
import { build, describeCommand, describeCrds, manifestPaths, namesInSource } from '../compatibility/surface.ts';
import { askedSizes, conditionTypes, GI, growsTo } from '../support/claims.ts';
import { useLab } from '../support/lab.ts';

/** Differences from a record that break nobody, each with the reason. */
const HARMLESS = new Set([
  // The default is the namespace that the webhooks point to, or else csi-expander. The release refuses any other.
  'csi-expander certs flags --namespace default was "csi-expander", and is null',
  // The name may be left out only with --all.
  'csi-expander sync-template arguments was "<x...>", and is "[x...]"',
]);

/** Recorded manifests that are gone. CHANGELOG.md says what to use instead. */
const REMOVED = [/^manifests\/examples\/plugins\//, /^knative\/(sources|pod-source|triggers|left-out)\.yaml$/];

const ROOT = packageFile('.');
const lab = useLab({ manifests: [] });
const stage = new Stage(lab, ROOT);
test.after.always(() => stage.clear());
test.serial.before('install', () => stage.install());

const keeps = (t, recorded, today) =>
  t.deepEqual(
    differences(recorded, today).filter((line) => !HARMLESS.has(line)),
    [],
  );

test.serial('JSON output, exit codes, routes, metrics, conditions and events are those of each release', async (t) => {
  const today = await observe(stage);
  t.not(releases().length, 0);
  for (const release of releases()) keeps(t, readRecord(release, 'behavior'), today);
});

// Every situation is stored while nothing runs, as in an upgrade, and then one `run` finds them all.
const stories: (() => Promise<void>)[] = [];
let upgrading: Promise<unknown> | undefined;
const upgrade = () => (upgrading ??= Promise.all(stories.map((prepare) => prepare())).then(() => stage.serve('run')));

const recordOf = (claim, name: string) => JSON.parse(conditionOf(claim, name).message);
const firstCallAt = ({ driver }) => driver.expansions[0].startedAt;

/** The claim reaches its size with nothing of ours left on it, and after exactly these calls. */
async function finishes(t, { world, claim }, calls: bigint[], size = '2Gi') {
  await growsTo(world, claim, size);
  const grown = await world.until(CLAIMS, claim, (latest) => conditionTypes(latest).length === 0);
  t.deepEqual(askedSizes(world.driver), calls);
  t.is((await world.volumeOf(claim)).spec.capacity.storage, size);
  keeps(t, claim.metadata.annotations ?? {}, grown.metadata.annotations ?? {});
}

/** Resolves once `run` has grown a claim that came after all the stored ones, which is how to wait for nothing. */
async function caughtUp({ world }) {
  const other = await stage.world(`after-${world.namespace}`);
  await healthyPlugin(other);
  await growsTo(other, await other.raise(await other.claim(), '2Gi'), '2Gi');
}

/** Our gate and label go, and the pod's others stay. */
async function isLifted(t, { world, pod }) {
  const { metadata, spec } = await world.until(PODS, pod, (latest) => !isHeld(latest));
  t.deepEqual([metadata.labels, spec.schedulingGates], [{ app: 'db' }, [{ name: 'example.com/other' }]]);
}

for (const release of releases()) {
  const record = (part: string) => readRecord(release, part);

  test.serial(`${release}: every command and flag is there, with its default`, async (t) => {
    const recorded = record('commands');
    keeps(t, recorded, await byKey(Object.keys(recorded), (command) => describeCommand(ROOT, command)));
  });

  test.serial(`${release}: every field of a CRD has its type, values, default and limits`, (t) =>
    keeps(t, record('crds'), describeCrds(ROOT)),
  );

  test.serial(`${release}: every annotation, label, reason and environment variable is still in the source`, (t) => {
    const today = namesInSource(ROOT);
    t.deepEqual(
      record('names').filter((name) => !today.includes(name)),
      [],
    );
  });

  test.serial(`${release}: every manifest has its path, and every kustomization builds`, async (t) => {
    const { paths, kustomizations } = record('manifests');
    const kept = paths.filter((path) => !REMOVED.some((pattern) => pattern.test(path)));
    keeps(t, kept, manifestPaths(ROOT));
    for (const each of kustomizations) t.like(await build(lab, ROOT, each), { code: 0 }, JSON.stringify(each));
  });

  const situations = record('situations');

  /** A test of one recorded situation. `meanwhile` happens before `run` starts. */
  function story(situation: string, title: string, check, meanwhile?) {
    let restored;
    const namespace = `story-${stories.length}`;
    stories.push(async () => {
      restored = await restore(stage, namespace, situations[situation]);
      await meanwhile?.(restored);
    });
    test(`${release}, ${situation}: ${title}`, async (t) => {
      await upgrade();
      const { world, recorded, plugin } = restored;
      keeps(t, recorded, restored);
      await check(t, restored);
      t.deepEqual((await world.read(PLUGINS, plugin)).spec, plugin.spec);
    });
  }
  const asksFor =
    (size: string) =>
    ({ world, claim }) =>
      world.raise(claim, size);

  for (const situation of ['deferred', 'refused in use']) {
    story(situation, 'the volume grows only once its pod has gone', async (t, restored) => {
      const { world, claim, pod } = restored;
      await caughtUp(restored);
      await waitsFor(world, claim, 'InUse');
      t.deepEqual(askedSizes(world.driver), []);
      await world.remove(PODS, pod);
      await finishes(t, restored, [2n * GI]);
    });
  }

  story(
    'in a call',
    'no call starts before the lock expires, the first is for the same size, and the pod waits for both',
    async (t, restored) => {
      await finishes(t, restored, [2n * GI, 3n * GI], '3Gi');
      t.true(firstCallAt(restored.world) >= Date.parse(recordOf(restored.claim, 'Lock').expires));
      t.deepEqual(restored.heldInCalls, [true, true]);
      await isLifted(t, restored);
    },
    async (restored) => {
      const { world, pod } = restored;
      restored.heldInCalls = [];
      world.driver.always('ControllerExpandVolume', async () => {
        restored.heldInCalls.push(isHeld(await world.read(PODS, pod)));
        return {};
      });
      await asksFor('3Gi')(restored);
    },
  );

  story(
    'uncertain outcome',
    'the same size is asked for again, although the request was lowered',
    (t, restored) => finishes(t, restored, [3n * GI], '3Gi'),
    asksFor('2Gi'),
  );

  story(
    'infeasible',
    'a lowered request is followed, because the last call is known to have ended',
    (t, restored) => finishes(t, restored, [2n * GI]),
    asksFor('2Gi'),
  );

  story('backoff', 'the retry comes at its stored time', async (t, restored) => {
    await finishes(t, restored, [2n * GI]);
    t.true(firstCallAt(restored.world) >= Date.parse(recordOf(restored.claim, 'Retry').notBefore));
  });

  story('waiting for the node', 'the rest is left to the kubelet', async (t, restored) => {
    const { world, claim } = restored;
    await caughtUp(restored);
    t.deepEqual((await world.read(CLAIMS, claim)).status, claim.status);
    await world.expandOnNode(claim);
    await finishes(t, restored, []);
  });

  story('held', 'the gate stays until the volume is detached and has grown', async (t, restored) => {
    const { world, claim, pod, attachment } = restored;
    await caughtUp(restored);
    t.deepEqual([isHeld(await world.read(PODS, pod)), askedSizes(world.driver)], [true, []]);
    await world.remove(ATTACHMENTS, attachment);
    await isLifted(t, restored);
    t.is(world.bytesOf(claim), 2n * GI);
    await finishes(t, restored, [2n * GI]);
  });

  story(
    'held, guard-only',
    "the gate stays until the driver's own resizer has grown the volume",
    async (t, restored) => {
      const { world, claim, volume, pod, attachment } = restored;
      await world.remove(ATTACHMENTS, attachment);
      await waitsFor(world, claim, 'OtherResizer');
      t.true(isHeld(await world.read(PODS, pod)));
      await lab.admin.patch(VOLUMES, volume.metadata, { spec: { capacity: { storage: '2Gi' } } });
      await world.expandOnNode(claim);
      await isLifted(t, restored);
      await finishes(t, restored, []);
    },
  );

  story('held briefly', "the gate is lifted at the plugin's maxHold, and the request is kept", async (t, restored) => {
    const { world, claim, pod, attachment } = restored;
    await isLifted(t, restored);
    const expired = conditionOf(await world.read(CLAIMS, claim), 'HoldSpent');
    t.is(expired.reason, 'Expired');
    t.true(Date.parse(expired.lastTransitionTime) >= Date.parse(pod.metadata.creationTimestamp) + 10 * SECOND);
    t.deepEqual(askedSizes(world.driver), []);
    await world.remove(PODS, pod);
    await world.remove(ATTACHMENTS, attachment);
    await finishes(t, restored, [2n * GI]);
  });

  story('hold expired', 'no new pod is held until the claim has hold-again', async (t, { world, claim }) => {
    const newPod = () => world.pod({ claims: [claim], node: null });
    t.false(isHeld(await newPod()));
    await lab.admin.patch(CLAIMS, claim.metadata, {
      metadata: { annotations: { 'csi-expander.dev/hold-again': '1' } },
    });
    t.true(isHeld(await newPod()));
  });

  story('killed resize', "the same command finishes it, and puts the user's annotation back", async (t, restored) => {
    const { world, claim, pod } = restored;
    t.is(claim.metadata.annotations['csi-expander.dev/when-in-use-before'], 'Deny');
    await world.remove(PODS, pod);
    succeeded(await stage.cli(`resize pvc/${claim.metadata.name} 2Gi --yes -n ${world.namespace}`));
    const { metadata, status } = await world.read(CLAIMS, claim);
    t.like(metadata.annotations, {
      'csi-expander.dev/when-in-use': 'Deny',
      'csi-expander.dev/when-in-use-before': undefined,
    });
    t.deepEqual([status.capacity.storage, askedSizes(world.driver)], ['2Gi', [2n * GI]]);
  });

  story('every setting', 'the plugin is still valid, and can be edited', async (t, { plugin }) => {
    await t.notThrowsAsync(
      lab.admin.patch(PLUGINS, plugin.metadata, { spec: { healthTimeout: '6m' } }, { dryRun: true }),
    );
  });
}

for (const release of releases()) {
  test.serial(`${release}: certs keeps its Secrets, and later renews them from the same authority`, async (t) => {
    await stage.pointWebhooksAt('the Service');
    t.teardown(() => stage.pointWebhooksAt('loopback'));
    const recorded = readRecord(release, 'secrets');
    const fresh = await restoreSecrets(stage, recorded, DAY);
    succeeded(await stage.cli('certs --propagation 1ms'));
    t.deepEqual(await readSecrets(stage), fresh);

    const aged = await restoreSecrets(stage, recorded, 300 * DAY);
    succeeded(await stage.cli('certs --propagation 1ms'));
    const renewed = await readSecrets(stage);
    const authority = aged.find(({ files }) => !files['ca.crt']).files['tls.crt'];
    t.is(renewed.length, aged.length);
    for (const [at, { files }] of aged.entries()) {
      if (files['tls.crt'] === authority) {
        t.deepEqual(renewed[at], aged[at]);
        continue;
      }
      const [before, after] = [files, renewed[at].files].map((each) => new X509Certificate(each['tls.crt']));
      t.true(Date.parse(after.validTo) > Date.now() + 360 * DAY);
      t.true(after.verify(new X509Certificate(authority).publicKey));
      t.like(after, { subject: before.subject, issuer: before.issuer, subjectAltName: before.subjectAltName });
      t.deepEqual([after.keyUsage, renewed[at].files['ca.crt']], [before.keyUsage, authority]);
    }
    for (const kind of WEBHOOKS) {
      const { webhooks } = await lab.admin.get(kind, { name: 'csi-expander' });
      for (const { clientConfig } of webhooks) t.is(atob(clientConfig.caBundle), authority);
    }
  });
}

for (const release of releases('rotation')) {
  for (const [phase, recorded] of Object.entries(readRecord(release, 'rotation'))) {
    test.serial(`${release}: certs resumes a replacement of the authority from the phase ${phase}`, async (t) => {
      await stage.pointWebhooksAt('the Service');
      t.teardown(() => stage.pointWebhooksAt('loopback'));
      const before = await restoreSecrets(stage, recorded, DAY);
      const authority = authorityOf(before).files['tls.crt'];

      // The stored wait ended long ago. If the record were not read, it would begin again and last an hour.
      const resumed = stage.start('certs --propagation 1h');
      await eventually('the next phase', async () => rotationOf(await readSecrets(stage)).phase !== phase);
      await resumed.kill();
      succeeded(await stage.cli('certs --propagation 1ms'));

      const after = await readSecrets(stage);
      t.deepEqual(
        [after.length, authorityOf(after).files['tls.crt'], rotationOf(after)],
        [before.length, authority, {}],
      );
      for (const { files } of after.filter((secret) => secret !== authorityOf(after))) {
        t.is(files['ca.crt'], authority);
        t.true(new X509Certificate(files['tls.crt']).verify(new X509Certificate(authority).publicKey));
      }
    });
  }
}
