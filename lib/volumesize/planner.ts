// What a rollout does between turns.
import { TURN_ANNOTATION, WAITING_CONDITION } from '../api/names.ts';
import { isGrowing, sizesOf } from '../volume/progress.ts';
import { conditionOf, readRecord } from '../api/records.ts';
import { isStep, obstacle, type Obstacle } from '../api/rollout-reasons.ts';
import { wantedSizeOf } from '../volume/wanted-size.ts';
import type { Pod } from '../kube/objects.ts';
import { command } from '../util/text.ts';
import { busyLease } from '../volume/rollout/lease.ts';
import { infoOf, isFinished, volumeHasGrown, type Facts, type Replica } from '../volume/rollout/rollout.ts';
import { whyNotEvict } from '../volume/rollout/checks.ts';
import { awaitedStep, failureOf } from '../volume/rollout/growth.ts';
import { decideMethod, usersOf, type Method } from '../volume/rollout/method.ts';
import { wait, type Move } from '../volume/rollout/move.ts';
import { whyOverQuota } from '../volume/rollout/quota.ts';
import { inTurnOrder, isReady } from '../volume/rollout/workload.ts';

type Restart = Extract<Method, { pod: Pod }>;

export function decideNext(facts: Facts): Move {
  const { rollout, replicas, unbound } = facts;
  const problem = rollout.problem ?? facts.problem;
  if (problem) return wait(problem);
  const open = replicas.filter((replica) => !isFinished(replica));
  if (open.length === 0) return unbound[0] ? wait(obstacle('Unbound', { claim: unbound[0] })) : { kind: 'Done' };
  if (rollout.suspend) return wait(obstacle('Suspended', rollout));
  if (rollout.supersededBy) return wait(obstacle('Superseded', { other: rollout.supersededBy }));
  // A claim's wish is applied even under recommendOnly, because no other VolumeSize is created for it.
  const isWished = open.some(({ claim, size }) => wantedSizeOf(claim) === size);
  if (rollout.onlyRecommends && !isWished) return wait(obstacle('RecommendOnly', {}));

  // If any claim cannot grow, none is changed.
  const restarts = new Map<Replica, Restart>();
  const inPlace: Replica[] = [];
  for (const replica of open) {
    const method = decideMethod(replica, facts);
    if (method.kind === 'Refuse') return wait(method.why, replica);
    if ('pod' in method) restarts.set(replica, method);
    else inPlace.push(replica);
  }
  const overQuota = whyOverQuota(facts);
  if (overQuota) return wait(overQuota);

  const due = inPlace.filter(
    (replica) => !isRaised(replica) && !mustDetachFirst(replica, facts) && !othersTurn(replica, facts),
  );
  if (due.length > 0) return { kind: 'Raise', replicas: due };

  for (const replica of open) {
    const failure = failedTurn(replica, facts) ?? (restarts.has(replica) ? undefined : failureOf(replica, facts));
    if (failure) return wait(failure, replica);
  }

  const queue = inTurnOrder([...restarts.keys()], facts).flatMap((replica) => {
    const restart = restarts.get(replica);
    return restart ? { replica, restart } : [];
  });
  const down = queue.filter(({ restart }) => !isReady(restart.pod));
  // A replica that is already down restarts at once. A ready one waits until no other claim is still growing.
  const candidates = down.length > 0 ? down : queue.slice(0, inPlace.length > 0 ? 0 : 1);
  let first: Move | undefined;
  for (const { replica, restart } of candidates) {
    const move = decideRestart(replica, restart, facts);
    if (move.kind !== 'Wait') return move;
    first ??= move;
  }
  return first ?? awaitGrowth(inPlace, facts);
}

/** It has been raised, and is known to need no eviction. */
export function isGrowingInPlace(replica: Replica, facts: Facts): boolean {
  if (!isRaised(replica) || isFinished(replica) || !(replica.expansion ?? volumeHasGrown(replica))) return false;
  return ['Online', 'Free'].includes(decideMethod(replica, facts).kind);
}

