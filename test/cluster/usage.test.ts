import type { ServerResponse } from 'node:http';
import test from 'ava';
import { LabAuthority, LOOPBACK_SERVER } from '../../lab/authority.ts';
import { runCli, type LabFunction } from '../../lab/cli.ts';
import { deliver, pingEvent } from '../../lab/cloudevents.ts';
import { accountUser } from '../../lab/cluster.ts';
import { eventually } from '../../lab/eventually.ts';
import { succeeded } from '../../lab/program.ts';
import { StatsKubelet } from '../../lab/stats-kubelet.ts';
import { checkPolicies } from '../../lib/cli/check/policies.ts';
import { checkUsage } from '../../lib/cli/check/claims.ts';
import { NEXT_ANNOTATION } from '../../lib/api/names.ts';
import { CLAIMS, NODES, PODS, resource, STATEFUL_SETS } from '../../lib/kube/objects.ts';
import { PLUGINS } from '../../lib/api/plugin.ts';
import { VOLUME_SIZES } from '../../lib/api/volume-size.ts';
import { MINUTE, SECOND, timestamp } from '../../lib/util/duration.ts';
import { LATEST_RESTART } from '../../lib/usage/crash.ts';
import { commandIn, paste, tenantUser } from '../support/commands.ts';
import { kustomize } from '../support/kustomize.ts';
import { newWorld, startFunction, useLab } from '../support/lab.ts';
import { findingsWithout } from '../support/policies.ts';
import { declare } from '../support/rollouts.ts';

const lab = useLab({ audit: true });
const USAGE = accountUser('csi-expander-usage');
const TOKEN_REVIEWS = resource<{ status: { user: { username: string } } }>(
  'authentication.k8s.io/v1',
  'TokenReview',
  'tokenreviews',
);

let usage: LabFunction;
let keyPair;
test.before(async () => (keyPair = await lab.authority.issue(LOOPBACK_SERVER)));

/** The first test begins without them. */
let rights;
const grantRights = () => (rights ??= lab.apply('usage/rbac.yaml', 'usage/policy.yaml'));

const ping = async (t, to = usage) => t.like(await deliver(to, pingEvent()), { status: 204 });
const kubectl = async (...args) => succeeded(await lab.kubectl(args));

/** A round covers the whole cluster, so tests take turns, and each removes its VolumeSizes. */
async function newTenant(t) {
  const world = await newWorld(t, lab, { advertises: ['ONLINE'], nodeExpansionRequired: true });
  const { namespace } = world;
  t.teardown(async () => {
    for (const { metadata } of await lab.admin.list(VOLUME_SIZES, { namespace }))
      await lab.admin.delete(VOLUME_SIZES, metadata);
  });
  let nodes = 0;

  async function newKubelet(certificate = keyPair) {
    const kubelet = await StatsKubelet.start(lab.admin, `${namespace}-${nodes++}`, certificate);
    t.teardown(() => kubelet.stop());
    return kubelet;
  }
  async function mount(app: string, kubelet?: StatsKubelet, percent?: number, options = {}) {
    const claim = await world.claim({ labels: { app }, ...options });
    if (kubelet) await world.pod({ claims: [claim], node: kubelet.name });
    if (percent) kubelet?.report(claim, { percent });
    return claim;
  }
  async function watch(app: string, auto: object = {}, spec = {}) {
    const target = { kind: 'PersistentVolumeClaim' as const, selector: { matchLabels: { app } } };
    const full = { target, size: undefined, auto: { limit: '10Gi', ...auto }, ...spec };
    const declared = await declare(world, full as never, app);
    return {
      ...declared,
      read: () => world.read(VOLUME_SIZES, declared.object),
      auto: async () => (await world.read(VOLUME_SIZES, declared.object)).status?.auto,
      untilAuto: (reason) =>
        world.until(VOLUME_SIZES, declared.object, ({ status }) => status?.auto?.reason === reason),
      events: async () => (await world.eventsOf(declared.object)).map(({ reason }) => reason),
    };
  }
  return { world, namespace, newKubelet, mount, watch };
}

