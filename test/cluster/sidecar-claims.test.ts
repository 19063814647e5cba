// What `sidecar` makes of claims, with no more rights than external-resizer's unless a test says so.
import { isDeepStrictEqual } from 'node:util';
import test from 'ava';
import { minorVersionOf } from '../../lab/control-plane.ts';
import pLimit from 'p-limit';
import { CLAIMS, PODS, ATTACHMENTS, SECRETS, VOLUMES } from '../../lib/kube/objects.ts';
import { eventually } from '../../lab/eventually.ts';
import { newWorld, testWith } from '../support/lab.ts';
import {
  attributesClass,
  caughtUp,
  eventKinds,
  logged,
  PUBLISHED,
  setClass,
  startCsiResizer,
  startSidecar,
  useSidecarLab,
} from '../support/sidecar.ts';

const lab = useSidecarLab();
const GI = 2 ** 30;

/** All at once, their polling would starve the API server on a small machine. */
const inSlot = pLimit(8);
const scenario = (title, body) => test(title, (t) => inSlot(body, t));

const DRIVERS = {
  online: { advertises: ['ONLINE'], modifies: true },
  silent: { advertises: [] },
  offline: { advertises: ['OFFLINE'] },
  nodeOnly: { advertises: ['ONLINE'], controllerExpands: false },
  multiWriter: { advertises: ['ONLINE'], multiWriter: true },
};
const FLAGS = ['--retry-interval-start=200ms', '--timeout=1m'];
const worlds = {};
/** How the driver answers about each volume; by default, that the node has work left. */
const answers = new Map();

async function served(t, driver, options = {}) {
  const world = await newWorld(t, lab, { nodeExpansionRequired: true, ...driver });
  for (const method of ['ControllerExpandVolume', 'ControllerModifyVolume'])
    world.driver.always(method, (request) => answers.get(request.volumeId)?.(request) ?? {});
  const sidecar = await startSidecar(t, lab, world, { ...options, flags: [...FLAGS, ...(options.flags ?? [])] });
  await logged(sidecar, 'connected to the driver');
  return Object.assign(world, { sidecar });
}

test.before('start a sidecar for each kind of driver', async (t) => {
  const start = async (kind, driver, options) => (worlds[kind] = await served(t, driver, options));
  await Promise.all([
    ...Object.entries(DRIVERS).map(([kind, driver]) => start(kind, driver)),
    start('withSecrets', DRIVERS.online, { rights: [...PUBLISHED, 'secrets'], flags: ['--extra-modify-metadata'] }),
    start('offlineWithAllRights', DRIVERS.offline, { rights: [...PUBLISHED, 'attachments', 'classes'] }),
  ]);
});

const requestsFor = (world, handle, method) =>
  world.driver
    .callsTo(method)
    .map(({ request }) => request)
    .filter(({ volumeId }) => volumeId === handle);

/** Everything about a claim that a driver, a kubelet or an operator can see. Repeats of a call are listed once. */
async function stateOf(world, claim) {
  const { status, metadata } = await world.read(CLAIMS, claim);
  const volume = await world.volumeOf(claim);
  const expansions = requestsFor(world, claim.spec.volumeName, 'ControllerExpandVolume');
  const modifications = requestsFor(world, claim.spec.volumeName, 'ControllerModifyVolume');
  const types = (status.conditions ?? []).map(({ type }) => type);
  const short = (name) => name?.replace(`${claim.metadata.namespace}-${claim.metadata.name}-`, '');
  const { status: modifying, targetVolumeAttributesClassName: target } = status.modifyVolumeStatus ?? {};
  return {
    asked: [...new Set(expansions.map(({ capacityRange }) => Number(capacityRange.requiredBytes)))],
    tiers: modifications
      .map(({ mutableParameters }) => mutableParameters.tier)
      .filter((tier, at, all) => tier !== all[at - 1]),
    capacity: status.capacity.storage,
    allocated: status.allocatedResources?.storage,
    phase: status.allocatedResourceStatuses?.storage,
    conditions: types.filter((type) => !type.includes('/')).sort(),
    waiting: status.conditions?.find(({ type }) => type === 'csi-expander.dev/Waiting')?.reason,
    locked: types.includes('csi-expander.dev/Lock'),
    annotations: metadata.annotations,
    volumeCapacity: volume.spec.capacity.storage,
    volumeAnnotations: volume.metadata.annotations,
    class: short(status.currentVolumeAttributesClassName),
    volumeClass: short(volume.spec.volumeAttributesClassName),
    modifying: modifying && [modifying, short(target)].filter(Boolean).join(' '),
    events: await eventKinds(world, claim),
  };
}

