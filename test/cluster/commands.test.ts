// explain, status, release and check. The tests that change the whole cluster come first, one by one.
import { symlinkSync } from 'node:fs';
import { join, resolve } from 'node:path';
import test from 'ava';
import { createAuthority } from '../../lib/certs/issue.ts';
import { resizerLeaseName } from '../../lib/kube/lease.ts';
import {
  CLAIMS,
  LEASES,
  MUTATING_WEBHOOK_CONFIGURATIONS,
  PODS,
  SECRETS,
  STORAGE_CLASSES,
  type Claim,
} from '../../lib/kube/objects.ts';
import { DAY } from '../../lib/util/duration.ts';
import { untilInEffect } from '../../lab/canary.ts';
import { runCli } from '../../lab/cli.ts';
import { reservePort } from '../../lab/ports.ts';
import type { World } from '../../lab/world.ts';
import { FAST_CLOCK } from '../support/clocks.ts';
import { deployStockResizer, newTenant, tenantUser, useInstall } from '../support/commands.ts';
import { newFolder, useLab } from '../support/lab.ts';

const lab = useLab();
const install = useInstall(lab);

const DEFER = { 'csi-expander.dev/when-in-use': 'Defer' };
const GATE = { name: 'csi-expander.dev/expanding' };
const OWNER = { kind: 'StatefulSet', name: 'db' };

async function check(kubeconfig = lab.kubeconfig) {
  const { code, stdout, stderr } = await runCli(['check', '-o', 'json'], { kubeconfig });
  if (!stdout) throw new Error(stderr);
  const { findings } = JSON.parse(stdout);
  const about = (subject: string) =>
    findings.flatMap((each) => (each.about === subject ? `${each.result}: ${each.message}` : [])).join('\n');
  return { code, about };
}

async function deferred(world: World, claim: Claim) {
  await world.cluster.patch(CLAIMS, claim.metadata, { metadata: { annotations: DEFER } });
  await world.raise(claim, '2Gi');
  await world.until(CLAIMS, claim, ({ status }) => status?.conditions?.some(({ reason }) => reason === 'InUse'));
}

test.serial('check proves what the cluster lets it, says what it could not, and writes nothing', async (t) => {
  const empty = await runCli(['check'], { kubeconfig: lab.kubeconfig });
  t.is(empty.code, 0, empty.stdout + empty.stderr);
  t.regex(
    empty.stdout,
    /^unproven +validating webhook: .*no such claim[^]*^unproven +hold webhook: No namespace has the label/m,
  );
  t.regex(empty.stdout, /2 unproven, 0 failed/);
  const strict = await runCli(['check', '--strict', '-o', 'json'], { kubeconfig: lab.kubeconfig });
  t.deepEqual([strict.code, JSON.parse(strict.stdout).passed], [1, false]);

  const { world } = await newTenant(t, lab);
  // The probe's pod does not meet this standard, which refuses it only after the webhook has answered.
  await lab.kubectl(['label', 'namespace', world.namespace, 'pod-security.kubernetes.io/enforce=restricted']);
  const noClaims = await check();
  t.regex(noClaims.about('hold webhook'), /^ok: It answered a dry run/);
  t.regex(noClaims.about('validating webhook'), /^unproven/);

  const claim = await world.claim();
  const full = await check();
  t.is(full.code, 0);
  t.regex(full.about('validating webhook'), /^ok: It answered a dry run/);
  t.regex(full.about(`driver ${world.driverName}`), /^ok/);
  t.deepEqual(await world.read(CLAIMS, claim), claim);
  t.deepEqual(await lab.admin.list(PODS), []);

  const tenant = await check(await tenantUser(lab, world));
  t.is(tenant.code, 1);
  t.regex(tenant.about('hold webhook'), /You lack the right to get mutatingwebhookconfigurations/);
});

test.serial('webhooks that fail open in silence fail the check, and resize evicts nothing', async (t) => {
  const { world, cli } = await newTenant(t, lab);
  const claim = await world.claim();
  const pod = await world.pod({ claims: [claim], owner: OWNER });
  const pointAt = (port: number) =>
    Promise.all([lab.installWebhook('validating', port), lab.installWebhook('mutating', port)]);
  t.teardown(async () => {
    await pointAt(install.tlsPort);
  });
  await pointAt(await reservePort());

  const kubeconfig = await tenantUser(lab, world);
  const [down, asAdmin, asEditor] = await Promise.all([
    check(),
    cli('resize pvc/data-0 2Gi --yes'),
    cli('resize pvc/data-0 2Gi --yes', { kubeconfig }),
  ]);
  t.is(down.code, 1);
  t.regex(down.about('validating webhook'), /^failed: It did not answer a dry run/);
  t.regex(down.about('hold webhook'), /^failed: It did not answer a dry run/);
  t.regex(asAdmin.stderr, /the webhook that holds pods did not answer/);
  t.regex(
    asEditor.stderr,
    /you lack the right to get persistentvolumes, and the webhook, which was asked instead, did not answer/,
  );
  t.deepEqual([await world.read(PODS, pod), await world.read(CLAIMS, claim)], [pod, claim]);

  await lab.admin.delete(MUTATING_WEBHOOK_CONFIGURATIONS, { name: 'csi-expander' });
  await untilInEffect(lab.admin, MUTATING_WEBHOOK_CONFIGURATIONS);
  t.regex((await check()).about('hold webhook'), /^failed: It is not installed/);
});