test.serial('run goes on without the rights and says so, and with them grows a claim to its limit', async (t) => {
  const { world, namespace, newKubelet, mount, watch } = await newTenant(t);
  const plugin = await world.plugin();
  const run = await startFunction(t, lab, ['run', '--usage-interval=200ms']);
  await world.until(PLUGINS, plugin, ({ status }) => status?.phase === 'Healthy');
  const kubelet = await newKubelet();
  const replica = {
    ownerReferences: [{ apiVersion: 'apps/v1', kind: 'StatefulSet', name: 'db', uid: 'db', controller: true }],
  };
  const [full, other] = [await mount('db', kubelet, 85, replica), await mount('db', kubelet, 10, replica)];
  const db = await watch('db', { limit: '3Gi', recommendOnly: true });

  t.regex((await db.untilAuto('MissingRights')).status!.auto!.message!, /apply manifests\/usage/);
  await eventually('run to be ready', async () => (await fetch(`${run.url}/readyz`)).ok);
  t.deepEqual(kubelet.tokens, []);

  await grantRights();
  await db.untilAuto('Recommended');
  await db.change({ auto: { step: '1Gi' } });
  t.like(await db.until('Grown'), { size: undefined, auto: { size: '2Gi', used: '85%' } });
  t.is((await world.read(CLAIMS, full)).spec!.resources!.requests!.storage, '1Gi');
  t.regex(await kubectl('get', 'volumesizes', '-n', namespace), /USED.*AUTO.*\ndb .* 85% +Recommended /);

  await db.change({ auto: { recommendOnly: null } });
  for (const gibibytes of [2, 3]) {
    for (const claim of [full, other]) {
      await world.until(
        CLAIMS,
        claim,
        ({ status }) => status?.allocatedResourceStatuses?.storage === 'NodeResizePending',
      );
      t.is(world.bytesOf(claim), BigInt(gibibytes) << 30n);
      await world.expandOnNode(claim);
    }
    t.is((await db.untilAuto('FileSystemNotGrown')).status!.auto!.size, `${gibibytes}Gi`);
    kubelet.report(other, { gibibytes, percent: 10 });
    kubelet.report(full, { gibibytes, percent: 90 });
  }
  const { message } = (await db.untilAuto('AtLimit')).status!.auto!;
  await db.until('Grown');
  const status = await runCli(['status', '-n', namespace], { kubeconfig: lab.kubeconfig });
  t.regex(status.stdout, /^db .* AtLimit +Claim data-0 has used 90%/m);

  t.like(await checkUsage(lab.admin), [{ result: 'warning', about: `volumesize ${namespace}/db`, message }]);

  succeeded(await paste(t, lab, commandIn(message!)));
  await world.until(VOLUME_SIZES, db.object, ({ status }) => status?.size === '4Gi');
});

test.serial('a VolumeSize that only recommends does not finish a request of the claim', async (t) => {
  const { world, mount, watch } = await newTenant(t);
  await world.raise(await mount('db'), '2Gi');
  const db = await watch('db', { recommendOnly: true });
  await startFunction(t, lab, ['run']);
  t.regex((await db.until('RecommendOnly')).message, /restarts no pod/);
});

/** `serve usage`, under its own account. */
async function withFunction(t) {
  await grantRights();
  usage = await startFunction(t, lab, ['serve', 'usage']);
  return newTenant(t);
}

test.serial('only nodes with a targeted claim are asked, with a token that is good for nothing else', async (t) => {
  const { newKubelet, mount, watch } = await withFunction(t);
  const [targeted, bystander] = [await newKubelet(), await newKubelet()];
  await mount('db', targeted, 50);
  await mount('db', targeted, 40);
  await mount('plain', bystander, 99);
  await watch('plain', {}, { auto: undefined });
  await ping(t);
  t.deepEqual(
    lab
      .requestsBy(USAGE)
      .map(({ resource }) => resource)
      .sort(),
    ['volumepolicies', 'volumesizes', 'volumesizes'],
  );

  const db = await watch('db');
  t.regex((await checkUsage(lab.admin))[0].message, /has yet to look at it/);
  await ping(t);
  t.like(await checkUsage(lab.admin), [{ result: 'ok' }]);
  t.like(await db.auto(), { used: '50%', reason: 'BelowThreshold', size: undefined });
  t.deepEqual([targeted.tokens.length, bystander.tokens.length], [1, 0]);
  t.deepEqual(
    lab.requestsBy(USAGE).filter(({ code }) => code === 403),
    [],
  );

  const [token] = targeted.tokens;
  const { username } = (await lab.admin.create(TOKEN_REVIEWS, { metadata: {}, spec: { token } })).status.user;
  const rightsOf = async (user) =>
    (await kubectl('auth', 'can-i', '--list', '-n', 'csi-expander', `--as=${user}`)).replace(/ +/g, ' ').split('\n');
  const [its, anyones] = await Promise.all([rightsOf(username), rightsOf(accountUser('nobody'))]);
  t.deepEqual(
    its.filter((line) => !anyones.includes(line)),
    ['nodes/stats [] [] [get]'],
  );
  const { exp, iat } = JSON.parse(Buffer.from(token.split('.')[1], 'base64url').toString());
  t.is(exp - iat, 600);
});

