import { isDeepStrictEqual } from 'node:util';
import test from 'ava';
import fc from 'fast-check';
import { pluginManifest } from '../../../../lib/cli/bridge/manifests.ts';
import { planBridge, planRemoval } from '../../../../lib/cli/bridge/plan.ts';
import { RECORD_ANNOTATION } from '../../../../lib/cli/bridge/record.ts';
import { withBridge } from '../../../../lib/cli/bridge/template.ts';
import { ADOPTED_LABEL } from '../../../../lib/api/names.ts';
import {
  containerNames,
  controller,
  DRIVER,
  driverContainer,
  IMAGE,
  resizer,
  sidecar,
} from '../../../support/driver-workloads.ts';
import { holds } from '../../../support/properties.ts';

const install = { namespace: 'csi-expander', image: IMAGE };
const factsOf = (fields = {}) => ({
  driver: DRIVER,
  workload: controller(),
  revisions: [],
  classes: [],
  hostPorts: [],
  install,
  ...fields,
});

/** With the CRD's defaults, and without what JSON drops. */
function stored({ metadata = { name: DRIVER }, spec, status }) {
  const expansion = { mode: 'Auto', whenInUse: 'Deny', timeout: '2m', maxHold: '10m', ...spec.expansion };
  const defaults = { insecure: false, healthTimeout: '30s', onHealthTimeout: 'Report' };
  return JSON.parse(JSON.stringify({ metadata, spec: { ...defaults, ...spec, expansion }, status }));
}
const guardOnly = (labels?) =>
  stored({ metadata: { name: DRIVER, labels }, spec: { expansion: { mode: 'Offline', whenInUse: 'Defer' } } });

const withWorkload = (facts, template, record) => {
  const { metadata, spec } = facts.workload;
  const annotations = record && { [RECORD_ANNOTATION]: JSON.stringify(record) };
  const workload = { ...facts.workload, metadata: { ...metadata, annotations }, spec: { ...spec, template } };
  return { ...facts, workload: JSON.parse(JSON.stringify(workload)) };
};

/** The facts after a plan's first few writes, which are in the order of apply.ts. */
function after(plan, writes = 3) {
  const manifest = pluginManifest(plan);
  const plugin = (facts) => ({ ...facts, plugin: manifest && stored(manifest) });
  const workload = (facts) => withWorkload(facts, plan.template, plan.record);
  const forget = (facts) => withWorkload(facts, plan.template, undefined);
  const steps = plan.action === 'remove' ? [plugin, workload, forget] : [workload, plugin];
  return steps.slice(0, writes).reduce((facts, step) => step(facts), plan.facts);
}
const add = (facts, choices = {}) => planBridge('add', facts, choices);
const upgrade = (facts, choices = {}) => planBridge('upgrade', facts, choices);
const remove = (facts) => planRemoval(facts, {});

function edited(facts, edit) {
  const copy = structuredClone(facts);
  edit(copy.workload.spec.template.spec.containers);
  return copy;
}

test('after any upgrades, vendor upgrades, edits and interruptions, remove leaves what no bridge would have', (t) => {
  const others = [sidecar('csi-provisioner'), sidecar('snapshot-controller'), driverContainer()];
  const plugins = [
    undefined,
    guardOnly(),
    guardOnly({ [ADOPTED_LABEL]: 'true' }),
    stored({ spec: { endpoints: ['tcp://disks.kube-system.svc:1'], insecure: true } }),
  ];
  const inputs = fc.record({
    containers: fc.shuffledSubarray(others, { minLength: 1 }),
    index: fc.nat(3),
    hostNetwork: fc.boolean(),
    plugin: fc.constantFrom(...plugins),
    firstWrites: fc.integer({ min: 1, max: 2 }),
    steps: fc.array(fc.tuple(fc.constantFrom('add', 'upgrade', 'remove', 'vendor', 'edit'), fc.nat(2)), {
      maxLength: 8,
    }),
  });
  holds(t, inputs, ({ containers, index, hostNetwork, plugin, firstWrites, steps }) => {
    const old = resizer({ args: [...resizer().args, '--timeout=3m', '--leader-election-namespace=leases'] });
    const workload = controller({ containers: containers.toSpliced(index, 0, old), pod: { hostNetwork } });
    let expected = factsOf({ workload, plugin });
    let facts = after(add(expected), firstWrites);
    for (const [at, [step, writes]] of steps.entries()) {
      const image = `example.com/image:${at}`;
      if (step === 'add') facts = after(add(facts), writes);
      else if (step === 'upgrade') facts = after(upgrade(facts, { image }), writes);
      else if (step === 'remove') facts = after(remove(facts), writes);
      else {
        const name = step === 'vendor' ? old.name : containers[0].name;
        const setImage = (list) => Object.assign(list.find((each) => each.name === name) ?? {}, { image });
        expected = edited(expected, setImage);
        const vendors = expected.workload.spec.template.spec.containers;
        // As `kubectl apply` does: the vendor's containers as declared, and the bridge left in place.
        const apply = (list) =>
          list.splice(0, Infinity, ...list.filter((each) => /bridge/.test(each.name)), ...vendors);
        facts = edited(facts, step === 'vendor' ? apply : setImage);
      }
    }
    facts = after(remove(facts));
    if (!isDeepStrictEqual([facts.workload, facts.plugin], [expected.workload, expected.plugin]))
      throw new Error(`left ${JSON.stringify([facts.workload, facts.plugin])}`);
  });
});

