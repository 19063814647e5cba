import type { Pod } from '../../lib/kube/objects.ts';
import { MINUTE } from '../../lib/util/duration.ts';
import type { PodState } from './context.ts';

export function isReady({ metadata, status }: Pod): boolean {
  const ready = status?.conditions?.some(({ type, status: value }) => type === 'Ready' && value === 'True');
  return Boolean(ready) && !metadata.deletionTimestamp;
}

/** Undefined until the pod has started. */
export function stateOf({ status }: Pod): PodState | undefined {
  if (status?.phase === 'Succeeded' || status?.phase === 'Failed') return 'Succeeded';
  if (status?.initContainerStatuses?.some(({ state, ready }) => state?.running && !ready)) return 'Initializing';
  const container = status?.containerStatuses?.[0];
  if (status?.phase !== 'Running' || !container) return undefined;
  if (container.ready) return 'Ready';
  if (container.state?.waiting) return 'CrashLooping';
  return status.conditions?.some(({ reason }) => reason === 'LongUnready') ? 'LongUnready' : 'Unready';
}

/** The status that a kubelet reports of a pod in that state. */
export function statusFor({ spec, status }: Pod, state: PodState): Pod['status'] {
  const now = new Date(Date.now() - (state === 'LongUnready' ? 10 * MINUTE : 0)).toISOString();
  const [ready, isInitializing] = [state === 'Ready', state === 'Initializing'];
  const [before] = status?.containerStatuses ?? [];
  const running = { running: { startedAt: before?.state?.running?.startedAt ?? now } };
  const completed = { terminated: { exitCode: 0, reason: 'Completed', finishedAt: now } };
  const containerState = {
    Ready: running,
    Initializing: { waiting: { reason: 'PodInitializing' } },
    Unready: running,
    LongUnready: running,
    CrashLooping: { waiting: { reason: 'CrashLoopBackOff' } },
    Succeeded: completed,
  }[state];
  const crashed = { terminated: { exitCode: 1, reason: 'Error', startedAt: now, finishedAt: now } };
  const ours = ['ContainersReady', 'Ready'];
  return {
    phase: state === 'Succeeded' ? 'Succeeded' : isInitializing ? 'Pending' : 'Running',
    startTime: status?.startTime ?? now,
    conditions: [
      ...(status?.conditions ?? []).filter(({ type }) => !ours.includes(type)),
      ...ours.map((type) => ({ type, status: ready ? 'True' : 'False', reason: state, lastTransitionTime: now })),
    ],
    initContainerStatuses: spec?.initContainers?.map(({ name, image = '' }) => ({
      name,
      image,
      imageID: '',
      ready: !isInitializing,
      restartCount: 0,
      state: isInitializing ? running : completed,
    })),
    containerStatuses: spec?.containers.map(({ name, image = '' }) => ({
      name,
      image,
      imageID: '',
      ready,
      restartCount: (before?.restartCount ?? 0) + (state === 'CrashLooping' ? 1 : 0),
      state: containerState,
      lastState: state === 'CrashLooping' ? crashed : before?.lastState,
    })),
  };
}