test.serial('its account can write only status.auto, and get no other token', async (t) => {
  await grantRights();
  const { watch } = await newTenant(t);
  const { metadata } = (await watch('db')).object;
  const client = lab.connect(await lab.kubeconfigForAccount('csi-expander-usage'));
  const write = (status) => client.patch(VOLUME_SIZES, metadata, { status }, { subresource: 'status', dryRun: true });
  await t.throwsAsync(write({ size: '9Gi' }), { message: /may change only status\.auto of a VolumeSize/ });
  await t.notThrowsAsync(write({ auto: { size: '2Gi' } }));
  await t.throwsAsync(client.patch(VOLUME_SIZES, metadata, { spec: { auto: { limit: '9Ti' } } }), { code: 403 });
  const asked = await lab.kubectl(['create', 'token', 'csi-expander', '-n', 'csi-expander', `--as=${USAGE}`]);
  t.regex(asked.stderr, /forbidden/);
  const findings = await checkPolicies(lab.admin);
  t.like(findings, [{ result: 'ok' }]);
  t.notRegex(findings[0].message, /only-reports-usage/);
  t.like(await findingsWithout(lab, 'only-reports-usage'), [{ result: 'failed', about: 'policy only-reports-usage' }]);
});

test.serial('a status is written when something has changed, and goes with spec.auto', async (t) => {
  const { newKubelet, mount, watch } = await withFunction(t);
  const kubelet = await newKubelet();
  const claim = await mount('db', kubelet);
  const db = await watch('db');
  const versionAt = async (percent, minutesAgo) => {
    kubelet.report(claim, { percent, time: Date.now() - minutesAgo * MINUTE });
    await ping(t);
    return (await db.read()).metadata.resourceVersion;
  };
  const first = await versionAt(50, 20);
  t.is(await versionAt(50.3, 19), first);
  t.is(await versionAt(49.8, 18), first);
  t.not(await versionAt(55, 10), first);

  // Another process has the rate from the status alone.
  usage = await startFunction(t, lab, ['serve', 'usage']);
  await versionAt(60, 0);
  t.regex((await db.auto())!.message!, /60% of its bytes, and at its recent rate will be full in about 80 minutes/);
  const labels = { volumesize: 'db' };
  t.is(Math.round(100 * (await usage.metric('csi_expander_usage_ratio', labels))), 60);

  await db.change({ auto: null });
  await ping(t);
  t.is(await db.auto(), undefined);
  t.is(await usage.metric('csi_expander_usage_reason', labels), 0);
});

test.serial('only a volume that must be free grows early for its window', async (t) => {
  const { world, newKubelet, mount, watch } = await withFunction(t);
  await world.plugin({ expansion: { mode: 'Online' } });
  await world.storageClass({ name: `${world.namespace}-offline`, annotations: { 'csi-expander.dev/mode': 'Offline' } });
  const kubelet = await newKubelet();
  const claims = [
    await mount('online', kubelet),
    await mount('offline', kubelet, undefined, { spec: { storageClassName: `${world.namespace}-offline` } }),
  ];
  const restarts = { window: { schedule: `0 ${(new Date().getUTCHours() + 12) % 24} * * *`, duration: '1h' } };
  const [online, offline] = [await watch('online', {}, { restarts }), await watch('offline', {}, { restarts })];
  for (const step of [0, 1, 2]) {
    for (const claim of claims)
      kubelet.report(claim, { percent: 50 + 6 * step, time: Date.now() - (2 - step) * 10 * MINUTE });
    await ping(t);
  }
  t.like(await online.auto(), { reason: 'BelowThreshold', size: undefined });
  t.like(await offline.auto(), { reason: 'TooLate', size: '3Gi' });
  t.deepEqual(await offline.events(), ['GrowthRequested', 'TooLate']);
});