test('a second add changes nothing, not even the image; an upgrade changes only that', (t) => {
  const facts = { ...after(add(factsOf(), { image: 'old' })) };
  t.deepEqual(after(add(facts)), facts);
  t.deepEqual(
    after(upgrade(facts)),
    edited(facts, ([, bridge]) => (bridge.image = IMAGE)),
  );
});

const withFlags = (...flags) =>
  controller({
    containers: [sidecar('snapshot-controller'), resizer({ args: [...resizer().args, ...flags] }), driverContainer()],
  });

test("the plugin finds only the pods with a bridge, and takes over the resizer's settings", (t) => {
  const workload = withFlags('-timeout', '200s', '--leader-election-namespace=leases', '--extra-modify-metadata');
  t.deepEqual(add(factsOf({ workload }), { port: 9900 }).plugin.spec, {
    pods: {
      namespace: 'kube-system',
      selector: { matchLabels: { app: 'disks', 'csi-expander.dev/bridge-for': DRIVER } },
      port: 9900,
      container: 'plugin',
    },
    leaseNamespace: 'leases',
    expansion: { timeout: '3m20s', extraModifyMetadata: true },
  });
});

test('a timeout is never shortened, and one that is too long is cut with a warning', (t) => {
  const planWith = (flag) => add(factsOf({ workload: withFlags(flag), plugin: guardOnly() }));
  t.is(planWith('--timeout=30s').plugin.spec.expansion.timeout, '2m');
  t.is(planWith('--csiTimeout=2m5s').plugin.spec.expansion.timeout, '2m5s');
  const { plugin, warnings } = planWith('--timeout=1h');
  t.is(plugin.spec.expansion.timeout, '10m');
  t.regex(warnings[0], /timeout is 1h, but a CSIPlugin allows at most 10m/);
});

test("a known driver's plugin starts from its row, and an adopted one is adopted no longer", (t) => {
  t.like(add(factsOf({ driver: 'csi.exoscale.com' })).plugin.spec.expansion, { mode: 'Offline', sizeStep: '1Gi' });
  t.deepEqual(after(add(factsOf({ plugin: guardOnly({ [ADOPTED_LABEL]: 'true' }) }))).plugin.metadata, {
    name: DRIVER,
  });
});

test('remove keeps later edits to a plugin, but for those that need a bridge', (t) => {
  const facts = after(add(factsOf({ plugin: guardOnly() })));
  Object.assign(facts.plugin.spec.expansion, { mode: 'Auto', deferFor: ['flux'] });
  facts.plugin.spec.onHealthTimeout = 'RestartPod';
  const expected = guardOnly();
  expected.spec.expansion.deferFor = ['flux'];
  t.deepEqual(after(remove(facts)).plugin, expected);
});

test('a driver without a resizer gets a bridge, and loses it again', (t) => {
  const facts = factsOf({ workload: controller({ containers: [sidecar('csi-provisioner'), driverContainer()] }) });
  const plan = add(facts);
  t.regex(plan.warnings[0], /has no resizer/);
  t.deepEqual(after(remove(after(plan))).workload, facts.workload);
});

function byHand(fields = {}) {
  const original = controller().spec.template;
  const { template } = withBridge(original, { driver: DRIVER, image: 'old' });
  const pods = { namespace: 'kube-system', selector: controller().spec.selector, port: 9810 };
  const plugin = stored({ spec: { pods, onHealthTimeout: 'RestartPod' }, status: { expansionMode: 'Offline' } });
  const facts = factsOf({ plugin, revisions: [template, template, original], ...fields });
  return withWorkload(facts, { ...template, metadata: original.metadata }, undefined);
}

test('a bridge added by hand is upgraded, and its resizer is saved before the old revision can go', (t) => {
  const plan = upgrade(byHand());
  t.is(plan.plugin, undefined);
  t.deepEqual(remove({ ...after(plan), revisions: [] }).template, controller().spec.template);
});

