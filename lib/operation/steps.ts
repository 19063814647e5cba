// A turn: mark the claim, evict its pod, raise the request once the volume is free, and wait for the pod to be back.
import { markOf } from '../api/mark.ts';
import { TURN_ANNOTATION, WAITING_CONDITION } from '../api/names.ts';
import { awaitsNode, sizesOf } from '../volume/progress.ts';
import { conditionOf, lockedUntil } from '../api/records.ts';
import { obstacle, type Obstacle } from '../api/rollout-reasons.ts';
import { hasGate } from '../volume/use.ts';
import type { Pod } from '../kube/objects.ts';
import { command } from '../util/text.ts';
import { normal, warning } from '../runtime/recorder.ts';
import { formatDuration, MINUTE, SECOND } from '../util/duration.ts';
import { formatBytes } from '../util/quantity.ts';
import { hasSize, infoOf, isFinished, volumeHasGrown, type Facts, type Replica } from '../volume/rollout/rollout.ts';
import type { Turn } from './turns.ts';
import { awaitedStep, failureOf } from '../volume/rollout/growth.ts';
import { usersOf } from '../volume/rollout/method.ts';
import { wait, type Move } from '../volume/rollout/move.ts';
import { decideNext, isRaised } from '../volumesize/planner.ts';
import { describeTrouble, isTerminating, isUp } from '../volume/rollout/workload.ts';

export const MARK_DURATION = 45 * SECOND;
/** The least that is left of a mark when a pod is evicted, which is how long the next instance has to take over. */
const MARK_RESERVE = 30 * SECOND;
/** Enough for a cold start. */
const ANSWER_TIMEOUT = MINUTE;
/** After a turn that was given up with its pod still running. */
export const RETRY_PAUSE = 2 * MINUTE;
/** If the eviction is refused for this long, the expander's answer is too old to rely on. */
const EVICTION_TIMEOUT = 30 * SECOND;
/** An eviction is cancelled this long after its turn was read, which leaves a webhook its default 10 s. */
export const EVICTION_DEADLINE = 12 * SECOND;
/** By then an eviction that another instance has decided on has arrived, or has been cancelled. */
const WITHDRAWAL = EVICTION_DEADLINE + 3 * SECOND;
/** After this long the workload's Lease is given up, since its pod may need another volume to grow. */
const READY_TIMEOUT = 5 * MINUTE;
/** A replica that was down before its turn may be down for a cause that no disk fixes. */
const RECOVERY_TIMEOUT = MINUTE;

export function decideTurn(replica: Replica, turn: Turn, facts: Facts): Move {
  const pod = podToEvict(replica, turn);
  if (pod) return beforeEviction(replica, turn, pod, facts);
  // Someone else has stopped the pod, and nothing says that its volume would grow at once.
  if (turn.phase === 'Marked') return end(replica);
  return turn.phase === 'Starting' ? afterGrowth(replica, turn, facts) : whileDown(replica, turn, facts);
}

/** The turn's pod, if it has not been evicted yet. */
export function podToEvict({ pods }: Pick<Replica, 'pods'>, { phase, podUID }: Turn): Pod | undefined {
  if (!['Marked', 'Evicting', 'Withdrawing'].includes(phase)) return undefined;
  return pods.find((pod) => pod.metadata.uid === podUID && !isTerminating(pod));
}

function beforeEviction(replica: Replica, turn: Turn, pod: Pod, facts: Facts): Move {
  const { claim } = replica;
  const { now } = facts;
  if (turn.phase === 'Withdrawing') {
    const until = turn.since + WITHDRAWAL;
    return now < until ? wait(obstacle('Withdrawing', { pod: pod.metadata.name }), replica) : end(replica);
  }
  // Another instance may be evicting at this moment. With the turn gone, that pod would be evicted a second time.
  const giveUp =
    turn.phase === 'Evicting' && !facts.rollout.attended ? advance(replica, turn, 'Withdrawing', now) : end(replica);

  // The pod is still running, so the turn continues only if the same turn would start now.
  const next = decideNext(facts);
  if (next.kind !== 'Begin' || next.replica !== replica || turn.size !== replica.size) return giveUp;
  if (turn.marks && !markOf(claim, now)) return giveUp;

  const waiting = conditionOf(claim, WAITING_CONDITION);
  const isAnswered = waiting?.reason === (turn.marks ? 'Marked' : 'InUse');
  if (turn.phase === 'Evicting') {
    if (!isAnswered || now - turn.since > EVICTION_TIMEOUT) return giveUp;
    return renewal(replica, turn, now) ?? { kind: 'Evict', replica, pod };
  }
  if (isAnswered) return advance(replica, turn, 'Evicting', now);

  const about = { claim: claim.metadata.name, pod: pod.metadata.name, detail: waiting?.message };
  if (now - turn.since > ANSWER_TIMEOUT)
    return fail(replica, turn, obstacle('ExpanderSilent', about, now + RETRY_PAUSE), now);
  return renewal(replica, turn, now) ?? wait(obstacle('Marking', about), replica);
}

