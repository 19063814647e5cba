// One step of a rollout: read afresh, decide, act once. The controller and `resize` both repeat it.
import pLimit from 'p-limit';
import { probeGuard, probeHolds, supportsMarks } from '../volume/dry-runs.ts';
import { isGrowing } from '../volume/progress.ts';
import { obstacle, rowOf, type Obstacle } from '../api/rollout-reasons.ts';
import { ephemeralClaimsOf } from '../volume/use.ts';
import { ignoring, isConflict, isNotFound } from '../kube/errors.ts';
import type { Claim, Pod } from '../kube/objects.ts';
import { allSettled } from '../runtime/queue.ts';
import { normal, type NewEvent } from '../runtime/recorder.ts';
import { SECOND } from '../util/duration.ts';
import { formatBytes } from '../util/quantity.ts';
import { busyLease, heldLeases, holdLeases, readLeases, releaseLeases } from '../volume/rollout/lease.ts';
import { observe } from '../volume/rollout/inspect.ts';
import {
  REQUESTS_AT_ONCE,
  requestRefusal,
  tryEviction,
  whyRequestsRefused,
  whyResizerIsDown,
} from '../volume/rollout/preflight.ts';
import {
  hasSize,
  infoOf,
  type Facts,
  type Replica,
  type Rollout,
  type RolloutClient,
} from '../volume/rollout/rollout.ts';
import { decide } from '../volume/rollout/decide.ts';
import { failuresOf } from '../volume/rollout/growth.ts';
import { wait, type Move, type Rest, type Wait } from '../volume/rollout/move.ts';
import { isRaised } from '../volumesize/planner.ts';
import { EVICTION_DEADLINE, fail, MARK_DURATION, RETRY_PAUSE } from './steps.ts';
import { isUp } from '../volume/rollout/workload.ts';
import { readClaimsInTurn } from '../volume/rollout/snapshot.ts';
import { isUnderWay, turnOf, type Turn } from './turns.ts';
import { changeClaim, grownBy, holdAgain, NO_TURN, turnAnnotations } from '../volume/rollout/writes.ts';

export interface StepOptions {
  /** Hears of each change, as soon as it is made. */
  onEvent(claim: Claim, event: NewEvent): void;
  /** Asked before a turn begins and before its eviction. False leaves that to a later step. */
  mayDisrupt(move: 'Begin' | 'Evict'): boolean;
}

/** After `Again`, the next step is due at once: this one changed something, or found that something had changed. */
export type Outcome = Rest | { kind: 'Again' } | { kind: 'Postponed' };

interface Context extends StepOptions {
  cluster: RolloutClient;
  facts: Facts;
}

const AGAIN: Outcome = { kind: 'Again' };
const OUR_WEBHOOK = 'validate.csi-expander.dev';

export async function step(
  cluster: RolloutClient,
  rollout: Rollout,
  options: StepOptions,
): Promise<{ outcome: Outcome; facts: Facts }> {
  const facts = await observe(cluster, rollout);
  const outcome = await act({ ...options, cluster, facts }, decide(facts)).catch(ignoring(isConflict, isNotFound));
  return { outcome: outcome ?? AGAIN, facts };
}

/** When the next step is due. A turn is polled often, and less often as its phase lasts. Other waits use `interval`. */
export function nextStepAt({ why, replica }: Wait, { rollout, now }: Facts, interval: number): number {
  const isRetryAfter = ['EvictionDelayed', 'BudgetRefused', 'LeaderProtected'].includes(why.reason);
  if (isRetryAfter && why.until) return why.until;
  const turn = replica?.turn;
  const isOwnTurn = isUnderWay(turn) && turn.owner === rollout.owner;
  // A grown volume has no mark to renew, so a wait that only a person can end needs no close polling.
  if (!isOwnTurn || (turn.phase === 'Starting' && !rowOf(why).timeout))
    return Math.min(why.until ?? Infinity, now + interval);
  // Only this pause lengthens the outage: the request is raised by the first step that finds the volume free.
  const shortest = turn.phase === 'Evicting' ? SECOND / 4 : SECOND / 2;
  return now + Math.min(Math.max((now - turn.since) / 40, shortest), 5 * SECOND);
}

