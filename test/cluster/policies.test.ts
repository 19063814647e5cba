// The admission policies, in an install that kustomize has moved to another namespace and renamed.
import test from 'ava';
import { runCli } from '../../lab/cli.ts';
import { accountUser } from '../../lab/cluster.ts';
import { eventually } from '../../lab/eventually.ts';
import { succeeded } from '../../lab/program.ts';
import { GATE, HELD_LABEL as HELD } from '../../lib/claim/names.ts';
import { liftGate } from '../../lib/hold/gate.ts';
import { CLAIMS, LEASES, PODS, VOLUMES } from '../../lib/kube/objects.ts';
import { VOLUME_SIZES } from '../../lib/rollout/volume-size.ts';
import { kustomize } from '../support/kustomize.ts';
import { newWorld, useLab } from '../support/lab.ts';
import { STAMP, stampUpdates } from '../support/stamps.ts';

const lab = useLab({ manifests: [] });
const kubectl = async (line, input?) => succeeded(await lab.kubectl(line.split(' '), { input }));
const clientOf = async (name, namespace = 'storage') => lab.connect(await lab.kubeconfigForAccount(name, namespace));

const OTHER_GATE = { name: 'example.com/quota' };
const METADATA_CHANGES = [
  { labels: { app: null } },
  { labels: { app: 'other' } },
  { labels: { extra: 'label' } },
  { annotations: { note: null } },
  { annotations: { note: 'other' } },
  { annotations: { extra: 'annotation' } },
  { finalizers: ['example.com/stay'] },
  { ownerReferences: [{ apiVersion: 'v1', kind: 'Pod', name: 'other', uid: 'gone' }] },
].map((metadata) => ({ metadata }));

const ROLLOUT_ACCOUNTS = ['csi-expander-rollout', 'csi-expander', 'csi-expander-guard'];

const POLICIES = {
  'only-lifts-holds': {
    resource: PODS,
    accounts: ['csi-expander-admit', 'csi-expander-expand', 'csi-expander', 'csi-expander-guard'],
    allowed: [{ metadata: { labels: { [HELD]: null } }, spec: { schedulingGates: [OTHER_GATE] } }],
    refused: [
      ...METADATA_CHANGES,
      { metadata: { labels: { [HELD]: 'other' } } },
      { spec: { schedulingGates: null } },
      { spec: { containers: [{ name: 'app', image: 'other' }] } },
      { spec: { nodeSelector: { zone: 'a' } } },
      { spec: { activeDeadlineSeconds: 1 } },
    ],
  },
  'only-resizes-volumes': {
    resource: VOLUMES,
    accounts: ['csi-expander-expand', 'csi-expander'],
    allowed: [
      { spec: { capacity: { storage: '1073741825' } } },
      { spec: { volumeAttributesClassName: 'fast' } },
      { metadata: { annotations: { 'volume.alpha.kubernetes.io/pre-resize-capacity': '1Gi' } } },
    ],
    refused: [
      ...METADATA_CHANGES,
      { spec: { capacity: { storage: '1G' } } },
      { spec: { claimRef: null } },
      { spec: { claimRef: { namespace: 'other' } } },
      { spec: { persistentVolumeReclaimPolicy: 'Recycle' } },
      { spec: { mountOptions: ['ro'] } },
      { spec: { csi: { controllerExpandSecretRef: { namespace: 'other', name: 'other' } } } },
    ],
  },
  'only-reports-on-claims': {
    resource: CLAIMS,
    subresource: 'status',
    accounts: ['csi-expander-admit', 'csi-expander-expand', 'csi-expander', 'csi-expander-guard'],
    allowed: [
      { status: { capacity: { storage: '2Gi' }, conditions: [{ type: 'Resizing', status: 'True' }] } },
      { metadata: { annotations: { 'volume.kubernetes.io/node-expansion-not-required': 'true' } } },
    ],
    refused: [
      ...METADATA_CHANGES,
      { metadata: { annotations: { 'csi-expander.dev/when-in-use': 'Defer' } } },
      { status: { phase: 'Lost' } },
      { status: { accessModes: ['ReadWriteMany'] } },
    ],
  },
  'only-raises-claims': {
    resource: CLAIMS,
    accounts: ROLLOUT_ACCOUNTS,
    allowed: [
      { spec: { resources: { requests: { storage: '4Gi' } } } },
      { metadata: { annotations: { 'csi-expander.dev/next': '{}' } } },
    ],
    refused: [
      ...METADATA_CHANGES,
      { spec: { resources: { requests: { storage: '2Gi' } } } },
      { spec: { volumeAttributesClassName: 'fast' } },
    ],
  },
};

