import assert from 'node:assert/strict';
import test from 'ava';
import fc from 'fast-check';
import { NEXT_ANNOTATION } from '../../../lib/api/names.ts';
import { OPERATIONS } from '../../../lib/api/volume-operation.ts';
import { VOLUME_SIZES } from '../../../lib/api/volume-size.ts';
import { ATTACHMENTS, CLAIMS, LEASES, PODS } from '../../../lib/kube/objects.ts';
import { MINUTE, SECOND } from '../../../lib/util/duration.ts';
import { Tally } from '../../support/dice.ts';
import { ModelCluster } from '../../support/model/rollout/cluster.ts';
import { Instance, type Stage } from '../../support/model/rollout/instance.ts';
import { leaveHistory, leaveTurn, TURNS } from '../../support/model/rollout/past.ts';
import { Referee } from '../../support/model/rollout/referee.ts';

const RUNS = Number(process.env.MODEL_RUNS ?? 20);
const SEED = Number(process.env.MODEL_SEED ?? 1);

const LONGEST_DELAY = 3 * MINUTE;
/** A pod that is unready for this long is given up on the way. */
const LONG = 7 * MINUTE;
/** It opens long after any run has ended. */
const CLOSED = { window: { schedule: '0 23 * * *', duration: '1h' } };
/** Far more than any instance needs, unless it spins. */
const MOST_REQUESTS = 30_000;

interface Play extends Stage {
  instances: Instance[];
}

const AILMENTS = {
  FirstFull: (cluster) => cluster.fill('db-0'),
  AllFull: (cluster) => cluster.podNames.forEach((pod) => cluster.fill(pod)),
  AllUnready: (cluster) => cluster.podNames.forEach((pod) => cluster.trouble(pod, 'Unready', 20 * SECOND)),
  FirstRestoring(cluster) {
    if (!cluster.serves('db-0') || cluster.holds('data-db-0')) return;
    cluster.trouble('db-0', 'Restoring', LONG);
    // Its successor has the volume before anyone can see that free.
    cluster.api.delete(PODS, 'db-0');
    cluster.createPod('db-0');
    cluster.api.patch(PODS, 'db-0', { spec: { nodeName: 'a' } });
  },
  FirstLongUnready: (cluster) => cluster.trouble('db-0', 'Unready', LONG),
};

const starts = fc.record({
  layout: fc.record({
    replicas: fc.constantFrom(1, 2, 2, 3),
    targets: fc.constantFrom('Template', 'Template', 'Claim', 'Selector'),
    wal: fc.constantFrom(undefined, 'Offline', 'Offline', 'Online'),
    policy: fc.constantFrom('OrderedReady', 'Parallel'),
    detaches: fc.constantFrom(100, 100, 10),
    leader: fc.constantFrom(undefined, 'Pod', 'Set', 'Set'),
    hasCache: fc.constantFrom(false, false, true),
    loners: fc.constantFrom([], [], ['shop'], ['shop', 'blog'], ['shop', 'blog', 'blog']),
    maxRestarts: fc.constantFrom(1, 2),
    hasBudget: fc.boolean(),
  }),
  /** What is wrong before anyone asks for room. */
  ailment: fc.constantFrom(undefined, undefined, undefined, ...Object.keys(AILMENTS)),
  isClosed: fc.constantFrom(false, false, false, true),
  /** Between the primary's VolumeSize and the standbys'. */
  gap: fc.constantFrom(0, 5 * SECOND),
  instances: fc.constantFrom(1, 2, 2),
  turn: fc.option(fc.constantFrom(...TURNS), { freq: 2 }),
  hasHistory: fc.boolean(),
  seed: fc.nat(2 ** 30),
});

/** Faults at random times would seldom fall into the moments that matter, so each waits for one of these writes. */
const CUES = {
  created: ({ resource, type }) => resource === OPERATIONS && type === 'ADDED',
  leased: ({ resource }) => resource === LEASES,
  marked: ({ resource, object, before }) => resource === CLAIMS && hasMark(object) && !hasMark(before),
  announced: ({ object, before }) => object.status?.podVersion !== before?.status?.podVersion,
  stopping: ({ resource, object }) => resource === PODS && object.metadata.deletionTimestamp,
  detached: ({ resource, type }) => resource === ATTACHMENTS && type === 'DELETED',
  raised: ({ resource, object, before }) => resource === CLAIMS && object.spec !== before.spec,
  ended: ({ object, before }) => object.status?.completionTime && !before?.status.completionTime,
};
const hasMark = ({ metadata }) => metadata.annotations?.[NEXT_ANNOTATION] !== undefined;