const UNTOUCHED = {
  asked: [],
  tiers: [],
  capacity: '4Gi',
  allocated: undefined,
  phase: undefined,
  conditions: [],
  waiting: undefined,
  locked: false,
  annotations: undefined,
  volumeCapacity: '4Gi',
  volumeAnnotations: undefined,
  class: undefined,
  volumeClass: undefined,
  modifying: undefined,
  events: [],
};

const RESIZING = 'Normal Resizing';
const RESIZE_FAILED = 'Warning VolumeResizeFailed';
const preResize = (size) => ({ 'volume.alpha.kubernetes.io/pre-resize-capacity': size });

const awaitingNode = (gi) => ({
  asked: [gi * GI],
  allocated: `${gi}Gi`,
  phase: 'NodeResizePending',
  conditions: ['FileSystemResizePending'],
  volumeCapacity: `${gi}Gi`,
  volumeAnnotations: preResize('4Gi'),
  events: ['Normal FileSystemResizeRequired', RESIZING],
});
const complete = (bytes, allocated, capacity = allocated) => ({
  asked: [bytes],
  capacity,
  allocated,
  volumeCapacity: capacity,
  annotations: { 'volume.kubernetes.io/node-expansion-not-required': 'true' },
  events: [RESIZING, 'Normal VolumeResizeSuccessful'],
});
const failing = (gi) => ({
  asked: [gi * GI],
  allocated: `${gi}Gi`,
  phase: 'ControllerResizeInProgress',
  conditions: ['ControllerResizeError', 'Resizing'],
  waiting: 'Backoff',
  events: [RESIZING, RESIZE_FAILED],
});
const infeasible = (gi) => ({ ...failing(gi), phase: 'ControllerResizeInfeasible', waiting: 'Infeasible' });
const uncertain = (gi) => ({ ...failing(gi), conditions: ['Resizing'] });
const afterFailure = (state) => ({ ...state, events: [...state.events, RESIZE_FAILED] });

const replies = (bytes) => (request) => ({
  reply: { capacityBytes: `${bytes ?? request.capacityRange.requiredBytes}`, nodeExpansionRequired: false },
});
const fails = (code) => () => ({ code });
const failsAbove = (gi, code) => (request) => (Number(request.capacityRange?.requiredBytes) > gi * GI ? { code } : {});

/** A 4Gi claim, and the verbs of a scenario about it. */
async function scene(t, world, options = {}) {
  const claim = await world.claim({ size: '4Gi', ...options });
  const handle = claim.spec.volumeName;
  const className = (tier) => `${world.namespace}-${claim.metadata.name}-${tier}`;
  return {
    world,
    claim,
    answer: (script) => answers.set(handle, script),
    raise: (size) => world.raise(claim, size),
    requests: (method = 'ControllerExpandVolume') => requestsFor(world, handle, method),
    makeClass: (tier) => attributesClass(world, `${claim.metadata.name}-${tier}`, { tier }),
    choose: (tier) => setClass(world, claim, tier && className(tier)),
    /** Waits for exactly this difference from the untouched claim. */
    expect: async (difference) => {
      const expected = { ...UNTOUCHED, ...difference };
      let state;
      const matches = async () => isDeepStrictEqual((state = await stateOf(world, claim)), expected);
      await eventually('the expected state', matches, { interval: 250 }).catch(() => {});
      if (!t.deepEqual(state, expected)) throw new Error('the later steps would mean nothing');
    },
  };
}

const mount = (mode, fsType = '', mountFlags = []) => ({ mount: { fsType, mountFlags }, accessMode: { mode } });

