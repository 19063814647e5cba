// What a pod is really doing, and the status from which the product has to tell that.
import { timestamp } from '../../../../lib/util/duration.ts';

/** A `Starting` pod has never been ready, and a `Restoring` one runs its init container. */
export type Doing = 'Pending' | 'Restoring' | 'Starting' | 'Ready' | 'Unready' | 'Crashed';

export interface Life {
  doing: Doing;
  since: number;
  /** Since when it has not been ready. Its init container's time does not count. */
  unreadySince: number;
  initializedAt?: number;
  startedAt?: number;
  crashes: number;
}

const volumeMounts = [{ name: 'data', mountPath: '/data' }];

export const containersFor = (image: string) => ({
  initContainers: [{ name: 'restore', image: 'restore', volumeMounts }],
  containers: [{ name: 'db', image, readinessProbe: {}, volumeMounts }],
});

export function lifeAfter(life: Life, doing: Doing, now: number): Life {
  const wasRunning = ['Starting', 'Ready', 'Unready'].includes(life.doing);
  return {
    doing,
    since: now,
    unreadySince: ['Pending', 'Restoring', 'Ready'].includes(life.doing) ? now : life.unreadySince,
    initializedAt: life.initializedAt ?? (doing === 'Restoring' ? undefined : now),
    startedAt: wasRunning ? life.startedAt : now,
    crashes: life.crashes + Number(doing === 'Crashed'),
  };
}

export function statusOf({ doing, since, unreadySince, initializedAt, startedAt = since, crashes }: Life) {
  const condition = (type: string, isTrue: boolean, at: number) => ({
    type,
    status: isTrue ? 'True' : 'False',
    lastTransitionTime: timestamp(at),
  });
  const [ready, isRestoring] = [doing === 'Ready', doing === 'Restoring'];
  const running = { running: { startedAt: timestamp(startedAt) } };
  const reason = { Restoring: 'PodInitializing', Crashed: 'CrashLoopBackOff' }[doing];
  const restored = { terminated: { exitCode: 0, finishedAt: timestamp(initializedAt ?? since) } };
  return {
    phase: isRestoring ? 'Pending' : 'Running',
    conditions: [
      condition('Ready', ready, ready ? since : unreadySince),
      condition('Initialized', !isRestoring, initializedAt ?? since),
    ],
    initContainerStatuses: [{ name: 'restore', restartCount: 0, state: isRestoring ? running : restored }],
    containerStatuses: [
      { name: 'db', ready, restartCount: crashes, state: reason ? { waiting: { reason } } : running },
    ],
  };
}