let world;
const targets = new Map();

/** "admitted", the policy that refused the patch, or another error's message. */
function verdict(client, { resource, subresource }, patch) {
  return verdictOn(client.patch(resource, targets.get(resource), patch, { subresource, dryRun: true }));
}

function verdictOn(write) {
  return write.then(
    () => 'admitted',
    ({ message }) =>
      /ValidatingAdmissionPolicy 'my-csi-expander-([\w-]+)'.*csi-expander may/.exec(message)?.[1] ?? message,
  );
}

test.serial.before('install', async (t) => {
  const objects = await kustomize(t, lab, ['manifests', 'manifests/guard-only'], {
    namespace: 'storage',
    namePrefix: 'my-',
  });
  const items = objects.filter(({ kind }) => /Namespace|Account|Role|AdmissionPolicy/.test(kind));
  await kubectl('apply --server-side --filename=-', JSON.stringify({ apiVersion: 'v1', kind: 'List', items }));

  world = await newWorld(t, lab);
  const claim = await world.raise(await world.claim(), '3Gi');
  const schedulingGates = [OTHER_GATE, { name: GATE }];
  const pod = await world.pod({ node: null, labels: { [HELD]: 'true' }, spec: { schedulingGates } });
  targets.set(PODS, pod.metadata).set(CLAIMS, claim.metadata).set(VOLUMES, { name: claim.spec.volumeName });
  for (const [resource, ref] of targets)
    await lab.admin.patch(resource, ref, { metadata: { labels: { app: 'db' }, annotations: { note: 'kept' } } });

  const run = await clientOf('my-csi-expander');
  for (const [name, policy] of Object.entries(POLICIES))
    await eventually(`${name} to be in effect`, async () => (await verdict(run, policy, policy.refused[0])) === name);
});

/** What `check` says of the policies. */
async function checked() {
  const { stdout } = await runCli(['check', '-o', 'json'], { kubeconfig: lab.kubeconfig });
  return JSON.parse(stdout)
    .findings.filter(({ about }) => about.includes('polic'))
    .map(({ result, about, message }) => `${result} ${about}: ${message}`)
    .join('\n');
}

test.serial(
  'check proves the policies, and names an account that escapes them or a policy that only warns',
  async (t) => {
    const pod = await lab.admin.get(PODS, targets.get(PODS));
    t.regex(await checked(), /^ok admission policies: They refused all \d\d .*test them: only-probes-with-pods\.$/);
    t.deepEqual(await lab.admin.get(PODS, pod.metadata), pod);

    const setAction = (action) =>
      kubectl(
        `patch validatingadmissionpolicybinding my-csi-expander-only-takes-turns --type=merge -p {"spec":{"validationActions":["${action}"]}}`,
      );
    t.teardown(async () => {
      await Promise.all([setAction('Deny'), kubectl('delete clusterrolebinding extra')]);
      await eventually('the policy to be back', async () => (await checked()).startsWith('ok'));
    });
    await setAction('Warn');
    await kubectl(
      'create clusterrolebinding extra --clusterrole=my-csi-expander-lift-holds --serviceaccount=storage:extra',
    );
    await eventually('the binding to take effect', () =>
      kubectl(`auth can-i patch pods --as=${accountUser('extra', 'storage')}`),
    );
    const findings = await checked();
    t.regex(findings, /^failed policy only-lifts-holds: It does not apply to storage\/extra, which may patch pods/m);
    t.regex(
      findings,
      /^failed policy only-takes-turns: .*no binding with the Deny action, so .*storage\/my-csi-expander-rollout/m,
    );
  },
);

