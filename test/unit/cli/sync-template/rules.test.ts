import test from 'ava';
import { templateSizesOf } from '../../../../lib/cli/sync-template/lag.ts';
import {
  isMadeParallel,
  replacementOf,
  restoredManagers,
  whyNotChangePolicy,
  whyNotSyncNow,
  withPolicy,
} from '../../../../lib/cli/sync-template/rules.ts';
import { replicasOf, statefulSet, WISH } from '../../../support/sets.ts';

const ON_DELETE = { updateStrategy: { type: 'OnDelete' } };

for (const [title, set, why] of [
  ['at rest', {}, /^$/],
  ['a change that its controller has yet to see', { metadata: { generation: 2 } }, /rolling update/],
  ['two revisions', { status: { updateRevision: 'b' } }, /rolling update/],
  ['a rollback in the middle of an update', { status: { updatedReplicas: 1 } }, /rolling update/],
  ['OnDelete, with every pod replaced', { spec: ON_DELETE, status: { updateRevision: 'b' } }, /^$/],
  ['a finalizer', { metadata: { finalizers: ['example.com/backup'] } }, /finalizers \(example.com\/backup\)/],
  ['being deleted', { metadata: { deletionTimestamp: 'now' } }, /being deleted/],
] as const) {
  test(`whether to sync: ${title}`, (t) => t.regex(whyNotSyncNow(statefulSet(set)) ?? '', why));
}

const PARTITIONED = { updateStrategy: { rollingUpdate: { partition: 1 } } };

for (const [title, set, why] of [
  ['an update that is stuck', { status: { updateRevision: 'b' } }, /^$/],
  ['a partition at rest', { spec: PARTITIONED }, /^$/],
  ['a partition that keeps a revision', { spec: PARTITIONED, status: { updateRevision: 'b' } }, /rolling update/],
  ['a scale-down', { status: { replicas: 3 } }, /scaling down/],
  ['being deleted', { metadata: { deletionTimestamp: 'now' } }, /being deleted/],
] as const) {
  test(`whether to change the policy: ${title}`, (t) => t.regex(whyNotChangePolicy(statefulSet(set)) ?? '', why));
}

test('a set that is made Parallel says so, and comes back as it was', (t) => {
  const spec = { podManagementPolicy: 'OrderedReady', persistentVolumeClaimRetentionPolicy: { whenDeleted: 'Delete' } };
  const set = statefulSet({ wishes: { data: '2Gi' }, spec });
  const parallel = withPolicy(set, 'Parallel');
  const back = withPolicy(parallel, 'OrderedReady');
  t.is(parallel.spec.persistentVolumeClaimRetentionPolicy.whenDeleted, 'Retain');
  t.deepEqual([set, parallel, back].map(isMadeParallel), [false, true, false]);
  t.deepEqual([back.spec, back.metadata.annotations], [set.spec, set.metadata.annotations]);
});

for (const [title, wishes, claims, size, wish] of [
  ['a wish that has been met goes', { data: '2Gi' }, ['2Gi', '2Gi'], '2Gi', undefined],
  ['one that a replica has yet to meet stays', { data: '2Gi' }, ['2Gi', '2Gi', '1Gi'], '2Gi', '{"data":"2Gi"}'],
  ['so does one that a claim exceeds', { data: '2Gi' }, ['2Gi', '3Gi'], '2Gi', '{"data":"2Gi"}'],
  ['one that every replica exceeds goes', { data: '4Gi' }, ['6Gi', '6Gi'], '6Gi', undefined],
  ['one that lowers the template stays', { data: '1Mi' }, ['1Gi', '1Gi'], '1Mi', '{"data":"1Mi"}'],
  ['without a wish, the largest request counts', undefined, ['2Gi', '3Gi'], '3Gi', undefined],
] as const) {
  test(`the replacement: ${title}`, (t) => {
    const ownerReferences = [{ kind: 'ConfigMap', name: 'app', uid: 'app' }];
    const set = statefulSet({ wishes, metadata: { ownerReferences } });
    const replacement = replacementOf(set, templateSizesOf(set, replicasOf(...claims)));
    const [{ stored, wanted }] = templateSizesOf(replacement, replicasOf(...claims));
    t.is(replacement.spec.volumeClaimTemplates[0].spec.resources.requests.storage, size);
    t.is(stored, wanted, 'a second run has nothing to do');
    t.deepEqual(
      [replacement.metadata.annotations[WISH], replacement.metadata.ownerReferences],
      [wish, ownerReferences],
    );
  });
}

test('a wish stays for a claim that has no volume yet', (t) => {
  const set = statefulSet({ wishes: { data: '2Gi' } });
  const [grown, pending] = replicasOf('2Gi', '1Gi');
  const sizes = templateSizesOf(set, [grown, { ...pending, status: { phase: 'Pending' } }]);
  t.is(replacementOf(set, sizes).metadata.annotations[WISH], '{"data":"2Gi"}');
});

test('field managers are put back in place of ours, and one that has written since keeps its entry', (t) => {
  const entry = (manager: string, time = 'old') => ({ manager, operation: 'Apply', time });
  const saved = [entry('helm'), entry('flux')];
  t.deepEqual(restoredManagers(saved, [entry('csi-expander'), entry('flux', 'new')]), [
    entry('helm'),
    entry('flux', 'new'),
  ]);
  t.is(restoredManagers(saved, [entry('flux', 'new')]), undefined);
  t.deepEqual(restoredManagers([], [entry('csi-expander')]), [{}]);
});