test.serial("usage keeps to the plugin's steps and maximum, and stores when it asked", async (t) => {
  const { world, newKubelet, mount, watch } = await newTenant(t);
  const expansion = { mode: 'Online', sizeStep: '4Gi', maxSize: '8Gi', maxChangesPerDay: 4 } as const;
  await world.plugin({ endpoints: undefined, expansion });
  const kubelet = await newKubelet();
  await mount('small', kubelet, 90);
  kubelet.report(await mount('large', kubelet, undefined, { size: '8Gi' }), { gibibytes: 8, percent: 90 });
  const [small, large] = [await watch('small'), await watch('large')];
  await grantRights();
  await ping(t, await startFunction(t, lab, ['serve', 'usage']));

  const { size, cause } = (await small.auto())!;
  t.deepEqual([size, cause!.recent], ['4Gi', [cause!.time]]);
  t.like(await large.auto(), { reason: 'AtMaxSize', size: undefined });
});

test.serial('two instances grow once on one sample, and a sample from before the growth does not count', async (t) => {
  const { world, newKubelet, mount, watch } = await withFunction(t);
  const second = await startFunction(t, lab, ['serve', 'usage']);
  const kubelet = await newKubelet();
  const claim = await mount('db', kubelet, 90);
  const db = await watch('db');
  const waiting: (() => void)[] = [];
  kubelet.intercept = (_, answer) => waiting.push(answer) === 2 && waiting.forEach((each) => each());
  await Promise.all([ping(t), ping(t, second)]);
  kubelet.intercept = undefined;
  t.like(await db.auto(), { size: '2Gi', reason: 'Growing' });
  t.deepEqual(await db.events(), ['GrowthRequested']);

  // By a second in which the growth had been asked for, and had not ended.
  const time = Date.parse((await db.auto())!.cause!.time) + 1000;
  await eventually('that second', () => lab.admin.clock.now() > time + 100);
  await world.raise(claim, '2Gi');
  await lab.admin.patch(
    CLAIMS,
    claim.metadata,
    { status: { capacity: { storage: '2Gi' } } },
    { subresource: 'status' },
  );
  kubelet.report(claim, { gibibytes: 2, percent: 90, time });
  await ping(t);
  t.like(await db.auto(), { size: '2Gi', reason: 'AwaitingSample' });
  kubelet.report(claim, { gibibytes: 2, percent: 90 });
  await ping(t);
  t.like(await db.auto(), { size: '3Gi', reason: 'Growing' });
});

test.serial('a claim that is between the two pods of its restart still has to grow first', async (t) => {
  const { newKubelet, mount, watch } = await withFunction(t);
  const mark = { size: '2Gi', expires: new Date(Date.now() + 45_000) };
  await mount('db', await newKubelet(), 90, { size: '2Gi' });
  await mount('db', undefined, undefined, { annotations: { [NEXT_ANNOTATION]: JSON.stringify(mark) } });
  const db = await watch('db', {}, { size: '2Gi' });
  await ping(t);
  t.like(await db.auto(), { reason: 'Growing', size: undefined });
});

test.serial('without figures it says why, and grows nothing', async (t) => {
  const { world, newKubelet, mount, watch } = await withFunction(t);
  const answering = async (intercept: StatsKubelet['intercept']) => Object.assign(await newKubelet(), { intercept });
  const [honest, liar, silent, gone] = [await newKubelet(), await newKubelet(), await newKubelet(), await newKubelet()];
  const selfSigned = await newKubelet(await (await LabAuthority.create()).issue(LOOPBACK_SERVER));
  const misnamed = await newKubelet(await lab.authority.issue({ ...LOOPBACK_SERVER, names: ['other.test'] }));
  const conditions = [{ type: 'Ready', status: 'Unknown' }];
  await lab.admin.patch(NODES, { name: silent.name }, { status: { conditions } }, { subresource: 'status' });
  gone.stop();

  liar.report(await mount('unmounted'), { percent: 99 });
  liar.report(await mount('elsewhere', honest), { percent: 99 });
  await mount('liar', liar, 10);
  await mount('block', honest, 99, { spec: { volumeMode: 'Block' } });
  honest.report(await mount('zero', honest), { percent: 100, raw: { usedBytes: 0 } });
  await mount('self-signed', selfSigned, 99);
  await mount('misnamed', misnamed, 99);
  await mount('silent', silent, 99);
  await mount('gone', gone, 99);
  await mount('refusing', await answering((response) => response.writeHead(403).end('private')), 99);
  await mount('garbled', await answering((response) => response.end('{"pods": "private"}')), 99);
  await mount('long', await answering((response) => response.end(Buffer.alloc(9 << 20, ' '))), 99);
  const expected = {
    unmounted: /^NotMounted /,
    elsewhere: /^NoFigures .*GET_VOLUME_STATS/,
    liar: /^BelowThreshold /,
    block: /^BlockMode /,
    zero: /^NoFigures /,
    'self-signed': /^KubeletUntrusted .*--kubelet-insecure-tls: whoever can intercept/,
    misnamed: /^KubeletUntrusted .*ALTNAME/,
    silent: /^KubeletUnreachable .*stopped reporting/,
    gone: /^KubeletUnreachable .*ECONNREFUSED/,
    refusing: /^KubeletUnreachable .*: it answered 403\./,
    garbled: /^KubeletUnreachable .*: its answer is not a summary\./,
    long: /^KubeletUnreachable .*too long/,
    nothing: /^NoClaims /,
  };
  for (const app of Object.keys(expected)) await watch(app);
  await ping(t);
  for (const { metadata, status } of await lab.admin.list(VOLUME_SIZES, { namespace: world.namespace })) {
    t.regex(`${status!.auto!.reason} ${status!.auto!.message}`, expected[metadata.name]);
    t.is(status!.auto!.size, undefined);
  }
  t.deepEqual([...selfSigned.tokens, ...misnamed.tokens, ...silent.tokens], []);

  await ping(t, await startFunction(t, lab, ['serve', 'usage', '--kubelet-insecure-tls']));
  const trusted = await lab.admin.get(VOLUME_SIZES, { namespace: world.namespace, name: 'self-signed' });
  t.is(trusted!.status!.auto!.size, '2Gi');
});