/** One raise each, to 6Gi unless it says otherwise. */
const RAISES = {
  'the node has work left': { expect: awaitingNode(6) },
  'the node has none': { answer: replies(), expect: complete(6 * GI, '6Gi') },
  'only the node can expand': { driver: 'nodeOnly', expect: { ...awaitingNode(6), asked: [] } },
  'a driver that names no mode is tried beside a pod': { driver: 'silent', pod: true, expect: awaitingNode(6) },
  'the driver rounds up': { to: '4700Mi', answer: replies(5 * GI), expect: complete(4700 * 2 ** 20, '4700Mi', '5Gi') },
  'a decimal size': { to: '7G', answer: replies(), expect: complete(7e9, '7G') },
  'a size that is no whole number of bytes': {
    to: '4.3Gi',
    answer: replies(),
    expect: complete(4617089844, '4617089843200m', '4617089844'),
  },
  'a raw block volume': {
    claim: { spec: { volumeMode: 'Block' } },
    capability: { block: {}, accessMode: { mode: 'SINGLE_NODE_WRITER' } },
    expect: awaitingNode(6),
  },
  'a volume for one writer or many': {
    claim: { spec: { accessModes: ['ReadWriteOnce', 'ReadWriteMany'] } },
    capability: mount('MULTI_NODE_MULTI_WRITER'),
    expect: awaitingNode(6),
  },
  'a driver that tells writers on one node apart': {
    driver: 'multiWriter',
    capability: mount('SINGLE_NODE_MULTI_WRITER'),
    expect: awaitingNode(6),
  },
  OUT_OF_RANGE: { answer: fails('OUT_OF_RANGE'), expect: infeasible(6) },
  INVALID_ARGUMENT: { answer: fails('INVALID_ARGUMENT'), expect: infeasible(6) },
  INTERNAL: { answer: fails('INTERNAL'), expect: failing(6) },
  ABORTED: { answer: fails('ABORTED'), expect: uncertain(6) },
  'OK with no capacity records the request, and warns': {
    answer: replies(0),
    calls: 1,
    expect: { ...complete(6 * GI, '6Gi'), events: [...complete().events, 'Warning CapacityNotReported'] },
  },
  'OK with less than was asked changes no capacity': { answer: replies(3 * GI), expect: failing(6) },
  'an offline driver is not called beside a pod': {
    driver: 'offline',
    pod: true,
    expect: { waiting: 'InUse', events: ['Warning InUse'] },
  },
};

for (const [title, row] of Object.entries(RAISES)) {
  scenario(`a raise: ${title}`, async (t) => {
    const { world, claim, answer, raise, expect, requests } = await scene(t, worlds[row.driver ?? 'online'], row.claim);
    answer(row.answer);
    if (row.pod) await world.pod({ claims: [claim] });
    await raise(row.to ?? '6Gi');
    await expect(row.expect);
    if (row.calls) t.is(requests().length, row.calls);
    for (const { volumeCapability, secrets } of requests()) {
      t.like(volumeCapability, row.capability ?? mount('SINGLE_NODE_WRITER'));
      t.is(Boolean(volumeCapability.block), Boolean(row.capability?.block));
      t.deepEqual(secrets, {});
    }
  });
}

for (const [title, options] of Object.entries({
  "another driver's volume": { csi: { driver: 'neighbour.csi.test' } },
  'a volume that is bound to an earlier claim of the same name': {
    name: 'reborn',
    bind: (namespace) => ({ claimRef: { namespace, name: 'reborn', uid: 'c0ffee00-0000-4000-8000-000000000000' } }),
  },
})) {
  scenario(`${title} is left alone`, async (t) => {
    const { bind, ...claim } = options;
    const { world, raise, expect } = await scene(t, worlds.online, {
      ...claim,
      volumeSpec: bind?.(worlds.online.namespace),
    });
    await raise('6Gi');
    await caughtUp(world);
    await expect({});
  });
}

async function secretIn({ cluster, namespace }, name, stringData) {
  await cluster.create(SECRETS, { metadata: { name, namespace }, stringData });
  return { name, namespace };
}