/** Ends the turns of an owner that is leaving, so that a held pod starts and the workload is free for others. */
export async function abandon(cluster: RolloutClient, rollout: Pick<Rollout, 'namespace' | 'owner'>): Promise<void> {
  const { namespace, owner } = rollout;
  for (const claim of await readClaimsInTurn(cluster, namespace, owner))
    await changeClaim(cluster, claim, { annotations: NO_TURN, disown: true });
  const leases = await readLeases(cluster, namespace);
  await releaseLeases(cluster, heldLeases({ rollout, leases, now: cluster.clock.now() }));
}

async function act(context: Context, move: Move): Promise<Outcome> {
  const { cluster, facts } = context;
  if ((move.kind === 'Begin' || move.kind === 'Evict') && !context.mayDisrupt(move.kind)) return { kind: 'Postponed' };
  switch (move.kind) {
    case 'Done':
      return move;
    case 'Wait':
      if (move.replica?.turn?.owner === facts.rollout.owner && isUnderWay(move.replica.turn))
        await keepLeases(context, move.replica);
      return move;
    case 'Raise':
      return raise(context, move.replicas);
    case 'Begin':
      return begin(context, move.replica, move.pod);
    case 'Advance':
      return advance(context, move);
    case 'Evict':
      return evictPod(context, move.replica, move.pod);
    case 'End': {
      const annotations = move.failed ? turnAnnotations(move.failed) : NO_TURN;
      await changeClaim(cluster, move.claim, { annotations, disown: true });
      if (move.event) context.onEvent(move.claim, move.event);
      return AGAIN;
    }
    case 'Tidy':
      await releaseLeases(cluster, move.leases);
      await forEach(move.claims, (claim) => {
        const turn = turnOf(claim);
        const isOver = turn && hasSize({ claim, size: turn.size });
        return changeClaim(cluster, claim, { annotations: isOver ? NO_TURN : {}, disown: true });
      });
      return AGAIN;
  }
}

async function raise(context: Context, replicas: Replica[]): Promise<Outcome> {
  const { cluster, facts } = context;
  const refusal = await whyRequestsRefused(cluster, toBeChecked(replicas, facts));
  if (refusal) return wait(refusal);
  let outcome = AGAIN;
  await forEach(replicas, async (replica) => {
    const { claim, size } = replica;
    const info = infoOf(replica);
    // A volume that was free is raised without Defer, so that the webhook denies the raise if it is in use again.
    const defer = info?.kind === 'Offline' && info.inUse !== false;
    try {
      await changeClaim(cluster, claim, {
        request: size,
        defer,
        annotations: { ...holdAgain(claim, facts.now), ...grownBy(facts.rollout) },
      });
      context.onEvent(claim, raised(replica));
    } catch (error) {
      outcome = wait(whyNotRaised(replica, error), replica);
    }
  });
  return outcome;
}

async function begin(context: Context, replica: Replica, pod: Pod): Promise<Outcome> {
  const { cluster, facts } = context;
  const { claim, size } = replica;
  const refusal =
    (await tryEviction(cluster, replica, pod, facts, { dryRun: true })) ??
    (await whyRequestsRefused(cluster, toBeChecked([replica], facts))) ??
    (await whyResizerIsDown(cluster, replica));
  if (refusal) return wait(refusal, replica);

  const probed = await probeGuard(cluster, claim, size);
  if (probed.kind !== 'Answered' && !facts.rollout.attended) {
    const cause = `The validating webhook did not answer a dry run for claim ${claim.metadata.name}`;
    return wait(obstacle('WebhookUnavailable', { cause }), replica);
  }
  const marks = supportsMarks(probed);

  await holdLeases(cluster, replica, facts);
  const now = cluster.clock.now();
  const turn: Turn = {
    owner: facts.rollout.owner,
    size,
    phase: 'Marked',
    since: now,
    podUID: pod.metadata.uid,
    wasUp: isUp(replica, now),
    marks,
    failures: isRaised(replica) ? failuresOf(claim) : 0,
  };
  // An earlier request would be grown to as soon as the volume is free, so it is replaced now.
  const request = !isRaised(replica) && (!marks || isGrowing(claim)) ? size : undefined;
  const annotations = { ...turnAnnotations(turn, marks ? now + MARK_DURATION : undefined), ...holdAgain(claim, now) };
  await changeClaim(cluster, claim, { annotations, request, defer: true });
  if (request) context.onEvent(claim, raised(replica));
  return AGAIN;
}

