import test from 'ava';
import { OPERATIONS } from '../../../lib/api/volume-operation.ts';
import { VOLUME_SIZES } from '../../../lib/api/volume-size.ts';
import { RolloutRouter, rolloutIndexes } from '../../../lib/volumesize/router.ts';
import { statusOf } from '../../../lib/volumesize/status.ts';
import { actionFor, claim, CLOSED, GROWN, NOW, operation, pod, rollout, volumeSize } from '../../support/replicas.ts';

const KEY = { namespace: 'shop', name: 'db' };
const SET = { kind: 'StatefulSet', name: 'db' };
const SELECTOR = { kind: 'PersistentVolumeClaim', selector: { matchLabels: { app: 'db' } } };

/** Its cluster lists only the operations, and any other request would fail. */
function routerFor(target, reason = 'Grown', { spec, status, operations = [], snapshot, observedGeneration = 1 } = {}) {
  const indexes = rolloutIndexes();
  const conditions = [{ type: 'Ready', status: reason === 'Grown' ? 'True' : 'False', reason, observedGeneration }];
  indexes.volumeSizes.update(KEY, volumeSize('db', { target, ...spec }, {}, { conditions, ...status }));
  for (const each of operations) indexes.operations.update(each.metadata, each);
  const cluster = { clock: { now: () => NOW }, each: (resource) => (resource === OPERATIONS ? operations : []) };
  return new RolloutRouter(cluster, async () => snapshot, indexes);
}

const changeOf = ({ kind }, object, deleted = false) => ({
  kind,
  ref: object.metadata,
  object,
  deleted,
  watched: true,
});

const ofOther = (fields) =>
  pod({
    name: 'web-0',
    metadata: { ownerReferences: [{ kind: 'StatefulSet', apiVersion: 'apps/v1', name: 'web' }] },
    ...fields,
  });

for (const [title, target, reason, object, concerned] of [
  ["a new replica's claim", SET, 'Grown', claim({ name: 'data-db-7' }), true],
  ["another set's claim", SET, 'PeerDown', claim({ name: 'data-web-0' }), false],
  ['a claim in another namespace', SET, 'Grown', claim({ name: 'data-db-0', metadata: { namespace: 'bank' } }), false],
  ["the set's pod", SET, 'PeerDown', pod(), true],
  ["another set's pod", SET, 'PeerDown', ofOther(), false],
  ['a claim with the label', SELECTOR, 'Grown', claim({ metadata: { labels: { app: 'db' } } }), true],
  ['a claim without it', SELECTOR, 'Grown', claim(), false],
  ['any claim, while one would lose data', SET, 'WouldLoseData', claim({ name: 'logs' }), true],
  [
    'a new pod, whose claim no status lists',
    SELECTOR,
    'Grown',
    { ...ofOther({ spec: { nodeName: '' } }), status: {} },
    true,
  ],
  ['a pod with no volume', SELECTOR, 'PeerDown', ofOther({ spec: { volumes: [] } }), false],
] as const) {
  test(`${title} ${concerned ? 'concerns' : 'does not concern'} it`, async (t) => {
    const kind = object.spec.resources ? 'PersistentVolumeClaim' : 'Pod';
    const keys = await routerFor(target, reason).keysFor({ kind, ref: object.metadata, object, watched: true });
    t.is(keys.length, concerned ? 1 : 0);
  });
}

test('a ready VolumeSize is read again only for a pod that comes or goes', async (t) => {
  const isConcerned = async (reason, phase, deleted = false) => {
    const object = { ...pod(), status: { phase } };
    const change = { kind: 'Pod', ref: object.metadata, object, deleted, watched: true };
    return (await routerFor(SET, reason).keysFor(change)).length > 0;
  };
  t.false(await isConcerned('Grown', 'Running'));
  t.true(await isConcerned('Grown', 'Pending'));
  t.true(await isConcerned('Grown', 'Running', true));
  t.true(await isConcerned('PeerDown', 'Running'));
});

test("a pod concerns a selector's VolumeSize if the status lists its claim, or has left some out", async (t) => {
  const isConcerned = async (names, count) => {
    const indexes = rolloutIndexes();
    const status = { claims: names.map((name) => ({ name })), states: { Queued: count } };
    indexes.volumeSizes.update(KEY, volumeSize('db', { target: SELECTOR }, {}, status));
    return (await new RolloutRouter({}, undefined, indexes).keysFor(changeOf({ kind: 'Pod' }, ofOther()))).length > 0;
  };
  t.true(await isConcerned(['data-web-0'], 1));
  t.false(await isConcerned(['data-db-0'], 1));
  t.true(await isConcerned(['data-db-0'], 21));
});

