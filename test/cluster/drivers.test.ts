import test from 'ava';
import { load } from 'js-yaml';
import { runCli } from '../../lab/cli.ts';
import { deliver, objectEvent, pingEvent } from '../../lab/cloudevents.ts';
import { accountUser } from '../../lab/cluster.ts';
import { eventually } from '../../lab/eventually.ts';
import { succeeded } from '../../lab/program.ts';
import { checkPolicies } from '../../lib/cli/check/policies.ts';
import { ADOPTED_FIELDS_ANNOTATION, ADOPTED_LABEL } from '../../lib/api/names.ts';
import { CLAIMS, CSI_DRIVERS, STATEFUL_SETS, STORAGE_CLASSES } from '../../lib/kube/objects.ts';
import { KNOWN_DRIVERS, pluginFor } from '../../lib/volume/driver/known-drivers.ts';
import { PLUGINS } from '../../lib/api/plugin.ts';
import { askedSizes, GI, growsTo, waitsFor } from '../support/claims.ts';
import { useInstall } from '../support/commands.ts';
import { kustomize } from '../support/kustomize.ts';
import { newWorld, startFunction, useLab } from '../support/lab.ts';

const lab = useLab({ audit: true });
useInstall(lab);

const INSTALLS = {
  knative: [['knative'], 'health'],
  standalone: [['manifests', 'manifests/standalone'], 'csi-expander'],
  'guard-only': [['manifests', 'manifests/guard-only'], 'csi-expander'],
} as const;
const ADOPTION = { components: ['manifests/adoption'] };
const LABELS = { [ADOPTED_LABEL]: 'true' };

const pluginOf = (name: string) => lab.admin.get(PLUGINS, { name });
const untilAdopted = (name: string) => eventually(`a plugin for ${name}`, () => pluginOf(name));
const addDriver = (name: string) => lab.admin.create(CSI_DRIVERS, { metadata: { name }, spec: {} });
const dryRun = (expansion: object) =>
  lab.admin.create(PLUGINS, { metadata: { name: 'a' }, spec: { expansion } }, { dryRun: true });

test.serial.before('apply the rights and the policy', () => lab.apply('adoption/rbac.yaml', 'adoption/policy.yaml'));

test.serial('check prints a plugin that can be applied, for a known driver and for any other', async (t) => {
  for (const provisioner of ['csi.civo.com', 'disks.example.com'])
    await lab.admin.create(STORAGE_CLASSES, {
      metadata: { name: provisioner },
      provisioner,
      allowVolumeExpansion: true,
    });
  const { stdout } = await runCli(['check'], { kubeconfig: lab.kubeconfig });
  const [known, unknown] = Array.from(stdout.matchAll(/are not guarded.*\n((?: .*\n)+)/g), ([, yaml]) => yaml);
  t.deepEqual(load(known), pluginFor('csi.civo.com'));
  succeeded(await lab.kubectl(['apply', '--filename=-'], { input: unknown }));
  t.like(await pluginOf('disks.example.com'), { spec: { expansion: { mode: 'Offline' } } });
});