scenario('the call carries the file system, the mount options and the Secret, byte for byte', async (t) => {
  const secrets = { account: 'ledger', phrase: 'Grüße aus Köln\n' };
  const controllerExpandSecretRef = await secretIn(worlds.withSecrets, 'array-login', secrets);
  const { world, raise, expect, requests } = await scene(t, worlds.withSecrets, {
    csi: { fsType: 'btrfs', controllerExpandSecretRef },
    volumeSpec: { mountOptions: ['nodev', 'compress=zstd'] },
  });
  await raise('6Gi');
  await expect(awaitingNode(6));
  t.like(requests(), [{ secrets, volumeCapability: mount('SINGLE_NODE_WRITER', 'btrfs', ['nodev', 'compress=zstd']) }]);
  t.notRegex(world.sidecar.output, /Köln/);
});

const notCalled = (waiting) => ({
  allocated: '6Gi',
  phase: 'ControllerResizeInProgress',
  waiting,
  events: [RESIZE_FAILED],
});

scenario('a missing Secret stops the call until it is made', async (t) => {
  const controllerExpandSecretRef = { name: 'late', namespace: worlds.withSecrets.namespace };
  const { world, raise, expect } = await scene(t, worlds.withSecrets, { csi: { controllerExpandSecretRef } });
  await raise('6Gi');
  await expect(notCalled('SecretMissing'));
  await secretIn(world, 'late', { account: 'ledger' });
  await expect(afterFailure(awaitingNode(6)));
});

scenario('without the right to Secrets, the claim says so', async (t) => {
  const controllerExpandSecretRef = await secretIn(worlds.online, 'out-of-reach', { account: 'ledger' });
  const { raise, expect } = await scene(t, worlds.online, { csi: { controllerExpandSecretRef } });
  await raise('6Gi');
  await expect(notCalled('SecretForbidden'));
});

for (const [code, before] of [
  ['OUT_OF_RANGE', infeasible(900)],
  ['INTERNAL', failing(900)],
] as const) {
  scenario(`a request that is lowered after ${code} goes through`, async (t) => {
    const { answer, raise, expect } = await scene(t, worlds.online);
    answer(failsAbove(64, code));
    await raise('900Gi');
    await expect(before);
    await raise('8Gi');
    await expect({ ...afterFailure(awaitingNode(8)), asked: [900 * GI, 8 * GI] });
  });
}

scenario('a request that is lowered after DEADLINE_EXCEEDED repeats the old size, which may yet happen', async (t) => {
  const { answer, raise, expect, requests } = await scene(t, worlds.online);
  answer(failsAbove(64, 'DEADLINE_EXCEEDED'));
  await raise('900Gi');
  await expect(uncertain(900));
  await raise('8Gi');
  const before = requests().length;
  await eventually('two more calls', () => requests().length >= before + 2);
  await expect(uncertain(900));
});

scenario('the pre-resize capacity goes when the kubelet has finished', async (t) => {
  const { world, claim, raise, expect } = await scene(t, worlds.online);
  await raise('6Gi');
  await expect(awaitingNode(6));
  await world.expandOnNode(claim);
  await expect({ ...awaitingNode(6), capacity: '6Gi', phase: undefined, conditions: [], volumeAnnotations: undefined });
});

scenario('a second raise waits for the kubelet, and the pre-resize capacity outlasts both', async (t) => {
  const { world, claim, raise, expect } = await scene(t, worlds.online);
  await raise('6Gi');
  await expect(awaitingNode(6));
  await raise('9Gi');
  await expect({ ...awaitingNode(6), waiting: 'NodeExpansion' });
  await world.expandOnNode(claim);
  await expect({ ...awaitingNode(9), asked: [6 * GI, 9 * GI], capacity: '6Gi' });
});

scenario('a volume that is already as large is still confirmed with the driver', async (t) => {
  const { world, claim, raise, expect } = await scene(t, worlds.online);
  await world.cluster.patch(VOLUMES, { name: claim.spec.volumeName }, { spec: { capacity: { storage: '6Gi' } } });
  await raise('6Gi');
  await expect(awaitingNode(6));
});

