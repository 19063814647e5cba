// A rollout that a person has agreed to and watches: the same steps as the controller's, with timeouts.
import { sizesOf } from '../../volume/progress.ts';
import { rowOf, WAITING_FOR, type TimeoutKind } from '../../api/rollout-reasons.ts';
import { ignoring, isConflict, isOutage } from '../../kube/errors.ts';
import { ownsRequest } from '../../kube/field-manager.ts';
import type { Claim } from '../../kube/objects.ts';
import { lowerFirst, messageOf } from '../../util/text.ts';
import { normal, type NewEvent } from '../../runtime/recorder.ts';
import { formatDuration, SECOND } from '../../util/duration.ts';
import { formatBytes } from '../../util/quantity.ts';
import type { Plan } from './plan.ts';
import {
  hasSize,
  isFinished,
  type Facts,
  type Replica,
  type Rollout,
  type RolloutClient,
} from '../../volume/rollout/rollout.ts';
import { isGrowingInPlace, whyUnfinished } from '../../volumesize/planner.ts';
import { readTarget } from '../../volume/rollout/snapshot.ts';
import { abandon, nextStepAt, step } from '../../operation/runner.ts';
import { isUnderWay } from '../../operation/turns.ts';
import { changeClaim, NO_TURN, type ClaimChange } from '../../volume/rollout/writes.ts';

export interface RunOptions {
  timeouts: Record<TimeoutKind, number>;
  /** Ends the run after the write under way. */
  signal: AbortSignal;
  onEvent(claim: Claim, event: NewEvent): void;
  /** Called at each look, with the same message while nothing changes. */
  onWait(message: string): void;
}

interface Pause {
  message: string;
  /** Absent if waiting would not help. */
  timeout?: TimeoutKind;
  until: number;
  isOthersTurn?: boolean;
  /** What each other claim that has been raised is waiting for. */
  others: string[];
}

const POLL_INTERVAL = SECOND;
const TRIES_ON_CONFLICT = 5;

/** Rejects at the first failure. However it ends, no pod stays held for it and no Lease stays taken. */
export async function carryOut(cluster: RolloutClient, { rollout, steps }: Plan, options: RunOptions): Promise<void> {
  try {
    // Running it again is how a person asks for another try.
    if (steps.some(({ replica }) => hasFailed(replica)))
      await changeEach(cluster, rollout, hasFailed, { annotations: NO_TURN });
    const open = steps.filter(({ method }) => method.kind !== 'Done').map(({ replica }) => replica.claim.metadata.name);
    await repeatSteps(cluster, rollout, new Set(open), options);
  } catch (error) {
    // If that fails too, the mark and the Lease expire.
    await leave(cluster, rollout).catch(() => {});
    throw error;
  }
}

async function repeatSteps(
  cluster: RolloutClient,
  rollout: Rollout,
  open: Set<string>,
  options: RunOptions,
): Promise<void> {
  const { clock } = cluster;
  const { signal, timeouts } = options;
  let waited = { Growth: 0, Readiness: 0 };
  let previous: Pause | undefined;

  while (!signal.aborted) {
    const began = clock.now();
    const { events, pause } = await takeStep(cluster, rollout, open, signal);
    for (const event of events) options.onEvent(...event);
    if (pause === 'Done') return;
    // Progress resets the timeouts, and so does each turn of another run.
    const isOthersProgress = previous?.isOthersTurn && previous.message !== pause?.message;
    if (events.length > 0 || isOthersProgress) waited = { Growth: 0, Readiness: 0 };
    previous = pause;
    if (!pause) continue;

    const { message, timeout, until, others } = pause;
    if (!timeout) throw new Error([message, ...others].join('\n'));
    if (waited[timeout] > timeouts[timeout])
      throw new Error([describeTimeout(message, timeouts[timeout]), ...others].join('\n'));
    options.onWait(message);
    await clock.sleep(until - clock.now(), signal);
    waited[timeout] += clock.now() - began;
  }
  throw new Error('interrupted');
}

/** An outage of the API server becomes a pause. Any other error is thrown. */
async function takeStep(
  cluster: RolloutClient,
  rollout: Rollout,
  open: Set<string>,
  signal: AbortSignal,
): Promise<{ events: [Claim, NewEvent][]; pause?: Pause | 'Done' }> {
  const events: [Claim, NewEvent][] = [];
  try {
    const { outcome, facts } = await step(cluster, rollout, {
      onEvent: (claim, event) => void events.push([claim, event]),
      mayDisrupt: () => !signal.aborted,
    });
    events.unshift(...takeFinished(open, facts));
    if (outcome.kind !== 'Wait') return { events, pause: outcome.kind === 'Done' ? 'Done' : undefined };
    const { why, replica } = outcome;
    const pause = {
      message: why.message,
      timeout: rowOf(why).timeout,
      until: nextStepAt(outcome, facts, POLL_INTERVAL),
      isOthersTurn: why.reason === 'AnotherTurn',
      others: othersUnfinished(replica, facts),
    };
    return { events, pause };
  } catch (error) {
    if (!isOutage(error)) throw error;
    const message = `${WAITING_FOR}the API server (${messageOf(error)})`;
    return { events, pause: { message, timeout: 'Growth', until: cluster.clock.now() + POLL_INTERVAL, others: [] } };
  }
}

function describeTimeout(message: string, timeout: number): string {
  const cause = message.startsWith(WAITING_FOR)
    ? ` waiting for ${message.slice(WAITING_FOR.length)}`
    : `: ${lowerFirst(message)}`;
  return `timed out after ${formatDuration(timeout)}${cause}`;
}

/** Removes the finished claims from `open`, and returns an event for each. */
function takeFinished(open: Set<string>, { replicas }: Facts): [Claim, NewEvent][] {
  const isOver = (replica: Replica): boolean => hasSize(replica) || (isFinished(replica) && !isUnderWay(replica.turn));
  return replicas
    .filter((replica) => isOver(replica) && open.delete(replica.claim.metadata.name))
    .map(({ claim, size }) => {
      const { name } = claim.metadata;
      const message = hasSize({ claim, size })
        ? `Claim ${name} has ${formatBytes(sizesOf(claim).capacity)}`
        : `The volume of claim ${name} has grown; its file system grows when a pod mounts it`;
      return [claim, normal('Grown', message)];
    });
}

function othersUnfinished(subject: Replica | undefined, facts: Facts): string[] {
  const others = facts.replicas.filter((replica) => replica !== subject && isGrowingInPlace(replica, facts));
  return others.map((replica) => whyUnfinished(replica, facts).message);
}

async function leave(cluster: RolloutClient, rollout: Rollout): Promise<void> {
  await retryOnConflict(() => abandon(cluster, rollout));
  await changeEach(cluster, rollout, ({ claim }) => ownsRequest(claim), { disown: true });
}

function hasFailed({ turn }: Replica): boolean {
  return turn?.phase === 'Failed';
}

function changeEach(
  cluster: RolloutClient,
  rollout: Rollout,
  isDue: (replica: Replica) => boolean,
  change: ClaimChange,
): Promise<void> {
  return retryOnConflict(async () => {
    for (const { claim } of (await readTarget(cluster, rollout)).replicas.filter(isDue))
      await changeClaim(cluster, claim, change);
  });
}

async function retryOnConflict(work: () => Promise<void>): Promise<void> {
  for (let tries = 1; tries < TRIES_ON_CONFLICT; tries++)
    if (await work().then(() => true, ignoring(isConflict))) return;
  await work();
}