test('check lists unguarded drivers, rival resizers, the in-use flag, old certificates and hopeless waits', async (t) => {
  const guardOnly = { plugin: { endpoints: undefined, expansion: { mode: 'Offline', whenInUse: 'Defer' } as const } };
  const [bare, contested, trapped, mended, unlabelled] = (
    await Promise.all(
      [{ plugin: null }, {}, guardOnly, guardOnly, { holds: false }].map((options) => newTenant(t, lab, options)),
    )
  ).map(({ world }) => world) as [World, World, World, World, World];

  await bare.storageClass();
  const renewTime = new Date().toISOString().replace('Z', '000Z');
  await lab.admin.create(LEASES, {
    metadata: { namespace: 'kube-system', name: resizerLeaseName(contested.driverName) },
    spec: { holderIdentity: 'rival', leaseDurationSeconds: 3600, renewTime },
  });
  await deployStockResizer(trapped);
  await deployStockResizer(mended, ['--handle-volume-inuse-error=false']);
  for (const [name, days] of [
    ['webhook', 3],
    ['client', -1],
  ] as const) {
    const { cert } = await createAuthority(name, { from: Date.now() - 9 * DAY, until: Date.now() + days * DAY });
    const metadata = { namespace: 'csi-expander', name: `csi-expander-${name}-tls` };
    await lab.admin.create(SECRETS, { metadata, stringData: { 'tls.crt': cert } });
  }
  const [stuck, helped] = [await unlabelled.claim(), await mended.claim()];
  await unlabelled.pod({ claims: [stuck], owner: OWNER });
  await mended.pod({ claims: [helped], owner: OWNER });
  await Promise.all([deferred(unlabelled, stuck), deferred(mended, helped)]);

  const { code, about } = await check();

  t.is(code, 1);
  t.regex(about(`driver ${bare.driverName}`), /^warning: It has no CSIPlugin/);
  t.regex(about(`driver ${contested.driverName}`), /^failed: A competing resizer holds Lease/m);
  t.regex(
    about(`driver ${trapped.driverName}`),
    /^warning: .*Deployment \w+\/csi runs without --handle-volume-inuse-error=false/m,
  );
  t.notRegex(about(`driver ${mended.driverName}`), /warning|unproven|failed/);
  t.regex(about(`driver ${mended.driverName}`), /runs csi-resizer 2\.1\.0\.$/m);
  t.regex(about('Secret csi-expander/csi-expander-webhook-tls'), /^warning: The certificate expires/);
  t.regex(about('Secret csi-expander/csi-expander-client-tls'), /^failed: The certificate expired/);
  t.regex(
    about(`claim ${unlabelled.namespace}/data-0`),
    /^warning: Its resize is deferred, and restarting its pod will not complete it.*does not allow holds/,
  );
  t.is(about(`claim ${mended.namespace}/data-0`), '');
});

test("check is not misled by a tenant's Lease, and says how to make a Lease count", async (t) => {
  const guardOnly = { endpoints: undefined, expansion: { mode: 'Offline', whenInUse: 'Defer' } as const };
  const [served, guarded] = [await newTenant(t, lab), await newTenant(t, lab, { plugin: guardOnly })];
  const spec = {
    holderIdentity: 'csi-0',
    leaseDurationSeconds: 3600,
    renewTime: new Date().toISOString().replace('Z', '000Z'),
  };
  for (const { world } of [served, guarded]) {
    const name = resizerLeaseName(world.driverName);
    await lab.admin.create(LEASES, { metadata: { namespace: served.world.namespace, name }, spec });
  }
  // The tenant's imitation lacks the flag, and the driver's own has it.
  await deployStockResizer(served.world, [], { imitates: guarded.world.driverName });
  t.regex((await check()).about(`driver ${guarded.world.driverName}`), /^unproven: Its csi-resizer was not found/m);
  await deployStockResizer(guarded.world, ['--handle-volume-inuse-error=false']);

  const { about } = await check();
  t.regex(
    about(`driver ${served.world.driverName}`),
    new RegExp(
      `^ok: .*\nwarning: Lease .* only respects a Lease in .*spec.leaseNamespace to ${served.world.namespace}\\.$`,
    ),
  );
  t.notRegex(about(`driver ${guarded.world.driverName}`), /warning|unproven|failed/);
});

