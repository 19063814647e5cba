import { markOf } from '../api/mark.ts';
import { readFailures } from '../volume/driver/other-resize.ts';
import { pendingClass } from '../volume/progress.ts';
import { isBelievable, LOCK_MARGIN, waitingReasonOf, writeStatus } from '../api/records.ts';
import { writeVolume } from '../volume/volume.ts';
import { ATTRIBUTES_CLASSES, BETA_ATTRIBUTES_CLASSES } from '../kube/objects.ts';
import { durationOf, isGuardOnly } from '../api/plugin.ts';
import { requeueAt, type Request, type Result } from '../runtime/controller.ts';
import { attempt, timeoutAt } from './attempt.ts';
import type { Reconciliation } from './context.ts';
import { decideClaim, dueAt, type ClaimResult } from './rules/decide.ts';
import { restEvents } from './rules/events.ts';
import type { Driver, ExpansionFacts, CostlyFacts } from './rules/facts.ts';
import { volumeSettled } from './rules/status.ts';
import { lockShortened, rested } from './rules/transitions.ts';

/** While a claim is marked its pod is down, so a function without a watch polls instead of waiting for an event. */
const MARK_POLL = 500;

const READS: { [At in keyof CostlyFacts]: (task: Reconciliation) => Promise<CostlyFacts[At]> } = {
  driver: ({ driver }) => driver.connect(),
  use: ({ observer, managed }) => observer.use(managed),
  attached: async ({ observer, managed }) =>
    (await observer.attachments(managed.volume)).some(({ settled }) => settled),
  failures: ({ cluster, managed }) => readFailures(cluster, managed.claim),
  async parameters({ cluster, managed }) {
    const name = pendingClass(managed.claim) ?? '';
    const found =
      (await cluster.get(ATTRIBUTES_CLASSES, { name })) ?? (await cluster.get(BETA_ATTRIBUTES_CLASSES, { name }));
    return found ? (found.parameters ?? {}) : null;
  },
};

/**
 * Observe, decide, act: once, with at most one call. `driver` is given if it must not be connected to. It rejects
 * with a conflict if the claim changes meanwhile.
 */
export async function reconcileClaim(task: Reconciliation, driver?: Driver): Promise<Result> {
  const { clock, managed, sidecar } = task;
  const { claim, volume, policy, plugin } = managed;
  let facts: ExpansionFacts = {
    claim,
    volume,
    policy,
    driver,
    maxHold: durationOf(plugin, 'maxHold'),
    isGuardOnly: isGuardOnly(plugin),
    isSidecar: sidecar !== undefined,
    leavesClassesAlone: sidecar?.leavesClassesAlone,
    now: clock.now(),
  };
  let step = decideClaim(facts);
  for (; step.kind === 'Read'; step = decideClaim(facts))
    facts = { ...facts, [step.at]: await READS[step.at](task), now: clock.now() };
  if (step.kind === 'Locked') return afterLock(task.request, await limitLock(task, step.until));

  const due = await (step.kind === 'Result' ? rest(task, facts, step) : attempt(task, facts, step));
  // An online call holds no pod.
  if (step.kind === 'Result' || facts.use) await task.reviewHolds?.(claim.metadata);
  // A retry that this request could not finish is left to the next one.
  return due !== undefined && due > clock.now() && timeoutAt(task, due) === undefined ? 'Done' : requeueAt(due);
}

/** An event's request does not wait for the lock: the holder's next write causes another event, and a sweep covers its death. */
export function afterLock({ deadline }: Request, until: number): Result {
  return deadline === Infinity ? requeueAt(until) : 'Done';
}

/** A lock from a clock that is fast may guard a real call, so it is cut to the length of one. */
async function limitLock(
  { cluster, clock, managed: { claim, plugin } }: Reconciliation,
  until: number,
): Promise<number> {
  const [now, timeout] = [clock.now(), durationOf(plugin, 'timeout')];
  if (isBelievable(until, now, timeout) || isGuardOnly(plugin)) return until;
  const expires = now + timeout + LOCK_MARGIN;
  await writeStatus(cluster, claim, lockShortened(claim, expires, now));
  return expires;
}

async function rest(task: Reconciliation, facts: ExpansionFacts, step: ClaimResult): Promise<number | undefined> {
  const { cluster, clock, request } = task;
  const { claim: seen, volume, plugin } = task.managed;
  const claim = await writeStatus(cluster, seen, rested(facts, step));
  task.report(claim, restEvents(seen, claim));
  if (!isGuardOnly(plugin)) await writeVolume(cluster, volume.object, volumeSettled(volume.object, claim));
  const polls = request.deadline < Infinity && waitingReasonOf(claim) === 'Marked' && markOf(claim, clock.now());
  return polls ? clock.now() + MARK_POLL : dueAt(step);
}
