import test from 'ava';
import { readRecord } from '../../lib/api/records.ts';
import { hasGate } from '../../lib/volume/use.ts';
import { ATTACHMENTS, CLAIMS, PODS, VOLUMES } from '../../lib/kube/objects.ts';
import { runCli } from '../../lab/cli.ts';
import { deliver, objectEvent } from '../../lab/cloudevents.ts';
import { eventually } from '../../lab/eventually.ts';
import { PLUGINS } from '../../lib/api/plugin.ts';
import { askedSizes, conditionTypes, GI, growsTo, waitsFor } from '../support/claims.ts';
import { newWorld, startFunction, useLab } from '../support/lab.ts';

// Each test has its own process, which looks after the whole cluster.

const lab = useLab();
const EXPAND = 'ControllerExpandVolume';

test.serial('run probes, denies, defers, holds, expands and tidies up, with no event sent to it', async (t) => {
  const run = await startFunction(t, lab, ['run'], { tls: await lab.certificate() });
  await Promise.all([lab.installWebhook('validating', run.tlsPort), lab.installWebhook('mutating', run.tlsPort)]);
  const world = await newWorld(t, lab, {
    nodeExpansionRequired: true,
    namespaceLabels: { 'csi-expander.dev/hold': 'enabled' },
  });
  await world.until(PLUGINS, await world.plugin(), ({ status }) => status?.phase === 'Healthy');
  const claim = await world.claim();
  const [pod, attachment] = [await world.pod({ claims: [claim] }), await world.attach(claim)];

  await t.throwsAsync(world.raise(claim, '2Gi'), { message: /only supports offline expansion/ });
  await world.cluster.patch(CLAIMS, claim.metadata, {
    metadata: { annotations: { 'csi-expander.dev/when-in-use': 'Defer' } },
  });
  await world.raise(claim, '2Gi');
  await waitsFor(world, claim, 'InUse');

  await world.remove(PODS, pod);
  const replacement = await world.pod({ claims: [claim], node: null });
  t.true(hasGate(replacement));
  await waitsFor(world, claim, 'Attached');
  t.is(world.driver.expansions.length, 0);

  await world.remove(ATTACHMENTS, attachment);
  await world.until(PODS, replacement, (latest) => !hasGate(latest));
  t.is(world.bytesOf(claim), 2n * GI);
  await world.expandOnNode(claim);
  await world.until(VOLUMES, await world.volumeOf(claim), ({ metadata }) => !metadata.annotations);

  t.deepEqual(
    await Promise.all(['healthz', 'readyz'].map(async (path) => (await fetch(`${run.url}/${path}`)).status)),
    [200, 200],
  );
  t.like(await run.stop(), { code: 0, stderr: '' });
  t.is(run.logs.length, run.stdout.trim().split('\n').length, 'every line is JSON');
});

test.serial('a resize that was asked before the start, or before its plugin existed, is found', async (t) => {
  const [early, unclaimed] = [await newWorld(t, lab), await newWorld(t, lab)];
  await early.plugin();
  const [first, second] = [
    await early.raise(await early.claim(), '2Gi'),
    await unclaimed.raise(await unclaimed.claim(), '2Gi'),
  ];
  await startFunction(t, lab, ['run']);
  await growsTo(early, first, '2Gi');
  t.deepEqual(await unclaimed.read(CLAIMS, second), second, 'a driver without a plugin is left alone');
  await unclaimed.plugin();
  await growsTo(unclaimed, second, '2Gi');
});

test.serial(
  'a resize finishes though the function is killed in mid-call, the driver restarts and the API server goes away',
  async (t) => {
    const world = await newWorld(t, lab);
    const { driver } = world;
    await world.plugin({ expansion: { timeout: '3s' } });
    const [claim, later] = [await world.claim(), await world.claim()];
    const doomed = await startFunction(t, lab, ['run']);
    driver.next(EXPAND, async () => (await doomed.kill(), { hang: true }));
    await world.raise(claim, '2Gi');
    await doomed.ended;
    const { expires } = readRecord(await world.read(CLAIMS, claim), 'Lock')!;

    await driver.restart();
    let away;
    driver.next(EXPAND, async () => (await (away = lab.stopApiServer()), {}));
    const run = await startFunction(t, lab, ['run']);
    await eventually('the second call', () => away && world.bytesOf(claim) === 2n * GI);
    t.true(driver.expansions[1].startedAt >= Date.parse(expires), "a dead holder's lock is waited out");
    await lab.startApiServer();

    t.deepEqual(conditionTypes(await growsTo(world, claim, '2Gi')), []);
    await world.raise(later, '3Gi');
    await growsTo(world, later, '3Gi');
    t.deepEqual(new Set(askedSizes(driver)), new Set([2n * GI, 3n * GI]));
    t.true(run.running);
  },
);

test.serial(
  'on SIGTERM a call in flight is finished and stored, and a wait is handed back for redelivery',
  async (t) => {
    const world = await newWorld(t, lab);
    await world.plugin();
    const [waiting, calling] = [
      await world.raise(await world.claim(), '2Gi'),
      await world.raise(await world.claim(), '2Gi'),
    ];
    const expand = await startFunction(t, lab, ['serve', 'expand', '--retry-interval-start=4m']);
    world.driver.next(EXPAND, { code: 'INTERNAL' }, async () => {
      expand.child.kill('SIGTERM');
      await expand.until('the drain', () => expand.logs.some(({ msg }) => msg === 'draining'));
      return {};
    });
    const wait = deliver(expand, objectEvent(CLAIMS, waiting));
    await waitsFor(world, waiting, 'Backoff');

    t.is((await deliver(expand, objectEvent(CLAIMS, calling))).status, 204);
    t.is((await wait).status, 503);
    t.is((await expand.ended).code, 0);
    t.is((await world.read(CLAIMS, calling)).status?.capacity?.storage, '2Gi');
  },
);

for (const [args, message] of [
  [['serve', 'admit', '--tls-cert-file=tls.crt'], /needs both --tls-cert-file and --tls-private-key-file/],
  [
    ['serve', 'admit', '--tls-cert-file=absent.crt', '--tls-private-key-file=absent.key'],
    /cannot use the certificate absent.crt/,
  ],
  [['run', '--sweep-interval=5'], /such as 30s/],
  [['serve', 'expand', '--workers=0'], /whole number from 1/],
] as const) {
  test(`${args.join(' ')} stops with the cause and the mend`, async (t) => {
    const { code, stderr } = await runCli([...args, '--port=0', '--bind-address=127.0.0.1'], {
      kubeconfig: lab.kubeconfig,
    });
    t.is(code, 1);
    t.regex(stderr, message);
  });
}