scenario('after FAILED_PRECONDITION beside a pod, the next call comes when the pod has gone', async (t) => {
  const { world, claim, answer, raise, expect, requests } = await scene(t, worlds.online);
  const pod = await world.pod({ claims: [claim] });
  answer(fails('FAILED_PRECONDITION'));
  await raise('6Gi');
  await expect({ ...failing(6), waiting: 'InUse' });
  answer(undefined);
  await world.remove(PODS, pod);
  await expect(afterFailure(awaitingNode(6)));
  t.is(requests().length, 2);
});

scenario('--handle-volume-inuse-error=false retries beside the pod, and needs no right to pods', async (t) => {
  const options = { flags: ['--handle-volume-inuse-error=false'], rights: ['volumes'] };
  const { world, claim, answer, raise, expect } = await scene(t, await served(t, DRIVERS.online, options));
  await world.pod({ claims: [claim] });
  answer(fails('FAILED_PRECONDITION'));
  await raise('6Gi');
  await expect(failing(6));
  answer(undefined);
  await expect(afterFailure(awaitingNode(6)));
});

scenario('an offline driver is not called while an attachment remains', async (t) => {
  const { world, claim, raise, expect } = await scene(t, worlds.offlineWithAllRights);
  const attachment = await world.attach(claim);
  await raise('6Gi');
  await expect({ waiting: 'Attached', events: ['Warning Attached'] });
  await world.remove(ATTACHMENTS, attachment);
  await expect({ ...awaitingNode(6), events: [...awaitingNode(6).events, 'Warning Attached'] });
  t.notRegex(world.sidecar.output, /without permission/);
});

scenario("with the right to read it, a StorageClass's mode overrules the driver's", async (t) => {
  const world = worlds.offlineWithAllRights;
  const name = `${world.namespace}-online`;
  await world.storageClass({ name, annotations: { 'csi-expander.dev/mode': 'Online' } });
  const { claim, raise, expect } = await scene(t, world, { spec: { storageClassName: name } });
  await world.pod({ claims: [claim] });
  await raise('6Gi');
  await expect(awaitingNode(6));
});

scenario(
  'without the right to attachments, an offline driver is called when the pod has gone, and the log says why',
  async (t) => {
    const { world, claim, raise, expect } = await scene(t, worlds.offline);
    const pod = await world.pod({ claims: [claim] });
    await world.attach(claim);
    await raise('6Gi');
    await expect({ waiting: 'InUse', events: ['Warning InUse'] });
    await world.remove(PODS, pod);
    await expect({ ...awaitingNode(6), events: [...awaitingNode(6).events, 'Warning InUse'] });
    const lacking = () => world.sidecar.logs.filter(({ msg }) => msg.startsWith('working without permission'));
    await eventually('both warnings', () => lacking().length >= 2);
    t.deepEqual(
      lacking().map(({ resource }) => resource),
      ['storageclasses', 'volumeattachments'],
    );
  },
);

const MODIFY_FAILED = 'Warning VolumeModifyFailed';
const modified = (tier, tiers = [tier], ...moreEvents) => ({
  tiers,
  class: tier,
  volumeClass: tier,
  events: ['Normal VolumeModify', 'Normal VolumeModifySuccessful', ...moreEvents],
});
const modifyFailing = (phase, tier, waiting) => ({
  tiers: [tier],
  modifying: `${phase} ${tier}`,
  conditions: ['ModifyVolumeError', 'ModifyingVolume'],
  waiting,
  events: ['Normal VolumeModify', MODIFY_FAILED],
});
const refusesTier = (tier, code) => (request) => (request.mutableParameters?.tier === tier ? { code } : {});

scenario('a class: its parameters, and no others, reach the driver', async (t) => {
  const { makeClass, choose, expect, requests } = await scene(t, worlds.online);
  await makeClass('gold');
  await choose('gold');
  await expect(modified('gold'));
  t.deepEqual(
    requests('ControllerModifyVolume').map(({ mutableParameters }) => mutableParameters),
    [{ tier: 'gold' }],
  );
});