function whileDown(replica: Replica, turn: Turn, facts: Facts): Move {
  const { claim, pods } = replica;
  const { now } = facts;
  const { request } = sizesOf(claim);
  const failed = (cause: string): Move =>
    fail(replica, turn, obstacle('GrowthFailed', { claim: claim.metadata.name, cause }), now);

  // Until the request is raised, the size may still change, to one that the driver can take.
  const goal = turn.phase === 'Growing' || infoOf(replica)?.unsuitable ? { ...replica, size: turn.size } : replica;
  if (hasSize(goal) || volumeHasGrown(goal)) return advance(replica, { ...turn, size: goal.size }, 'Starting', now);
  if (turn.phase === 'Growing' && request < turn.size)
    return failed(`Someone else has set its request to ${formatBytes(request)}.`);
  const failure = failureOf(replica, facts);
  if (failure) return fail(replica, turn, failure, now);

  const isUnheld = (pod: Pod): boolean => (request < goal.size ? !hasGate(pod) : Boolean(pod.spec?.nodeName));
  const early = pods.find((pod) => !isTerminating(pod) && isUnheld(pod));
  if (early && !lockedUntil(claim, now))
    return failed(`Pod ${early.metadata.name} has started before the volume grew: it was not held, or was released.`);

  // From the raise on nothing is written to the claim, since a conflict costs another resizer a backoff.
  if (turn.phase === 'Growing') return wait(awaitedStep(goal, facts, true), replica);
  const renew = renewal(replica, turn, now);
  if (renew) return renew;
  // An older webhook does not say whether the volume is in use, but with it the request was raised first.
  const inUse = usersOf(replica).length > 0 || (infoOf(replica)?.inUse ?? !isRaised(replica));
  if (inUse) return wait(awaitedStep(goal, facts, true), replica);
  return { ...advance(replica, { ...turn, size: goal.size }, 'Growing', now), raise: true };
}

function afterGrowth(replica: Replica, turn: Turn, facts: Facts): Move {
  const { claim, pods, set, deployment, expectsPod } = replica;
  const { rollout, now } = facts;
  const [name, [pod]] = [claim.metadata.name, pods];
  const goal = { ...replica, size: turn.size };
  if (!hasSize(goal) && !awaitsNode(claim)) {
    const cause = `It has only ${formatBytes(sizesOf(claim).capacity)}: the driver may round sizes down.`;
    return fail(replica, turn, failureOf(replica, facts) ?? obstacle('GrowthFailed', { claim: name, cause }), now);
  }
  if (!pod && (set ?? deployment) && !expectsPod) return end(replica);
  if (pod && hasSize(goal) && isUp(replica, now))
    return { kind: 'End', claim, event: normal('ReplicaReady', `Pod ${pod.metadata.name} is ready`) };

  const title = pod ? `pod ${pod.metadata.name}` : `the pod of claim ${name}`;
  const why =
    pod && !hasSize(goal)
      ? awaitedStep(goal, facts, true)
      : obstacle('Starting', { pod: title, trouble: describeTrouble(pod) });

  // `resize` has its own timeout.
  const isLost = !pod && !set;
  if ((isLost || turn.wasUp) && rollout.attended) return wait(why, replica);
  const limit =
    turn.wasUp || isLost ? READY_TIMEOUT : Math.min(RECOVERY_TIMEOUT, rollout.attended?.readyTimeout ?? Infinity);
  if (now - turn.since <= limit) return wait(why, replica);
  // The next turn could not see that an operator's pod is missing.
  if (isLost && facts.replicas.some((other) => !isFinished(other))) {
    const fix = command`kubectl annotate pvc ${name} ${`${TURN_ANNOTATION}-`} -n ${claim.metadata.namespace}`;
    return wait(obstacle('PodMissing', { claim: name, fix }), replica);
  }
  const before = turn.wasUp ? '' : '; it was down before, too';
  const message = `Timed out after ${formatDuration(limit)} waiting for ${title}, which ${describeTrouble(pod)}${before}`;
  return { kind: 'End', claim, event: warning('ReplicaNotReady', message) };
}

function renewal(replica: Replica, turn: Turn, now: number): Move | undefined {
  const isDue = turn.marks && (markOf(replica.claim, now)?.expires ?? 0) < now + MARK_RESERVE;
  return isDue ? { kind: 'Advance', replica, turn } : undefined;
}

function advance(replica: Replica, turn: Turn, phase: Turn['phase'], now: number): Move & { kind: 'Advance' } {
  return { kind: 'Advance', replica, turn: { ...turn, phase, since: now } };
}

function end({ claim }: Replica): Move {
  return { kind: 'End', claim };
}

export function fail({ claim, size }: Replica, turn: Turn, why: Obstacle, now: number): Move & { kind: 'End' } {
  return { kind: 'End', claim, failed: { ...turn, size, phase: 'Failed', since: now, why } };
}
