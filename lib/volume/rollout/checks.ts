// Whether a pod may stop. The planner asks when it chooses the pod, and the operation again just before the eviction.
import type { Reason } from '../../api/reason.ts';
import { readRecord } from '../../api/records.ts';
import { because } from '../../api/rollout-reasons.ts';
import type { VolumeOperation } from '../../api/volume-operation.ts';
import type { Restarts } from '../../api/volume-size.ts';
import { findCondition } from '../../kube/conditions.ts';
import type { Pod } from '../../kube/objects.ts';
import { parseDuration, SECOND, timestamp } from '../../util/duration.ts';
import { formatBytes } from '../../util/quantity.ts';
import { asSentence, command } from '../../util/text.ts';
import { downFrom, isDown, isTerminating, podStateOf } from '../pod-state.ts';
import { otherResizeHasBegun, storedFailureOf } from '../driver/other-resize.ts';
import { awaitsNode, resizePhaseOf } from '../progress.ts';
import { controllerOf, ordinalOf, templateOf, templatesOf } from '../stateful-set.ts';
import { policiesFor } from '../volume-policy.ts';
import { isLeader, peersOf, replicatingWith } from './application.ts';
import { whyEditWaits } from './edit-wait.ts';
import { awaitedStep } from './growth.ts';
import { holderNameOf } from './lease.ts';
import { decideMethod } from './method.ts';
import { cameToNothing, howToDelete, isActive, isFor, reasonOf, workloadTitleOf } from './operations.ts';
import { whyOperatorRestartsNext, whyRaiseIsUnconfirmed } from './operator-checks.ts';
import {
  approvalOf,
  firstToGrow,
  infoOf,
  isFinished,
  isRaised,
  nameOf,
  needsDriver,
  replicaOf,
  restartsOf,
} from './rollout.ts';
import type { Replica, Rollout } from './rollout.ts';
import { readWindow } from './window.ts';
import {
  asksToStay,
  changesImage,
  changesRevision,
  describeTrouble,
  isUpdating,
  needsUnsealing,
  SAFE_TO_EVICT,
  servesFrom,
  surplusPodsOf,
  upFrom,
  wouldRollOn,
  type Peer,
} from './workload.ts';

/** A pod, and one of its claims that needs it to stop. */
export interface Candidate {
  pod: Pod;
  replica: Replica;
}

type Check = (candidate: Candidate, rollout: Rollout) => Reason | undefined;

/** An apply edits its workloads, and an operator its claims, one after another. The leader's may come first. */
const REST_OF_APPLY = 10 * SECOND;

/** The first reason wins. What only the API server knows is in preflight.ts and successor.ts. */
const CHECKS: Check[] = [
  notInThePlan,
  ({ replica, pod }, rollout) => whySuspended(replica, rollout, pod),
  failedBefore,
  ({ replica }, rollout) => whyEditWaits(replica, rollout),
  ({ replica }, rollout) => whyRaiseIsUnconfirmed(replica, rollout),
  resizerWontCall,
  earlierGrowthUnfinished,
  (_, rollout) => whyAnotherRestarts(rollout),
  beingDeleted,
  ({ replica, pod }) => whyOperatorRestartsNext(replica, pod),
  scalingDown,
  stillStarting,
  unlessDown(raiseJustMade),
  unlessDown(leaderBeforeEdit),
  unlessDown(podMissing),
  unlessDown(updateInProgress),
  unlessDown(doNotDisrupt),
  unlessDown(needsPerson),
  unlessDown(peerDown),
  unlessDown(restartedPodNotBack),
  unlessDown(peerSettling),
  unlessDown(leaderBeforeFollower),
  wouldNotBeRecreated,
  revisionWouldChange,
  unlessDown(windowClosed),
  pausedAfterFault,
];

export function whyNotStopPod(candidate: Candidate, rollout: Rollout): Reason | undefined {
  for (const check of CHECKS) {
    const why = check(candidate, rollout);
    if (why) return why;
  }
  return undefined;
}

/** A pod that is down serves nobody. One that is only unready is asked about again when it would be given up. */
function unlessDown(check: Check): Check {
  return (candidate, rollout) => {
    const { pod } = candidate;
    const why = isDown(pod, rollout.now) ? undefined : check(candidate, rollout);
    return why && podStateOf(pod, rollout.now) === 'Unready' ? untilGivenUp(why, pod, rollout) : why;
  };
}

