// Pods and their workloads: who is up, who asks to stay, and whether an update is under way.
import type { V1Container } from '@kubernetes/client-node';
import { findCondition } from '../../kube/conditions.ts';
import type { Deployment, Pod, StatefulSet } from '../../kube/objects.ts';
import { SECOND } from '../../util/duration.ts';
import { containersOnClaims, hasRestarted, isReady, isTerminating } from '../pod-state.ts';
import { controllerOf, ordinalOf } from '../stateful-set.ts';
import type { Member } from './application.ts';
import type { Replica } from './rollout.ts';

/** Another replica, which may have no pod. */
export interface Peer {
  /** Such as "pod db-0". */
  title: string;
  pod?: Pod;
  set?: StatefulSet;
  ordinal?: number;
}

/** Without a probe, a pod is ready as soon as it runs. One that keeps crashing is so for a moment each time. */
const STEADY_AFTER = 30 * SECOND;

const REVISION_LABEL = 'controller-revision-hash';
const VAULT_LABELS = ['vault-sealed', 'openbao-sealed'];
const DO_NOT_DISRUPT = 'karpenter.sh/do-not-disrupt';
export const SAFE_TO_EVICT = 'cluster-autoscaler.kubernetes.io/safe-to-evict';

/** All that these rules read of a pod's labels, annotations and variables. */
export const POD_LABELS = [REVISION_LABEL, 'pod-template-hash', ...VAULT_LABELS];
export const POD_ANNOTATIONS = [DO_NOT_DISRUPT, SAFE_TO_EVICT];
export const AUTO_UNSEAL_VARIABLE = /^(VAULT|BAO)_(SEAL_TYPE|TRANSIT_SEAL_|AWSKMS_|GCPCKMS_|AZUREKEYVAULT_|OCIKMS_)/;

/** One at a time, since a tenant may ask for two billion. */
export function* ordinalsOf({ spec }: StatefulSet): Generator<number> {
  const start = spec?.ordinals?.start ?? 0;
  for (let index = 0; index < (spec?.replicas ?? 1); index++) yield start + index;
}

/** From when the pod has been ready for long enough to be relied on; Infinity if it is not ready. */
export function upFrom({ pod, set }: Pick<Peer, 'pod' | 'set'>, settle = 0): number {
  if (!pod || !isReady(pod)) return Infinity;
  const needed = Math.max(settle, (set?.spec?.minReadySeconds ?? 0) * SECOND, hasRestarted(pod) ? STEADY_AFTER : 0);
  const since = readySince(pod);
  // The time was rounded down to a second.
  return needed > 0 && since ? since + SECOND + needed : 0;
}

/** From when another replica may stop because this one is up. */
export function servesFrom(peer: Peer): number {
  const { readinessGates = [], containers = [], volumes } = peer.pod?.spec ?? {};
  const servers = containersOnClaims({ spec: { containers, volumes } });
  const isProbed = readinessGates.length > 0 || servers.some(({ readinessProbe }) => readinessProbe);
  return upFrom(peer, isProbed ? 0 : STEADY_AFTER);
}

export function readySince({ status }: Pod): number {
  return Date.parse(findCondition(status?.conditions, 'Ready')?.lastTransitionTime ?? '');
}

export function isUp({ pods: [pod], set }: Pick<Replica, 'pods' | 'set'>, now: number): boolean {
  return upFrom({ pod, set }) <= now;
}

export function asksToStay({ metadata }: Pod): boolean {
  return (metadata.annotations?.[DO_NOT_DISRUPT] ?? 'false') !== 'false';
}

/** A Vault starts sealed. If only its configuration file says that it unseals itself, its owner has to tell us. */
export function needsUnsealing(pod: Pod, set: StatefulSet | undefined): boolean {
  const { labels = {} } = pod.metadata;
  const runs = (...programs: string[]): boolean =>
    pod.spec?.containers.some((each) => programs.includes(repositoryOf(each).replace(/.*\//, ''))) ?? false;
  if (!VAULT_LABELS.some((key) => key in labels) && !runs('vault', 'vault-enterprise', 'openbao')) return false;
  const variables = pod.spec?.containers.flatMap(({ env = [] }) => env) ?? [];
  const isDeclaredSafe = [pod, set].some((each) => each?.metadata.annotations?.[SAFE_TO_EVICT] === 'true');
  return !isDeclaredSafe && !runs('bank-vaults') && !variables.some(({ name }) => AUTO_UNSEAL_VARIABLE.test(name));
}

/** The image without its tag and digest. */
export function repositoryOf({ image = '' }: Pick<V1Container, 'image'>): string {
  return image.replace(/(:[^:/@]*)?(@.*)?$/, '');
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

/** Whether its controller has yet to replace a pod. No disruption budget stops that. */
export function isUpdating({ set, deployment, pods }: Member): boolean {
  const isUnseen = ({ metadata, status }: StatefulSet | Deployment): boolean =>
    (status?.observedGeneration ?? 0) < (metadata.generation ?? 0);
  if (set) {
    const isDue = (pod: Pod): boolean =>
      controllerOf(pod)?.uid === set.metadata.uid && !isPartitioned(pod, set) && changesRevision(pod, set);
    return isUnseen(set) || (rollsByItself(set) && pods.some(isDue));
  }
  if (!deployment) return false;
  const { replicas = 0, updatedReplicas = 0 } = deployment.status ?? {};
  return isUnseen(deployment) || (!deployment.spec?.paused && updatedReplicas < replicas);
}

export function rollsByItself({ spec }: StatefulSet): boolean {
  return spec?.updateStrategy?.type !== 'OnDelete';
}

/** The pods that a StatefulSet has beyond its present scale. */
export function surplusPodsOf({ set, pods }: Member): Pod[] {
  const { replicas = 1, ordinals } = set?.spec ?? {};
  const indexOf = ({ metadata }: Pod): number => ordinalOf(metadata.name) - (ordinals?.start ?? 0);
  return set ? pods.filter((pod) => indexOf(pod) < 0 || indexOf(pod) >= replicas) : [];
}

/** Whether the set's template has an image that the pod does not run. */
export function changesImage({ spec }: Pod, set: StatefulSet): boolean {
  const imagesOf = (each: Pod['spec']): unknown[] =>
    [...(each?.initContainers ?? []), ...(each?.containers ?? [])].map(({ image }) => image);
  return imagesOf(set.spec?.template.spec).some((image) => !imagesOf(spec).includes(image));
}

/** Whether the set would make the pod again from another template than the one it has. */
export function changesRevision(pod: Pod, set: StatefulSet): boolean {
  const { currentRevision, updateRevision, observedGeneration = 0 } = set.status ?? {};
  if (observedGeneration < (set.metadata.generation ?? 0)) return true;
  const next = isPartitioned(pod, set) ? currentRevision : updateRevision;
  return next !== undefined && next !== pod.metadata.labels?.[REVISION_LABEL];
}

export function isPartitioned({ metadata }: Pod, { spec }: StatefulSet): boolean {
  return (
    ordinalOf(metadata.name) - (spec?.ordinals?.start ?? 0) < (spec?.updateStrategy?.rollingUpdate?.partition ?? 0)
  );
}
