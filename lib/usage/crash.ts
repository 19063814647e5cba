// What can be told of a claim whose pod is crash-looping. Its kubelet goes on measuring the volume, but lists a pod only
// while one of its containers runs. So the figures can be had at each restart, for as long as the container lives.
import type { V1ContainerStatus } from '@kubernetes/client-node';
import type { ClaimHistory } from '../api/volume-size.ts';
import type { Pod, Wire } from '../kube/objects.ts';
import { MINUTE, parseDuration, SECOND } from '../util/duration.ts';
import { formatBytes, GIBIBYTE } from '../util/quantity.ts';
import { crashingContainersOf, isTerminating, podStateOf } from '../volume/pod-state.ts';
import { nearestSize } from '../volume/size-limits.ts';
import { samplesOf } from './rules/history.ts';
import { explainUsage, type UsageReason } from './rules/reasons.ts';
import { fullnessOf, percentOf, type Sample } from './summary.ts';

export interface Crash {
  namespace: string;
  pod: string;
  podUid: string;
  container: string;
  /** The last time, by the node's clock. */
  exitedAt: number;
  /** When the kubelet's back-off ends. */
  restartsAt: number;
  /** Its termination message speaks of a full disk. The message is the container's own text, and is not kept. */
  blamesDisk: boolean;
}

/** The kubelet's defaults. */
const BACK_OFFS = [10, 20, 40, 80, 160, 300].map((seconds) => seconds * SECOND);
/** The kubelet waits for a back-off a minute at a time, and adds up to half to each wait. */
export const LATEST_RESTART = 35 * SECOND;
/** Long enough to miss one restart. */
const CURRENT_FOR = 12 * MINUTE;
/** An application may stop some way short of the last byte. */
const NEARLY_FULL = 0.9;
const FULL_DISK = /no space left on device|ENOSPC|disk quota exceeded|disk (is )?full/i;

/** Undefined unless the pod is down, and a container that mounts the claim keeps exiting. */
export function crashOf(pod: Pod, claim: string, now: number): Crash | undefined {
  if (isTerminating(pod) || podStateOf(pod, now) !== 'Crashed') return undefined;
  const mounting = containersMounting(pod, claim);
  const status = crashingContainersOf(pod).find(({ name }) => mounting.length === 0 || mounting.includes(name));
  if (!status) return undefined;
  const { finishedAt = '', message = '' } = status.state?.terminated ?? status.lastState?.terminated ?? {};
  const exitedAt = Date.parse(finishedAt) || now;
  return {
    namespace: pod.metadata.namespace,
    pod: pod.metadata.name,
    podUid: pod.metadata.uid,
    container: status.name,
    exitedAt,
    restartsAt: exitedAt + backOffOf(status),
    blamesDisk: FULL_DISK.test(message),
  };
}

function containersMounting({ metadata, spec }: Pod, claim: string): string[] {
  const { initContainers = [], containers = [], volumes = [] } = spec ?? {};
  const names = volumes.flatMap(({ name, ephemeral, persistentVolumeClaim }) =>
    (ephemeral ? `${metadata.name}-${name}` : persistentVolumeClaim?.claimName) === claim ? name : [],
  );
  return [...initContainers, ...containers].flatMap(({ name, volumeMounts = [], volumeDevices = [] }) =>
    [...volumeMounts, ...volumeDevices].some((mount) => names.includes(mount.name)) ? name : [],
  );
}

function backOffOf({ state, lastState }: Wire<V1ContainerStatus>): number {
  const stated = parseDuration(/^back-off (\S+) /.exec(state?.waiting?.message ?? '')?.[1] ?? '');
  // Until the kubelet states it, it is the one after the last pause.
  const pause = Date.parse(state?.terminated?.startedAt ?? '') - Date.parse(lastState?.terminated?.finishedAt ?? '');
  return stated ?? BACK_OFFS.find((backOff) => backOff > (pause || 0)) ?? Math.max(...BACK_OFFS);
}

/** The sample that shows the disk as it is in the crash, if there is one. An earlier one may have missed a burst. */
export function sampleInCrash(
  crash: Crash,
  live: Sample | UsageReason,
  history: ClaimHistory | undefined,
  now: number,
): Sample | undefined {
  const stored = history?.crashedPod === crash.podUid ? samplesOf(history).at(-1) : undefined;
  const isCurrent = (sample: Sample | undefined): sample is Sample => now - (sample?.time ?? 0) < CURRENT_FOR;
  const since = isCurrent(stored) ? Math.min(stored.time, crash.exitedAt) : crash.exitedAt;
  return ['reason' in live ? undefined : live, stored].find(
    (sample) => isCurrent(sample) && (sample.time > since || sample === stored || mayBeFull(sample)),
  );
}

/** Whether the disk may be the cause of a crash, given what `sampleInCrash` has found. */
export function mayBeFull(sample: Sample | undefined): boolean {
  return !sample || fullnessOf(sample) >= NEARLY_FULL;
}

/** The size that the message and the alert suggest: a quarter more, in whole Gi. */
export function roomierSize(capacity: bigint): bigint {
  return nearestSize((capacity * 5n) / 4n, { sizeStep: GIBIBYTE });
}

export function explainCrash(crash: Crash, claim: { name: string; capacity: bigint }, sample?: Sample): UsageReason {
  const percent = sample && percentOf(fullnessOf(sample));
  return explainUsage('Crashed', {
    ...crash,
    claim: claim.name,
    percent,
    size: formatBytes(roomierSize(claim.capacity)),
  });
}