test('check names a StorageClass whose annotations make no sense', async (t) => {
  const classes = {
    unclear: { 'csi-expander.dev/mode': 'Sometimes' },
    impatient: { 'csi-expander.dev/when-in-use': 'Now' },
    clear: { 'csi-expander.dev/mode': 'offline' },
  };
  for (const [name, annotations] of Object.entries(classes))
    await lab.admin.create(STORAGE_CLASSES, { metadata: { name, annotations }, provisioner: 'any.csi.test' });

  const { about } = await check();
  t.regex(about('StorageClass unclear'), /^failed: .*Sometimes.*kubectl edit storageclass unclear$/);
  t.regex(about('StorageClass impatient'), /^warning: .*Now/);
  t.is(about('StorageClass clear'), '');
});

test("check tells how far the user's clock is from the API server's", async (t) => {
  const { stdout } = await runCli(['check'], { kubeconfig: lab.kubeconfig, env: FAST_CLOCK });
  t.regex(stdout, /^warning +clock: This machine's clock is (359\d|360\d) s ahead of the API server's/m);
  t.is((await check()).about('clock'), '');
});

test('the probe annotation gets no real write past the webhook', async (t) => {
  const { world } = await newTenant(t, lab);
  const claim = await world.claim({ annotations: { 'csi-expander.dev/probe': '2Gi' } });
  await world.pod({ claims: [claim] });
  await t.throwsAsync(world.raise(claim, '2Gi'), { message: /cannot grow from 1Gi to 2Gi now/ });
});

test('explain and status follow a claim from free to in use to deferred, for whoever asks', async (t) => {
  const { world, cli } = await newTenant(t, lab, { holds: false });
  const [editor, viewer] = await Promise.all([tenantUser(lab, world), tenantUser(lab, world, 'view')]);
  const claim = await world.claim({ annotations: { 'csi-expander.dev/when-in-use': '\x1b[31mlater\u009b' } });
  const explain = async (kubeconfig = lab.kubeconfig) =>
    JSON.parse((await cli('explain data-0 -o json', { kubeconfig })).stdout);

  const [free, none, raw] = await Promise.all([
    cli('explain pvc/data-0'),
    cli('status'),
    cli('explain data-0 -o json'),
  ]);
  t.regex(free.stdout, /Mode: +Offline\nCan grow now: +yes \(Ready\)/);
  t.regex(free.stderr, /Warning: csi-expander.dev\/when-in-use: .*later.* on the claim is ignored/);
  t.notRegex((free.stdout + free.stderr + raw.stdout).replaceAll('\n', ''), /\p{Cc}/u);
  t.like(none, { code: 0, stdout: '', stderr: `No unfinished resizes in namespace ${world.namespace}.\n` });

  await world.pod({ name: 'db-0', claims: [claim], owner: OWNER });
  const [byAdmin, byEditor, byViewer] = await Promise.all([explain(), explain(editor), explain(viewer)]);
  t.like(byAdmin, { state: 'InUse', canGrowNow: false, driver: world.driverName });
  t.regex(byAdmin.message, /pod db-0 \(StatefulSet db\).*resize pvc\/data-0 SIZE/);
  t.regex(byAdmin.noHold, /does not allow holds/);
  t.like(byEditor, { message: byAdmin.message, noHold: byAdmin.noHold });
  t.like(byViewer, { state: 'Unknown', canGrowNow: null, missingRight: 'get persistentvolumes' });

  await deferred(world, claim);
  const [fallback, table, everywhere] = await Promise.all([
    explain(viewer),
    cli('status', { kubeconfig: viewer }),
    cli('status -A -o json'),
  ]);
  t.regex(fallback.message, /pod db-0 .*resize pvc\/data-0 2Gi/);
  t.regex(table.stdout, /^NAME +CAPACITY +REQUEST +STATE +HELD +MESSAGE\ndata-0 +1Gi +2Gi +InUse +<none> +The driver/);
  t.regex(table.stderr, /You lack the right to get persistentvolumes/);
  const item = JSON.parse(everywhere.stdout).items.find(({ namespace }) => namespace === world.namespace);
  t.like(item, { name: 'data-0', state: 'InUse', message: fallback.message });
});