/** The wait ends when this pod is given up, if that is still to come. */
function untilGivenUp(why: Reason, pod: Pod, { now }: Rollout): Reason {
  const givenUp = downFrom(pod);
  return givenUp > now ? { ...why, until: Math.min(why.until ?? Infinity, givenUp) } : why;
}

/** An approval lapses with the pod that the plan showed. */
function isApproved({ replica, pod }: { replica: Replica; pod?: Pod }): boolean {
  const approval = approvalOf(replica);
  return approval !== undefined && (!pod || approval.podUID === pod.metadata.uid);
}

/** The windows and `settle` that count for this restart, whoever has asked for it. */
function boundsOf({ replica, pod }: Candidate, { snapshot }: Rollout): Restarts[] {
  return isApproved({ replica, pod }) ? [] : restartsOf(replica.claim, snapshot);
}

function notInThePlan({ replica, pod }: Candidate, rollout: Rollout): Reason | undefined {
  const approval = approvalOf(replica);
  if (!approval || approval.mayEvict || decideMethod(replica, rollout).kind !== 'Evict') return undefined;
  const cause = readRecord(replica.claim, 'RefusedInUse')
    ? `The volume of claim ${nameOf(replica)} did not grow. The driver refuses to grow it while it is in use, so its pod must restart after all.`
    : `Pod ${pod.metadata.name} would have to be evicted, which was not in the plan.`;
  return because('NotPlanned', { cause });
}

/** A VolumeSize also holds back growth that stops no pod. A policy holds back only a restart. */
export function whySuspended(replica: Replica, { snapshot }: Rollout, pod?: Pod): Reason | undefined {
  if (isApproved({ replica, pod })) return undefined;
  const volumeSize = snapshot.covering(nameOf(replica)).find(({ spec }) => spec.suspend);
  if (volumeSize) return because('Suspended', { object: `volumesize/${volumeSize.metadata.name}` });
  const policy = pod && policiesFor(replica.claim, snapshot.objects.policies).find(({ spec }) => spec.suspend);
  return policy && because('Suspended', { object: `volumepolicy/${policy.metadata.name}` });
}

/** So that one fault cannot take down a second replica. */
function failedBefore(_: Candidate, rollout: Rollout): Reason | undefined {
  const failed = standingFailure(rollout);
  return failed && whyFailedBefore(failed, rollout);
}

export function whyFailedBefore(failed: VolumeOperation, { volumeSize }: Rollout): Reason {
  const { reason, message } = reasonOf(failed);
  if (volumeSize.spec.approval) return { reason, message };
  return {
    reason,
    message: `${asSentence(message)} No more pods are evicted for this size. To retry: ${howToDelete(failed)}`,
  };
}

/** A failure stands until its operation is deleted, its size is no longer wanted, or `resize` has tried again. */
export function standingFailure({ volumeSize, snapshot, operations }: Rollout): VolumeOperation | undefined {
  const isWanted = (failed: VolumeOperation, name: string, later: VolumeOperation[]): boolean => {
    const claim = snapshot.claim(name);
    if (!claim) return false;
    const approved = volumeSize.spec.approval?.claims.some((each) => each.name === name) ? [volumeSize] : [];
    const askers = [...approved, ...snapshot.covering(name)];
    return (askers.length > 0 ? askers : [undefined])
      .map((asker) => replicaOf(claim, asker, snapshot))
      .some((wanted) => isFor(failed, wanted) && needsDriver(wanted) && !later.some((each) => isFor(each, wanted)));
  };
  return operations.find((failed, at) => {
    if (failed.status?.phase !== 'Failed' || volumeSize.spec.approval?.retries?.includes(failed.metadata.uid))
      return false;
    const later = operations.slice(at + 1).filter((each) => each.spec.pod && !cameToNothing(each));
    return failed.spec.claims.some(({ name }) => isWanted(failed, name, later));
  });
}

/** An operator may take it badly that its pod is refused, and an in-tree volume needs the annotation that wakes a resizer. */
export function mayWakeResizer(replica: Replica): boolean {
  return (replica.set ?? replica.deployment) !== undefined && !infoOf(replica)?.isInTree;
}