test('its plugin becomes guard-only, or goes if its mode is unknown', (t) => {
  const facts = byHand();
  const plan = remove(facts);
  t.like(plan.plugin.spec, { pods: undefined, onHealthTimeout: 'Report', expansion: { mode: 'Offline' } });
  t.regex(plan.warnings.join('\n'), /comes from an old revision.*\n.*becomes guard-only/);
  t.is(remove({ ...facts, plugin: { ...facts.plugin, status: undefined } }).plugin, null);
});

test('with no old revision it is upgraded, and removed once the vendor has brought the resizer back', (t) => {
  const plan = upgrade(byHand({ revisions: [] }));
  t.regex(plan.warnings[0], /cannot restore/);
  t.throws(() => remove(after(plan)), { message: /no old revision.*apply the driver's own manifests/ });
  const { template } = remove(edited(after(plan), (containers) => containers.push(resizer())));
  t.deepEqual(containerNames(template), ['csi-provisioner', 'plugin', 'csi-resizer']);
});

test('each plain expand Secret gets a Role, and one that depends on the claim a warning', (t) => {
  const storageClass = (name, prefix, secret, namespace, provisioner = DRIVER) => ({
    metadata: { name },
    provisioner,
    parameters: {
      [`csi.storage.k8s.io/${prefix}-name`]: secret,
      [`csi.storage.k8s.io/${prefix}-namespace`]: namespace,
    },
  });
  const classes = [
    storageClass('fast', 'controller-expand-secret', 'b', 'ceph'),
    storageClass('slow', 'secret', 'a', 'ceph'),
    storageClass('own', 'controller-expand-secret', 'key', '${pvc.namespace}'),
    storageClass('node', 'node-stage-secret', 'c', 'ceph'),
    storageClass('foreign', 'controller-expand-secret', 'd', 'ceph', 'other.example.com'),
  ];
  const { roles, warnings } = add(factsOf({ classes, install: { ...install, namespace: 'ops' } }));
  t.is(roles.length, 2);
  t.deepEqual(roles[0].rules, [{ apiGroups: [''], resources: ['secrets'], resourceNames: ['a', 'b'], verbs: ['get'] }]);
  t.like(roles[1], { metadata: { namespace: 'ceph' }, subjects: [{ namespace: 'ops' }, { namespace: 'ops' }] });
  t.regex(warnings.join(), /^The expand Secret of StorageClass own depends on the claim/);
});

const annotated = (text) => controller({ metadata: { annotations: { [RECORD_ANNOTATION]: text } } });
const REFUSALS = {
  'an upgrade with no bridge': [upgrade, {}, /has no bridge: add one with csi-expander bridge add disks/],
  'a guard-only install': [add, { install: { ...install, guardOnly: true } }, /is guard-only/],
  'no install': [add, { install: { namespace: 'ops' } }, /no csi-expander runs in namespace ops.*--image/],
  'a record that is not JSON': [remove, { workload: annotated('{') }, /damaged.*kubectl annotate deployment disks/],
  'a record of the wrong shape': [add, { workload: annotated(`{"driver":"${DRIVER}","resizer":{}}`) }, /damaged/],
  'a plugin whose bridge is elsewhere': [
    remove,
    { plugin: stored({ spec: { pods: { namespace: 'old' } } }) },
    /-n old/,
  ],
  "another driver's bridge": [remove, { workload: annotated('{"driver":"other"}') }, /has the bridge of other/],
};
for (const [title, [plan, fields, message]] of Object.entries(REFUSALS))
  test(`refused: ${title}`, (t) => void t.throws(() => plan(factsOf(fields)), { message }));

const WARNINGS = {
  Helm: [
    { workload: controller({ metadata: { labels: { 'app.kubernetes.io/managed-by': 'Helm' } } }) },
    /^Helm manages/,
  ],
  'an operator': [
    { workload: controller({ metadata: { ownerReferences: [{ kind: 'Driver', name: 'rbd', controller: true }] } }) },
    /^Driver rbd manages/,
  ],
  "the host's network": [{ workload: controller({ pod: { hostNetwork: true } }) }, /takes port 9810 of its node/],
  'a pull Secret': [{ install: { ...install, pullSecrets: ['login'] } }, /pulls its image with login/],
  "EBS's volumemodifier": [{ workload: controller({ containers: [resizer(), sidecar('volumemodifier')] }) }, /Lease/],
};
for (const [title, [fields, message]] of Object.entries(WARNINGS))
  test(`warned of: ${title}`, (t) => t.regex(add(factsOf(fields)).warnings.join('\n'), message));
