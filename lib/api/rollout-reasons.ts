// The second part of the table in reasons.ts: what a rollout can wait for. docs/why-is-it-waiting.md has a row for each.
import { command, printable } from '../util/text.ts';
import type { ClaimReason } from '../volume/reasons.ts';

/** Which of `resize`'s timeouts bounds a wait. */
export type TimeoutKind = 'Growth' | 'Readiness';

interface Row<Details> {
  /** Absent if someone has to act, in which case `resize` stops. */
  timeout?: TimeoutKind;
  /** The type of the event when a VolumeSize gets this reason. The steps of a turn have none. */
  event?: 'Normal' | 'Warning';
  message(details: Details): string;
}

/** Follows any advice to scale a workload down. */
export const SCALING_WARNING =
  'Before you scale a StatefulSet down, check that its persistentVolumeClaimRetentionPolicy.whenScaled is not Delete, which would delete its claims.';

export const WAITING_FOR = 'Waiting for ';

/** Someone has to act. */
const stop = <Details>(message: (details: Details) => string): Row<Details> => ({ event: 'Warning', message });

/** Something is broken, and may recover by itself. */
const fault = <Details>(timeout: TimeoutKind, message: (details: Details) => string): Row<Details> => ({
  ...stop(message),
  timeout,
});

/** A routine step. */
const step = <Details>(timeout: TimeoutKind, awaited: (details: Details) => string): Row<Details> => ({
  timeout,
  message: (details) => WAITING_FOR + awaited(details),
});

/** Something blocks the rollout, and usually clears by itself. */
const wait = <Details>(timeout: TimeoutKind, awaited: (details: Details) => string): Row<Details> => ({
  ...step(timeout, awaited),
  event: 'Normal',
});

interface OfClaim {
  claim: string;
}
interface OfPod {
  pod: string;
}
interface Cause {
  cause: string;
}

const CHECK = 'An administrator can find the cause with: kubectl expand check';
const aside = (text: string | undefined): string => (text ? ` (${text})` : '');

