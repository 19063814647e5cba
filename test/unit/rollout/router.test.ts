import test from 'ava';
import { CLAIMS } from '../../../lib/kube/objects.ts';
import { RolloutRouter, volumeSizeIndex } from '../../../lib/volumesize/router.ts';
import { turnAnnotations } from '../../../lib/volume/rollout/writes.ts';
import { Index } from '../../../lib/runtime/name-index.ts';
import { claim, NOW, pod } from '../../support/replicas.ts';

const KEY = { namespace: 'shop', name: 'db' };
const TURN = { owner: 'volumesize/db', size: 2n, phase: 'Evicting', since: NOW, podUID: 'db-0' };
const SET = { kind: 'StatefulSet', name: 'db' };
const SELECTOR = { kind: 'PersistentVolumeClaim', selector: { matchLabels: { app: 'db' } } };

/** Its cluster lists no VolumeSize, and any other request would fail. */
function routerFor(target, reason = 'Grown', { restarts, annotations } = {}) {
  const index = volumeSizeIndex();
  const conditions = [{ type: 'Ready', status: reason === 'Grown' ? 'True' : 'False', reason }];
  index.update(KEY, { metadata: KEY, spec: { target, restarts }, status: { conditions } });
  const claims = new Index(CLAIMS, (each) => each);
  for (const name of ['data-db-0', 'data-web-0'])
    claims.update({ ...KEY, name }, { metadata: { ...KEY, name, annotations }, spec: { volumeName: `pv-${name}` } });
  return new RolloutRouter({ clock: { now: () => NOW }, each: () => [] }, { volumeSizes: index, claims });
}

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
  ['a pod that may be a peer', SELECTOR, 'PeerDown', ofOther(), true],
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

test("the end of an attachment concerns the VolumeSize of its volume's claim, and no other", async (t) => {
  const keysFor = (persistentVolumeName, deleted) => {
    const object = { spec: { source: { persistentVolumeName } } };
    const change = { kind: 'VolumeAttachment', ref: { name: 'csi-1' }, object, deleted, watched: true };
    return routerFor(SET, 'Detaching').keysFor(change);
  };
  t.deepEqual(await keysFor('pv-data-db-0', true), [{ ...KEY, urgent: true }]);
  t.deepEqual([await keysFor('pv-data-db-0', false), await keysFor('pv-data-web-0', true)], [[], []]);
});

test('a sweep finds the VolumeSize that has gone and left a turn', async (t) => {
  const sweep = (owner) =>
    routerFor(SET, 'Grown', { annotations: turnAnnotations({ ...TURN, owner }, NOW - 1) }).sweep();
  t.deepEqual(await sweep('volumesize/db'), [KEY, KEY]);
  t.deepEqual([await sweep('resize/1234'), await sweep('volumesize/../x')], [[], []]);
});

test('the source sends a key again during a turn, and when its window opens', async (t) => {
  const window = { schedule: '0 2 * * *', duration: '1h' };
  const annotations = turnAnnotations(TURN, NOW + 30_000);
  t.deepEqual((await routerFor(SET, 'Detaching', { annotations }).schedule(KEY)).next, { requeueAt: NOW + 10_000 });
  t.is((await routerFor(SET, 'FileSystemPending').schedule(KEY)).next, 'Done');
  t.deepEqual((await routerFor(SET, 'WindowClosed', { restarts: { window } }).schedule(KEY)).next, {
    requeueAt: NOW + 7200_000,
  });
  t.is((await routerFor(SET, 'GrowthFailed').schedule(KEY)).next, 'Done');
});