test.serial('nodes that hang delay no other, and only so many are asked at once', async (t) => {
  const { world, newKubelet, mount, watch } = await withFunction(t);
  const hanging: ServerResponse[] = [];
  const addHanging = (shared, count) =>
    Promise.all(
      Array.from({ length: count }, async () => {
        const kubelet = await newKubelet();
        kubelet.intercept = (response) => hanging.push(response);
        await world.pod({ claims: [shared], node: kubelet.name });
        return kubelet;
      }),
    );
  const slow = [...(await addHanging(await mount('a-shared'), 20)), ...(await addHanging(await mount('later'), 50))];
  const healthy = await newKubelet();
  await mount('a-shared', healthy, 90);
  await mount('b-other', healthy, 50);
  const [mixed, other] = [await watch('a-shared'), await watch('b-other')];

  const first = ping(t);
  await mixed.untilAuto('Growing');
  await other.untilAuto('BelowThreshold');
  await first;
  t.deepEqual(
    hanging.map(({ closed }) => closed),
    Array(20).fill(false),
  );

  // A second round shares the requests that are still open.
  await watch('later');
  const second = ping(t);
  await eventually('the bound to be reached', () => hanging.length >= 64);
  await lab.admin.clock.sleep(700);
  t.is(hanging.length, 64);
  t.true(slow.every(({ tokens }) => tokens.length <= 1));
  for (const kubelet of slow) kubelet.stop();
  await second;
});

test.serial('the API server refuses settings that make no sense, and fills in the rest', async (t) => {
  const { watch } = await newTenant(t);
  for (const [auto, message] of [
    [{ limit: undefined }, /limit: Required/],
    [{ limit: '500' }, /at least 1Mi/],
    [{ threshold: '0.8' }, /from 1% to 99%/],
    [{ threshold: '100%' }, /from 1% to 99%/],
    [{ step: '0%' }, /from 1% to 999%/],
    [{ step: '25' }, /or a size/],
  ] as const)
    await t.throwsAsync(watch('bad', auto), { message });
  t.deepEqual((await watch('db')).object.spec.auto, { limit: '10Gi', threshold: '80%', step: '25%' });
});

