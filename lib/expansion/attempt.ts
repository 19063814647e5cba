import { explain } from '../volume/reasons.ts';
import { writeStatus } from '../api/records.ts';
import { volumeOf, writeVolume } from '../volume/volume.ts';
import { endingHold } from '../volume/holds.ts';
import { ApiError, isOutage } from '../kube/errors.ts';
import { VOLUMES, type Claim } from '../kube/objects.ts';
import { printable } from '../util/text.ts';
import { durationOf } from '../api/plugin.ts';
import { normal, warning, type NewEvent } from '../runtime/recorder.ts';
import { formatDuration, SECOND } from '../util/duration.ts';
import { callDriver, lacksClassSecret, readSecrets, type Secrets } from './call.ts';
import type { Reconciliation } from './context.ts';
import { Lock } from './lock.ts';
import { failedFor, type Failed, type CallOutcome } from './rules/answers.ts';
import { callTimeout } from './rules/call-timeout.ts';
import { decideClaim, dueAt } from './rules/decide.ts';
import { outcomeEvents, startEvents } from './rules/events.ts';
import type { Call, ExpansionFacts } from './rules/facts.ts';
import { finished, rested, volumeFinished } from './rules/transitions.ts';

type Write = (change: (claim: Claim) => Claim) => Promise<Claim | undefined>;

/** How long a call that starts at `start` may take. Undefined if it must be left to another request. */
export function timeoutAt({ managed, request, requestTimeout }: Reconciliation, start: number): number | undefined {
  return callTimeout({
    timeout: durationOf(managed.plugin, 'timeout'),
    requestTimeout,
    left: request.deadline - start,
  });
}

/**
 * Carries out one decided call: lock, check again, call, store. It resolves with when to look again, if at all. A
 * conflict before the call is the caller's to retry.
 */
export async function attempt(task: Reconciliation, facts: ExpansionFacts, call: Call): Promise<number | undefined> {
  const { cluster, clock, managed } = task;
  const { claim } = managed;
  if (!mayCall(task)) return clock.now() + SECOND;
  const timeout = timeoutAt(task, clock.now());
  if (timeout === undefined)
    throw new Error("the request would end before the call's timeout; the next event or sweep will retry");

  const prepared = await readSecrets(task, call);
  if ('why' in prepared) {
    const notCalled = failedFor(call, prepared.why, { called: false });
    return store(task, facts, notCalled, (change) => writeStatus(cluster, claim, change(claim)));
  }

  const lock = new Lock(task, claim, call, timeout);
  const locked = await lock.take();
  let cleared = false;
  try {
    cleared = await isClearToCall(task, facts, call);
  } finally {
    if (!cleared) await lock.withdraw();
  }
  if (!cleared) return clock.now();

  task.report(locked, [...startEvents(claim, call), ...secretEvents(task, call), ...timeoutEvents(task, timeout)]);
  const answer = await callWithFailover(task, facts, lock, call, prepared.secrets);
  const after = answer.kind === 'Failed' ? afterFailure(task, lock, answer) : afterSuccess(task, lock, call, answer);
  const { outcome, ...learnt } = await after;
  return store(task, { ...facts, ...learnt }, outcome, (change) => lock.update(change));
}

function mayCall({ request, sidecar }: Reconciliation): boolean {
  return !request.signal.aborted && (sidecar?.isLeading() ?? true);
}

/** No offline call starts unless reads begun after taking the lock show the volume free, and no held pod overdue. */
async function isClearToCall(task: Reconciliation, facts: ExpansionFacts, call: Call): Promise<boolean> {
  if (call.kind === 'Expand' && call.mode === 'Offline') {
    const use = await task.observer.use(task.managed);
    if (use.kind !== 'Free' || endingHold({ ...facts, now: task.clock.now() }, use.held)) return false;
  }
  return mayCall(task);
}

async function callWithFailover(
  task: Reconciliation,
  facts: ExpansionFacts,
  lock: Lock,
  call: Call,
  secrets: Secrets,
): Promise<CallOutcome> {
  for (;;) {
    const outcome = await callDriver(task, facts, call, { secrets, timeout: lock.callTimeout });
    // After a deadline or ABORTED this instance is still at work, and a second must not join it.
    if (!lostConnection(outcome)) return outcome;
    const timeout = (await task.driver.failOver()) ? timeoutAt(task, task.clock.now()) : undefined;
    const movesOn = timeout !== undefined && (await lock.renew(timeout));
    if (!movesOn || !(await isClearToCall(task, facts, call).catch(() => false))) return outcome;
  }
}

