import { readFileSync } from 'node:fs';
import test from 'ava';
import fc from 'fast-check';
import { askedSize } from '../../../lib/volume/auto.ts';
import { actionFor, describe, rollout } from '../../support/replicas.ts';
import { DAY, HOUR, MINUTE, SECOND } from '../../../lib/util/duration.ts';
import { parseBytes } from '../../../lib/util/quantity.ts';
import { explainUsage, USAGE_REASONS } from '../../../lib/usage/rules/reasons.ts';
import { readSummary } from '../../../lib/usage/summary.ts';
import { int } from '../../support/inputs.ts';
import { holds } from '../../support/properties.ts';
import { GI, START, UsageRounds } from '../../support/usage.ts';

const db = (...args: ConstructorParameters<typeof UsageRounds>) => new UsageRounds(...args);
const SATURDAYS = { restarts: { window: { schedule: '0 2 * * 6', duration: '3h' } } };
const online = (rounds: UsageRounds) => Object.assign(rounds, { offline: false });
const gib = (count: number) => BigInt(count * GI);

function rising(rounds: UsageRounds, percents: number[], after: number) {
  for (const percent of percents) rounds.see(percent, { after });
  return rounds;
}
function changed(rounds: UsageRounds, change: (rounds: UsageRounds) => unknown) {
  change(rounds);
  rounds.decide();
  return rounds;
}
const setAuto = (rounds, auto) => changed(rounds, ({ volumeSize }) => Object.assign(volumeSize.spec.auto!, auto));
const setClaim = (rounds, at, fields) => changed(rounds, ({ claims }) => Object.assign(claims[at], fields));