// The API server does not proxy to a loopback address, so test/node has the figures that come through it.
test.serial("df and explain fall back on a VolumeSize's figures, and name the rights that are missing", async (t) => {
  const { world, namespace, newKubelet, mount, watch } = await withFunction(t);
  const kubelet = await newKubelet();
  for (const [app, percent] of [
    ['plain', 99],
    ['db', 25],
    ['db', 75],
  ] as const)
    await mount(app, kubelet, percent);
  await mount('unmounted');
  await watch('db');
  await ping(t);
  const [kubeconfig, stranger] = [await tenantUser(lab, world, 'view'), await lab.kubeconfigForUser('stranger')];
  const cli = (line, as = kubeconfig) => runCli([...line.split(' '), '-n', namespace], { kubeconfig: as });
  const [table, json, explained, everywhere, refused] = await Promise.all([
    cli('df'),
    cli('df -o json'),
    cli('explain data-2'),
    cli('df -A', lab.kubeconfig),
    cli('df', stranger),
  ]);

  t.deepEqual(
    succeeded(table)
      .replace(/ +/g, ' ')
      .replace(/ at \S+/g, '')
      .trim()
      .split('\n'),
    [
      'NAME CAPACITY USED AVAILABLE USE% INODES% NOTE',
      'data-2 1Gi 768Mi 256Mi 75% 0% recorded by a VolumeSize',
      'data-1 1Gi 256Mi 768Mi 25% 0% recorded by a VolumeSize',
      'data-0 1Gi - - - - MissingRights',
      'data-3 1Gi - - - - NotMounted',
    ],
  );
  t.regex(table.stderr, /You lack the right to get nodes\/proxy/);
  t.like(JSON.parse(json.stdout), {
    items: [{ name: 'data-2', usedBytes: 768 << 20, usedPercent: 75, source: 'VolumeSize' }],
    missingRights: ['get nodes/proxy'],
  });
  t.regex(explained.stdout, /^Usage: +75% \(768Mi used, 256Mi available\).*^Auto: +BelowThreshold\. Claim data-2/ms);
  t.regex(succeeded(everywhere), new RegExp(`^NAMESPACE .*\\n${namespace} +data-2 `));
  t.is(refused.code, 1);
  t.regex(refused.stderr, /lack the right to list persistentvolumeclaims and list pods in namespace/);
});

test.serial('report tells a viewer and an administrator where things stand, and what they cannot see', async (t) => {
  await grantRights();
  const { world, namespace, newKubelet, mount, watch } = await newTenant(t);
  const [kubelet, viewer] = await Promise.all([newKubelet(), tenantUser(lab, world, 'view')]);
  await world.plugin({ expansion: { mode: 'Online' } });
  await world.storageClass({ name: `${namespace}-fixed`, allowVolumeExpansion: false });
  const labels = { app: 'db' };
  const claimSpec = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
  await lab.admin.create(STATEFUL_SETS, {
    metadata: { namespace, name: 'db' },
    spec: {
      selector: { matchLabels: labels },
      template: { metadata: { labels }, spec: { containers: [{ name: 'app', image: 'app' }] } },
      volumeClaimTemplates: [{ metadata: { name: 'data' }, spec: claimSpec }],
    },
  });
  const [db, logs] = await Promise.all([
    mount('db', kubelet, undefined, { name: 'data-db-0', size: '2Gi' }),
    mount('logs', kubelet, undefined, { name: 'logs' }),
    mount('capped', kubelet, 96, { name: 'capped' }),
    mount('fixed', kubelet, 30, { name: 'fixed', spec: { storageClassName: `${namespace}-fixed` } }),
    mount('plain', kubelet, 99, { name: 'plain' }),
  ]);
  kubelet.report(db, { gibibytes: 2, percent: 10 });
  const sizes = await Promise.all([
    watch('logs', { recommendOnly: true }),
    watch('db', {}, { target: { kind: 'StatefulSet', name: 'db' } }),
    watch('capped', { limit: '1Gi' }),
    watch('fixed'),
  ]);
  await startFunction(t, lab, ['run', '--usage-interval=200ms']);
  for (const step of [0, 1, 2]) {
    const percent = 50 + 5 * step;
    kubelet.report(logs, { percent, time: Date.now() - (2 - step) * 10 * MINUTE });
    await world.until(VOLUME_SIZES, sizes[0].object, ({ status }) => status?.auto?.used === `${percent}%`);
  }
  for (const { object } of sizes)
    await world.until(VOLUME_SIZES, object, ({ status }) => status?.auto?.used && status.conditions);

  const [text, json, everywhere, refused] = await Promise.all([
    runCli(['report', '-n', namespace], { kubeconfig: viewer }),
    runCli(['report', '-n', namespace, '-o', 'json'], { kubeconfig: viewer }),
    runCli(['report', '-A', '-o', 'json'], { kubeconfig: lab.kubeconfig }),
    runCli(['report', '-A'], { kubeconfig: viewer }),
  ]);

  const lines = succeeded(text).replace(/ +/g, ' ').trim().split('\n');
  const expected = [
    'Fills next',
    'CLAIM CAPACITY USE% FULL IN GROWS',
    'capped 1Gi 96% <unknown> no (AtLimit)',
    'logs 1Gi 60% 80 minutes no (RecommendOnly)',
    '',
    'Not protected',
    'CLAIM CAPACITY USE% VOLUMESIZE REASON MESSAGE',
    'capped 1Gi 96% capped AtLimit Claim capped has used 96%',
    'logs 1Gi 60% logs RecommendOnly Nothing grows until',
    'plain 1Gi - <none> NoVolumeSize',
    '',
    'Mostly empty',
    'CLAIM CAPACITY USE% AVAILABLE',
    'data-db-0 2Gi 10% 1.8Gi',
    'They leave 1.8Gi unused.',
    '',
    'Manifests that are behind',
    'OBJECT TEMPLATE DECLARED PUT IN GIT',
    'statefulset/db data 1Gi 2Gi',
    'If a namespace does not allow edits',
    '',
    'Not seen',
    'There are no figures for 1 of 5 claims (MissingRights): plain.',
    'Only the figures that VolumeSizes have recorded are shown, because you lack these rights: get nodes/proxy.',
    'A claim counts as protected even if its class, driver or namespace would refuse the growth, because you lack',
  ];
  t.deepEqual(
    lines.map((line, at) => line.slice(0, expected[at]?.length || undefined)),
    expected,
  );
  t.like(JSON.parse(succeeded(json)), {
    claims: 5,
    filling: [{ name: 'capped', usedPercent: 96, protected: false }, { name: 'logs' }],
    mostlyEmpty: [{ name: 'data-db-0', volumeSize: 'db', protected: true, source: 'VolumeSize' }],
    manifestsBehind: [{ kind: 'StatefulSet', name: 'db', template: 'data', declared: '1Gi', size: '2Gi' }],
    missingRights: [
      'get nodes/proxy',
      'list csiplugins',
      'list namespaces',
      'list persistentvolumes',
      'list storageclasses',
    ],
  });
  const { unprotected, missingRights } = JSON.parse(succeeded(everywhere));
  t.deepEqual(
    [unprotected.flatMap((row) => (row.namespace === namespace ? `${row.name} ${row.reason}` : [])), missingRights],
    [['capped AtLimit', 'logs RecommendOnly', 'fixed NotExpandable', 'plain NoVolumeSize'], []],
  );
  t.is(refused.code, 1);
  t.regex(refused.stderr, /lack the right to list persistentvolumeclaims and list pods in all namespaces/);
});

