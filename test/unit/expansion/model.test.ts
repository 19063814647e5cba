import assert from 'node:assert/strict';
import test from 'ava';
import fc from 'fast-check';
import { awaitsNode, sizesOf } from '../../../lib/volume/progress.ts';
import { lockedUntil, ourConditions, waitingReasonOf, withRecord } from '../../../lib/api/records.ts';
import { hasPreResizeCapacity } from '../../../lib/expansion/rules/status.ts';
import { timestamp } from '../../../lib/util/duration.ts';
import { Tally } from '../../support/dice.ts';
import { Instance, SKEW } from '../../support/model/instance.ts';
import type { ModelVolume } from '../../support/model/volume.ts';
import { CALL_TIMEOUT, MAX_HOLD, ModelWorld } from '../../support/model/world.ts';

const RUNS = Number(process.env.MODEL_RUNS ?? 400);
const SEED = Number(process.env.MODEL_SEED ?? 1);

const POLL = 2500;
/** As docs/architecture.md has them. A pod's time of creation is rounded down, and a lock's expiry up. */
const LONGEST_HOLD = MAX_HOLD + CALL_TIMEOUT + 6000 + POLL + 2 * SKEW + 1000;
const LONGEST_HOLD_WITH_A_WRONG_CLOCK = MAX_HOLD + 246_000 + POLL;

const profiles = fc.record({
  kind: fc.constantFrom('Online', 'Offline', 'Offline', 'Refusing', 'Crossing', 'AttachedOnly', 'NodeOnly'),
  needsNode: fc.boolean(),
});
const replies = fc.oneof(
  fc.record({ reports: fc.constantFrom('Exact', 'More', 'Less', 'Zero') }),
  fc.record({ code: fc.constantFrom('UNAVAILABLE', 'ABORTED', 'DEADLINE_EXCEEDED', 'CANCELLED'), works: fc.boolean() }),
  fc.record({
    code: fc.constantFrom('INTERNAL', 'OUT_OF_RANGE', 'INVALID_ARGUMENT', 'FAILED_PRECONDITION', 'RESOURCE_EXHAUSTED'),
  }),
);

/** What one script has beside the world. Instances 0 and 1 work on the first claim, 2 on the second, and 3 on holds. */
interface Play {
  world: ModelWorld;
  instances: (Instance | undefined)[];
  wrongClock: boolean;
}

const SKEWS = [SKEW, -SKEW, 0, 0];
const instance = fc.constantFrom(0, 0, 1, 2, 3);
const volume = fc.constantFrom(0, 0, 1);
const action = <T extends unknown[]>(
  weight: number,
  inputs: { [K in keyof T]: fc.Arbitrary<T[K]> },
  act: (play: Play, ...input: T) => unknown,
) => ({ weight, inputs, act });

async function advance({ world, instances }: Play, at: number, steps: number) {
  if (!instances[at] || instances[at].isDone) {
    const fresh = new Instance(world, SKEWS[at]);
    instances[at] = at === 3 ? fresh.reviewHold() : fresh.expand(world.volumes[at === 2 ? 1 : 0]);
  }
  for (let step = 0; step < steps && !instances[at].isDone; step++) await instances[at].step();
}

const actions = {
  advance: action(20, [instance, fc.integer({ min: 1, max: 14 })], advance),
  crash: action(1, [instance], ({ instances }, at) => (instances[at] = undefined)),
  reply: action(6, [volume, replies], ({ world }, at, reply) => world.volumes[at].reply(reply)),
  request: action(4, [volume, fc.integer({ min: 2, max: 12 })], ({ world }, at, size) =>
    world.volumes[at].request(size),
  ),
  chooseClass: action(1, [fc.constantFrom('gold', 'silver', 'missing', undefined)], ({ world }, name) =>
    world.volumes[0].chooseClass(name),
  ),
  deletePod: action(2, [], ({ world }) => world.setPod(undefined)),
  createPod: action(2, [], ({ world }) => world.pod ?? new Instance(world).admitPod()),
  attach: action(2, [volume, fc.constantFrom(true, false, false)], ({ world }, at, attached) =>
    world.volumes[at].setAttached(attached),
  ),
  kubelet: action(2, [volume], ({ world }, at) => world.volumes[at].kubelet()),
  fault: action(
    2,
    [
      fc.constantFrom(
        { reachable: false },
        { hasPlugin: false },
        { losesAnswer: true },
        { attachesBeforeLock: true },
        { refuses: 'persistentvolumes' },
        { refuses: 'persistentvolumeclaims' },
      ),
    ],
    ({ world }, fault) => Object.assign(world, fault),
  ),
  stopFaults: action(4, [], ({ world }) => stopFaults(world)),
  dieWithFastClock: action(1, [volume, fc.nat(3)], (play, at, chance) => chance === 0 && lockAnHourAhead(play, at)),
  wait: action(4, [fc.constantFrom(500, 2000, 5000, CALL_TIMEOUT, 2 * CALL_TIMEOUT, 600_000), fc.boolean()], wait),
};
const scripts = fc.array(
  fc.oneof(
    ...Object.entries(actions).map(([name, { weight, inputs }]) => ({
      weight,
      arbitrary: fc.tuple(fc.constant(name), ...inputs),
    })),
  ),
  { maxLength: 200, size: 'max' },
);