const ROWS = {
  TargetNotFound: stop(
    ({ kind, name, namespace }: { kind: string; name: string; namespace: string }) =>
      `There is no ${kind} "${name}" in namespace ${namespace}. Check the name and the namespace, or see: ${command`kubectl get ${`${kind.toLowerCase()}s`} -n ${namespace}`}`,
  ),
  InvalidTarget: stop(({ cause }: Cause) => cause),
  InvalidWindow: stop(
    ({ cause }: Cause) =>
      `The window cannot be read: ${cause}. Give five cron fields, such as "0 2 * * 6", and a time zone such as Europe/Berlin.`,
  ),
  NoClaims: stop(({ cause }: Cause) => `There is nothing to grow yet: ${cause}.`),
  Unbound: wait('Readiness', ({ claim }: OfClaim) => `claim ${claim} to be created and bound to a volume`),
  Suspended: {
    ...stop(({ owner }: { owner: string }) => `Nothing begins until spec.suspend is removed from ${owner}.`),
    event: 'Normal' as const,
  },
  Superseded: wait(
    'Growth',
    ({ other }: { other: string }) =>
      `VolumeSize ${other}, which has the same claims. This one was created automatically after an edit, and can be deleted.`,
  ),
  RecommendOnly: {
    ...stop<object>(
      () =>
        'A claim has less than it requests, and a VolumeSize that only recommends restarts no pod. Set spec.size, or remove spec.auto.recommendOnly.',
    ),
    event: 'Normal' as const,
  },

  Unmanaged: stop(
    ({ claim }: OfClaim) =>
      `The driver of claim ${claim} has no CSIPlugin, so csi-expander cannot tell whether it can grow a volume in use. Have an administrator add one, or edit the claim yourself.`,
  ),
  PluginNotReady: fault(
    'Growth',
    ({ driver, cause }: { driver: string } & Cause) =>
      `The plugin of driver ${driver} ${cause}. See: ${command`kubectl describe csiplugin ${driver}`}`,
  ),
  HealthUnknown: fault(
    'Growth',
    ({ driver, cause }: { driver: string } & Cause) =>
      `Driver ${driver} ${cause}, and no pod is stopped for it. ${CHECK}`,
  ),
  WebhookUnavailable: fault('Readiness', ({ cause }: Cause) => `${cause}. ${CHECK}`),
  QuotaExceeded: stop(
    ({ quota, limit, needed, left }: { quota: string; limit: string; needed: string; left: string }) =>
      `The claims need ${needed} more in all, and ResourceQuota ${quota} has room for ${left} of ${limit}. Raise the quota, or choose a smaller size.`,
  ),
  RequestRefused: stop(
    ({ claim, cause }: OfClaim & Cause) => `The API server refuses the new size of claim ${claim}: ${cause}`,
  ),
  RequestFailed: stop(({ cause }: Cause) => `A request to the API server has failed, and will be retried: ${cause}`),

  WouldLoseData: stop(({ cause }: Cause) => cause),
  CannotRestart: stop(
    ({ claim, cause }: OfClaim & Cause) =>
      `The volume of claim ${claim} can grow only while no pod uses it, and ${cause}`,
  ),
  NoHold: stop(
    ({ claim, cause }: OfClaim & Cause) =>
      `The volume of claim ${claim} can grow only while no pod uses it, and the next pod would not wait for that: ${cause}`,
  ),
  OperatorRestart: stop(
    ({ pod, advice }: OfPod & { advice: string }) =>
      `The restart of pod ${pod} is up to its operator, so it is never evicted. ${advice}`,
  ),
  RevisionWouldChange: stop(
    ({ pod, set, fix }: OfPod & { set: string; fix: string }) =>
      `The pod template of StatefulSet ${set} has changed, and pod ${pod} would come back with the change. Finish that update first, or accept it with: ${fix}`,
  ),
  ResizerRefused: stop(
    ({ claim, pod }: OfClaim & OfPod) =>
      `The driver has refused to grow claim ${claim} in use, and its csi-resizer now makes no call while any pod names the claim, even a held one. So pod ${pod} is left running. Scale its workload to zero until the volume has grown. Or run that resizer with --handle-volume-inuse-error=false, and then restart the pod. ${SCALING_WARNING}`,
  ),
  ResizerFailed: stop(
    ({ claim, pod, cause, fix }: OfClaim & OfPod & Cause & { fix: string }) =>
      `The driver's own resizer has failed on claim ${claim} (${cause}), and would keep pod ${pod} down until its next retry, which may be minutes away. So the pod is left running. To restart it anyway: ${fix}`,
  ),
  ResizerDown: fault(
    'Readiness',
    ({ driver, lease }: { driver: string; lease: string }) =>
      `The resizer of driver ${driver} has stopped renewing Lease ${lease}, so nothing would grow. Check its pods, or delete the Lease if it no longer uses one.`,
  ),
  NotPlanned: stop(({ cause }: Cause) => `${cause} Run the command again to get a new plan.`),

  WindowClosed: wait('Readiness', ({ opens }: { opens: string }) => `the window, which opens at ${opens}`),
  AnotherTurn: wait(
    'Growth',
    ({ holder }: { holder: string }) => `${holder} to finish, because only one replica restarts at a time`,
  ),
  UpdateInProgress: wait(
    'Readiness',
    ({ workload, namespace }: { workload: string; namespace: string }) =>
      `the update of ${workload} to finish. See: ${command`kubectl rollout status ${workload} -n ${namespace}`}`,
  ),
  PeerDown: wait(
    'Readiness',
    ({ pod, peer, trouble }: OfPod & { peer: string; trouble: string }) =>
      `${peer}, which ${trouble}: ${pod} is not evicted while it is down`,
  ),
  Settling: wait(
    'Readiness',
    ({ peer, until }: { peer: string; until: string }) => `${peer} to settle, until ${until}`,
  ),
  OrderedReady: wait(
    'Readiness',
    ({ pod, peer, trouble, fix }: OfPod & { peer: string; trouble: string; fix: string }) =>
      `${peer}, which ${trouble}. Pod ${pod} is down too and its volume has yet to grow, but under OrderedReady it would not be recreated until then. If they can only recover together, change the StatefulSet to Parallel, which restarts no pod: ${fix}`,
  ),
  EvictionDelayed: wait(
    'Readiness',
    ({ pod, cause }: OfPod & Cause) => `the eviction of pod ${pod} to be allowed: ${cause}`,
  ),
  BudgetRefused: wait(
    'Readiness',
    ({ pod, cause, fix }: OfPod & Cause & { fix: string }) =>
      `a PodDisruptionBudget to allow the eviction of pod ${pod}. ${cause}. ${fix}`,
  ),
  LeaderProtected: wait(
    'Readiness',
    ({ pod, cause }: OfPod & Cause) =>
      `a switchover: pod ${pod} is the leader, and a PodDisruptionBudget forbids its eviction. ${cause}. Make another replica the leader, and the rollout resumes.`,
  ),
  EvictionForbidden: stop(({ pod, cause }: OfPod & Cause) => `The API server refuses to evict pod ${pod}: ${cause}`),

  Marking: step(
    'Growth',
    ({ claim, detail }: OfClaim & { detail?: string }) =>
      `csi-expander to see the request for claim ${claim}${aside(detail)}`,
  ),
  Withdrawing: step('Growth', ({ pod }: OfPod) => `a few seconds, to be sure that pod ${pod} has not been evicted`),
  Stopping: step('Growth', ({ pod, advice }: OfPod & { advice?: string }) =>
    advice ? `pod ${pod} to stop. ${advice}` : `pod ${pod} to stop`,
  ),
  Detaching: step(
    'Growth',
    ({ claim, held }: OfClaim & { held?: string }) =>
      `the volume of claim ${claim} to detach${held ? `; pod ${held} is held` : ''}`,
  ),
  Growing: step(
    'Growth',
    ({ claim, held, detail }: OfClaim & { held?: string; detail?: string }) =>
      `the volume of claim ${claim} to grow${held ? `; pod ${held} is held` : ''}${aside(detail)}`,
  ),
  FileSystemPending: step(
    'Growth',
    ({ claim, detail, advice }: OfClaim & { detail?: string; advice?: string }) =>
      `the kubelet to grow the file system of claim ${claim}${aside(detail)}${advice ? `. ${advice}` : ''}`,
  ),
  NoPod: wait(
    'Readiness',
    ({ claim }: OfClaim) =>
      `a pod to use claim ${claim}: its volume has grown, and its file system grows when a pod mounts it`,
  ),
  Starting: step('Readiness', ({ pod, trouble }: OfPod & { trouble: string }) => `${pod}, which ${trouble}`),

  ExpanderSilent: stop(
    ({ claim, pod, detail }: OfClaim & OfPod & { detail?: string }) =>
      `No expander has answered for claim ${claim}${aside(detail)}, so pod ${pod} is left running. ${CHECK}`,
  ),
  PodMissing: stop(
    ({ claim, fix }: OfClaim & { fix: string }) =>
      `The volume of claim ${claim} has grown, but its pod has not come back, so no other pod is evicted. If the pod was removed on purpose, resume with: ${fix}`,
  ),
  GrowthFailed: stop(({ claim, cause }: OfClaim & Cause) => `The volume of claim ${claim} did not grow. ${cause}`),
};

