// Whether a pod serves. Unready is not down: a probe may fail for a moment, and a start or a restore takes its time.
import type { V1Container, V1ContainerStatus } from '@kubernetes/client-node';
import { findCondition } from '../kube/conditions.ts';
import type { Pod, Wire } from '../kube/objects.ts';
import { MINUTE } from '../util/duration.ts';

type ContainerStatus = Wire<V1ContainerStatus>;

export type PodState =
  | 'Ready'
  /** It has yet to finish its first start. */
  | 'Starting'
  /** Not for long enough to be given up. */
  | 'Unready'
  | 'Down'
  /** Down and crash-looping, perhaps for want of space. */
  | 'Crashed';

export const LONGEST_UNREADY = 5 * MINUTE;
/** The kubelet forgets its back-off after this long. */
const CRASHES_WITHIN = 10 * MINUTE;

export function podStateOf(pod: Pod, now: number): PodState {
  if (isReady(pod)) return 'Ready';
  const crashing = crashingContainersOf(pod).map(({ name }) => name);
  const mounting = containersOnClaims(pod).map(({ name }) => name);
  const isWriting = statusesOf(pod).some(({ name, state }) => state?.running && mounting.includes(name));
  // manifests/rollout/policy.yaml draws the same lines.
  if (crashing.length > 0 && !isWriting) return 'Crashed';
  if (isInLongStart(pod)) return 'Starting';
  if (now < downFrom(pod)) return hasRestarted(pod) || hasBeenReady(pod) ? 'Unready' : 'Starting';
  // The first is taken for the database. If only its sidecar crashes, it may still be a primary.
  const server = pod.spec?.containers.find(({ name }) => mounting.includes(name));
  return server && crashing.includes(server.name) ? 'Crashed' : 'Down';
}

export function isDown(pod: Pod, now: number): boolean {
  return ['Down', 'Crashed'].includes(podStateOf(pod, now));
}

export function isTerminating({ metadata }: Pod): boolean {
  return metadata.deletionTimestamp !== undefined;
}

export function isReady(pod: Pod): boolean {
  return !isTerminating(pod) && findCondition(pod.status?.conditions, 'Ready')?.status === 'True';
}

/** When an unready pod is given up, if nothing changes. The time of its init containers does not count. */
export function downFrom(pod: Pod): number {
  const changes = ['Ready', 'Initialized'].map((type) => changeOf(pod, type));
  const inits = pod.status?.initContainerStatuses?.filter(hasSucceeded) ?? [];
  const ends = inits.map(({ state }) => timeOf(state?.terminated?.finishedAt) || 0);
  return (Math.max(...changes, ...ends) || Date.parse(pod.metadata.creationTimestamp)) + LONGEST_UNREADY;
}

/** Those that have exited again and again, and are not running now. */
export function crashingContainersOf({ status }: Pod): ContainerStatus[] {
  const { initContainerStatuses = [], containerStatuses = [] } = status ?? {};
  return [...initContainerStatuses.filter((each) => !hasSucceeded(each)), ...containerStatuses].filter(isCrashing);
}

/** Also while it runs between two crashes. */
export function hasCrashedLately(pod: Pod, now: number): boolean {
  const isBetween = ({ restartCount, lastState }: ContainerStatus): boolean =>
    restartCount > 1 && now - timeOf(lastState?.terminated?.finishedAt) < CRASHES_WITHIN;
  return crashingContainersOf(pod).length > 0 || statusesOf(pod).some(isBetween);
}

function isCrashing({ state, lastState }: ContainerStatus): boolean {
  if (state?.waiting) return state.waiting.reason === 'CrashLoopBackOff';
  // The kubelet shows a container as terminated for part of each back-off.
  const [last, before] = [state?.terminated?.finishedAt, lastState?.terminated?.finishedAt];
  return last !== undefined && before !== undefined && timeOf(last) - timeOf(before) < CRASHES_WITHIN;
}

function hasSucceeded({ state }: ContainerStatus): boolean {
  return state?.terminated?.exitCode === 0;
}

/** Those that mount a claim, or take one as a device. Where none does, each of the pod's own counts. */
export function containersOnClaims({ spec }: Pick<Pod, 'spec'>, claimTemplates: string[] = []): Wire<V1Container>[] {
  const { initContainers = [], containers = [], volumes = [] } = spec ?? {};
  const claimed = [
    ...claimTemplates,
    ...volumes.flatMap((volume) => (volume.persistentVolumeClaim ? volume.name : [])),
  ];
  const mounting = [...initContainers, ...containers].filter(({ volumeMounts = [], volumeDevices = [] }) =>
    [...volumeMounts, ...volumeDevices].some(({ name }) => claimed.includes(name)),
  );
  return mounting.length > 0 ? mounting : containers;
}

export function hasRestarted(pod: Pod): boolean {
  return pod.status?.containerStatuses?.some(({ restartCount }) => restartCount > 0) ?? false;
}

export function hasNeverRun(pod: Pod): boolean {
  return statusesOf(pod).every(({ state, restartCount }) => state?.waiting && restartCount === 0);
}

/** An init container runs, or a startup probe is on its first run. Either may take hours, as for a restore. */
function isInLongStart({ spec, status }: Pod): boolean {
  const isSidecar = (name: string): boolean =>
    spec?.initContainers?.find((container) => container.name === name)?.restartPolicy === 'Always';
  return (
    (status?.initContainerStatuses ?? []).some(({ name, state }) => state?.running && !isSidecar(name)) ||
    (status?.containerStatuses ?? []).some(
      (each) => each.state?.running && each.started === false && each.restartCount === 0,
    )
  );
}

/** The condition has changed since its containers began to run, so it was true in between. */
function hasBeenReady(pod: Pod): boolean {
  const starts = pod.status?.containerStatuses?.map(({ state }) => timeOf(state?.running?.startedAt)) ?? [];
  return starts.some((start) => start < changeOf(pod, 'Ready'));
}

function statusesOf({ status }: Pod): ContainerStatus[] {
  return [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])];
}

function changeOf({ status }: Pod, type: string): number {
  return timeOf(findCondition(status?.conditions, type)?.lastTransitionTime) || 0;
}

function timeOf(time: string | undefined): number {
  return Date.parse(time ?? '');
}