scenario('a class: one that does not exist is Pending until it is made', async (t) => {
  const { makeClass, choose, expect } = await scene(t, worlds.online);
  await choose('gold');
  await expect({ modifying: 'Pending', waiting: 'AttributesClassMissing', events: [MODIFY_FAILED] });
  await makeClass('gold');
  await expect(modified('gold', ['gold'], MODIFY_FAILED));
});

scenario('a class: after an infeasible one, the claim can go back to the one it had', async (t) => {
  const { answer, makeClass, choose, expect, requests } = await scene(t, worlds.online);
  await Promise.all([makeClass('gold'), makeClass('lead')]);
  answer(refusesTier('lead', 'INVALID_ARGUMENT'));
  await choose('gold');
  await expect(modified('gold'));
  await choose('lead');
  await expect({
    ...modifyFailing('Infeasible', 'lead', 'Infeasible'),
    ...modified('gold', ['gold', 'lead'], MODIFY_FAILED),
  });
  await choose('gold');
  await expect(modified('gold', ['gold', 'lead', 'gold'], MODIFY_FAILED));
  t.is(requests('ControllerModifyVolume').length, 3);
});

scenario('a class: after an infeasible one, the claim can go back to none', async (t) => {
  const { answer, makeClass, choose, expect } = await scene(t, worlds.online);
  await makeClass('lead');
  answer(fails('INVALID_ARGUMENT'));
  await choose('lead');
  await expect(modifyFailing('Infeasible', 'lead', 'Infeasible'));
  if (minorVersionOf(lab.binaries.apiServer) < 34) {
    t.log('NOT RUN: Kubernetes allows removing a class only from 1.34 on');
    return t.throwsAsync(choose(null), { message: /from non-nil value to nil is forbidden/ });
  }
  await choose(null);
  await expect({
    ...modifyFailing('Infeasible', 'lead', undefined),
    conditions: ['ModifyVolumeError'],
    events: ['Normal VolumeModify', 'Normal VolumeModifyCanceled', MODIFY_FAILED],
  });
});

scenario('a class: after a final error, another can be chosen', async (t) => {
  const { answer, makeClass, choose, expect } = await scene(t, worlds.online);
  await Promise.all([makeClass('gold'), makeClass('tin')]);
  answer(refusesTier('tin', 'INTERNAL'));
  await choose('tin');
  await expect(modifyFailing('InProgress', 'tin', 'Backoff'));
  await choose('gold');
  await expect(modified('gold', ['tin', 'gold'], MODIFY_FAILED));
});

scenario('a class: a change that may still be running ends before the next begins', async (t) => {
  const { answer, makeClass, choose, expect, requests } = await scene(t, worlds.online);
  await Promise.all([makeClass('gold'), makeClass('tin')]);
  answer(refusesTier('tin', 'ABORTED'));
  await choose('tin');
  await expect(modifyFailing('InProgress', 'tin', 'Backoff'));
  await choose('gold');
  const before = requests('ControllerModifyVolume').length;
  await eventually('two more calls', () => requests('ControllerModifyVolume').length >= before + 2);
  await expect(modifyFailing('InProgress', 'tin', 'Backoff'));
  answer(undefined);
  await expect(modified('gold', ['tin', 'gold'], MODIFY_FAILED));
});

scenario("a class: --extra-modify-metadata adds the names, and the volume's modify Secret wins", async (t) => {
  const world = worlds.withSecrets;
  const controllerExpandSecretRef = await secretIn(world, 'for-size', { role: 'grower' });
  const { name, namespace } = await secretIn(world, 'for-class', { role: 'tuner' });
  const { claim, makeClass, choose, expect, requests } = await scene(t, world, { csi: { controllerExpandSecretRef } });
  await Promise.all([makeClass('gold'), makeClass('tin')]);
  await choose('tin');
  await expect(modified('tin'));

  const prefix = 'volume.kubernetes.io/controller-modify-secret';
  const annotations = { [`${prefix}-name`]: name, [`${prefix}-namespace`]: namespace };
  await world.cluster.patch(VOLUMES, { name: claim.spec.volumeName }, { metadata: { annotations } });
  await choose('gold');
  await expect({ ...modified('gold', ['tin', 'gold']), volumeAnnotations: annotations });

  const [first, second] = requests('ControllerModifyVolume');
  t.deepEqual([first.secrets, second.secrets], [{ role: 'grower' }, { role: 'tuner' }]);
  t.deepEqual(second.mutableParameters, {
    tier: 'gold',
    'csi.storage.k8s.io/pv/name': claim.spec.volumeName,
    'csi.storage.k8s.io/pvc/name': claim.metadata.name,
    'csi.storage.k8s.io/pvc/namespace': namespace,
  });
});