/** What a claim that needs no eviction waits for. */
export function whyUnfinished(replica: Replica, facts: Facts): Obstacle {
  return (
    othersTurn(replica, facts) ??
    failureOf(replica, facts) ??
    awaitedStep(replica, facts, infoOf(replica)?.kind === 'Offline')
  );
}

function awaitGrowth(replicas: Replica[], facts: Facts): Move {
  const waits = replicas.map((replica) => ({ kind: 'Wait' as const, why: whyUnfinished(replica, facts), replica }));
  // Claims that are making progress come first, so that `resize` waits for them before it fails on another.
  return waits.find(({ why }) => isStep(why.reason)) ?? waits[0] ?? { kind: 'Done' };
}

function decideRestart(replica: Replica, restart: Restart, facts: Facts): Move {
  const { pod } = restart;
  const why = whyUnplanned(replica, restart, facts) ?? whyNotEvict(replica, pod, facts);
  if (why) return wait(why, replica);
  if (restart.kind === 'Evict') return { kind: 'Begin', replica, pod };

  const { name } = pod.metadata;
  if (!isRaised(replica)) {
    if (facts.rollout.attended || !infoOf(replica)?.guardOnly) return { kind: 'Raise', replicas: [replica] };
    const advice =
      'The driver would refuse its own resizer while the pod runs, so the request is raised once the pod has been stopped.';
    return wait(obstacle('OperatorRestart', { pod: name, advice }), replica);
  }
  // Nobody is told to restart a pod for an expander that is not there.
  const waiting = conditionOf(replica.claim, WAITING_CONDITION);
  if (waiting?.reason !== 'InUse')
    return wait(obstacle('Marking', { claim: replica.claim.metadata.name, detail: waiting?.message }), replica);
  const advice = `The next pod will wait for the volume to grow. ${restart.advice}`;
  return wait(obstacle('OperatorRestart', { pod: name, advice }), replica);
}

function whyUnplanned({ claim }: Replica, { kind, pod }: Restart, { rollout }: Facts): Obstacle | undefined {
  const { name } = claim.metadata;
  const approval = rollout.attended?.approved?.get(name);
  if (kind !== 'Evict' || !approval || approval.mayEvict) return undefined;
  const cause = readRecord(claim, 'RefusedInUse')
    ? `The volume of claim ${name} did not grow. The driver refuses to grow it while it is in use, so its pod must restart after all.`
    : `Pod ${pod.metadata.name} would have to be evicted, which was not in the plan.`;
  return obstacle('NotPlanned', { cause });
}

/** No second pod is evicted for one size, until someone asks for that. */
function failedTurn({ claim, turn, size }: Replica, { rollout, now }: Facts): Obstacle | undefined {
  // Two VolumeSizes with different sizes would otherwise erase each other's failure for ever.
  const counts = turn?.size === size || (turn?.owner !== rollout.owner && !rollout.attended);
  const why = counts ? turn?.why : undefined;
  if (!why || (why.until ?? Infinity) <= now) return undefined;
  if (why.until || rollout.attended) return why;
  const { name, namespace } = claim.metadata;
  const again = command`kubectl annotate pvc ${name} ${`${TURN_ANNOTATION}-`} -n ${namespace}`;
  return { ...why, message: `${why.message} No more pods are evicted for this size. To retry: ${again}` };
}

export function isRaised({ claim, size }: Replica): boolean {
  return sizesOf(claim).request === size;
}

/** A volume that is free only during another's turn may be attached again at any moment. */
function othersTurn(replica: Replica, facts: Facts): Obstacle | undefined {
  const holder = !isRaised(replica) && infoOf(replica)?.kind === 'Offline' && busyLease(replica, facts);
  return holder ? obstacle('AnotherTurn', { holder }) : undefined;
}

/** A request that is raised too early gets a resizer refused, and cannot be taken back. */
function mustDetachFirst(replica: Replica, facts: Facts): boolean {
  const info = infoOf(replica);
  if (info?.kind !== 'Offline' || isGrowing(replica.claim)) return false;
  // The pod that a failed turn has let go is about to have the volume.
  const isTaken = replica.pods.length > 0 && failedTurn(replica, facts) !== undefined;
  return isTaken || info.inUse === true || usersOf(replica).length > 0;
}