test('explain goes by the size, the class and the mode', async (t) => {
  const { world, cli } = await newTenant(t, lab, {
    driver: { advertises: ['ONLINE'] },
    plugin: { expansion: { offlineWhenCrossing: '4Gi' } },
  });
  const classOf = async (suffix: string, fields: object) => {
    const { metadata } = await world.storageClass({ name: `${world.namespace}-${suffix}`, ...fields });
    await world.claim({ name: suffix, spec: { storageClassName: metadata.name } });
  };
  await world.pod({ claims: [await world.claim({ name: 'used' })] });
  await world.claim({ name: 'pending', bound: false });
  await world.claim({ name: 'foreign', csi: { driver: 'other.csi.test' } });
  await classOf('fixed', { allowVolumeExpansion: false });
  await classOf('detached', { annotations: { 'csi-expander.dev/mode': 'AttachedOnly' } });

  const expected = {
    used: /Online, but Offline past 4Gi\nCan grow now: +yes/,
    'used 5Gi': /no \(InUse\)[^]*offline expansion past 4Gi[^]*Needs action: .*has no controller/,
    pending: /no \(Unbound\)/,
    foreign: /unknown \(Unmanaged\)/,
    fixed: /no \(NotExpandable\)/,
    detached: /no \(NotAttached\)/,
  };
  for (const [words, pattern] of Object.entries(expected)) t.regex((await cli(`explain ${words}`)).stdout, pattern);
  const missing = await cli('explain nothing');
  t.is(missing.code, 1);
  t.regex(missing.stderr, /^error: there is no PersistentVolumeClaim "nothing" in namespace/);
});

test('without a size, explain asks about the least growth that the driver takes', async (t) => {
  const { world, cli } = await newTenant(t, lab, { plugin: { expansion: { sizeStep: '1Gi', maxSize: '4Gi' } } });
  await world.pod({ claims: [await world.claim({ name: 'used' })], owner: OWNER });
  await world.claim({ name: 'largest', size: '4Gi' });
  for (const kubeconfig of [lab.kubeconfig, await tenantUser(lab, world)]) {
    const [used, largest] = await Promise.all(
      ['used', 'largest'].map((name) => cli(`explain ${name}`, { kubeconfig })),
    );
    t.regex(used.stdout, /no \(InUse\)\nDetails: .*resize pvc\/used SIZE -n \w+\n$/);
    t.regex(largest.stdout, /no \(UnsuitableSize\)\n.*no size above 4Gi, so the volume cannot grow any further\.\n$/);
  }
});

test('a claim with no class, or with one that does not exist, cannot grow', async (t) => {
  const { world, cli } = await newTenant(t, lab);
  await world.claim({ name: 'classless', spec: { storageClassName: '' } });
  await world.claim({ name: 'orphan', spec: { storageClassName: 'gone' } });
  for (const kubeconfig of [lab.kubeconfig, await tenantUser(lab, world)]) {
    t.regex((await cli('explain classless', { kubeconfig })).stdout, /no \(NotExpandable\)\n.*has no StorageClass/);
    t.regex((await cli('explain orphan', { kubeconfig })).stdout, /no \(NotExpandable\)\n.*gone does not exist/);
  }
});

test('release --all finds a gate without its label, and leaves other gates', async (t) => {
  const { world, cli } = await newTenant(t, lab, { holds: false });
  // The attachment keeps the claim waiting, or `run` would lift the gate first.
  const claim = await world.claim({ annotations: DEFER });
  await world.attach(claim);
  const pod = await world.pod({
    name: 'lost',
    claims: [await world.raise(claim, '2Gi')],
    node: null,
    spec: { schedulingGates: [{ name: 'example.com/quota' }, GATE] },
  });
  await world.pod({ name: 'running' });

  t.regex((await cli('release')).stderr, /name the pods to release, or else pass --all/);
  t.regex(
    (await cli('release -A --dry-run')).stdout,
    new RegExp(`pod/lost released in ${world.namespace} \\(dry run\\)`),
  );
  t.deepEqual(await world.read(PODS, pod), pod);
  t.like(await cli('release --all'), { code: 0, stdout: 'pod/lost released\n' });
  t.deepEqual((await world.read(PODS, pod)).spec?.schedulingGates, [{ name: 'example.com/quota' }]);
  t.like(await cli('release pod/running lost'), { code: 0, stdout: 'pod/running is not held\npod/lost is not held\n' });
});

test('kubectl finds it as a plugin, and the help goes by that name', async (t) => {
  const folder = newFolder(t);
  symlinkSync(resolve('dist/cli.js'), join(folder, 'kubectl-expand'));
  const env = { PATH: `${folder}:${process.env.PATH}` };

  t.regex((await lab.kubectl(['expand', 'resize', '--help'], { env })).stdout, /^Usage: kubectl expand resize /);
  t.regex((await runCli(['resize', '--help'])).stdout, /^Usage: csi-expander resize /);
  t.like(await lab.kubectl(['expand', '-n', 'kube-public', '--context=lab', 'status'], { env }), {
    code: 0,
    stderr: 'No unfinished resizes in namespace kube-public.\n',
  });
});