test.serial(
  "serve health adopts with no ping, keeps a person's plugins and edits, and adds nothing to a ping",
  async (t) => {
    const old = { mode: 'Online', sizeStep: '2Gi' };
    const annotations = { [ADOPTED_FIELDS_ANNOTATION]: JSON.stringify(old) };
    const make = async (name, labels, expansion) => {
      const { apiVersion, kind } = PLUGINS;
      const input = JSON.stringify({ apiVersion, kind, metadata: { name, labels, annotations }, spec: { expansion } });
      succeeded(await lab.kubectl(['create', '--field-manager=csi-expander', '--filename=-'], { input }));
    };
    await make('csi.exoscale.com', undefined, old);
    await make('dobs.csi.digitalocean.com', LABELS, { ...old, mode: 'Offline' });
    for (const name of ['csi.exoscale.com', 'dobs.csi.digitalocean.com', 'csi.hetzner.cloud', 'other.example.com'])
      await addDriver(name);

    const health = await startFunction(t, lab, ['serve', 'health', '--adopt-drivers']);
    t.like(await untilAdopted('csi.hetzner.cloud'), { metadata: { labels: LABELS } });
    t.like((await untilAdopted('csi.civo.com')).spec, pluginFor('csi.civo.com').spec, 'a StorageClass is enough');
    const { spec } = await eventually('the correction', async () => {
      const plugin = await pluginOf('dobs.csi.digitalocean.com');
      return plugin.metadata.generation > 1 && plugin;
    });
    t.like(spec.expansion, { mode: 'Offline', sizeStep: '1Gi', maxSize: '16Ti' });

    await addDriver('csi.scaleway.com');
    const first = await untilAdopted('csi.scaleway.com');
    await lab.admin.delete(PLUGINS, first.metadata);
    t.not((await untilAdopted('csi.scaleway.com')).metadata.uid, first.metadata.uid);

    // The plugin of a driver that has gone stays deleted.
    await lab.admin.delete(CSI_DRIVERS, { name: 'csi.hetzner.cloud' });
    await lab.admin.delete(PLUGINS, { name: 'csi.hetzner.cloud' });
    await deliver(health, pingEvent());
    await addDriver('rook-ceph.rbd.csi.ceph.com');
    await untilAdopted('rook-ceph.rbd.csi.ceph.com');

    const asked = () =>
      lab
        .requestsBy(accountUser('csi-expander-health'))
        .filter(({ verb, resource }) => verb === 'list' && resource !== 'csiplugins');
    await deliver(health, pingEvent());
    const before = asked().length;
    for (let pings = 0; pings < 3; pings++) await deliver(health, pingEvent());
    t.is(asked().length, before);
    t.true(before > 0);

    t.is((await pluginOf('csi.exoscale.com')).metadata.generation, 1);
    for (const name of ['other.example.com', 'csi.hetzner.cloud', 'csi.vsphere.vmware.com'])
      t.is(await pluginOf(name), undefined);
  },
);

test.serial('run adopts only when it is told to', async (t) => {
  const name = 'rbd.csi.ceph.com';
  await addDriver(name);
  const user = accountUser('csi-expander');
  t.false(lab.requestsBy(user).some(({ resource }) => resource === 'csidrivers'));
  await startFunction(t, lab, ['run', '--adopt-drivers']);
  const status = await eventually('its health', async () => (await pluginOf(name))?.status);
  t.is(status.phase, 'Healthy');
});

test('the policy confines adoption to guard-only plugins with its label, and check proves that', async (t) => {
  const as = accountUser('csi-expander-health');
  const options = { as, dryRun: true };
  const spec = { expansion: { mode: 'Online' } };
  const bridged = { ...spec, endpoints: ['tcp://driver.kube-system.svc:9810'] };
  const create = (metadata, fields) =>
    lab.admin.create(PLUGINS, { metadata: { name: 'new', ...metadata }, spec: fields }, options);
  const patch = (name, body) => lab.admin.patch(PLUGINS, { name }, body, options);
  await lab.admin.create(PLUGINS, { metadata: { name: 'ours', labels: LABELS }, spec });
  await lab.admin.create(PLUGINS, { metadata: { name: 'theirs' }, spec });
  await lab.admin.create(PLUGINS, {
    metadata: { name: 'bridged', labels: LABELS },
    spec: { ...spec, pods: { namespace: 'none', selector: { matchLabels: { a: 'b' } } } },
  });

  await create({ labels: LABELS }, spec);
  await patch('ours', { spec: { expansion: { sizeStep: '1Gi' } } });
  for (const [write, message] of [
    [() => create({}, spec), /with the label/],
    [() => create({ labels: LABELS }, bridged), /only guard-only/],
    [() => create({ labels: LABELS, finalizers: ['example.com/a'] }, spec), /finalizers or owners/],
    [() => patch('theirs', { metadata: { labels: LABELS } }), /with the label/],
    [() => patch('ours', { metadata: { labels: null } }), /with the label/],
    [() => patch('ours', { spec: bridged }), /only guard-only/],
    [() => patch('ours', { metadata: { finalizers: ['example.com/a'] } }), /finalizers or owners/],
    [() => patch('bridged', { spec: { pods: null } }), /only guard-only/],
  ] as const)
    await t.throwsAsync(write, { message });
  t.like(await checkPolicies(lab.admin), [{ result: 'ok' }]);
});