const ROWS: [title: string, story: () => UsageRounds, reason: string, size?: string, message?: RegExp][] = [
  ['just below the threshold', () => db().see(79.9), 'BelowThreshold', undefined, /79% of its bytes.*is 80%/],
  ['at the threshold: a step, in whole Gi', () => db().see(80), 'Growing', '13Gi', /to grow to 13Gi/],
  ['inodes count too', () => db().see(5, { inodesPercent: 85 }), 'Growing', '13Gi', /85% of its inodes/],
  ['a step that is a size', () => db({ step: '5Gi' }).see(95), 'Growing', '15Gi'],
  ['one full claim grows all', () => db({}, {}, [10, 10, 10]).see([10, 90, 10]), 'Growing', '13Gi', /data-db-1/],
  ["the step is the full claim's", () => db({}, {}, [10, 100]).see([90, 10]), 'Growing', '13Gi'],
  ['the last step is cut to the limit', () => db({ limit: '12Gi' }).see(90), 'Growing', '12Gi'],
  ['a limit that is not whole Gi', () => db({ limit: '13G' }).see(90), 'Growing', '12Gi'],
  ['at the limit', () => db({ limit: '10Gi' }).see(90), 'AtLimit', undefined, /kubectl patch .*"limit":"20Gi"/],
  ['at the limit, with room', () => db({ limit: '10Gi' }).see(50), 'BelowThreshold', undefined, /its limit of 10Gi/],
  ['a lowered limit caps the size', () => setAuto(db().see(90), { limit: '11Gi' }), 'Growing', '11Gi'],
  [
    'a limit that is lowered and raised again before any growth',
    () => setAuto(setAuto(db().see(90), { limit: '10Gi' }), { limit: '50Gi' }).see(90),
    'Growing',
    '13Gi',
  ],

  ['no sample counts during growth', () => db().see(80).see(95), 'Growing', '13Gi'],
  [
    'nor while another claim has yet to grow',
    () => ((two) => two.grow([two.claims[0]]).see([90, 90]))(db({}, {}, [10, 10]).see([90, 90])),
    'Growing',
    '13Gi',
  ],
  [
    "nor on the way to the rollout's size",
    () => changed(db().see(90).grow().see(70), ({ volumeSize }) => (volumeSize.status!.size = '40Gi')),
    'Growing',
    '13Gi',
    /to 40Gi/,
  ],
  ['nor on the way to spec.size', () => db({}, { size: '20Gi' }).see(90), 'Growing', undefined, /to 20Gi/],
  ["nor to a claim's own request", () => setClaim(db(), 0, { request: gib(30) }).see(90), 'Growing', undefined, /30Gi/],
  ['the sample that caused growth', () => changed(db().see(90), (it) => it.grow()), 'AwaitingSample', '13Gi'],
  [
    'a bigger file system, sampled before the last claim had grown',
    () => {
      const two = db({}, {}, [10, 10]).see([90, 90]);
      two.grow([two.claims[0]]).see([90, 90]).now += SECOND;
      return changed(two, () => two.grow());
    },
    'AwaitingSample',
    '13Gi',
  ],
  [
    'a sample from before growth by hand',
    () => setClaim(db().see(50), 0, { capacity: gib(20), recordedAt: START + MINUTE }),
    'AwaitingSample',
  ],
  ['a later sample of a bigger file system', () => db().see(90).grow().see(85), 'Growing', '17Gi'],
  [
    'a claim that no pod uses holds nothing up',
    () => {
      const two = db({}, {}, [10, 10]);
      two.claims[1].hasPod = false;
      return two.see(90).grow([two.claims[0]]).see(85);
    },
    'Growing',
    '17Gi',
  ],
  ['a file system that stays', () => db().see(90).grow().see(95, { gibibytes: 10 }), 'FileSystemNotGrown', '13Gi'],
  ['one that only wavers', () => db().see(90).grow().see(95, { gibibytes: 10.1 }), 'FileSystemNotGrown', '13Gi'],
  ['one that follows late', () => db().see(90).grow().see(95, { gibibytes: 10 }).see(70), 'BelowThreshold', '13Gi'],
  [
    'inodes that stay',
    () => db().see(5, { inodes: 1000, inodesPercent: 90 }).grow().see(5, { inodes: 1000, inodesPercent: 95 }),
    'InodesNotGrown',
    '13Gi',
  ],
  [
    'inodes that stay do not keep bytes from growing',
    () => db().see(5, { inodes: 1000, inodesPercent: 90 }).grow().see(85, { inodes: 1000, inodesPercent: 95 }),
    'Growing',
    '17Gi',
  ],
  ['growth that never helps', () => [1, 2, 3, 4].reduce((it) => it.grow().see(85), db().see(85)), 'NoRelief', '28Gi'],
  [
    'it goes on when usage rises',
    () =>
      rising(
        [1, 2, 3, 4].reduce((it) => it.grow().see(85), db().see(85)),
        [87, 89],
        DAY,
      ),
    'Growing',
    '35Gi',
  ],
  [
    'growth that helps for a while is no streak',
    () => [1, 2, 3, 4].reduce((it) => it.grow().see(70).see(85, { after: DAY }), db().see(85)),
    'Growing',
    '35Gi',
  ],

  ['a slow rate waits', () => rising(db(), [40, 50, 60], DAY), 'BelowThreshold', undefined, /full in about 4 days/],
  ['a fast rate does not', () => rising(db(), [40, 50, 60], MINUTE), 'Growing', '30Gi', /full in about 4 minutes/],
  ['one jump is no rate', () => rising(db(), [10, 10, 70, 70, 70], MINUTE), 'BelowThreshold', undefined, /bytes\. The/],
  ['nor is falling usage', () => rising(db(), [70, 50, 30], MINUTE), 'BelowThreshold', undefined, /bytes\. The/],
  ['the step lasts six hours', () => rising(db(), [60, 70, 80], HOUR), 'Growing', '18Gi'],
  ['a short burst does not buy a week', () => rising(db({}, SATURDAYS), [50, 52, 54], MINUTE), 'BelowThreshold'],
  ['it lasts until the window', () => rising(db({}, SATURDAYS), [30, 35, 40], DAY), 'BelowThreshold'],
  [
    'in the window, it would not last until the next',
    () =>
      rising(db({}, SATURDAYS), [30, 40, 50], (5 * DAY + 3 * HOUR) / 3)
        .see(60, { after: 0 })
        .see(60),
    'Growing',
    '16Gi',
  ],
  [
    'it would not last until the window',
    () => rising(db({}, SATURDAYS), [30, 40, 50], 12 * HOUR),
    'TooLate',
    '30Gi',
    /full in about 3 days.*may not come in time, because the window opens in 4 days/,
  ],
  [
    'an online volume waits for no window',
    () => rising(online(db({}, SATURDAYS)), [30, 40, 50], 12 * HOUR),
    'BelowThreshold',
  ],
  ['full already', () => db().see(100), 'TooLate', '13Gi', /100% of its bytes.*too little room/],
  [
    'a grown claim fills up while another is stuck',
    () => ((two) => two.grow([two.claims[0]]).see([90, 50]).see([100, 50]))(db({}, {}, [10, 10]).see([90, 50])),
    'TooLate',
    '13Gi',
    /data-db-0 has used 100%.*data-db-1 has yet to reach/,
  ],
  [
    'five replicas take longer than one',
    () =>
      [40, 50, 60].reduce(
        (it, percent) => it.see([percent, 1, 1, 1, 1], { after: MINUTE }),
        db({}, {}, Array(5).fill(10)),
      ),
    'TooLate',
    '30Gi',
  ],
  [
    'a disk that is full at any size',
    () => Array.from({ length: 12 }).reduce((it) => it.grow().see(100), db({ step: '1Gi' }).see(100)),
    'NoRelief',
    '18Gi',
  ],
  ['suspended', () => rising(db({}, { suspend: true }), [60, 70, 80], DAY), 'TooLate', '13Gi', /spec\.suspend/],

  ['a recommendation', () => db({ recommendOnly: true }).see(90), 'Recommended', '13Gi', /13Gi is recommended/],
  ['it follows usage', () => rising(db({ recommendOnly: true }), [80, 85, 90], MINUTE), 'Recommended', '20Gi'],
  [
    'it does not wait for a deferred request',
    () => setClaim(db({ recommendOnly: true }), 0, { request: gib(11) }).see(90),
    'Recommended',
    '13Gi',
  ],
  ['and is withdrawn', () => db({ recommendOnly: true }).see(90).see(50), 'BelowThreshold'],
  [
    'once it is acted on, its file system must follow too',
    () =>
      setAuto(db({ recommendOnly: true }).see(90), { recommendOnly: false })
        .grow()
        .see(90, { gibibytes: 10 }),
    'FileSystemNotGrown',
    '13Gi',
  ],

  [
    'a claim that awaits a sample hides no trouble',
    () => db({ limit: '13Gi' }, {}, [10, 10]).see([90, 90]).grow().see(90),
    'AtLimit',
    '13Gi',
    /limit of 13Gi/,
  ],
  ['no claims', () => db({}, {}, []).see([]), 'NoClaims'],
  ['a stale sample', () => changed(db().see(50), (it) => (it.now += HOUR)), 'NoFigures'],
  ['one claim without figures shows', () => db({}, {}, [10, 10]).see(50), 'NoFigures'],
  ['and does not stop the others', () => db({}, {}, [10, 10]).see(90), 'Growing', '13Gi'],
  [
    'the gravest cause comes first',
    () => setClaim(db({}, {}, [10, 10]), 1, { sample: explainUsage('KubeletUntrusted', { node: 'a', cause: 'x' }) }),
    'KubeletUntrusted',
    undefined,
    /--kubelet-insecure-tls/,
  ],
  [
    'another target inherits nothing',
    () => changed(db().see(90).see(50), ({ volumeSize }) => (volumeSize.spec.target.template = 'logs')),
    'BelowThreshold',
  ],
];

