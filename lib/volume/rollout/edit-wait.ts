// Growth cannot be undone, so an edit waits until the upgrade that it came with has had its chance to be rolled back.
import type { Reason } from '../../api/reason.ts';
import { because } from '../../api/rollout-reasons.ts';
import { findCondition } from '../../kube/conditions.ts';
import { MINUTE, SECOND, timestamp } from '../../util/duration.ts';
import { podStateOf } from '../pod-state.ts';
import { sizesOf } from '../progress.ts';
import { workloadsBeside, type Member } from './application.ts';
import type { Replica, Rollout } from './rollout.ts';

/** The rest of an apply arrives in this time. */
const FIRST_WAIT = 15 * SECOND;
/** Three times the timeout of Helm and Flux. An update that never ends must not keep a disk from growing. */
const LONGEST_WAIT = 15 * MINUTE;

export function mayWaitForUpgrade({ edit, claim, size }: Replica, now: number): boolean {
  return edit !== undefined && now < edit.time + LONGEST_WAIT && size > sizesOf(claim).request;
}

export function whyEditWaits(replica: Replica, rollout: Rollout): Reason | undefined {
  const [{ edit, pods }, { application, snapshot, deployments = [], now }] = [replica, rollout];
  if (!edit || !mayWaitForUpgrade(replica, now)) return undefined;
  if (edit.wasCrashing && pods.some((pod) => podStateOf(pod, now) === 'Crashed')) return undefined;
  // Nothing tells us of a change to a Deployment, or of a pod that has crashed again.
  const soon = now + Math.max((now - edit.time) / 8, 2 * SECOND);
  const begins = edit.time + FIRST_WAIT;
  if (now < begins) return because('EditPending', { until: timestamp(begins) }, begins);

  const workload = workloadsBeside(application, snapshot, deployments).find(hasYetToSucceed)?.title;
  const ends = edit.time + LONGEST_WAIT;
  const about = workload && { workload, namespace: snapshot.namespace, until: timestamp(ends) };
  return about ? because('UpdateInProgress', about, Math.min(soon, ends)) : undefined;
}

/** An update that only a person moves on, by deleting pods or by lowering a partition, counts as finished. */
function hasYetToSucceed({ set, deployment }: Member): boolean {
  const { metadata, status } = set ?? deployment ?? {};
  if ((status?.observedGeneration ?? Infinity) < (metadata?.generation ?? 0)) return true;
  if (set) {
    const { type, rollingUpdate } = set.spec?.updateStrategy ?? {};
    // The controller moves currentRevision on once every pod is new and ready.
    return (
      type !== 'OnDelete' && !rollingUpdate?.partition && set.status?.currentRevision !== set.status?.updateRevision
    );
  }
  const { reason = 'NewReplicaSetAvailable' } = findCondition(deployment?.status?.conditions, 'Progressing') ?? {};
  return !deployment?.spec?.paused && reason !== 'NewReplicaSetAvailable';
}