/** Longer than a ping waits for a restart. */
const BACK_OFF = 10 * MINUTE;

/** A pod's status while its container waits for a restart that is due in `dueIn`. */
function crashing(dueIn: number, message?: string) {
  const finishedAt = timestamp(Date.now() + dueIn - BACK_OFF);
  const state = { waiting: { reason: 'CrashLoopBackOff', message: 'back-off 10m0s restarting failed container=app' } };
  const lastState = { terminated: { exitCode: 1, finishedAt, message } };
  return {
    containerStatuses: [{ name: 'app', image: 'app', imageID: '', ready: false, restartCount: 9, state, lastState }],
  };
}

test.serial("a crash-looping pod's disk is measured in the moment of its restart", async (t) => {
  const { world, newKubelet, mount, watch } = await withFunction(t);
  for (const [app, percent] of Object.entries({ full: 100, roomy: 4 })) {
    const [kubelet, claim] = [await newKubelet(), await mount(app)];
    await world.pod({ claims: [claim], node: kubelet.name, status: crashing(2 * SECOND, 'No space left on device') });
    kubelet.report(claim, { percent });
    // The container runs for one request only.
    kubelet.intercept = (response, answer) => (kubelet.tokens.length === 4 ? answer() : response.end('{"pods":[]}'));
  }
  const [full, roomy] = [await watch('full'), await watch('roomy')];
  await ping(t);
  t.like(await full.auto(), { reason: 'Growing', size: '2Gi', used: '100%', cause: { unmeasured: undefined } });
  t.like(await roomy.auto(), { reason: 'BelowThreshold', size: undefined, used: '4%' });

  // Another process, and the commands, have that from the status.
  for (const { metadata } of await lab.admin.list(PODS, { namespace: world.namespace }))
    await lab.admin.patch(PODS, metadata, { status: crashing(BACK_OFF) }, { subresource: 'status' });
  await ping(t, await startFunction(t, lab, ['serve', 'usage']));
  t.like(await roomy.auto(), { reason: 'BelowThreshold', used: '4%' });
  const kubeconfig = await tenantUser(lab, world, 'view');
  t.like(JSON.parse(succeeded(await runCli(['df', '-o', 'json', '-n', world.namespace], { kubeconfig }))).items, [
    { name: 'data-0', usedPercent: 100, reason: 'Crashed' },
    { name: 'data-1', usedPercent: 4, reason: undefined },
  ]);
});

