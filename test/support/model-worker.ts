// The reads and writes of reconcile.ts, attempt.ts and lock.ts around the real decisions. At each `yield` anything
// else may happen, and a worker that is never resumed has crashed there.

import assert from 'node:assert/strict';
import { pendingClass, sizesOf } from '../../lib/claim/progress.ts';
import { readRecord } from '../../lib/claim/records.ts';
import { volumeOf } from '../../lib/claim/volume.ts';
import { CsiError } from '../../lib/csi/errors.ts';
import { decide, dueAt, type Call } from '../../lib/expansion/decide.ts';
import type { Facts } from '../../lib/expansion/facts.ts';
import { LOCK_MARGIN } from '../../lib/expansion/lock.ts';
import { callFailed, expansionAnswered, type Outcome } from '../../lib/expansion/outcome.ts';
import { hasPreResizeCapacity, volumeSettled } from '../../lib/expansion/resize-status.ts';
import { finished, rested, started, volumeFinished, withdrawn } from '../../lib/expansion/transitions.ts';
import { mayNeedWork } from '../../lib/expansion/unfinished.ts';
import type { Claim } from '../../lib/kube/objects.ts';
import { timestamp } from '../../lib/units/duration.ts';
import { BACKOFF, type Flight, type ModelWorld } from './model-world.ts';

export const CALL_TIMEOUT = 10_000;

/** It returns the time at which it wants to look again. */
export type Pass = Generator<void, number | undefined>;

export function* pass(world: ModelWorld, token: string): Pass {
  const { claim, policy, changes: began } = world;
  yield;
  if (!mayNeedWork(claim) && !hasPreResizeCapacity(world.volume)) return undefined;
  const looks = {
    driver: () => world.driver,
    use: () => world.use,
    attached: () => world.attachment,
    parameters: () => (world.classes.has(pendingClass(claim)!) ? {} : null),
  };
  let facts: Facts = { claim, volume: volumeOf(claim, world.volume)!, policy, now: world.now };
  for (;;) {
    const step = decide(facts);
    if (step.kind === 'Locked') {
      world.tally.add('found locked');
      return step.until;
    }
    yield;
    if (step.kind === 'Look') facts = { ...facts, [step.at]: looks[step.at](), now: world.now };
    else if (step.kind !== 'Rest') return yield* attempt(world, facts, step, token, began);
    else {
      const stored = world.write(claim, rested(claim, step, world.now));
      yield;
      const { object } = facts.volume;
      return stored && world.writeVolume(object, volumeSettled(object, stored)) ? dueAt(step) : world.now;
    }
  }
}

function* attempt(world: ModelWorld, known: Facts, call: Call, token: string, began: number): Pass {
  const facts = { ...known };
  const { claim } = facts;
  const expires = Math.ceil((world.now + CALL_TIMEOUT + LOCK_MARGIN) / 1000) * 1000;
  const withLock = world.write(claim, started(claim, call, { token, expires: timestamp(expires) }, world.now));
  if (!withLock) return world.now;
  const locked = world.changes;
  const isOurs = () => readRecord(world.claim, 'Lock')?.token === token;
  const whileOurs = (change: (latest: Claim) => Claim) => {
    if (isOurs()) return world.write(world.claim, change(world.claim));
    world.tally.add('lock lost');
    return undefined;
  };

  yield;
  if (call.kind === 'Expand' && call.mode === 'Offline' && world.use.kind !== 'Free') {
    yield;
    world.tally.add('withdrawn');
    const restored = whileOurs((latest) => withdrawn(latest, claim, withLock));
    if (restored)
      assert.equal(sizesOf(restored).allocated, sizesOf(claim).allocated, 'a size that was never asked is allocated');
    return world.now;
  }

  yield;
  const deadline = Math.min(world.now + CALL_TIMEOUT, expires - LOCK_MARGIN / 2);
  const nodeOnly = call.kind === 'Expand' && call.nodeOnly;
  const flight = nodeOnly || deadline <= world.now ? undefined : world.receive(call, deadline, { began, locked });
  while (flight && !flight.answer && world.now < deadline) yield;
  let outcome = outcomeOf(call, flight?.answer);

  yield;
  if (outcome.kind === 'Modified' && !isOurs()) return world.now;
  if (outcome.kind !== 'Failed') {
    const stored = world.writeVolume(world.volume, volumeFinished(world.volume, claim, outcome))!;
    facts.volume = volumeOf(claim, stored)!;
  } else if (call.kind === 'Expand' && call.mode !== 'AttachedOnly') {
    facts.use = world.use;
    outcome = { ...outcome, inUse: facts.use.kind !== 'Free' };
  }

  yield;
  let due: number | undefined = world.now;
  const stored = whileOurs((latest) => {
    const { now } = world;
    const next = finished(latest, outcome, { decided: claim, backoff: BACKOFF, now });
    const step = decide({ ...facts, parameters: undefined, claim: next, now });
    if (step.kind !== 'Rest') return next;
    due = dueAt(step);
    return rested(next, step, now);
  });
  if (stored && call.kind === 'Expand') noteStored(world, outcome, flight, began);
  return due;
}

function outcomeOf(call: Call, answer: Flight['answer'] = { code: 'DEADLINE_EXCEEDED' }): Outcome {
  if (call.kind === 'Expand' && call.nodeOnly)
    return { kind: 'Expanded', capacity: call.size, nodeExpansionRequired: true, assumed: false };
  if ('code' in answer) return callFailed(call, 'model', new CsiError(answer.code, ''));
  if (call.kind === 'Modify') return { kind: 'Modified', className: call.className };
  return expansionAnswered(call, { capacityBytes: `${answer.bytes}`, nodeExpansionRequired: answer.needsNode });
}

/** From here on no crash is an excuse for forgetting the outcome. */
function noteStored(world: ModelWorld, outcome: Outcome, flight: Flight | undefined, began: number) {
  const code = outcome.kind === 'Failed' ? outcome.error?.code : undefined;
  world.refusedIn = code === 'FAILED_PRECONDITION' ? flight?.refusedIn : undefined;
  if (world.refusedIn) world.tally.add('refusal stored');
  world.backingOff =
    code && code !== 'FAILED_PRECONDITION' ? { until: world.now + BACKOFF.start, changes: began } : undefined;
}