function lostConnection(outcome: CallOutcome): boolean {
  return outcome.kind === 'Failed' && outcome.error?.code === 'UNAVAILABLE';
}

async function afterFailure(
  task: Reconciliation,
  lock: Lock,
  failed: Failed,
): Promise<{ outcome: CallOutcome } & Partial<ExpansionFacts>> {
  // We are stopping or no longer lead, and the next instance should not back off because of that.
  if (lostConnection(failed) && !mayCall(task)) failed = { ...failed, meaning: { ...failed.meaning, pace: 'Now' } };
  const mode = failed.call.kind === 'Expand' && failed.call.mode;
  if (mode !== 'Offline' && (mode !== 'Online' || task.sidecar?.retriesWhileInUse)) return { outcome: failed };
  // Whether the volume is in use decides if this was a refusal, and if its release should end the backoff.
  const use = await lock.persist(() => task.observer.use(task.managed));
  return { outcome: { ...failed, inUse: use?.kind !== 'Free' }, use };
}

/** The volume is written first, even if the claim is gone: it has grown, whoever is bound to it next. */
async function afterSuccess(
  { cluster, managed: { claim, volume } }: Reconciliation,
  lock: Lock,
  call: Call,
  outcome: CallOutcome,
): Promise<{ outcome: CallOutcome } & Partial<ExpansionFacts>> {
  let tries = 0;
  try {
    const stored = await lock.persist(async () => {
      const seen = tries++ === 0 ? volume.object : await cluster.get(VOLUMES, volume.object.metadata);
      if (seen?.metadata.uid !== volume.object.metadata.uid) return undefined;
      // A late size can do no harm, but a late class would replace a newer one.
      if (outcome.kind === 'Modified' && (await lock.isLost())) return undefined;
      return writeVolume(cluster, seen, volumeFinished(seen, claim, outcome));
    });
    return { outcome, volume: (stored && volumeOf(claim, stored)) ?? volume };
  } catch (error) {
    if (!(error instanceof ApiError) || isOutage(error)) throw error;
    const why = explain('VolumeUpdateRefused', {
      volume: volume.object.metadata.name,
      error: printable(error.message),
    });
    return { outcome: failedFor(call, why, { called: true }) };
  }
}

/** The outcome and the reason for any wait that follows it go into one write. */
async function store(
  task: Reconciliation,
  facts: ExpansionFacts,
  outcome: CallOutcome,
  write: Write,
): Promise<number | undefined> {
  const { clock, backoff, managed } = task;
  let due: number | undefined;
  const claim = await write((current) => {
    const now = clock.now();
    const next = finished(current, outcome, { decided: managed.claim, policy: managed.policy, backoff, now });
    const after = { ...facts, parameters: undefined, claim: next, now };
    const step = decideClaim(after);
    due = step.kind === 'Result' ? dueAt(step) : now;
    return step.kind === 'Result' ? rested(after, step) : next;
  });
  if (!claim) return clock.now();
  task.report(claim, outcomeEvents(managed.claim, claim, outcome));
  return due;
}

function secretEvents({ managed }: Reconciliation, call: Call): NewEvent[] {
  if (!lacksClassSecret(managed, call)) return [];
  const { reason, message } = explain('SecretNotOnVolume', { volume: managed.volume.object.metadata.name });
  return [{ ...warning(reason, message), once: true }];
}

function timeoutEvents({ managed: { plugin } }: Reconciliation, timeout: number): NewEvent[] {
  if (timeout >= durationOf(plugin, 'timeout')) return [];
  const given = formatDuration(Math.floor(timeout / SECOND) * SECOND);
  const message = `The call's timeout is ${given} instead of the plugin's ${plugin.spec.expansion.timeout}, because the call must end within the function's --request-timeout. A call that times out is retried.`;
  return [{ ...normal('TimeoutShortened', message), once: true }];
}