test.serial('if a restart gives no figures, only a termination message that blames the disk grows it', async (t) => {
  const { world, newKubelet, mount, watch } = await withFunction(t);
  const kubelet = await newKubelet();
  const [blamed, other] = [await watch('blamed'), await watch('other')];
  const claims = [await mount('blamed'), await mount('other')];
  for (const [at, message] of ['$(private) No space left on device', 'No such file'].entries())
    await world.pod({
      claims: [claims[at]],
      node: kubelet.name,
      status: crashing(6 * SECOND - LATEST_RESTART, message),
    });
  await ping(t);
  t.like(await blamed.auto(), { reason: 'Growing', size: '2Gi', used: undefined, cause: { unmeasured: true } });
  t.notRegex(JSON.stringify(await blamed.auto()), /private/);
  t.like(await other.auto(), { reason: 'Crashed', size: undefined });
  t.is(await usage.metric('csi_expander_usage_crashed_bytes', { volumesize: 'other' }), 2 * 2 ** 30);
});

test.serial('every command names a crash and its fix, and shows no figure from before it', async (t) => {
  const { world, namespace, newKubelet, mount, watch } = await withFunction(t);
  await world.plugin({ endpoints: undefined, expansion: { mode: 'Online' } });
  const kubelet = await newKubelet();
  kubelet.report(await mount('db', kubelet), { percent: 4, time: Date.now() - MINUTE });
  await mount('plain', kubelet);
  const db = await watch('db');
  await ping(t);
  for (const { metadata } of await lab.admin.list(PODS, { namespace }))
    await lab.admin.patch(PODS, metadata, { status: crashing(BACK_OFF) }, { subresource: 'status' });
  t.like(await db.auto(), { reason: 'BelowThreshold', used: '4%' });

  const kubeconfig = await tenantUser(lab, world, 'view');
  const cli = async (line) => runCli([...line.split(' '), '-n', namespace], { kubeconfig });
  const json = async (line) => JSON.parse(succeeded(await cli(`${line} -o json`)));
  const crashes = ['data-0', 'data-1'].map((name) => ({ name, reason: 'Crashed', usedPercent: undefined }));
  const { items } = await json('df');
  t.like(items, crashes);
  t.deepEqual((await json('status')).crashes, items);
  t.like(await json('explain data-0'), {
    usage: items[0],
    volumeSizes: [{ auto: { reason: 'Crashed', used: undefined } }],
  });
  for (const line of ['df', 'status', 'explain data-1']) {
    const { stdout, stderr } = await cli(line);
    t.true(
      (stdout + stderr).replace(/\s+/g, ' ').includes(`kubectl expand resize pvc/data-1 2Gi -n ${namespace}`),
      line,
    );
  }

  await ping(t);
  t.like(await db.auto(), { reason: 'Crashed', used: undefined, size: undefined, message: items[0].message });
  t.deepEqual(
    (await checkUsage(lab.admin)).filter(({ about }) => about.includes(namespace)),
    items.map(({ name, message }) => ({ result: 'warning', about: `claim ${namespace}/${name}`, message })),
  );
});

// Last, because it moves the bindings.
test.serial('the Knative Service works with its shipped arguments and account, in any namespace', async (t) => {
  const { namespace, newKubelet, mount, watch } = await newTenant(t);
  const objects = await kustomize(t, lab, ['knative/usage'], { namespace });
  const [service, source] = ['Service', 'PingSource'].map((kind) => objects.find((each) => each.kind === kind));
  t.like(source.spec.sink.ref, { apiVersion: service.apiVersion, name: service.metadata.name });
  const input = JSON.stringify({
    apiVersion: 'v1',
    kind: 'List',
    items: objects.filter(({ kind }) => /Role|Account/.test(kind)),
  });
  succeeded(await lab.kubectl(['apply', '--server-side', '--force-conflicts', '--filename=-'], { input }));

  const { serviceAccountName, containers } = service.spec.template.spec;
  const kubeconfig = await lab.kubeconfigForAccount(serviceAccountName, namespace);
  const moved = await startFunction(t, lab, containers[0].args, { kubeconfig });
  const kubelet = await newKubelet();
  await mount('db', kubelet, 90);
  const db = await watch('db');
  await ping(t, moved);
  t.like(await db.auto(), { size: '2Gi' });
  const review = await lab.admin.create(TOKEN_REVIEWS, { metadata: {}, spec: { token: kubelet.tokens[0] } });
  t.is(review.status.user.username, accountUser('csi-expander-stats', namespace));
});
