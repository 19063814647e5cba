// Pods and their owners: who is up, who is whose peer, and who goes first.
import type { V1LabelSelector } from '@kubernetes/client-node';
import { controllerOf, ordinalOf } from '../stateful-set.ts';
import { findCondition } from '../../kube/conditions.ts';
import type { Deployment, Pod, StatefulSet } from '../../kube/objects.ts';
import { matchesSelector } from '../../kube/selector.ts';
import { MINUTE, SECOND } from '../../util/duration.ts';
import type { Rollout, Replica } from './rollout.ts';
import type { Snapshot } from './snapshot.ts';

/** Another replica, which may have no pod. */
export interface Peer {
  /** Such as "pod db-0". */
  title: string;
  pod?: Pod;
  set?: StatefulSet;
  ordinal?: number;
}

/** A container that keeps crashing is ready for a moment each time, unless it has a probe. */
const STEADY_AFTER_RESTART = 30 * SECOND;

const LONGEST_START = 5 * MINUTE;

const LEADER_LABELS = [
  ['role', 'primary'],
  ['role', 'master'],
  ['spilo-role', 'master'],
  ['cnpg.io/instanceRole', 'primary'],
  ['postgres-operator.crunchydata.com/role', 'master'],
  ['redis-role', 'master'],
  ['vault-active', 'true'],
] as const;

const REVISION_LABEL = 'controller-revision-hash';
const BY_NUMBER = new Intl.Collator('en', { numeric: true });

/** One at a time, since a tenant may ask for two billion. */
export function* ordinalsOf({ spec }: StatefulSet): Generator<number> {
  const start = spec?.ordinals?.start ?? 0;
  for (let index = 0; index < (spec?.replicas ?? 1); index++) yield start + index;
}

export function isTerminating({ metadata }: Pod): boolean {
  return metadata.deletionTimestamp !== undefined;
}

export function isReady(pod: Pod): boolean {
  return !isTerminating(pod) && findCondition(pod.status?.conditions, 'Ready')?.status === 'True';
}

/** From when the pod has been ready for long enough to be relied on; Infinity if it is not ready. */
export function upFrom({ pod, set }: Pick<Peer, 'pod' | 'set'>, settle = 0): number {
  if (!pod || !isReady(pod)) return Infinity;
  const restarted = pod.status?.containerStatuses?.some(({ restartCount }) => restartCount > 0);
  const needed = Math.max(settle, (set?.spec?.minReadySeconds ?? 0) * SECOND, restarted ? STEADY_AFTER_RESTART : 0);
  const since = readySince(pod);
  // The time was rounded down to a second.
  return needed > 0 && since ? since + SECOND + needed : 0;
}

export function readySince({ status }: Pod): number {
  return Date.parse(findCondition(status?.conditions, 'Ready')?.lastTransitionTime ?? '');
}

export function isUp({ pods: [pod], set }: Pick<Replica, 'pods' | 'set'>, now: number): boolean {
  return upFrom({ pod, set }) <= now;
}

/** It is new and not ready yet, and no container of it has had to restart. */
export function isStarting(pod: Pod, now: number): boolean {
  const { initContainerStatuses = [], containerStatuses = [] } = pod.status ?? {};
  const hasCrashed = [...initContainerStatuses, ...containerStatuses].some(({ restartCount }) => restartCount > 0);
  return !isReady(pod) && !hasCrashed && now < Date.parse(pod.metadata.creationTimestamp) + LONGEST_START;
}

export function isLeader({ metadata: { labels = {} } }: Pod, last: V1LabelSelector | undefined): boolean {
  return last ? matchesSelector(last, labels) : LEADER_LABELS.some(([key, value]) => labels[key] === value);
}

/** The only labels of a pod that the rules read. */
export const POD_LABELS = [REVISION_LABEL, 'pod-template-hash', ...LEADER_LABELS.map(([key]) => key)];

/** Replicas that are down go first, lowest first, as a StatefulSet brings them back. The rest go as in an update. */
export function inRestartOrder(replicas: Replica[], { last, now }: Pick<Rollout, 'last' | 'now'>): Replica[] {
  const ascending = replicas.toSorted((a, b) => BY_NUMBER.compare(a.claim.metadata.name, b.claim.metadata.name));
  const [down, unsteady, followers, leaders]: [Replica[], Replica[], Replica[], Replica[]] = [[], [], [], []];
  for (const replica of ascending) {
    const [pod] = replica.pods;
    if (!pod || !isReady(pod)) down.push(replica);
    else if (isLeader(pod, last)) leaders.unshift(replica);
    else if (isUp(replica, now)) followers.unshift(replica);
    else unsteady.push(replica);
  }
  return [...down, ...unsteady, ...followers, ...leaders];
}