for (const [title, story, reason, size, message = /\.$/] of ROWS) {
  test(title, (t) => {
    const { status } = story();
    t.deepEqual([status.reason, status.size], [reason, size]);
    t.regex(status.message!, message);
  });
}

test('growth says why, and how long the room should last, once', (t) => {
  const rounds = rising(db(), [60, 70, 80, 81], DAY);
  t.is(
    rounds.status.cause!.message,
    'Claim data-db-0 has used 80% of its bytes, and at its recent rate will be full in about 2 days. The threshold is 80%. From 10Gi, 13Gi should last about 5 days.',
  );
  t.deepEqual(rounds.events, ['GrowthRequested']);
  t.deepEqual(rising(db({ recommendOnly: true }), [90, 90, 90], MINUTE).events, ['Recommended']);
  t.deepEqual(rising(db({ limit: '10Gi' }), [90, 92, 94], DAY).events, ['AtLimit']);
});

test('the rollout takes the size only within the limit, and only if it is meant', (t) => {
  const sizeWith = (change) => {
    const { volumeSize } = db().see(90);
    change(volumeSize.spec);
    return askedSize(volumeSize, { key: 'data-db-*', base: 0n, createdAt: 0 });
  };
  t.is(
    sizeWith(() => {}),
    gib(13),
  );
  t.is(
    sizeWith((spec) => (spec.size = '11Gi')),
    gib(13),
  );
  t.is(
    sizeWith((spec) => (spec.size = '2000Gi')),
    gib(2000),
  );
  t.is(
    sizeWith((spec) => (spec.auto.limit = '12Gi')),
    gib(12),
  );
  t.is(
    sizeWith((spec) => (spec.auto.recommendOnly = true)),
    undefined,
  );
  t.is(
    sizeWith((spec) => delete spec.auto),
    undefined,
  );
  t.is(
    sizeWith((spec) => (spec.target.name = 'other')),
    undefined,
  );
  const { auto } = db({ recommendOnly: true }).volumeSize.spec;
  const actionWith = (size) => describe(actionFor(rollout({ spec: { auto, size }, 2: { claim: { request: '2Gi' } } })));
  t.deepEqual([actionWith(undefined), actionWith('11Gi')], ['Wait RecommendOnly', 'Restart db-2']);
});