function stopFaults(world: ModelWorld) {
  Object.assign(world, { reachable: true, hasPlugin: true, refuses: undefined, losesAnswer: false });
}

function lockAnHourAhead(play: Play, at: number) {
  const { now, volumes } = play.world;
  if (lockedUntil(volumes[at].claim, now - 2 * SKEW)) return;
  const lock = { token: `fast-${now}`, expires: timestamp(now + 3_600_000) };
  volumes[at].storeClaim(withRecord(volumes[at].claim, 'Lock', 'Expanding', lock, now + 3_600_000));
  play.wrongClock = true;
  play.world.tally.add('locks from a fast clock');
}

/** Time passes, and the hold controller is alive. With `calls`, so is expansion, on a driver that never answers. */
async function wait(play: Play, milliseconds: number, calls = false) {
  const { world, wrongClock } = play;
  const end = world.now + milliseconds;
  while (world.isHeld && world.now < end) {
    world.now = Math.min(world.now + POLL, end);
    const age = world.now - Date.parse(world.pod.metadata.creationTimestamp);
    assert.ok(age <= (wrongClock ? LONGEST_HOLD_WITH_A_WRONG_CLOCK : LONGEST_HOLD), `a pod was held for ${age} ms`);
    if (age > MAX_HOLD + POLL) world.tally.add('held past maxHold by a call');
    if (calls) for (const at of [0, 2]) await advance(play, at, 12);
    // Its queue repeats it at once after a conflict, and soon after a lost answer.
    for (let tries = 0; tries < 2 && world.isHeld; tries++) await new Instance(world).reviewHold().finish();
    if (!world.isHeld) world.tally.add('holds ended');
  }
  world.now = end;
}

/**
 * The faults stop, and people do what the claim tells them to. After one sweep an instance runs only for a change or
 * at the time that it asked for, so a wait that nothing would end shows here.
 */
async function settle(play: Play, volume: ModelVolume) {
  const { world } = play;
  stopFaults(world);
  world.attachesBeforeLock = false;
  world.classes.add('missing');
  for (let round = 0; round < 60; round++) {
    const { claim } = volume;
    const result = await new Instance(world).expand(volume).finish();
    const reason = waitingReasonOf(volume.claim);
    if (volume.claim !== claim) continue;
    if (result !== 'Done') await wait(play, Math.max(result.requeueAt - world.now, 1));
    else if (reason === 'InUse' || reason === 'Attached') {
      world.setPod(undefined);
      volume.setAttached(false);
    } else if (reason === 'NotAttached' || awaitsNode(claim)) {
      if (!world.pod) await new Instance(world).admitPod();
      await wait(play, world.isHeld ? 600_000 : 0);
      volume.setAttached(true);
      volume.kubelet();
    } else return assertConverged(volume);
  }
  assert.fail(`it never comes to rest: ${JSON.stringify(volume.claim)}`);
}

function assertConverged({ claim, volume, disk }: ModelVolume) {
  const { request, capacity } = sizesOf(claim);
  assert.ok(capacity >= request, `it rests below its request: ${JSON.stringify(claim)}`);
  assert.equal(claim.status.allocatedResourceStatuses?.storage, undefined);
  assert.ok(!hasPreResizeCapacity(volume), 'the volume keeps its pre-resize capacity');

  const wanted = claim.spec?.volumeAttributesClassName;
  // With no class wanted, the last failure stays on show.
  assert.deepEqual(wanted ? (claim.status?.conditions ?? []) : ourConditions(claim), []);
  if (!wanted) return;
  assert.deepEqual(
    [disk.className, volume.spec?.volumeAttributesClassName, claim.status?.currentVolumeAttributesClassName],
    [wanted, wanted, wanted],
  );
}

test('no order of edits, pods, answers and crashes is unsafe, every hold ends, and all converges once the faults stop', async (t) => {
  const tally = new Tally();
  await fc.assert(
    fc.asyncProperty(profiles, scripts, async (profile, script) => {
      const play: Play = { world: new ModelWorld(profile, tally), instances: [], wrongClock: false };
      for (const [name, ...input] of script) await actions[name].act(play, ...input);
      for (const each of play.world.volumes) await settle(play, each);
      // Those that stalled were not dead after all, and make their writes now.
      for (const stalled of play.instances) await stalled?.finish();
      for (const each of play.world.volumes) await settle(play, each);
    }),
    { seed: SEED, numRuns: RUNS, includeErrorInReport: true },
  );

  // A generator that no longer reached these would prove nothing.
  for (const situation of [
    'Expand repeated in doubt',
    'Modify repeated in doubt',
    'refusal stored',
    'withdrawn',
    'lock lost',
    'found locked',
    'conflicts',
    'lowered',
    'refused writes',
    'locks from a fast clock',
    'holds ended',
    'held past maxHold by a call',
  ])
    t.true(tally.counts[situation]! >= RUNS / 100, `${situation}: ${tally.counts[situation]}`);
});
