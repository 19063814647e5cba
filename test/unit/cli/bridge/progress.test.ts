import test from 'ava';
import { pendingPlugin, pendingRollout, stuckPods } from '../../../../lib/cli/bridge/progress.ts';

const DONE = { observedGeneration: 2, replicas: 1, updatedReplicas: 1, readyReplicas: 1, updateRevision: 'new' };
const workload = (status = {}, spec = {}, kind = 'StatefulSet') => ({
  kind,
  metadata: { name: 'disks', namespace: 'kube-system', generation: 2 },
  spec,
  status: { ...DONE, ...status },
});
const pod = (container, status = {}, revision = 'old') => ({
  metadata: { name: 'disks-0', uid: 'a', labels: { 'controller-revision-hash': revision } },
  spec: { containers: [{ name: container }] },
  status,
});
const BRIDGE = 'csi-expander-bridge';
const notUpdated = { updatedReplicas: 0 };

const ROLLOUTS = {
  done: [workload(), [pod(BRIDGE)], undefined],
  'no replicas': [workload({ replicas: 0, updatedReplicas: 0, readyReplicas: 0 }, { replicas: 0 }), [], undefined],
  'a status from before the change': [workload({ observedGeneration: 1 }), [], /controller to see the change/],
  'an old pod that is still counted': [workload({ replicas: 2 }), [], /new pods to be ready$/],
  'an old pod that is terminating': [workload(), [pod('csi-resizer')], /pod disks-0 to stop/],
  'an old pod that was evicted': [workload(), [pod('csi-resizer', { phase: 'Failed' })], undefined],
  paused: [workload(notUpdated, { paused: true }), [], /kubectl rollout resume deployment disks -n kube-system/],
  OnDelete: [workload(notUpdated, { updateStrategy: { type: 'OnDelete' } }), [], /you to delete/],
  'a partition': [workload(notUpdated, { updateStrategy: { rollingUpdate: { partition: 1 } } }), [], /partition/],
  'an image that cannot be pulled': [
    workload({ readyReplicas: 0 }),
    [pod(BRIDGE, { containerStatuses: [{ name: BRIDGE, state: { waiting: { reason: 'ErrImagePull' } } }] })],
    /csi-expander-bridge of pod disks-0 is in ErrImagePull/,
  ],
  'a host port that the old pod has': [
    workload({ replicas: 2 }),
    [pod(BRIDGE, { conditions: [{ type: 'PodScheduled', status: 'False', message: 'No free ports.' }] })],
    /cannot be scheduled: No free ports. Delete an old pod/,
  ],
};
for (const [title, [object, pods, expected]] of Object.entries(ROLLOUTS)) {
  test(`rollout: ${title}`, (t) => {
    const pending = pendingRollout(object, pods, 'csi-resizer');
    if (expected) t.regex(pending, expected);
    else t.is(pending, undefined);
  });
}

test('a plugin counts as ready once it has seen a present pod, and no other resizer', (t) => {
  const pending = (ready, podUID = 'a', other = 'False', now = 0) => {
    const conditions = [
      { type: 'Ready', status: 'True', observedGeneration: 2, ...ready },
      { type: 'OtherResizer', status: other },
    ];
    const status = { conditions, staleTime: new Date(1000).toISOString(), instances: [{ podUID, phase: 'Healthy' }] };
    return pendingPlugin({ metadata: { generation: 2 }, spec: { pods: {} }, status }, [pod(BRIDGE)], now);
  };
  t.is(pending({}), undefined);
  t.regex(pending({ observedGeneration: 1 }), /first probe of the bridge/);
  t.regex(pending({ status: 'False', message: 'no socket' }), /no socket/);
  t.regex(pending({}, 'gone'), /first probe of the new pods/);
  t.regex(pending({}, 'a', 'False', 1000), /its health is unknown/);
  t.regex(pending({}, 'a', 'True'), /Lease/);
});

test("only a StatefulSet's old pod that has a bridge and is not ready counts as stuck", (t) => {
  const ready = { conditions: [{ type: 'Ready', status: 'True' }] };
  const stuck = pod(BRIDGE);
  t.deepEqual(stuckPods(workload(), [stuck, pod(BRIDGE, ready), pod(BRIDGE, {}, 'new'), pod('csi-resizer')]), [stuck]);
  t.deepEqual(stuckPods(workload({ observedGeneration: 1 }), [stuck]), []);
  t.deepEqual(stuckPods(workload({}, { updateStrategy: { type: 'OnDelete' } }), [stuck]), []);
  t.deepEqual(stuckPods(workload({}, {}, 'Deployment'), [stuck]), []);
});