export type RolloutReason = keyof typeof ROWS;
type DetailsOf<R extends RolloutReason> = Parameters<(typeof ROWS)[R]['message']>[0];

export const ROLLOUT_REASONS: { [R in RolloutReason]: Row<DetailsOf<R>> } = ROWS;

/** What is in a rollout's way. With one of a claim's own reasons, someone has to act. */
export interface Obstacle {
  reason: RolloutReason | ClaimReason['reason'];
  message: string;
  /** When it ends by itself, if that is known. */
  until?: number;
}

export function obstacle<R extends RolloutReason>(reason: R, details: DetailsOf<R>, until?: number): Obstacle {
  return { reason, message: printable(ROLLOUT_REASONS[reason].message(details), 2000), ...(until && { until }) };
}

export function isRolloutReason(text: unknown): text is RolloutReason {
  return typeof text === 'string' && Object.hasOwn(ROWS, text);
}

/** Whether it is a routine step, which needs nothing but time. */
export function isStep(reason: string | undefined): boolean {
  return isRolloutReason(reason) && !ROLLOUT_REASONS[reason].event;
}

export function rowOf({ reason }: Obstacle): Omit<Row<never>, 'message'> {
  return isRolloutReason(reason) ? ROWS[reason] : { event: 'Warning' };
}
