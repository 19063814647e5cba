// What a run finds at its start.
import { NEXT_ANNOTATION, TURN_ANNOTATION } from '../../../../lib/api/names.ts';
import { OPERATIONS } from '../../../../lib/api/volume-operation.ts';
import { ATTACHMENTS, CLAIMS, LEASES, PODS } from '../../../../lib/kube/objects.ts';
import { DAY, SECOND, timestamp } from '../../../../lib/util/duration.ts';
import { claimsNamedBy } from '../../../../lib/volume/use.ts';
import { NAMESPACE, type ModelCluster } from './cluster.ts';
import type { Stage } from './instance.ts';

/** "Stopping" and "Held" are the phase Evicting, after the eviction. */
export const TURNS = ['Marked', 'Evicting', 'Withdrawing', 'Stopping', 'Held', 'Growing', 'Starting', 'Failed'];

/** The last replica's turn, as format 2 has left it. */
export function leaveTurn({ cluster, referee }: Stage, state: string) {
  const { api, now } = cluster;
  const pod = api.get(PODS, cluster.sets[0].pods.at(-1)!);
  const { name, uid } = pod.metadata;
  const claim = `data-${name}`;
  const owner = `volumesize/${[...cluster.targets].find(([, { claims }]) => claims.includes(claim))![0]}`;
  const phase = state === 'Stopping' || state === 'Held' ? 'Evicting' : state;
  const turn = { owner, phase, size: '2Gi', since: timestamp(now), podUID: uid, wasUp: true, marks: true, failures: 0 };
  const annotate = (key: string, value: object) =>
    api.patch(CLAIMS, claim, { metadata: { annotations: { [key]: JSON.stringify(value) } } });
  const raise = () => api.patch(CLAIMS, claim, { spec: { resources: { requests: { storage: '2Gi' } } } });
  const hasReached = (other: string) => TURNS.indexOf(state) >= TURNS.indexOf(other);

  referee.inherited = uid;
  annotate(TURN_ANNOTATION, turn);
  if (state === 'Failed') {
    raise();
    return cluster.failToGrow(claim);
  }
  api.create(LEASES, {
    metadata: { namespace: NAMESPACE, name: 'csi-expander-turn-statefulset-db' },
    spec: { holderIdentity: `${owner} for claim ${claim}`, leaseDurationSeconds: 30, renewTime: timestamp(now) },
  });
  if (state !== 'Starting') annotate(NEXT_ANNOTATION, { size: '2Gi', expires: timestamp(now + 45 * SECOND) });
  if (hasReached('Stopping')) {
    referee.stopping(pod);
    cluster.stop(name);
  }
  if (hasReached('Held')) {
    api.delete(PODS, name);
    cluster.createPod(name);
  }
  if (hasReached('Growing')) {
    for (const each of claimsNamedBy(pod)) api.delete(ATTACHMENTS, each);
    raise();
  }
  if (hasReached('Starting')) cluster.grow(claim);
}

/** As many finished operations as are kept. */
export function leaveHistory({ api, now }: ModelCluster) {
  for (let age = 1; age <= 10; age++) {
    const time = timestamp(now - age * DAY);
    api.create(OPERATIONS, {
      metadata: { namespace: NAMESPACE, name: `old-${age}` },
      spec: {
        workload: 'statefulset/db',
        requestedBy: { source: 'VolumeSize', volumeSize: 'old' },
        claims: [{ name: 'data-db-0', uid: 'old', from: '1Mi', size: '1Gi' }],
        steps: ['Expand'],
      },
      status: { phase: 'Succeeded', startTime: time, completionTime: time },
    });
  }
}