/** A pod does not stop for a resizer that has failed, and that an operation could not have call again. */
export function resizerWontCall({ replica, pod }: Candidate): Reason | undefined {
  if (!infoOf(replica)?.guardOnly || !otherResizeHasBegun(replica.claim)) return undefined;
  // Before 1.13 the claim keeps no error, but a try on a volume in use can only have been refused.
  const failure = storedFailureOf(replica.claim);
  const isSlowed = resizePhaseOf(replica.claim) === 'ControllerResizeInfeasible' && isRaised(replica);
  if (!isSlowed && (mayWakeResizer(replica) || replica.volumeSize?.spec.approval?.resizerRetries)) return undefined;
  const about = { claim: nameOf(replica), pod: pod.metadata.name };
  if (!failure || failure.meaning === 'Refused') return because('ResizerRefused', about);
  // It backs off for minutes. The plan warns a person of that.
  if (isApproved({ replica, pod })) return undefined;
  return because('ResizerFailed', { ...about, cause: failure.message, fix: howToResize(replica) });
}

function earlierGrowthUnfinished({ replica }: Candidate, rollout: Rollout): Reason | undefined {
  return awaitsNode(replica.claim) ? awaitedStep(replica, rollout, true) : undefined;
}

/** The Leases make this safe. It only spares an operation that would lose them. */
export function whyAnotherRestarts({ operations }: Rollout): Reason | undefined {
  const other = operations.find((each) => each.spec.pod && isActive(each));
  return other && because('AnotherTurn', { holder: holderNameOf(other) });
}

/** Nothing else shows that an operator has a replica too few. */
function podMissing(_: Candidate, { operations, snapshot }: Rollout): Reason | undefined {
  for (const operation of operations.filter(({ status }) => status?.reason === 'PodMissing')) {
    const lost = operation.spec.claims.find(
      ({ name, uid }) => snapshot.claim(name)?.metadata.uid === uid && snapshot.podsOf(name).length === 0,
    );
    if (lost) return because('PodMissing', { claim: lost.name, fix: howToDelete(operation) });
  }
  return undefined;
}

export function beingDeleted({ replica, pod }: Candidate): Reason | undefined {
  const about = (object: string): Reason => because('BeingDeleted', { object, pod: pod.metadata.name });
  if ((replica.set ?? replica.deployment)?.metadata.deletionTimestamp) return about(workloadTitleOf(replica));
  return infoOf(replica)?.isDeleted ? about(`persistentvolume/${replica.claim.spec?.volumeName}`) : undefined;
}

/** A scale-down may not even begin until a pod that is down has recovered. */
function scalingDown({ replica, pod }: Candidate, rollout: Rollout): Reason | undefined {
  const leaving = replicatingWith(replica, rollout)
    .flatMap(surplusPodsOf)
    .find((each) => each === pod || isTerminating(each) || !isDown(pod, rollout.now));
  return leaving && because('ScalingDown', { pod: leaving.metadata.name });
}

function stillStarting({ pod }: Candidate, rollout: Rollout): Reason | undefined {
  if (podStateOf(pod, rollout.now) !== 'Starting') return undefined;
  const about = { pod: pod.metadata.name, trouble: describeTrouble(pod) };
  return untilGivenUp(because('PodStarting', about), pod, rollout);
}

function updateInProgress({ replica }: Candidate, rollout: Rollout): Reason | undefined {
  const workload = replicatingWith(replica, rollout).find(isUpdating)?.title;
  return workload ? because('UpdateInProgress', { workload, namespace: rollout.snapshot.namespace }) : undefined;
}

function doNotDisrupt({ replica, pod }: Candidate): Reason | undefined {
  if (!asksToStay(pod) || isApproved({ replica, pod })) return undefined;
  return because('DoNotDisrupt', { pod: pod.metadata.name, fix: howToResize(replica) });
}

function needsPerson({ replica, pod }: Candidate): Reason | undefined {
  if (!needsUnsealing(pod, replica.set) || isApproved({ replica, pod })) return undefined;
  const { name, namespace } = pod.metadata;
  const owner = replica.set ? workloadTitleOf(replica) : `pod/${name}`;
  const declare = command`kubectl annotate ${owner} ${`${SAFE_TO_EVICT}=true`} -n ${namespace}`;
  return because('NeedsPerson', { pod: name, fix: howToResize(replica), declare });
}