for (const [install, [resources, workload]] of Object.entries(INSTALLS)) {
  test(`${install}: in another namespace, the one account that adopts has the rights and is confined`, async (t) => {
    const objects = await kustomize(t, lab, [...resources], { ...ADOPTION, namespace: 'storage' });
    const adopting = objects.filter(({ spec }) => spec?.template?.spec.containers[0].args.includes('--adopt-drivers'));
    t.deepEqual(
      adopting.map(({ metadata }) => metadata.name),
      [workload],
    );

    const holdersOf = (verb, resource) => {
      const roles = objects.filter(({ rules }) =>
        rules?.some((rule) => rule.verbs.includes(verb) && rule.resources.includes(resource)),
      );
      return objects
        .filter(({ roleRef }) => roles.some(({ metadata }) => metadata.name === roleRef?.name))
        .flatMap(({ subjects }) => subjects.map(({ namespace, name }) => `${namespace}/${name}`));
    };
    const account = `storage/${adopting[0].spec.template.spec.serviceAccountName}`;
    for (const right of [
      'create csiplugins',
      'patch csiplugins',
      'watch csiplugins',
      'watch csidrivers',
      'watch storageclasses',
    ])
      t.true(holdersOf(...right.split(' ')).includes(account), right);
    t.deepEqual(
      holdersOf('create', 'csiplugins').filter((each) => !holdersOf('obey', 'policies').includes(each)),
      [],
    );
  });
}

test('the CRD keeps every field of every known driver, and refuses nonsense', async (t) => {
  for (const { expansion } of Object.values(KNOWN_DRIVERS)) t.like((await dryRun(expansion)).spec.expansion, expansion);
  for (const [fields, message] of [
    [{ sizeStep: '0Gi' }, /whole number with a unit/],
    [{ sizeStep: '1' }, /whole number with a unit/],
    [{ maxSize: '4TiB' }, /whole number with a unit/],
    [{ sizeStep: '2Gi', maxSize: '1Gi' }, /at least sizeStep/],
    [{ maxChangesPerDay: 0 }, /greater than or equal to 1/],
    [{ failedPrecondition: 'Maybe' }, /"InUse", "Transient"/],
    [{ exceptions: [{ parameter: 'type', mode: 'Offline' }] }, /either values or otherThan/],
    [{ exceptions: [{ parameter: 'type', values: ['a'], otherThan: ['b'], mode: 'Offline' }] }, /either values or/],
    [{ exceptions: [{ parameter: 'type', values: ['a'], mode: 'Auto' }] }, /Unsupported value/],
  ] as const)
    await t.throwsAsync(dryRun({ mode: 'Online', ...fields }), { message });
});

test("Azure's plugin tells its kinds of disk apart", async (t) => {
  const world = await newWorld(t, lab, { name: 'disk.csi.azure.com' });
  await world.storageClass({ name: 'v2', parameters: { SKUNAME: 'premiumv2_lrs' } });
  await lab.admin.create(PLUGINS, pluginFor(world.driverName));
  const inUse = async (options) => {
    const claim = await world.claim(options);
    await world.pod({ claims: [claim] });
    return claim;
  };
  const plain = await inUse({});
  await world.raise(plain, '4Ti');
  await t.throwsAsync(world.raise(plain, '5Ti'), { message: /offline expansion past 4Ti/ });
  await world.raise(await inUse({ spec: { storageClassName: 'v2' } }), '5Ti');
  const shared = await inUse({ spec: { storageClassName: 'v2' }, csi: { volumeAttributes: { maxshares: '2' } } });
  await t.throwsAsync(world.raise(shared, '2Gi'), { message: /only supports offline expansion,/ });
});