test.serial("a stranger's stamps pass the policies, and what we set ourselves still does not", async (t) => {
  await stampUpdates(t, lab);
  const run = await clientOf('my-csi-expander');
  const labels = { extra: 'label' };
  const owner = { manager: 'other', operation: 'Update', apiVersion: 'v1', fieldsType: 'FieldsV1' };
  const withOtherOwners = [
    [{}],
    [],
    [{ ...owner, fieldsV1: { 'f:spec': {} } }],
    [{ ...owner, apiVersion: 'x/v9', fieldsV1: { 'f:spec': {} } }],
  ].map((managedFields) => ({ metadata: { labels, managedFields } }));
  for (const [name, policy] of Object.entries(POLICIES)) {
    for (const patch of policy.allowed) t.is(await verdict(run, policy, patch), 'admitted', JSON.stringify(patch));
    for (const patch of [...policy.refused, ...withOtherOwners, { metadata: { labels: { [STAMP]: 'ours' } } }])
      t.is(await verdict(run, policy, patch), name, JSON.stringify(patch));
  }
  t.regex(await checked(), /^ok admission policies/);

  // The second pod has the stamp from its template, which gives it an owner.
  for (const annotations of [{}, { [STAMP]: 'at first' }]) {
    const spec = { schedulingGates: [{ name: GATE }] };
    const pod = await world.pod({ node: null, labels: { [HELD]: 'true' }, annotations, spec });
    await liftGate(run, pod);
    const lifted = await world.read(PODS, pod);
    t.deepEqual([lifted.spec.schedulingGates, Object.keys(lifted.metadata.labels)], [undefined, [STAMP]]);
  }
});

test.serial("check finds a stranger's webhook that changes more than a stamp on each update", async (t) => {
  await stampUpdates(t, lab, ({ kind }) =>
    kind === VOLUMES.kind ? [{ op: 'add', path: '/spec/mountOptions', value: ['noatime'] }] : [],
  );
  t.regex(await checked(), /^failed policy only-resizes-volumes: .*a mutating webhook adds a change/);
});

for (const [name, policy] of Object.entries(POLICIES)) {
  for (const account of policy.accounts) {
    test(`${name} lets ${account} do its job, and nothing else`, async (t) => {
      const client = await clientOf(`my-${account}`);
      for (const patch of policy.allowed) t.is(await verdict(client, policy, patch), 'admitted', JSON.stringify(patch));
      for (const patch of policy.refused) t.is(await verdict(client, policy, patch), name, JSON.stringify(patch));
    });
  }
}

for (const account of ROLLOUT_ACCOUNTS) {
  test(`${account} evicts only where holds are allowed, starts no pod, and writes only its own Leases`, async (t) => {
    const client = await clientOf(`my-${account}`);
    const held = await newWorld(t, lab, { namespaceLabels: { 'csi-expander.dev/hold': 'enabled' } });
    const { namespace } = held;
    const evict = async (where) => {
      const { metadata } = await where.pod();
      const eviction = { apiVersion: 'policy/v1', kind: 'Eviction', metadata };
      return verdictOn(client.create(PODS, eviction, { subresource: 'eviction' }));
    };
    const pod = { metadata: { namespace, name: 'any' }, spec: { containers: [{ name: 'app', image: 'app' }] } };
    const lease = (name) => verdictOn(client.create(LEASES, { metadata: { namespace, name } }));
    const foreign = await lab.admin.create(LEASES, { metadata: { namespace, name: 'leader' } });

    t.is(await evict(held), 'admitted');
    t.is(await evict(world), 'only-evicts-where-held');
    t.is(await verdictOn(client.create(PODS, pod, { dryRun: true })), 'admitted');
    t.is(await verdictOn(client.create(PODS, pod)), 'only-probes-with-pods');
    t.is(await lease('csi-expander-turn-statefulset-db'), 'admitted');
    t.is(await lease('kube-scheduler'), 'only-takes-turns');
    t.is(
      await verdictOn(client.patch(LEASES, foreign.metadata, { spec: { holderIdentity: 'us' } })),
      'only-takes-turns',
    );
  });
}

