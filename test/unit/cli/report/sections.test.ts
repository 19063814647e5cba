import test from 'ava';
import { printReport } from '../../../../lib/cli/report/print.ts';
import { snapshotsOf } from '../../../../lib/cli/report/read.ts';
import { reportOf } from '../../../../lib/cli/report/sections.ts';
import { Terminal } from '../../../../lib/cli/terminal.ts';
import { DAY, HOUR, timestamp } from '../../../../lib/util/duration.ts';
import { automatic } from '../../../support/report.ts';
import { claimOf, statefulSet } from '../../../support/sets.ts';

const NOW = Date.now();
const used = (usedPercent: number, more = {}) => ({
  usedPercent,
  availableBytes: (100 - usedPercent) << 20,
  source: 'Kubelet',
  ...more,
});
const RECORDED = { source: 'VolumeSize' };
/** A claim's samples, an hour apart. */
const history = (name: string, ...percents: number[]) => ({
  name,
  capacity: '1Gi',
  fileSystemBytes: 100,
  samples: percents.map((usedBytes, at) => ({ usedBytes, time: timestamp(NOW - (percents.length - at) * HOUR) })),
});
const forecast = (name: string, within: number, usage = {}) =>
  automatic({
    name,
    spec: { target: { kind: 'PersistentVolumeClaim', name } },
    usage: { fullAt: timestamp(NOW + within), claims: [history(name, 1, 5, 10)], ...usage },
  });

/** `figures` is by claim. */
function report(figures: Record<string, object>, volumeSizes = [], more = {}) {
  const claims = [...Object.keys(figures), 'unbound'].map((name) => claimOf(name, '1Gi'));
  return reportOf({
    snapshots: snapshotsOf({ claims, volumeSizes, sets: [statefulSet()], deployments: [], pods: [] }),
    usage: Object.entries(figures).map(([name, each]) => ({ namespace: 'shop', name, capacity: '1Gi', ...each })),
    seesVolumeSizes: true,
    seesStatefulSets: true,
    missingRights: [],
    ...more,
  });
}
const names = (rows) => rows.map(({ name }) => name);

function textOf(result, scope?: string) {
  let text = '';
  const stdout = { write: (more: string) => (text += more) };
  printReport(new Terminal({ stdout, stderr: stdout, json: false, colour: false }), result, NOW, scope);
  return text.replace(/ +/g, ' ');
}

const MIXED = report(
  {
    steady: used(50),
    high: used(80),
    later: used(10),
    sooner: used(30),
    overdue: used(70),
    inodes: used(3, { inodesUsedPercent: 100 }),
    down: { reason: 'Crashed', message: 'm' },
    small: used(19),
    large: used(5),
    edge: used(20),
    idle: { reason: 'NotMounted', message: 'm' },
  },
  [forecast('later', 3 * DAY), forecast('sooner', 5 * HOUR), forecast('overdue', -HOUR)],
);

test("a kubelet's figures count for claims that nothing protects, and each section has its order", (t) => {
  t.is(MIXED.claims, 11);
  t.deepEqual(names(MIXED.filling), ['down', 'inodes', 'overdue', 'sooner', 'later', 'high']);
  t.deepEqual(names(MIXED.unprotected), ['down', 'inodes', 'high', 'steady', 'edge', 'small', 'large', 'idle']);
  t.deepEqual(names(MIXED.mostlyEmpty), ['large', 'small']);
  t.deepEqual(names(MIXED.unmeasured), ['down', 'idle']);
});

test('the text says when each is full, and names namespaces for the whole cluster', (t) => {
  const text = textOf(MIXED);
  t.deepEqual(text.split('\n').slice(1, 8), [
    'NAMESPACE CLAIM CAPACITY USE% FULL IN GROWS',
    'shop down 1Gi - crashed no (NoVolumeSize)',
    'shop inodes 1Gi 100% full no (NoVolumeSize)',
    'shop overdue 1Gi 70% any moment yes',
    'shop sooner 1Gi 30% 5 hours yes',
    'shop later 1Gi 10% 3 days yes',
    'shop high 1Gi 80% <unknown> no (NoVolumeSize)',
  ]);
  t.regex(text, /^They leave 176Mi unused/m);
  t.regex(text, /^There are no figures for 1 of 11 claims \(NotMounted\): shop\/idle\.$/m);
});

test('a forecast belongs to the replica that fills first, which need not be the fullest', (t) => {
  const claims = [history('data-db-0', 70), history('data-db-1', 10, 25, 40)];
  const fullAt = timestamp(NOW + 4 * HOUR);
  const { filling } = report({ 'data-db-0': used(70), 'data-db-1': used(40) }, [
    automatic({ usage: { fullAt, claims } }),
  ]);
  t.deepEqual(
    filling.map((row) => [row.name, row.fullAt, row.volumeSize]),
    [['data-db-1', fullAt, 'db']],
  );
});

for (const [title, age, figures, expected] of [
  ['recorded ones that are current', 0, RECORDED, { filling: ['db'], mostlyEmpty: [], unmeasured: [] }],
  ['recorded ones that are stale', DAY, RECORDED, { filling: [], mostlyEmpty: [], unmeasured: ['db'] }],
  ["a kubelet's, beside a stale forecast", DAY, {}, { filling: [], mostlyEmpty: ['db'], unmeasured: [] }],
] as const) {
  test(`which figures are believed: ${title}`, (t) => {
    const result = report({ db: used(10, figures) }, [forecast('db', DAY, { time: timestamp(Date.now() - age) })]);
    for (const [section, claims] of Object.entries(expected)) t.deepEqual(names(result[section]), claims, section);
  });
}

test('what the user may not read is unknown, and is not shown as unprotected or as in order', (t) => {
  const missingRights = ['list statefulsets', 'list volumesizes'];
  const result = report({ db: used(90) }, [], { seesVolumeSizes: false, seesStatefulSets: false, missingRights });
  t.like(result, { filling: [{ protected: null, reason: undefined }], unprotected: null, manifestsBehind: null });
  const text = textOf(result, 'shop');
  t.regex(text, /^db 1Gi 90% <unknown> <unknown>$/m);
  t.is(text.match(/^You lack the rights to see this\.$/gm)!.length, 2);
  t.regex(text, /^The report is incomplete, because you lack these rights: list statefulsets, list volumesizes\.$/m);
});

test('a VolumeSize covers nothing in another namespace, and its message stays one line of text', (t) => {
  const elsewhere = forecast('files', DAY);
  elsewhere.metadata.namespace = 'other';
  const forged = forecast('db', DAY, { reason: 'AtLimit', message: 'a\n\x1b[2JMostly empty' });
  const result = report({ db: used(50), files: used(50) }, [elsewhere, forged]);
  t.like(result.unprotected, [{ reason: 'AtLimit' }, { name: 'files', reason: 'NoVolumeSize', fullAt: undefined }]);
  t.regex(textOf(result, 'shop'), /^db 1Gi 50% db AtLimit a \[2JMostly empty$/m);
});
