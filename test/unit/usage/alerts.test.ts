import { Registry } from 'prom-client';
import { HOUR, MINUTE } from '../../../lib/util/duration.ts';
import { UsageMetrics } from '../../../lib/usage/metrics.ts';
import { testWith } from '../../support/lab.ts';
import { testRules } from '../../support/promtool.ts';
import { UsageRounds } from '../../support/usage.ts';

const DESCRIBE = 'kubectl describe volumesize db -n shop';
const ALERTS = {
  CSIExpanderVolumeFullSoon: {
    labels: { severity: 'critical' },
    summary: 'A claim of VolumeSize shop/db will be full soon.',
    description: `To see what keeps it from growing, run: ${DESCRIBE}`,
  },
  CSIExpanderVolumeAtLimit: {
    labels: { severity: 'warning' },
    summary: 'VolumeSize shop/db needs more room, and is at its limit.',
    description: `Free some space, or double the limit: kubectl patch volumesize db -n shop --type=merge -p '{"spec":{"auto":{"limit":"20Gi"}}}'`,
  },
  CSIExpanderUsageUnknown: {
    labels: { severity: 'warning', reason: 'NoFigures' },
    summary: 'A claim of VolumeSize shop/db could fill unseen (NoFigures).',
    description: `To see why, run: ${DESCRIBE}`,
  },
};
const [FULL_SOON, AT_LIMIT, UNKNOWN] = Object.keys(ALERTS);
const WEEKLY = { restarts: { window: { schedule: '0 2 * * 6', duration: '3h' } } };

const ROWS: [name: string, rounds: UsageRounds, percents: number[], after: number, firing: string[]][] = [
  ['room to spare', new UsageRounds(), [50], MINUTE, []],
  ['filling, and it will grow in time', new UsageRounds(), [50, 60, 70], HOUR, []],
  ['growing, with room', new UsageRounds(), [81], MINUTE, []],
  ['growth lags behind', new UsageRounds(), [60, 70, 80], HOUR, [FULL_SOON]],
  ['the window comes too late', new UsageRounds({}, WEEKLY), [30, 40, 50], 12 * HOUR, [FULL_SOON]],
  ['at the limit', new UsageRounds({ limit: '10Gi' }), [85], MINUTE, [AT_LIMIT]],
  ['at the limit, and nearly full', new UsageRounds({ limit: '10Gi' }), [96], MINUTE, [FULL_SOON, AT_LIMIT]],
  ['no figures', new UsageRounds(), [], MINUTE, [UNKNOWN]],
];

/** What two instances serve after the real decision, for an hour. */
async function seriesOf(rounds: UsageRounds) {
  const registry = new Registry();
  new UsageMetrics(registry).set(rounds.volumeSize.metadata, rounds.decide());
  const lines = (await registry.metrics()).split('\n').filter((line) => line.startsWith('csi'));
  return ['a', 'b'].flatMap((pod) =>
    lines.map((line) => {
      const [series, value] = line.replace('{', `{namespace="csi-expander",pod="${pod}",`).split(' ');
      return { series, values: `${value}+0x60` };
    }),
  );
}

testWith('PROMTOOL_BIN')('promtool: the alerts fire on what the function serves, with a command to run', async (t) => {
  const tests: object[] = [];
  for (const [name, rounds, percents, after, firing] of ROWS) {
    for (const percent of percents) rounds.see(percent, { after });
    const expectations = Object.entries(ALERTS).flatMap(([alertname, { labels, ...exp_annotations }]) => {
      const alert = { exp_labels: { volumesize_namespace: 'shop', volumesize: 'db', ...labels }, exp_annotations };
      return [
        { alertname, eval_time: '2m', exp_alerts: [] },
        { alertname, eval_time: '35m', exp_alerts: firing.includes(alertname) ? [alert] : [] },
      ];
    });
    tests.push({ name, interval: '1m', input_series: await seriesOf(rounds), alert_rule_test: expectations });
  }
  await testRules(t, tests);
});

const CRASHES: [name: string, rounds: UsageRounds, fires: boolean][] = [
  ['no figures since the crash', new UsageRounds().see(4).crash(), true],
  ['full, and growth has yet to help', new UsageRounds().crash().see(100).crash(), true],
  ['known to have room', new UsageRounds().crash().see(4).crash(), false],
];

testWith('PROMTOOL_BIN')('promtool: a crash that may be for want of space is reported in two minutes', async (t) => {
  const alertname = 'CSIExpanderPodCrashing';
  const alert = {
    exp_labels: { volumesize_namespace: 'shop', volumesize: 'db', claim: 'data-db-0', severity: 'critical' },
    exp_annotations: {
      summary: 'The pod of claim shop/data-db-0 is crash-looping, and its disk may be full.',
      description: "If the pod's log blames the disk, run: kubectl expand resize pvc/data-db-0 13Gi -n shop",
    },
  };
  const tests: object[] = [];
  for (const [name, rounds, fires] of CRASHES) {
    const expectations = [
      { alertname, eval_time: '1m', exp_alerts: [] },
      { alertname, eval_time: '2m', exp_alerts: fires ? [alert] : [] },
    ];
    tests.push({ name, interval: '1m', input_series: await seriesOf(rounds), alert_rule_test: expectations });
  }
  await testRules(t, tests);
});