test('the API server refuses a VolumeSize that makes no sense, and says what would', async (t) => {
  const target = { kind: 'StatefulSet', name: 'db' };
  const selector = { matchLabels: { app: 'db' } };
  const create = (spec) =>
    lab.admin.create(VOLUME_SIZES, { metadata: { namespace: world.namespace, name: 'db' }, spec }, { dryRun: true });
  const window = { schedule: '0 2 * * 6', duration: '3h', timeZone: 'Europe/Berlin' };
  await t.notThrowsAsync(create({ target, size: '1.5Ti', restarts: { window, last: selector, settle: '0s' } }));
  await t.notThrowsAsync(create({ target: { kind: 'PersistentVolumeClaim', selector } }));
  for (const [spec, message] of [
    [{ target: { kind: 'StatefulSet' } }, /either name or selector/],
    [{ target: { kind: 'StatefulSet', selector } }, /only with kind PersistentVolumeClaim/],
    [{ target: { kind: 'PersistentVolumeClaim', selector: {} } }, /empty selector/],
    [{ target: { kind: 'PersistentVolumeClaim', name: 'data', template: 'data' } }, /a template goes only with/],
    [{ target: { kind: 'DaemonSet', name: 'db' } }, /supported values/],
    ...['50', '50m', '50 GB', '-1Gi', '100Ei'].map((size) => [{ target, size }, /such as 50Gi/]),
    [{ target, restarts: { window: { ...window, duration: '1d' } } }, /such as 30m or 3h/],
    [{ target, restarts: { settle: '30' } }, /such as 30s/],
  ])
    await t.throwsAsync(create(spec), { message }, JSON.stringify(spec));
});

test("strangers are left alone: one with our account's name, one in our namespace, and an administrator", async (t) => {
  await kubectl('create namespace csi-expander');
  await kubectl('create clusterrole patcher --verb=patch --resource=pods,pv,pvc,persistentvolumeclaims/status');
  for (const [namespace, name, role] of [
    ['csi-expander', 'csi-expander', 'patcher'],
    ['storage', 'my-csi-expander-ui', 'patcher'],
    ['storage', 'deployer', 'cluster-admin'],
  ]) {
    await kubectl(`create serviceaccount ${name} -n ${namespace}`);
    await kubectl(`create clusterrolebinding ${name} --clusterrole=${role} --serviceaccount=${namespace}:${name}`);
    const client = await clientOf(name, namespace);
    for (const policy of Object.values(POLICIES)) {
      const attempt = () => verdict(client, policy, policy.refused[0]);
      await eventually('the binding to take effect', async () => !/cannot patch/.test(await attempt()));
      t.is(await attempt(), 'admitted', name);
    }
  }
});

test("a namespace's administrator cannot free our account by granting it everything there", async (t) => {
  const { namespace } = world;
  const user = accountUser('my-csi-expander-guard', 'storage');
  await kubectl(`create rolebinding everything --clusterrole=cluster-admin --user=${user} -n ${namespace}`);
  await eventually('the binding to take effect', () => kubectl(`auth can-i delete pods --as=${user} -n ${namespace}`));
  const policy = POLICIES['only-lifts-holds'];
  t.is(await verdict(await clientOf('my-csi-expander-guard'), policy, policy.refused[0]), 'only-lifts-holds');
});

test("the health function may still write a plugin's events", async (t) => {
  const user = accountUser('my-csi-expander-health', 'storage');
  t.is(await kubectl(`auth can-i create events --as=${user} -n default`), 'yes\n');
});

for (const account of ROLLOUT_ACCOUNTS) {
  test(`only-serves-wishes lets ${account} make a bare VolumeSize where edits are allowed, and no other`, async (t) => {
    const client = await clientOf(`my-${account}`);
    const { namespace } = await newWorld(t, lab, { namespaceLabels: { 'csi-expander.dev/edits': 'enabled' } });
    const make = (metadata = {}, spec = {}) => {
      const volumeSize = {
        metadata: { namespace, name: 'db', labels: { 'csi-expander.dev/for-wish': 'true' }, ...metadata },
        spec: { target: { kind: 'StatefulSet', name: 'db' }, ...spec },
      };
      return verdictOn(client.create(VOLUME_SIZES, volumeSize, { dryRun: true }));
    };
    await eventually('it to be admitted', async () => (await make()) === 'admitted');
    const verdicts = [make({ namespace: world.namespace }), make({ labels: {} }), make({}, { size: '1Ti' })];
    t.deepEqual(await Promise.all(verdicts), Array(3).fill('only-serves-wishes'));
  });
}
