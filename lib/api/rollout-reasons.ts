// What a VolumeSize or a VolumeOperation can wait for. docs/why-is-it-waiting.md has a row for each.
import { asSentence, command } from '../util/text.ts';
import { reasonsOf, rowOf, type Columns } from './reason.ts';

export interface RolloutColumns extends Columns {
  /** The flag of `resize` that bounds the wait. */
  timeout?: 'timeout' | 'readyTimeout';
  /** Hours of it are no sign of trouble: it was asked for, harms nobody, or is the wait of another VolumeSize. */
  mayLast?: boolean;
}

type Message<Details> = (details: Details) => string;
type Row<Details> = RolloutColumns & { message: Message<Details> };
type Timeout = RolloutColumns['timeout'];

/** Follows any advice to scale a workload down. */
export const SCALING_WARNING =
  'Before you scale a StatefulSet down, check that its persistentVolumeClaimRetentionPolicy.whenScaled is not Delete, which would delete its claims.';

const STALLED: RolloutColumns = { kind: 'Stalled', event: 'Warning', retry: 'Poll' };
const ON_CHANGE = { retry: 'OnChange' } as const;
const MAY_LAST = { mayLast: true } as const;
const AS_ASKED = { ...ON_CHANGE, ...MAY_LAST, event: 'Normal' } as const;

function stalled<Details>(message: Message<Details>, columns?: Partial<RolloutColumns>): Row<Details> {
  return { ...STALLED, ...columns, message };
}

/** Something is broken, and may recover by itself. */
function fault<Details>(timeout: Timeout, message: Message<Details>): Row<Details> {
  return { kind: 'Waiting', event: 'Warning', retry: 'Poll', timeout, message };
}

function step<Details>(timeout: Timeout, awaited: Message<Details>): Row<Details> {
  return { kind: 'Progressing', retry: 'Poll', timeout, message: (details) => `Waiting for ${awaited(details)}` };
}

function wait<Details>(timeout: Timeout, awaited: Message<Details>, columns?: Partial<RolloutColumns>): Row<Details> {
  return { ...step(timeout, awaited), kind: 'Waiting', event: 'Normal', ...columns };
}

interface OfClaim {
  claim: string;
}
interface OfPod {
  pod: string;
}
interface OfVolumeSize {
  volumeSize: string;
}
interface OfOperator {
  operator: string;
}
interface Cause {
  cause: string;
}

const CHECK = 'An administrator can find the cause with: kubectl expand check';
const LET_US_ASK =
  'csi-expander asks for it by itself once an administrator sets the Helm value operatorRestarts.enabled.';
const aside = (text: string | undefined): string => (text ? ` (${text})` : '');