test('usage that wavers is only confirmed each half hour, and a rise is written once for each hundredth', (t) => {
  const wavering = Array.from({ length: 500 }, (_, at) => 49.8 + (at % 5) / 10);
  t.like(rising(db(), wavering, MINUTE), { writes: 1, heartbeats: 16 });
  const { writes, status } = rising(
    db(),
    Array.from({ length: 2000 }, (_, at) => 20 + at / 100),
    MINUTE,
  );
  t.true(writes >= 19 && writes <= 25, `${writes} writes`);
  t.is(status.used, '39%');
});

test('a forecast does not outlive its burst', (t) => {
  const rounds = rising(db(), [20, 22, 24], MINUTE);
  t.regex(rounds.status.message!, /38 minutes/);
  t.regex(rising(rounds, Array(1440).fill(24), MINUTE).status.message!, /\d+ days/);
  t.true(rounds.writes < 15);
});

test('the status of 1,000 claims stays small, and has the fullest', (t) => {
  const rounds = db({}, {}, Array(1000).fill(10));
  for (let day = 0; day < 10; day++)
    rounds.see(
      rounds.claims.map((_, at) => 2 * day + (at === 500 ? 50 : 10)),
      { after: DAY },
    );
  t.like(rounds.status, { used: '68%', claims: [{ name: 'data-db-500' }] });
  t.true(JSON.stringify(rounds.status).length < 8000);
});

test('docs/grow-automatically.md explains exactly the reasons that the code has', (t) => {
  const page = readFileSync(new URL('../../../docs/grow-automatically.md', import.meta.url), 'utf8');
  const documented = Array.from(page.matchAll(/^\| `([A-Z]\w+)` +\| \S.+\| \S.+\|$/gm), ([, reason]) => reason);
  t.deepEqual(documented, Object.keys(USAGE_REASONS));
});

const SETUPS = fc.record({
  sizes: fc.array(int(1, 40), { minLength: 1, maxLength: 3 }),
  auto: fc.record({
    limit: int(1024, 500_000).map((count) => `${count}Mi`),
    threshold: int(1, 99).map((count) => `${count}%`),
    step: fc.oneof(
      int(1, 999).map((count) => `${count}%`),
      int(1, 99_999).map((count) => `${count}Mi`),
    ),
  }),
  offline: fc.boolean(),
  steps: fc.array(
    fc.record({
      percent: int(1, 100),
      inodesPercent: int(1, 100),
      after: int(1, 7200).map((count) => count * SECOND),
      grows: fc.boolean(),
    }),
    { minLength: 1, maxLength: 12, size: 'max' },
  ),
});
const start = ({ sizes, auto, offline }, more = {}) => Object.assign(db({ ...auto, ...more }, {}, sizes), { offline });
const all = (rounds: UsageRounds, percent: number) => rounds.claims.map(() => percent);
const askedOf = ({ status }: UsageRounds) => parseBytes(status.size ?? '0')!;
const growthsOf = ({ events }: UsageRounds) => events.filter((reason) => reason === 'GrowthRequested').length;
const ENDLESS = { limit: '3Ei' };

function check(condition: boolean) {
  if (!condition) throw new Error('it does not hold');
}

