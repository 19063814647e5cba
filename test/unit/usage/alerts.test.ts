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
    description: `Free some space, or raise the limit of its VolumePolicy if it has one. Otherwise double its own: kubectl patch volumesize db -n shop --type=merge -p '{"spec":{"auto":{"limit":"20Gi"}}}'`,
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

/** The gauge of each pod minute by minute, when it is looked at, and whether the alert fires. */
const LAST_ROUNDS: [name: string, pods: string[], minute: number, fires: boolean][] = [
  ['a round every minute', ['0+60x60'], 50, false],
  ['none for nine minutes', ['0+60x10 600x60'], 19, false],
  ['none for eleven', ['0+60x10 600x60'], 21, true],
  ['the function is gone', ['0+60x10 stale'], 50, true],
  ['it has never finished one', ['_x20 0x40'], 26, true],
  ['it has just started', ['_x20 0 0 1320+60x40'], 26, false],
  ['another pod has taken over', ['0+60x10 stale', '_x12 0 780+60x50'], 50, false],
  ['it is not installed', [], 50, false],
];

testWith('PROMTOOL_BIN')('promtool: figures are stale after ten minutes without a round', async (t) => {
  const alert = {
    exp_labels: { severity: 'warning' },
    exp_annotations: {
      summary: 'The usage function finishes no round, so claims can fill unseen.',
      description: 'Run csi-expander check, and read the log of the usage function.',
    },
  };
  const tests = LAST_ROUNDS.map(([name, pods, minute, fires]) => ({
    name,
    interval: '1m',
    input_series: pods.map((values, pod) => ({
      series: `csi_expander_usage_last_round_timestamp_seconds{pod="${pod}"}`,
      values,
    })),
    alert_rule_test: [
      { alertname: 'CSIExpanderUsageStale', eval_time: `${minute}m`, exp_alerts: fires ? [alert] : [] },
    ],
  }));
  await testRules(t, tests);
});

testWith('PROMTOOL_BIN')("promtool: a policy's cap is one alert, however many VolumeSizes it stops", async (t) => {
  const reasons = { db: 'PolicyCap', logs: 'PolicyCap', files: 'AtLimit' };
  const input_series = Object.entries(reasons).flatMap(([name, reason]) =>
    ['a', 'b'].map((pod) => ({
      series: `csi_expander_usage_reason{volumesize_namespace="shop",volumesize="${name}",reason="${reason}",pod="${pod}"}`,
      values: reason === 'PolicyCap' ? '1x10 stale' : '1x20',
    })),
  );
  const alert = {
    exp_labels: { severity: 'warning' },
    exp_annotations: {
      summary: 'A VolumePolicy has reached its cap, and 2 of the VolumeSizes wait for room.',
      description: 'If that much growth was meant, raise the cap. To see the claims, run: kubectl expand report -A',
    },
  };
  const alert_rule_test = Object.entries({ '2m': [], '6m': [alert], '15m': [] }).map(([eval_time, exp_alerts]) => ({
    alertname: 'CSIExpanderPolicyCapReached',
    eval_time,
    exp_alerts,
  }));
  await testRules(t, [{ interval: '1m', input_series, alert_rule_test }]);
});