/** The other replicas of the pod's owner; with a selector, those of every claim. A StatefulSet's need not exist. */
export function peersOf(replica: Replica, { volumeSize, snapshot, replicas, unbound }: Rollout): Peer[] {
  const { selector } = volumeSize.spec.target;
  const members = selector ? replicas : [replica];
  const peers = new Map<string, Peer>();
  const add = (name: string, rest?: Partial<Peer>): void => {
    if (!peers.has(name)) peers.set(name, { title: `pod ${name}`, pod: snapshot.pod(name), ...rest });
  };

  for (const set of new Set(members.flatMap((member) => member.set ?? []))) {
    for (const ordinal of ordinalsOf(set)) {
      const name = `${set.metadata.name}-${ordinal}`;
      add(name, { set, ordinal });
      // One that is missing is enough to stop an eviction.
      if (!snapshot.pod(name)) break;
    }
  }
  const loose = members.filter(({ set }) => !set);
  const owners = new Set(loose.flatMap((member) => member.pods.flatMap((pod) => controllerOf(pod)?.uid ?? [])));
  for (const pod of owners.size > 0 ? snapshot.objects.pods : [])
    if (owners.has(controllerOf(pod)?.uid ?? '')) add(pod.metadata.name);
  for (const { claim, pods: own, expectsPod } of loose) {
    for (const pod of own) add(pod.metadata.name);
    // An operator that owns a claim is taken to want a pod on it.
    const title = `the pod of claim ${claim.metadata.name}`;
    if (own.length === 0 && (expectsPod || controllerOf(claim))) add(title, { title });
  }
  // An instance that is being rebuilt has no volume yet.
  for (const claim of selector ? unbound : []) {
    const title = `the pod of claim ${claim}`;
    add(title, { title, pod: snapshot.podsOf(claim)[0] });
  }
  peers.delete(replica.pods[0]?.metadata.name ?? '');
  return [...peers.values()];
}

/** A few words on why a pod is not up. */
export function describeTrouble(pod: Pod | undefined): string {
  if (!pod) return 'does not exist';
  if (isTerminating(pod)) return 'is terminating';
  if (isReady(pod)) return 'has only just become ready';
  if (!pod.spec?.nodeName) return pod.spec?.schedulingGates?.length ? 'is gated' : 'is not scheduled';
  const { initContainerStatuses = [], containerStatuses = [] } = pod.status ?? {};
  const waiting = [...initContainerStatuses, ...containerStatuses].find(({ state }) => state?.waiting)?.state?.waiting;
  return waiting?.reason ? `is not ready (${waiting.reason})` : 'is not ready';
}

/** The workload, as kubectl names it, if its controller has yet to replace a pod. No disruption budget stops that. */
export function updatingWorkload({ set, deployment }: Replica, snapshot: Snapshot): string | undefined {
  const isUnseen = ({ metadata, status }: StatefulSet | Deployment): boolean =>
    (status?.observedGeneration ?? 0) < (metadata.generation ?? 0);
  if (set) {
    const rolls = set.spec?.updateStrategy?.type !== 'OnDelete';
    const isDue = (pod: Pod): boolean =>
      controllerOf(pod)?.uid === set.metadata.uid && !isPartitioned(pod, set) && changesRevision(pod, set);
    return isUnseen(set) || (rolls && snapshot.objects.pods.some(isDue))
      ? `statefulset/${set.metadata.name}`
      : undefined;
  }
  if (!deployment) return undefined;
  const { replicas = 0, updatedReplicas = 0 } = deployment.status ?? {};
  const isDue = !deployment.spec?.paused && updatedReplicas < replicas;
  return isUnseen(deployment) || isDue ? `deployment/${deployment.metadata.name}` : undefined;
}

export function isRollingUpdate({ spec, status }: StatefulSet): boolean {
  const { type, rollingUpdate } = spec?.updateStrategy ?? {};
  return type !== 'OnDelete' && !rollingUpdate?.partition && status?.currentRevision !== status?.updateRevision;
}

/** Whether the set would make the pod again from another template than the one it has. */
export function changesRevision(pod: Pod, set: StatefulSet): boolean {
  const { currentRevision, updateRevision, observedGeneration = 0 } = set.status ?? {};
  if (observedGeneration < (set.metadata.generation ?? 0)) return true;
  const next = isPartitioned(pod, set) ? currentRevision : updateRevision;
  return next !== undefined && next !== pod.metadata.labels?.[REVISION_LABEL];
}

function isPartitioned({ metadata }: Pod, { spec }: StatefulSet): boolean {
  return (
    ordinalOf(metadata.name) - (spec?.ordinals?.start ?? 0) < (spec?.updateStrategy?.rollingUpdate?.partition ?? 0)
  );
}