function peerDown({ replica, pod }: Candidate, rollout: Rollout): Reason | undefined {
  const down = peersOf(replica, rollout).find((peer) => servesFrom(peer) > rollout.now);
  return down && whyAwaited(down, pod, servesFrom(down));
}

/** An operation that was cut short, or has made way for a rescue, no longer waits for its pod, which need not be a peer. */
function restartedPodNotBack({ pod }: Candidate, { operations, snapshot, now }: Rollout): Reason | undefined {
  const hasLeftEarly = ({ spec, status }: VolumeOperation): boolean =>
    status?.phase === 'Succeeded' ? status.reason === 'MadeWay' : !spec.pod?.was;
  for (const { spec, status } of operations.filter(hasLeftEarly)) {
    const since = Date.parse(status?.growthTime ?? status?.evictionTime ?? '');
    const until = since + (parseDuration(spec.pod?.readyTimeout ?? '') ?? 0);
    const [successor] = snapshot.podsOf(spec.claims[0]?.name ?? '');
    const peer = { title: `pod ${successor?.metadata.name ?? spec.pod?.name}`, pod: successor };
    if (now < until && successor !== pod && upFrom(peer) > now)
      return whyAwaited(peer, pod, Math.min(until, upFrom(peer)));
  }
  return undefined;
}

function peerSettling({ replica, pod }: Candidate, rollout: Rollout): Reason | undefined {
  const settles = boundsOf({ replica, pod }, rollout).map(({ settle = '' }) => parseDuration(settle) ?? 0);
  const settle = Math.max(0, ...settles);
  const fresh = peersOf(replica, rollout).find((peer) => upFrom(peer, settle) > rollout.now);
  const until = fresh && upFrom(fresh, settle);
  return fresh && until ? because('Settling', { peer: fresh.title, until: timestamp(until) }, until) : undefined;
}

/** A follower may belong to another VolumeSize, and a pod can be promoted after it was chosen. */
function leaderBeforeFollower({ replica, pod }: Candidate, rollout: Rollout): Reason | undefined {
  const { replicas, snapshot } = rollout;
  if (!isLeader(pod, rollout)) return undefined;
  const follows = (each: Pod): boolean => !isLeader(each, rollout);
  // `resize` waits for nothing that its plan has not shown.
  const peers = isApproved({ replica, pod }) ? [] : peersOf(replica, rollout).flatMap((peer) => peer.pod ?? []);
  const follower =
    replicas.find((other) => !isFinished(other) && other.pods.some(follows)) ??
    firstToGrow(peers.filter(follows), snapshot);
  return follower && because('LeaderLast', { pod: pod.metadata.name, first: `claim ${nameOf(follower)} to grow` });
}

/** An operator's raise goes through at once, and so misses the first wait of an edit. */
function raiseJustMade({ replica: { edit } }: Candidate, { now }: Rollout): Reason | undefined {
  const until = edit?.of === 'Claim' ? edit.time + REST_OF_APPLY : now;
  return until > now ? because('EditPending', { until: timestamp(until) }, until) : undefined;
}

/** It is the first wait of a rollout, and is timed by the VolumeSize: by its age, if another reason came first. */
function leaderBeforeEdit({ replica, pod }: Candidate, rollout: Rollout): Reason | undefined {
  const { volumeSize, replicas, now } = rollout;
  if (!isLeader(pod, rollout) || isApproved({ replica, pod })) return undefined;
  const ready = findCondition(volumeSize.status?.conditions, 'Ready');
  const waitingSince =
    ready?.reason === 'LeaderLast' ? ready.lastTransitionTime : volumeSize.metadata.creationTimestamp;
  const until = (ready?.status === 'False' ? Date.parse(waitingSince ?? '') || 0 : now) + REST_OF_APPLY;
  const mayYetBeAsked = ({ pod: follower }: Peer): boolean =>
    follower !== undefined && !replicas.some(({ pods, size }) => pods.includes(follower) && size >= replica.size);
  if (until <= now || !peersOf(replica, rollout).some(mayYetBeAsked)) return undefined;
  return because('LeaderLast', { pod: pod.metadata.name, first: 'any edit of its followers' }, until);
}