test('never above the limit, always whole Gi, and never less than before', (t) =>
  holds(t, SETUPS, (setup) => {
    const rounds = start(setup);
    for (const { percent, grows, ...options } of setup.steps) {
      const before = askedOf(rounds);
      const asked = askedOf(rounds.see(all(rounds, percent), options));
      check(asked <= parseBytes(setup.auto.limit)! && asked % gib(1) === 0n && asked >= before);
      if (grows) rounds.grow();
    }
  }));

test('never twice on one sample, even one that is dated ahead', (t) =>
  holds(t, fc.tuple(SETUPS, fc.constantFrom(0, DAY)), ([setup, ahead]) => {
    const rounds = start(setup, ENDLESS);
    for (const { percent, grows: _, ...options } of setup.steps.slice(0, 4)) {
      const before = growthsOf(rounds);
      rounds.see(all(rounds, percent), options);
      for (const { sample } of rounds.claims) if ('time' in sample) sample.time += ahead;
      for (let again = 0; again < 3; again++) changed(rounds, () => (rounds.grow().now += MINUTE));
      check(growthsOf(rounds) <= before + 1);
    }
  }));

test('never on a figure that is missing or zero', (t) => {
  const figure = fc.constantFrom(undefined, 0, 1, 5 * GI, 10 * GI);
  const none = fc.constantFrom(undefined, 0);
  const figures = fc.record({ capacityBytes: figure, usedBytes: figure, availableBytes: figure });
  const lacking = fc.oneof(
    fc.record({ capacityBytes: none }),
    fc.record({ usedBytes: none }),
    fc.record({ capacityBytes: fc.constant(10 * GI), usedBytes: int(1, GI), availableBytes: none }),
  );
  const inodes = fc.oneof(
    fc.record({ inodes: none, inodesUsed: figure }),
    fc.record({ inodes: figure, inodesUsed: none }),
  );
  holds(t, fc.tuple(figures, lacking, inodes), (parts) => {
    const stats = Object.assign(
      { time: '2026-01-05T00:00:00Z', pvcRef: { namespace: 'a', name: 'b' }, inodesFree: 0 },
      ...parts,
    );
    const rounds = db();
    const sample = readSummary({ pods: [{ volume: [stats] }] })!.get('a/b');
    check(setClaim(rounds, 0, sample && { sample }).status.size === undefined);
  });
});

test('a file system that does not follow is grown once at most', (t) =>
  holds(t, fc.tuple(SETUPS, int(1, 10_000)), ([setup, gibibytes]) => {
    const rounds = start({ ...setup, sizes: setup.sizes.map(() => setup.sizes[0]) }, ENDLESS);
    for (const { percent, ...options } of setup.steps)
      rounds.see(all(rounds, percent), { ...options, gibibytes }).grow();
    check(growthsOf(rounds) <= 1);
  }));

test('inodes that do not follow are grown for once at most', (t) =>
  holds(t, SETUPS, (setup) => {
    const rounds = start({ ...setup, sizes: setup.sizes.map(() => setup.sizes[0]) }, ENDLESS);
    for (const options of setup.steps) rounds.see(all(rounds, 0.5), { ...options, inodes: 100_000 }).grow();
    check(growthsOf(rounds) <= 1);
  }));

test('no overhead makes it run away, whether that is hidden or counts as used', (t) =>
  holds(t, fc.tuple(SETUPS, int(5, 100), int(0, 98), int(0, 100)), ([setup, visible, overhead, data]) => {
    const rounds = start({ ...setup, sizes: [setup.sizes[0]] }, { ...ENDLESS, step: '25%' });
    const first = Number(rounds.claims[0].capacity);
    for (let round = 0; round < 12; round++) {
      const capacity = Number(rounds.claims[0].capacity);
      const percent = Math.max(0.1, overhead + (((98 - overhead) * data) / 100) * (first / capacity));
      rounds.see(percent, { gibibytes: Math.floor((capacity * visible) / 100) / GI, inodesPercent: 0.1 }).grow();
    }
    check(growthsOf(rounds) <= 4);
  }));

test('a recommendation never reaches the rollout', (t) =>
  holds(t, SETUPS, (setup) => {
    const rounds = start(setup, { recommendOnly: true });
    for (const { percent, ...options } of setup.steps)
      check(rounds.see(all(rounds, percent), options).asked === undefined);
  }));