const raiseAndChoose = (world, claim, volumeAttributesClassName) =>
  world.cluster.patch(CLAIMS, claim.metadata, {
    spec: { volumeAttributesClassName, resources: { requests: { storage: '6Gi' } } },
  });
const both = (size, change) => ({ ...size, ...change, events: [...size.events, ...change.events].map(String).sort() });

scenario('a class and a size at once are two calls, one after the other', async (t) => {
  const { world, claim, answer, makeClass, expect } = await scene(t, worlds.online);
  answer(() => ({ delay: 300 }));
  await raiseAndChoose(world, claim, await makeClass('gold'));
  await expect(both(awaitingNode(6), modified('gold')));
  const [first, second, ...more] = world.driver.calls.filter(
    ({ request }) => request.volumeId === claim.spec.volumeName,
  );
  t.deepEqual([first.method, second.method, more], ['ControllerExpandVolume', 'ControllerModifyVolume', []]);
  t.true(second.startedAt >= first.endedAt);
});

scenario('a class is applied although the size is infeasible', async (t) => {
  const { world, claim, answer, makeClass, expect } = await scene(t, worlds.online);
  answer(failsAbove(5, 'OUT_OF_RANGE'));
  await raiseAndChoose(world, claim, await makeClass('gold'));
  await expect(both(infeasible(6), modified('gold')));
});

scenario('a class: a driver that cannot modify is not called, and the claim says so', async (t) => {
  const { makeClass, choose, expect } = await scene(t, worlds.silent);
  await makeClass('gold');
  await choose('gold');
  await expect({ waiting: 'Unsupported', events: ['Warning Unsupported'] });
});

scenario('a class is left alone when its feature gate is off', async (t) => {
  const world = await served(t, DRIVERS.online, { flags: ['--feature-gates=VolumeAttributesClass=false'] });
  const { claim, makeClass, expect } = await scene(t, world);
  await raiseAndChoose(world, claim, await makeClass('gold'));
  await expect(awaitingNode(6));
  await caughtUp(world);
  await expect(awaitingNode(6));
});

const AZURE_DISK = '/subscriptions/s/resourceGroups/shop/providers/Microsoft.Compute/disks/orders';
const zones = (label) => ({ labels: { 'topology.kubernetes.io/zone': label } });