/** A lower pod that is only starting may well get ready alone, so the way out is named once it is down. */
function wouldNotBeRecreated({ replica, pod }: Candidate, rollout: Rollout): Reason | undefined {
  const lower = lowerPeerDown({ replica, pod }, rollout);
  if (!lower) return undefined;
  if (!lower.pod || isTerminating(lower.pod) || upFrom(lower) < Infinity) return whyAwaited(lower, pod, upFrom(lower));
  if (!isDown(lower.pod, rollout.now)) return untilGivenUp(whyAwaited(lower, pod), lower.pod, rollout);
  const about = { pod: pod.metadata.name, peer: lower.title, trouble: describeTrouble(lower.pod) };
  return because('OrderedReady', { ...about, fix: howToMakeParallel(replica) });
}

/** Under OrderedReady, a StatefulSet makes no pod until the lower ones are up. */
export function lowerPeerDown({ replica, pod }: Candidate, rollout: Rollout): Peer | undefined {
  const { set } = replica;
  if (!set || set.spec?.podManagementPolicy === 'Parallel') return undefined;
  const ordinal = ordinalOf(pod.metadata.name);
  return peersOf(replica, rollout).find(
    (peer) => peer.set === set && (peer.ordinal ?? Infinity) < ordinal && upFrom(peer) > rollout.now,
  );
}

/** Nobody is watching if the new revision fails. A crashed pod has nothing to lose, but for its data under a new image. */
function revisionWouldChange({ replica, pod }: Candidate, { application, now }: Rollout): Reason | undefined {
  const { set } = replica;
  if (!set || isApproved({ replica, pod }) || !changesRevision(pod, set)) return undefined;
  const isDue = application.members.some((member) => member.set === set && wouldRollOn(member));
  if (podStateOf(pod, now) === 'Crashed' && (isDue || !changesImage(pod, set))) return undefined;
  return because('RevisionWouldChange', { pod: pod.metadata.name, set: set.metadata.name, fix: howToResize(replica) });
}

function windowClosed(candidate: Candidate, rollout: Rollout): Reason | undefined {
  const { now } = rollout;
  for (const restarts of boundsOf(candidate, rollout)) {
    const window = restarts.window && readWindow(restarts.window, now);
    if (window && 'reason' in window) return window;
    const opens = window?.opensAt(now) ?? now;
    if (opens > now) return because('WindowClosed', { opens: timestamp(opens) }, opens);
  }
  return undefined;
}

function pausedAfterFault(_: Candidate, { volumeSize, operations, now }: Rollout): Reason | undefined {
  const latest = operations.findLast(({ spec }) => spec.pod);
  const until = Date.parse(latest?.status?.retryTime ?? '');
  const isRetried = latest && volumeSize.spec.approval?.retries?.includes(latest.metadata.uid);
  return latest && until > now && !isRetried ? { ...reasonOf(latest), until } : undefined;
}

function whyAwaited(peer: Peer, { metadata }: Pod, until = Infinity): Reason {
  const details = { pod: metadata.name, peer: peer.title, trouble: describeTrouble(peer.pod) };
  return because('PeerDown', details, until < Infinity ? until : undefined);
}

/** It names the whole StatefulSet where it can, so that one command does for every replica. */
function howToResize({ claim: { metadata }, size, set }: Replica): string {
  const template = set && templateOf(set, metadata.name);
  const target = template ? `statefulset/${set.metadata.name}` : `pvc/${metadata.name}`;
  const choice = template && templatesOf(set).length > 1 ? command` --template ${template}` : '';
  return command`kubectl expand resize ${target} ${formatBytes(size)} -n ${metadata.namespace}` + choice;
}

/** The policy cannot be edited, so the StatefulSet is replaced, which its operator would undo. */
export function howToMakeParallel(replica: Replica): string {
  const operator = replica.set && controllerOf(replica.set);
  if (operator)
    return `have ${operator.kind} ${operator.name} give its StatefulSet the podManagementPolicy Parallel, which may restart all of its pods.`;
  return `run this, also beside a running resize: ${howToResize(replica)} --parallel`;
}