async function advance(context: Context, { replica, turn, raise }: Move & { kind: 'Advance' }): Promise<Outcome> {
  const { cluster, facts } = context;
  const { claim } = replica;
  if (turn.phase === 'Evicting' && replica.turn?.phase === 'Marked') {
    const probed = await probeHolds(cluster, claim.metadata.namespace, claim.metadata.name);
    if (probed.kind !== 'Answered' || probed.answer.holds === false) {
      const cause = `A dry run of the next pod of claim ${claim.metadata.name} was not held`;
      return act(
        context,
        fail(replica, turn, obstacle('WebhookUnavailable', { cause }, facts.now + RETRY_PAUSE), facts.now),
      );
    }
  }
  await keepLeases(context, replica);
  const hasGrown = turn.phase === 'Starting';
  const annotations = {
    ...turnAnnotations(turn, turn.marks && !hasGrown ? cluster.clock.now() + MARK_DURATION : undefined),
    ...(raise && grownBy(facts.rollout)),
  };
  const request = raise && !isRaised(replica) ? turn.size : undefined;
  try {
    await changeClaim(cluster, claim, { annotations, request, disown: hasGrown });
  } catch (error) {
    if (!request) throw error;
    const why = whyNotRaised(replica, error);
    return why.reason === 'Detaching' ? wait(why, replica) : act(context, fail(replica, turn, why, facts.now));
  }
  if (request) context.onEvent(claim, raised(replica));
  return AGAIN;
}

async function evictPod(context: Context, replica: Replica, pod: Pod): Promise<Outcome> {
  const { cluster, facts } = context;
  await holdLeases(cluster, replica, facts);
  const timeLeft = Math.floor(facts.readAt + EVICTION_DEADLINE - cluster.clock.now());
  if (timeLeft <= 0) return AGAIN;
  const refusal = await tryEviction(cluster, replica, pod, facts, { signal: AbortSignal.timeout(timeLeft) });
  if (refusal) return wait(refusal, replica);
  const ephemeral = ephemeralClaimsOf(pod);
  const loss = ephemeral.length > 0 ? `; its ephemeral volumes are deleted with it: ${ephemeral.join(', ')}` : '';
  context.onEvent(replica.claim, normal('Evicted', `Evicted pod ${pod.metadata.name}${loss}`));
  return AGAIN;
}

/** A turn whose pod has gone is finished even if its Lease was lost. */
async function keepLeases({ cluster, facts }: Context, replica: Replica): Promise<void> {
  if (!busyLease(replica, facts)) await holdLeases(cluster, replica, facts);
}

/** Before the first change all claims are tried, so that none grows if another cannot. */
function toBeChecked(next: Replica[], { replicas }: Facts): Replica[] {
  return replicas.some(isRaised) ? next : replicas.filter((replica) => !hasSize(replica));
}

function raised({ claim, size }: Replica): NewEvent {
  return normal('Raised', `Claim ${claim.metadata.name} asks for ${formatBytes(size)}`);
}

/** Our own webhook's denial means that the volume is in use after all. */
function whyNotRaised(replica: Replica, error: unknown): Obstacle {
  const refusal = requestRefusal(replica, error);
  return refusal.message.includes(OUR_WEBHOOK)
    ? obstacle('Detaching', { claim: replica.claim.metadata.name })
    : refusal;
}

function forEach<T>(items: T[], work: (item: T) => Promise<void>): Promise<void> {
  const limit = pLimit(REQUESTS_AT_ONCE);
  return allSettled(items.map((item) => limit(work, item)));
}