test("an adopted online driver's resize gets no warning, no hold and no write of ours", async (t) => {
  const namespaceLabels = { 'csi-expander.dev/hold': 'enabled' };
  const world = await newWorld(t, lab, { name: 'ebs.csi.aws.com', namespaceLabels });
  const inTree = { csi: undefined, awsElasticBlockStore: { volumeID: 'vol-1' } };
  const claims = [await world.claim(), await world.claim({ volumeSpec: inTree })];
  await lab.admin.create(PLUGINS, pluginFor(world.driverName));
  await world.pod({ claims });
  const warnings = [];
  for (const { metadata } of claims) {
    const patch = { spec: { resources: { requests: { storage: '15G' } } } };
    await lab.admin.patch(CLAIMS, metadata, patch, { onWarning: (text) => warnings.push(text) });
  }
  const next = await world.pod({ claims, node: null });

  // A function answers an event only once it has looked at the claim.
  const expand = await startFunction(t, lab, ['serve', 'expand']);
  for (const claim of claims) await deliver(expand, objectEvent(CLAIMS, claim, { mode: 'Reference' }));
  t.deepEqual([warnings, next.spec.schedulingGates], [[], undefined]);
  for (const claim of claims) {
    t.deepEqual((await world.read(CLAIMS, claim)).status, claim.status);
    t.deepEqual(await world.eventsOf(claim), []);
  }
});

test('a size that the driver cannot take is refused on a claim and on a template, with the size to use', async (t) => {
  const world = await newWorld(t, lab, { namespaceLabels: { 'csi-expander.dev/edits': 'enabled' } });
  await world.plugin({ expansion: { mode: 'Offline', whenInUse: 'Restart', sizeStep: '1Gi', maxSize: '20Gi' } });
  const claim = await world.claim({ name: 'data-db-0' });
  await world.pod({ claims: [claim], owner: { kind: 'StatefulSet', name: 'db' } });
  await t.throwsAsync(world.raise(claim, '15G'), {
    message: /only multiples of 1Gi, so it would never reach 15G. Use 14Gi/,
  });
  await t.throwsAsync(world.raise(claim, '1Ti'), {
    message: /no size above 20Gi, so it would never reach 1Ti. Use 20Gi/,
  });

  const labels = { app: 'db' };
  const templates = (storage) => [
    {
      metadata: { name: 'data' },
      spec: {
        accessModes: ['ReadWriteOnce'],
        storageClassName: world.driverName,
        resources: { requests: { storage } },
      },
    },
  ];
  // The second has no claim yet.
  for (const name of ['db', 'new']) {
    const template = { metadata: { labels }, spec: { containers: [{ name: 'app', image: 'app' }] } };
    const spec = { selector: { matchLabels: labels }, template, volumeClaimTemplates: templates('1Gi') };
    const { metadata } = await lab.admin.create(STATEFUL_SETS, {
      metadata: { namespace: world.namespace, name },
      spec,
    });
    const edit = (size) =>
      lab.admin.patch(STATEFUL_SETS, metadata, { spec: { volumeClaimTemplates: templates(size) } });
    await t.throwsAsync(edit('15G'), { code: 403, message: /cannot grow to 15G.*Use 14Gi/ });
    await edit('14Gi');
  }
});

test('a claim that was already raised to such a size holds no pod and gets no call, until it is corrected', async (t) => {
  const world = await newWorld(t, lab, { namespaceLabels: { 'csi-expander.dev/hold': 'enabled' } });
  const claim = await world.raise(await world.claim(), '1500M');
  await world.plugin({ expansion: { mode: 'Offline', sizeStep: '1Gi' } });
  await waitsFor(world, claim, 'UnsuitableSize');
  t.is((await world.pod({ claims: [claim], node: null })).spec.schedulingGates, undefined);
  const { stdout } = await runCli(['explain', 'pvc/data-0', '-n', world.namespace], { kubeconfig: lab.kubeconfig });
  t.regex(stdout, /Use 2Gi/);

  await world.raise(claim, '2Gi');
  await growsTo(world, claim, '2Gi');
  t.deepEqual(askedSizes(world.driver), [2n * GI]);
});