const any = fc.nat(11);
const delay = fc.constantFrom(SECOND, 5 * SECOND, 20 * SECOND, 70 * SECOND, LONGEST_DELAY);
const nth = <T>(items: T[], at: number) => items[at % items.length];
const volumeSizeOf = ({ cluster }: Play, at: number) => nth([...cluster.targets.keys()], at);
const action = <T extends unknown[]>(
  weight: number,
  inputs: { [K in keyof T]: fc.Arbitrary<T[K]> },
  act: (play: Play, ...input: T) => unknown,
) => ({ weight, inputs, act });

const actions = {
  mishap: action(
    8,
    [any, fc.integer({ min: 1, max: 12 }), fc.constantFrom('Kill', 'LostAnswer', 'Late', 'Stale'), delay],
    ({ instances }, at, after, kind, time) => {
      const instance = nth(instances, at);
      instance.mishaps.set(instance.requests + after, { kind, delay: time });
    },
  ),
  lag: action(
    4,
    [any, fc.constantFrom('operations', 'operations', 'claims', 'pods', 'attachments', 'sizes'), delay],
    ({ instances, cluster }, at, kind, time) => {
      const kinds = {
        operations: OPERATIONS,
        claims: CLAIMS,
        pods: PODS,
        attachments: ATTACHMENTS,
        sizes: VOLUME_SIZES,
      };
      nth(instances, at).lags.set(kinds[kind], cluster.now + time);
    },
  ),
  endWatches: action(1, [any], ({ instances }, at) => nth(instances, at).endWatches()),
  spoilEvictions: action(
    5,
    [fc.constantFrom('Late', 'Late', 'Split', 'Budget', 'LostAnswer'), delay, fc.boolean(), fc.constantFrom(1, 2)],
    ({ evictionFaults }, kind, time, killsSender, count) =>
      evictionFaults.push(...Array.from({ length: count }, () => ({ kind, delay: time, killsSender }))),
  ),
  trouble: action(
    7,
    [any, fc.constantFrom('Unready', 'Unready', 'Crashed', 'Restoring'), fc.oneof(delay, delay, fc.constant(LONG))],
    ({ cluster }, at, doing, time) => cluster.trouble(nth(cluster.podNames, at), doing, time),
  ),
  /** The pod of an operation changes just as that decides. */
  turn: action(3, [fc.constantFrom('Unready', 'Restoring', 'Recovered', 'Peer'), delay], ({ cluster }, what, time) => {
    for (const { spec, status } of cluster.api.list(OPERATIONS)) {
      if (!spec.pod || status.phase !== 'Running') continue;
      const [peer] = cluster.peersOf(spec.pod.name);
      if (what === 'Recovered') cluster.full.delete(spec.pod.name);
      else if (what !== 'Peer') cluster.trouble(spec.pod.name, what, time);
      else if (peer) cluster.trouble(peer, 'Unready', time);
    }
  }),
  fill: action(2, [any], ({ cluster }, at) => cluster.fill(nth(cluster.podNames, at))),
  outage: action(
    5,
    [fc.constantFrom('driver', 'driver', 'expander', 'webhook', 'admission', 'admission'), delay],
    ({ cluster }, what, time) => cluster.outages.set(what, cluster.now + time),
  ),
  closeWindow: action(2, [any], (play, at) => play.cluster.declare(volumeSizeOf(play, at), { restarts: CLOSED })),
  suspend: action(2, [any, fc.boolean()], (play, at, suspend) =>
    play.cluster.declare(volumeSizeOf(play, at), { suspend }),
  ),
  resize: action(3, [any, fc.constantFrom('1Gi', '2Gi', '3Gi', '4Gi')], (play, at, size) =>
    play.cluster.declare(volumeSizeOf(play, at), { size }),
  ),
  deleteVolumeSize: action(1, [any], ({ cluster: { api } }, at) => {
    const volumeSize = nth(api.list(VOLUME_SIZES), at);
    if (volumeSize) api.delete(VOLUME_SIZES, volumeSize.metadata.name);
  }),
  deleteOperations: action(2, [fc.constantFrom('Running', 'Running', 'Failed')], deleteOperations),
};
const faults = fc.oneof(
  ...Object.entries(actions).map(([name, { weight, inputs }]) => ({
    weight,
    arbitrary: fc.tuple(fc.constant(name), ...inputs),
  })),
);
const scripts = fc.array(
  fc.tuple(fc.constantFrom(...Object.keys(CUES), 'marked'), fc.array(faults, { minLength: 1, maxLength: 3 })),
  { maxLength: 12, size: 'max' },
);

