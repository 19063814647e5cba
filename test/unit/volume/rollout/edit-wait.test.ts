import test from 'ava';
import { whyEditWaits } from '../../../../lib/volume/rollout/edit-wait.ts';
import { CRASHED, NOW, rollout } from '../../../support/replicas.ts';

const ROLLING = { status: { updateRevision: 'two' } };
const OURS = { template: { metadata: { labels: { release: 'db' } }, spec: { containers: [] } } };
const web = (reason: string, { release = 'db', paused = false } = {}) => ({
  metadata: { name: 'web', generation: 2 },
  spec: { paused, template: { metadata: { labels: { release } } } },
  status: { observedGeneration: 2, conditions: [{ type: 'Progressing', reason }] },
});

for (const [title, { age = 20, wasCrashing, deployment, ...world }, expected] of [
  ['at first', { age: 14 }, 'EditPending'],
  ['after 15 seconds', { age: 15 }],
  ['during an update', { set: ROLLING }, 'UpdateInProgress'],
  ['before its controller has seen the update', { set: { status: { observedGeneration: 0 } } }, 'UpdateInProgress'],
  ['after 15 minutes of it', { age: 900, set: ROLLING }],
  ['under OnDelete', { set: { ...ROLLING, updateStrategy: { type: 'OnDelete' } } }],
  ['under a partition', { set: { ...ROLLING, updateStrategy: { rollingUpdate: { partition: 1 } } } }],
  ['while its web server fails', { set: OURS, deployment: web('ProgressDeadlineExceeded') }, 'UpdateInProgress'],
  ['once that is available', { set: OURS, deployment: web('NewReplicaSetAvailable') }],
  ['while that is paused', { set: OURS, deployment: web('DeploymentPaused', { paused: true }) }],
  ["beside another release's update", { set: OURS, deployment: web('ReplicaSetUpdated', { release: 'other' }) }],
  ['with a pod that the upgrade has broken', { set: ROLLING, 0: { pod: CRASHED } }, 'UpdateInProgress'],
  ['with a pod that was crashing before', { age: 0, wasCrashing: true, set: ROLLING, 0: { pod: CRASHED } }],
  ['with a healthy peer of that pod', { age: 0, wasCrashing: true }, 'EditPending'],
  ['once it has been raised', { age: 0, 0: { claim: { request: '2Gi' } } }],
] as const) {
  test(`an edit ${title}: ${expected ?? 'it goes on'}`, (t) => {
    const read = { ...rollout(world), deployments: deployment ? [deployment] : [] };
    const edit = { time: NOW - age * 1000, of: 'Template', wasCrashing };
    t.is(whyEditWaits({ ...read.replicas[0], edit }, read)?.reason, expected);
  });
}