const OTHERS = { claims: ['logs'], spec: { requestedBy: { volumeSize: 'other' } } };

for (const [title, reason, fields, deleted, names] of [
  ['a running operation concerns only its owner', 'AnotherTurn', OTHERS, false, ['other']],
  ['its end concerns those that wait for one', 'AnotherTurn', { ...OTHERS, phase: 'Succeeded' }, false, ['db']],
  ['and not the rest', 'WindowClosed', { ...OTHERS, phase: 'Succeeded' }, false, []],
  ['its end concerns the VolumeSize of its claim', 'Starting', { phase: 'Succeeded' }, false, ['db']],
  ['deleting a failed one concerns those that it blocked', 'GrowthFailed', { phase: 'Failed' }, true, ['db']],
  ['pruning the history concerns nobody', 'Grown', { phase: 'Succeeded' }, true, []],
] as const) {
  test(title, async (t) => {
    const keys = await routerFor(SET, reason).keysFor(changeOf(OPERATIONS, operation(fields), deleted));
    t.deepEqual(
      keys.map(({ name }) => name),
      names,
    );
  });
}

test('a VolumeSize is read again for a new spec, a size from usage or its deletion, and not for its own status', async (t) => {
  const router = routerFor(SET);
  const count = async (generation, status, deleted?) =>
    (await router.keysFor(changeOf(VOLUME_SIZES, volumeSize('db', {}, { generation }, status), deleted))).length;
  const auto = { size: '3Gi' };
  t.deepEqual(
    [
      await count(1),
      await count(1, { progress: '1/3' }),
      await count(2),
      await count(2, { auto }),
      await count(2, { auto }, true),
    ],
    [1, 0, 1, 1, 1],
  );
});

test('a claim with a turn is a key, though no VolumeSize has it', async (t) => {
  const object = claim({ name: 'logs', metadata: { annotations: { 'csi-expander.dev/turn': '{}' } } });
  t.like(await routerFor(SET).keysFor(changeOf({ kind: 'PersistentVolumeClaim' }, object)), [{ name: 'logs' }]);
});

test('a sweep finds the VolumeSize that has gone and left an operation', async (t) => {
  const sweep = (fields) => routerFor(SET, 'Grown', { operations: [operation(fields)] }).sweep();
  t.deepEqual([await sweep({}), await sweep({ phase: 'Failed' })], [[{ ...KEY, urgent: true }], []]);
});

function snapshotWith(each) {
  const read = rollout({ each: [{ claim: GROWN }] });
  return rollout({ each, status: statusOf(read.volumeSize, { kind: 'Done' }, read) }).snapshot;
}

function closed() {
  const read = rollout({ spec: CLOSED });
  return statusOf(read.volumeSize, actionFor(read), read);
}

/** `forwardTo` repeats it until it is answered. */
const DUE = { due: true, next: 'Done' };
const SOON = { due: true, next: { requeueAt: NOW + 5000 } };

for (const [title, reason, world, expected] of [
  ['again and again during a restart', 'Detaching', { operations: [operation()] }, SOON],
  ['until the spec has been seen', 'Grown', { observedGeneration: 0 }, DUE],
  ['until a restart has begun', 'Marking', {}, DUE],
  ['for a resize', 'PeerDown', { spec: { approval: {} } }, DUE],
  ['when its window opens', 'WindowClosed', { status: closed() }, { due: true, next: { requeueAt: NOW + 3600_000 } }],
  ['once while the kubelet is awaited', 'FileSystemPending', {}, DUE],
  ['once after a failure', 'GrowthFailed', {}, DUE],
  ['never while it is settled', 'Grown', { snapshot: snapshotWith([{ claim: GROWN }]) }, { due: false, next: 'Done' }],
  ['for a new replica', 'Grown', { snapshot: snapshotWith([{ claim: GROWN }, {}]) }, DUE],
] as const) {
  test(`the source sends a key ${title}`, async (t) => {
    t.deepEqual(await routerFor(SET, reason, world).schedule(KEY, { askedAt: NOW }), expected);
  });
}

test('only a status at rest for the present spec answers an event', (t) => {
  const isReceipt = (reason, world = {}) => routerFor(SET, reason, world).receiptOf(KEY) !== undefined;
  t.deepEqual(
    [
      isReceipt('WindowClosed'),
      isReceipt('Grown'),
      isReceipt('Marking'),
      isReceipt('Grown', { observedGeneration: 0 }),
    ],
    [true, true, false, false],
  );
});