function deleteOperations({ cluster: { api } }: Play, phase: string) {
  for (const { metadata, status } of api.list(OPERATIONS))
    if (status.phase === phase) api.delete(OPERATIONS, metadata.name);
}

/** Lets time pass until `isOver`, which is asked each second. Resolves with false if `limit` has passed first. */
async function pass(play: Play, limit: number, isOver = () => false) {
  const { cluster, referee, instances } = play;
  for (const end = cluster.now + limit; cluster.now < end;) {
    await cluster.clock.advance(SECOND);
    for (const [at, instance] of instances.entries()) {
      referee.check(instance.requests < MOST_REQUESTS, 'an instance spins');
      if (cluster.now >= (instance.replacedAt ?? Infinity)) instances[at] = new Instance(play);
    }
    assert.deepEqual(referee.violations, []);
    if (isOver()) return true;
  }
  return false;
}

/** The faults strike at the very write that is their cue, or after half a minute without one. */
async function strike(play: Play, cue: string, chosen) {
  const { listeners } = play.cluster.api;
  const act = () => {
    listeners.delete(listener);
    for (const [name, ...input] of chosen) actions[name].act(play, ...input);
  };
  const listener = (change) => CUES[cue](change) && act();
  listeners.add(listener);
  if (!(await pass(play, 30 * SECOND, () => !listeners.has(listener)))) act();
}

async function settle(play: Play) {
  const { cluster, referee, instances, evictionFaults } = play;
  const eventually = async (what: string, left: () => string[]) =>
    assert.ok(await pass(play, 20 * MINUTE, () => left().length === 0), `${what}: ${left().join(', ')}`);
  // What was planned still happens, and a failure stands for long enough to be ignored.
  await pass(play, MINUTE);
  evictionFaults.length = 0;
  for (const { mishaps } of instances) mishaps.clear();
  await eventually('left behind', () => referee.leftovers());

  // Whatever the window and the budget say, a full disk needs only a size that is larger.
  for (const [name, { claims }] of cluster.targets) {
    const isFull = cluster.podNames.some((pod) => cluster.isFull(pod) && claims.includes(`data-${pod}`));
    cluster.declare(name, { suspend: false, ...(isFull && { size: '5Gi' }) });
  }
  const retrying = (left: () => string[]) => () => (deleteOperations(play, 'Failed'), left());
  await eventually(
    'never rescued',
    retrying(() => referee.unrescued()),
  );

  for (const name of cluster.targets.keys()) cluster.declare(name, { restarts: null });
  const unfinished = retrying(() => referee.unfinished());
  await eventually('never finished', unfinished);
  // The last of the delayed requests arrive.
  await pass(play, LONGEST_DELAY);
  await eventually('undone again', unfinished);
}

async function run({ layout, instances, turn, hasHistory, ailment, isClosed, gap, seed }, script, tally: Tally) {
  const cluster = new ModelCluster(layout, seed);
  // The jitter of a backoff has to repeat too.
  Math.random = () => cluster.random();
  cluster.apply(isClosed && !turn ? { restarts: CLOSED } : {}, layout.leader === 'Set' && !turn ? gap : 0);
  if (hasHistory) leaveHistory(cluster);
  const play: Play = { cluster, tally, referee: new Referee(cluster, tally), evictionFaults: [], instances: [] };
  if (turn) leaveTurn(play, turn);
  AILMENTS[ailment]?.(cluster);
  void cluster.run();
  play.instances.push(...Array.from({ length: instances }, () => new Instance(play)));
  for (const [cue, chosen] of script) await strike(play, cue, chosen);
  await settle(play);
}