/** For each driver, in-tree volumes and the handle that it must be given. None means that no call can be made. */
const IN_TREE = {
  'ebs.csi.aws.com': [
    {
      source: { awsElasticBlockStore: { volumeID: 'aws://eu-north-1b/vol-0feed5', fsType: 'xfs' } },
      handle: 'vol-0feed5',
      fsType: 'xfs',
    },
    { source: { awsElasticBlockStore: { volumeID: 'vol-0bead7' } }, handle: 'vol-0bead7' },
    { source: { awsElasticBlockStore: { volumeID: 'aws://eu-north-1b/snap-0bad' } }, problem: /snap-0bad/ },
  ],
  'pd.csi.storage.gke.io': [
    {
      source: { gcePersistentDisk: { pdName: 'orders', fsType: 'ext4' } },
      metadata: zones('asia-east1-c'),
      handle: 'projects/UNSPECIFIED/zones/asia-east1-c/disks/orders',
      fsType: 'ext4',
    },
    {
      source: { gcePersistentDisk: { pdName: 'stock' } },
      metadata: zones('asia-east1-a__asia-east1-c'),
      handle: 'projects/UNSPECIFIED/regions/asia-east1/disks/stock',
    },
    {
      source: { gcePersistentDisk: { pdName: 'notes' } },
      handle: 'projects/UNSPECIFIED/zones/UNSPECIFIED/disks/notes',
    },
  ],
  'disk.csi.azure.com': [
    {
      source: { azureDisk: { diskName: 'orders', diskURI: AZURE_DISK, kind: 'Managed' } },
      handle: AZURE_DISK,
      fsType: 'ext4',
    },
    {
      source: { azureDisk: { diskName: 'old', diskURI: 'https://shop.invalid/old.vhd', kind: 'Shared' } },
      problem: /Shared/,
    },
  ],
  'file.csi.azure.com': [
    {
      source: { azureFile: { secretName: 'azure-storage-account-shopfiles-secret', shareName: 'scans' } },
      metadata: { annotations: { 'kubernetes.io/azure-file-resource-group': 'shop' } },
      handle: 'shop#shopfiles#scans#VOLUME#NAMESPACE',
    },
  ],
  'cinder.csi.openstack.org': [
    { source: { cinder: { volumeID: '9d3b-orders', fsType: 'ext3' } }, handle: '9d3b-orders', fsType: 'ext3' },
  ],
  'csi.vsphere.vmware.com': [
    { source: { vsphereVolume: { volumePath: '[ssd2] k/orders.vmdk' } }, handle: '[ssd2] k/orders.vmdk' },
  ],
  'pxd.portworx.com': [
    { source: { portworxVolume: { volumeID: '70412', fsType: 'xfs' } }, handle: '70412', fsType: 'xfs' },
  ],
};

async function growInTreeVolumes(t, name, start, onProblem) {
  const world = await newWorld(t, lab, { name, advertises: ['ONLINE'], nodeExpansionRequired: true });
  const resizer = await start(t, lab, world);
  const expected = [];
  for (const { source, metadata = {}, handle, fsType = '', problem } of IN_TREE[name]) {
    const claim = await world.claim({ size: '4Gi', volumeSpec: { csi: undefined, ...source } });
    await world.cluster.patch(VOLUMES, { name: claim.spec.volumeName }, { metadata });
    const volumeId = handle?.replace('VOLUME', claim.spec.volumeName).replace('NAMESPACE', world.namespace);
    if (volumeId) world.driver.volumes.grow(volumeId, 1n);

    // kube-controller-manager hands the claim over in an update of its own, after the user's.
    await world.raise(claim, '6Gi');
    const annotations = { 'volume.kubernetes.io/storage-resizer': name };
    await world.cluster.patch(CLAIMS, claim.metadata, { metadata: { annotations } });
    if (problem) {
      await onProblem?.(world, claim, problem);
      continue;
    }
    await world.until(CLAIMS, claim, ({ status }) => status.allocatedResourceStatuses?.storage === 'NodeResizePending');
    const { spec } = await world.volumeOf(claim);
    t.like(spec, { capacity: { storage: '6Gi' }, csi: undefined, ...source });
    expected.push([volumeId, `${6 * GI}`, fsType]);
  }
  const calls = world.driver.expansions.map(({ request: { volumeId, capacityRange, volumeCapability } }) =>
    JSON.stringify([volumeId, capacityRange.requiredBytes, volumeCapability.mount.fsType]),
  );
  t.deepEqual(
    [...new Set(calls)].map((call) => JSON.parse(call)),
    expected,
  );
  await resizer.kill();
}

for (const name of Object.keys(IN_TREE)) {
  // A driver's name is cluster-wide, so its two resizers take turns.
  const inTurn = pLimit(1);
  testWith('CSI_RESIZER_BIN')(`csi-resizer gives ${name} the same handles`, (t) =>
    inSlot(() => inTurn(growInTreeVolumes, t, name, startCsiResizer, undefined)),
  );
  scenario(`in-tree volumes reach ${name} under its own handles`, (t) =>
    inTurn(growInTreeVolumes, t, name, startSidecar, async (world, claim, problem) => {
      const [event] = await eventually('an event', async () => {
        const events = await world.eventsOf(claim);
        return events.length > 0 && events;
      });
      t.like(event, { type: 'Warning', reason: 'VolumeResizeFailed' });
      t.regex(event.message, problem);
    }),
  );
}