export const ROLLOUT_REASONS = {
  TargetNotFound: stalled(
    ({ kind, name, namespace }: { kind: string; name: string; namespace: string }) =>
      `There is no ${kind} "${name}" in namespace ${namespace}. Check the name and the namespace, or see: ${command`kubectl get ${`${kind.toLowerCase()}s`} -n ${namespace}`}`,
  ),
  InvalidTarget: stalled(({ cause }: Cause) => cause),
  InvalidWindow: stalled(
    ({ cause }: Cause) =>
      `The window cannot be read: ${cause}. Give five cron fields, such as "0 2 * * 6", and a time zone such as Europe/Berlin.`,
    ON_CHANGE,
  ),
  NoClaims: stalled(({ cause }: Cause) => `There is nothing to grow yet: ${cause}.`, MAY_LAST),
  Unbound: wait('readyTimeout', ({ claim }: OfClaim) => `claim ${claim} to be created and bound to a volume`),
  Suspended: stalled(
    ({ object }: { object: string }) => `Nothing begins until spec.suspend is removed from ${object}.`,
    AS_ASKED,
  ),
  Superseded: wait(
    'timeout',
    ({ volumeSize }: OfVolumeSize) =>
      `VolumeSize ${volumeSize}, which has the same claims. This one was created automatically after an edit, and can be deleted.`,
    AS_ASKED,
  ),
  RecommendOnly: stalled<object>(
    () =>
      'A claim has less than it requests, and a VolumeSize that only recommends restarts no pod. Set spec.size, or remove spec.auto.recommendOnly.',
    AS_ASKED,
  ),
  Unconfirmed: stalled(
    ({ size, cause, fix }: Cause & { size: string; fix: string }) =>
      `Nothing grows to ${size} until a person confirms it. ${cause} To confirm it: ${fix}`,
    ON_CHANGE,
  ),
  EditPending: wait(
    'timeout',
    ({ until }: { until: string }) => `the rest of the edit's apply, or its rollback, until ${until}`,
    ON_CHANGE,
  ),

  Unmanaged: stalled(
    ({ claim }: OfClaim) =>
      `The driver of claim ${claim} has no CSIPlugin, so csi-expander cannot tell whether it can grow a volume in use. Have an administrator add one, or edit the claim yourself.`,
  ),
  PluginNotReady: fault(
    'timeout',
    ({ driver, cause }: { driver: string } & Cause) =>
      `The plugin of driver ${driver} ${cause}. See: ${command`kubectl describe csiplugin ${driver}`}`,
  ),
  HealthUnknown: fault(
    'timeout',
    ({ driver, cause }: { driver: string } & Cause) =>
      `Driver ${driver} ${cause}, and no pod is stopped for it. ${CHECK}`,
  ),
  WebhookUnavailable: fault('readyTimeout', ({ cause }: Cause) => `${cause}. ${CHECK}`),
  QuotaExceeded: stalled(
    ({ quota, limit, needed, left }: { quota: string; limit: string; needed: string; left: string }) =>
      `The claims need ${needed} more in all, and ResourceQuota ${quota} has room for ${left} of ${limit}. Raise the quota, or choose a smaller size.`,
  ),
  RequestRefused: stalled(
    ({ claim, cause }: OfClaim & Cause) => `The API server refuses the new size of claim ${claim}: ${cause}`,
  ),
  RequestFailed: fault(
    'readyTimeout',
    ({ cause }: Cause) => `A request to the API server has failed, and will be retried: ${cause}`,
  ),

  WouldLoseData: stalled(({ cause }: Cause) => cause),
  CannotRestart: stalled(
    ({ claim, cause }: OfClaim & Cause) =>
      `The volume of claim ${claim} can grow only while no pod uses it, and ${cause}`,
  ),
  NoHold: stalled(
    ({ claim, cause }: OfClaim & Cause) =>
      `The volume of claim ${claim} can grow only while no pod uses it, and the next pod would not wait for that: ${cause}`,
  ),
  OperatorRestart: stalled(
    ({ pod, mayBeAsked, advice }: OfPod & { mayBeAsked: boolean; advice: string }) =>
      `The restart of pod ${pod} is up to its operator, so it is never evicted.${mayBeAsked ? ` ${LET_US_ASK}` : ''} ${advice}`,
  ),
  OperatorWouldBreak: stalled(
    ({ claim, operator, size }: OfClaim & OfOperator & { size: string }) =>
      `Claim ${claim} is left as it is, because ${operator} fails on a claim that is larger than its resource says. Raise the size to ${size} in that resource instead.`,
  ),
  OperatorGrows: stalled(
    ({ claim, operator, size }: OfClaim & OfOperator & { size: string }) =>
      `Claim ${claim} is left as it is, because ${operator} grows it as it fills. Ask for ${size} in the operator's resource instead, or turn its own growth off.`,
  ),
  OperatorBusy: wait(
    'readyTimeout',
    ({ operator, pod }: OfOperator & OfPod) => `${operator} to restart pod ${pod}, as it does after a raise`,
  ),
  RevisionWouldChange: stalled(
    ({ pod, set, fix }: OfPod & { set: string; fix: string }) =>
      `The pod template of StatefulSet ${set} has changed, and pod ${pod} would come back with the change. Finish that update first, or accept it with: ${fix}`,
  ),
  ResizerRefused: stalled(
    ({ claim, pod }: OfClaim & OfPod) =>
      `The driver has refused to grow claim ${claim} in use, and its csi-resizer now makes no call while any pod names the claim, even a held one. So pod ${pod} is left running. Scale its workload to zero until the volume has grown. Or run that resizer with --handle-volume-inuse-error=false, and then restart the pod. ${SCALING_WARNING}`,
  ),
  ResizerFailed: stalled(
    ({ claim, pod, cause, fix }: OfClaim & OfPod & Cause & { fix: string }) =>
      `The driver's own resizer has failed on claim ${claim} (${cause}), and would keep pod ${pod} down until its next retry, which may be minutes away. So the pod is left running. To restart it anyway: ${fix}`,
  ),
  ResizerDown: fault(
    'readyTimeout',
    ({ driver, lease }: { driver: string; lease: string }) =>
      `The resizer of driver ${driver} has stopped renewing Lease ${lease}, so nothing would grow. Check its pods, or delete the Lease if it no longer uses one.`,
  ),
  NotPlanned: stalled(({ cause }: Cause) => `${cause} Run the command again to get a new plan.`),

  WindowClosed: wait('readyTimeout', ({ opens }: { opens: string }) => `the window, which opens at ${opens}`, AS_ASKED),
  AnotherTurn: wait(
    'timeout',
    ({ holder }: { holder: string }) => `${holder} to finish, because only one replica restarts at a time`,
    MAY_LAST,
  ),
  UpdateInProgress: wait(
    'readyTimeout',
    ({ workload, namespace, until }: { workload: string; namespace: string; until?: string }) =>
      `the update of ${workload} to finish${until ? ` or to be rolled back, until ${until} at the latest` : ''}. See: ${command`kubectl rollout status ${workload} -n ${namespace}`}`,
  ),
  PeerDown: wait(
    'readyTimeout',
    ({ pod, peer, trouble }: OfPod & { peer: string; trouble: string }) =>
      `${peer}, which ${trouble}: ${pod} is not evicted while it is down`,
  ),
  Settling: wait(
    'readyTimeout',
    ({ peer, until }: { peer: string; until: string }) => `${peer} to settle, until ${until}`,
    AS_ASKED,
  ),
  LeaderLast: wait(
    'readyTimeout',
    ({ pod, first }: OfPod & { first: string }) => `${first}, because pod ${pod} is the leader and goes last`,
    MAY_LAST,
  ),
  PodStarting: wait(
    'readyTimeout',
    ({ pod, trouble }: OfPod & { trouble: string }) => `pod ${pod} to finish starting. It ${trouble}.`,
  ),
  ScalingDown: wait('readyTimeout', ({ pod }: OfPod) => `pod ${pod} to stop, because its StatefulSet is scaling down`),
  BeingDeleted: stalled(
    ({ object, pod }: OfPod & { object: string }) =>
      `Pod ${pod} is left running, because ${object} is being deleted and no pod could take its place.`,
  ),
  SuccessorRefused: stalled(
    ({ pod, cause }: OfPod & Cause) =>
      `Pod ${pod} is left running, because the API server would refuse the pod that replaces it: ${cause}`,
  ),
  NodeCordoned: wait(
    'readyTimeout',
    ({ pod, node }: OfPod & { node: string }) =>
      `node ${node} to be uncordoned, because no other node could run pod ${pod}: ${command`kubectl uncordon ${node}`}`,
  ),
  NodeNotReady: wait(
    'readyTimeout',
    ({ pod, node }: OfPod & { node: string }) => `node ${node} to be ready, because only it can stop pod ${pod}`,
  ),
  DoNotDisrupt: stalled(
    ({ pod, fix }: OfPod & { fix: string }) =>
      `Pod ${pod} is left running, because it has the annotation karpenter.sh/do-not-disrupt. To restart it anyway: ${fix}`,
  ),
  NeedsPerson: stalled(
    ({ pod, fix, declare }: OfPod & { fix: string; declare: string }) =>
      `Pod ${pod} is left running, because it would come back sealed. When you are ready to unseal each pod, run: ${fix} (If it unseals itself, say so instead: ${declare})`,
  ),
  DriverBusy: wait(
    'timeout',
    ({ driver }: { driver: string }) =>
      `other restarts of driver ${driver}, whose CSIPlugin limits them with spec.expansion.maxRestarts`,
    MAY_LAST,
  ),
  OrderedReady: wait(
    'readyTimeout',
    ({ pod, peer, trouble, fix }: OfPod & { peer: string; trouble: string; fix: string }) =>
      `${peer}, which ${trouble}. Pod ${pod} is down too and its volume has yet to grow, but under OrderedReady it would not be recreated until then. If they can only get ready together, as a quorum does, ${fix}`,
  ),
  EvictionDelayed: wait(
    'readyTimeout',
    ({ pod, cause }: OfPod & Cause) => `the eviction of pod ${pod} to be allowed: ${cause}`,
  ),
  BudgetRefused: wait(
    'readyTimeout',
    ({ pod, detail }: OfPod & { detail: string }) =>
      `a PodDisruptionBudget to allow the eviction of pod ${pod}. ${detail}`,
  ),
  LeaderProtected: wait(
    'readyTimeout',
    ({ pod, cause, fix }: OfPod & Cause & { fix?: string }) =>
      `a switchover: pod ${pod} is the leader, and a PodDisruptionBudget forbids its eviction. ${cause}. Make another replica the leader, and the rollout resumes${fix ? `: ${fix}` : '.'}`,
  ),
  EvictionForbidden: stalled(({ pod, cause }: OfPod & Cause) => `The API server refuses to evict pod ${pod}: ${cause}`),

  Marking: step(
    'timeout',
    ({ claim, detail }: OfClaim & { detail?: string }) =>
      `csi-expander to see the request for claim ${claim}${aside(detail)}`,
  ),
  RestartRequested: step(
    'timeout',
    ({ operator, pod }: OfOperator & OfPod) => `${operator} to restart pod ${pod}, as it has been asked to`,
  ),
  Stopping: step('timeout', ({ pod, advice }: OfPod & { advice?: string }) =>
    advice ? `pod ${pod} to stop. ${advice}` : `pod ${pod} to stop`,
  ),
  Detaching: step(
    'timeout',
    ({ claim, held, detail }: OfClaim & { held?: string; detail?: string }) =>
      `the volume of claim ${claim} to detach${held ? `; pod ${held} is held` : ''}${aside(detail)}`,
  ),
  Growing: step(
    'timeout',
    ({ claim, held, detail }: OfClaim & { held?: string; detail?: string }) =>
      `the volume of claim ${claim} to grow${held ? `; pod ${held} is held` : ''}${aside(detail)}`,
  ),
  FileSystemPending: step(
    'timeout',
    ({ claim, detail, advice }: OfClaim & { detail?: string; advice?: string }) =>
      `the kubelet to grow the file system of claim ${claim}${aside(detail)}${advice ? `. ${advice}` : ''}`,
  ),
  NoPod: wait(
    'readyTimeout',
    ({ claim }: OfClaim) =>
      `a pod to use claim ${claim}: its volume has grown, and its file system grows when a pod mounts it`,
    MAY_LAST,
  ),
  Starting: step('readyTimeout', ({ pod, trouble }: OfPod & { trouble: string }) => `${pod}, which ${trouble}`),

  UnknownStep: fault(
    'timeout',
    ({ step }: { step: string }) =>
      `The operation has the step ${step}, which needs a newer csi-expander. Finish the upgrade, or delete the operation.`,
  ),
  Withdrawing: step('timeout', ({ cause }: Cause) => `a new plan, because ${cause}`),
  Interrupted: fault(
    'timeout',
    ({ cause }: Cause) => `The restart was interrupted before the driver was called: ${cause}.`,
  ),
  ExpanderSilent: stalled(
    ({ claim, pod, detail }: OfClaim & OfPod & { detail?: string }) =>
      `No expander has answered for claim ${claim}${aside(detail)}, so pod ${pod} is left running. ${CHECK}`,
  ),
  PodMissing: stalled(
    ({ claim, fix }: OfClaim & { fix: string }) =>
      `The volume of claim ${claim} has grown, but its pod has not come back, so no other pod is evicted. If the pod was removed on purpose, resume with: ${fix}`,
  ),
  GrowthFailed: stalled(
    ({ claim, cause }: OfClaim & Cause) => `The volume of claim ${claim} did not grow. ${asSentence(cause)}`,
  ),
};

export const because = reasonsOf(ROLLOUT_REASONS);

/** A rollout shows one of a claim's own reasons only where it cannot go on. */
export function columnsOf(reason: string | undefined): RolloutColumns {
  return rowOf(ROLLOUT_REASONS, reason) ?? STALLED;
}