const PLAIN = { replicas: 1, targets: 'Template', policy: 'Parallel', detaches: 100 };

// These need more luck than a short run has. Each names a situation that it must reach.
const CASES = {
  'two sets of an application are edited at once': {
    layout: { hasCache: true },
    instances: 2,
    reaches: 'waits for AnotherTurn',
  },
  "a primary's edit comes before its standby's": {
    layout: { leader: 'Set' },
    gap: 5 * SECOND,
    reaches: 'waits for LeaderLast',
  },
  'the driver fails for one set of an application': {
    layout: { hasCache: true },
    script: [['stopping', [['outage', 'driver', 20 * SECOND]]]],
    reaches: 'Failed GrowthFailed',
  },
  'a restart is cut short, and its pod is slow to start': {
    layout: { hasCache: true },
    script: [
      [
        'stopping',
        [
          ['outage', 'webhook', 5 * SECOND],
          ['turn', 'Restoring', 2 * MINUTE],
        ],
      ],
    ],
    reaches: 'Cancelled Interrupted',
    seed: 2,
  },
  'a pod restores for long': { ailment: 'FirstRestoring', reaches: 'waits for PodStarting' },
  'a pod fails its probe while the window is closed': {
    ailment: 'AllUnready',
    isClosed: true,
    reaches: 'waits for WindowClosed',
  },
  'a pod and its peer fail their probes': {
    layout: { replicas: 2 },
    ailment: 'AllUnready',
    reaches: 'waits for PeerDown',
  },
  'a peer fails after the plan': {
    layout: { replicas: 2 },
    script: [['created', [['turn', 'Peer', MINUTE]]]],
    reaches: 'Cancelled PeerDown',
  },
  'new pods are refused after the plan': {
    script: [['created', [['outage', 'admission', MINUTE]]]],
    reaches: 'Cancelled SuccessorRefused',
  },
  'a disk fills while the window is closed': {
    layout: { hasBudget: true },
    ailment: 'AllFull',
    isClosed: true,
    reaches: 'Deletions of Crashed pods',
  },
  'a crashed pod recovers before its deletion arrives': {
    layout: { hasBudget: true },
    ailment: 'AllFull',
    script: [
      ['created', [['spoilEvictions', 'Late', 5 * SECOND, false, 1]]],
      ['announced', [['turn', 'Recovered']]],
    ],
    reaches: 'Late deletions',
  },
};

// `run` replaces Math.random, so no two may overlap.
for (const [title, { layout, script = [], reaches, ...start }] of Object.entries(CASES)) {
  test.serial(`the rules hold when ${title}`, async (t) => {
    const tally = new Tally();
    await run({ instances: 1, seed: 1, ...start, layout: { ...PLAIN, ...layout } }, script, tally);
    t.truthy(tally.counts[reaches]);
  });
}

test('no order of faults stops a pod that must run, and all finishes and is cleared away once they end', async (t) => {
  const tally = new Tally();
  await fc.assert(
    fc.asyncProperty(starts, scripts, (start, script) => run(start, script, tally)),
    // Shrinking would take minutes, and a script is short already.
    { seed: SEED, numRuns: RUNS, includeErrorInReport: true, endOnFailure: true },
  );

  if (process.env.MODEL_RUNS) t.log(JSON.stringify(tally.counts, null, 1));
  // A generator that no longer reached these would prove nothing.
  for (const situation of [
    'kills',
    'Late requests',
    'Stale requests',
    'LostAnswer requests',
    'Late evictions',
    'Split evictions',
    'Evictions of Unready pods',
    'Deletions of Crashed pods',
    'Crashed pods that could not wait',
    "restarts of a leader's Pod",
    "restarts of a leader's Set",
    'restarts side by side',
    'waits for DriverBusy',
    'waits for LeaderLast',
    'waits for PodStarting',
    'waits for SuccessorRefused',
    'waits for WindowClosed',
    'restarts for two claims',
    'Cancelled AnotherTurn',
    'Cancelled EvictionDelayed',
    'Cancelled Withdrawing',
    'Failed GrowthFailed',
  ])
    t.true(tally.counts[situation]! >= RUNS / 100, `${situation}: ${tally.counts[situation]}`);
});
