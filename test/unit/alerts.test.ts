// The alerts on usage have their cases in usage/alerts.test.ts.
import test from 'ava';
import { Registry } from 'prom-client';
import { admissionRoutes } from '../../lib/admission/routes.ts';
import { measureCalls } from '../../lib/csi/metrics.ts';
import { HealthMetrics } from '../../lib/health/metrics.ts';
import { ProgressGauge } from '../../lib/volumesize/progress-gauge.ts';
import { testWith } from '../support/lab.ts';
import { RULES, testRules } from '../support/promtool.ts';

const DRIVER = { driver: 'd' };
const healthy = (pod) => `csi_expander_plugin_healthy{driver="d",pod="${pod}"}`;
const stale = (pod) => `csi_expander_plugin_health_stale{driver="d",pod="${pod}"}`;
const SWEEP = 'csi_expander_health_last_sweep_timestamp_seconds{pod="a"}';
const WAITING = 'csi_expander_waiting_claims{reason="InUse"}';
const progress = (pod) =>
  `csi_expander_waiting_volume_size_progress{volumesize_namespace="shop",volumesize="db",pod="${pod}"}`;
const DB = { volumesize_namespace: 'shop', volumesize: 'db' };
const calls = (code) => `csi_expander_driver_calls_total{driver="d",method="ControllerExpandVolume",code="${code}"}`;
const UNSURE = 'csi_expander_admission_verdicts_total{webhook="validate",verdict="unsure"}';
const SKIPPED = 'apiserver_admission_webhook_fail_open_count{name="hold.csi-expander.dev"}';
const EXPIRY = 'csi_expander_certificate_expiry_timestamp_seconds{certificate="webhook"}';
const BRIDGE_EXPIRY = 'csi_expander_plugin_certificate_expiry_timestamp_seconds{driver="d"}';
const days = (count) => `${count * 86_400}x60`;

/** For each alert: what the series do minute by minute, when it is looked at, and its labels if it fires. */
const CASES: Record<string, [title: string, series: Record<string, string>, minute: number, labels?: object][]> = {
  PluginUnhealthy: [
    ['a driver is down', { [healthy('a')]: '1 0x20' }, 12, DRIVER],
    ['it restarts', { [healthy('a')]: '1 0x5 1x20' }, 12],
    ['one replica reaches it', { [healthy('a')]: '0x20', [healthy('b')]: '1x20' }, 12],
  ],
  HealthStale: [
    ['the pings stop', { [stale('a')]: '0 1x20' }, 7, DRIVER],
    ['one replica still probes', { [stale('a')]: '1x20', [stale('b')]: '0x20' }, 7],
  ],
  HealthNotRunning: [
    ['it is pinged', { [SWEEP]: '0+60x30' }, 20],
    ['the pings stop', { [SWEEP]: '0 60 120x30' }, 20, {}],
    ['the function is gone', { [SWEEP]: '0 60 120 stale' }, 9, {}],
    ['it restarts', { [SWEEP]: '0 60 stale 0 240+60x30' }, 9],
  ],
  ClaimsWaiting: [
    [
      'a claim waits, and expand is mostly at zero',
      { [WAITING]: '1 stale _ _ _ '.repeat(15).trim() },
      65,
      { reason: 'InUse' },
    ],
    ['it has grown', { [WAITING]: '1x30 0x40' }, 65],
  ],
  VolumeSizeStuck: [
    ['nothing grows', { [progress('a')]: '0x70' }, 65, DB],
    [
      'rollout is mostly at zero, and comes back as another pod',
      {
        [progress('a')]: '1 stale _ _ _ '.repeat(6).trim(),
        [progress('b')]: `_x30 ${'1 stale _ _ _ '.repeat(9).trim()}`,
      },
      65,
      DB,
    ],
    ['a long rollout grows a claim now and then', { [progress('a')]: '0x40 1x40 2x40' }, 120],
    ['it has finished, or waits for its window', { [progress('a')]: '0x45 stale' }, 65],
  ],
  DriverCallsFailing: [
    ['calls keep failing', { [calls('INTERNAL')]: '0+1x40' }, 35, { ...DRIVER, code: 'INTERNAL' }],
    ['one failed', { [calls('INTERNAL')]: '0 1x40' }, 35],
    ['none has', { [calls('INTERNAL')]: '0x40', [calls('OK')]: '0+1x40' }, 35],
  ],
  AdmissionUnsure: [
    ['reviews keep going unjudged', { [UNSURE]: '0+1x30' }, 20, { webhook: 'validate' }],
    ['none does', { [UNSURE]: '0x30' }, 20],
  ],
  WebhookSkipped: [
    ['the first time', { [SKIPPED]: '_x20 1x40' }, 22, { name: 'hold.csi-expander.dev' }],
    ['a later time', { [SKIPPED]: '1x20 2x40' }, 22, { name: 'hold.csi-expander.dev' }],
    ['long ago', { [SKIPPED]: '_x20 1x40' }, 45],
  ],
  CertificateExpiring: [
    ['ours', { [EXPIRY]: days(20) }, 1, { certificate: 'webhook' }],
    ["a bridge's", { [BRIDGE_EXPIRY]: days(20) }, 1, { certificate: 'bridge', ...DRIVER }],
    ['neither', { [EXPIRY]: days(22), [BRIDGE_EXPIRY]: days(22) }, 1],
  ],
  Down: [
    ['a pod answers', { 'up{job="csi-expander/csi-expander"}': '1x20' }, 15],
    ['one answers in another namespace', { 'up{job="storage/csi-expander"}': '1x20' }, 15],
    ['none does', { 'up{job="csi-expander/csi-expander"}': '1 0x20' }, 15, {}],
  ],
};

const rules = RULES.groups.flatMap((group) => group.rules);

test('every alert has a case in which it fires, and one in which it does not', (t) => {
  const names = rules.flatMap(({ alert, expr }) =>
    expr.includes('csi_expander_usage') ? [] : alert.replace('CSIExpander', ''),
  );
  t.deepEqual(Object.keys(CASES), names);
  for (const cases of Object.values(CASES)) t.is(new Set(cases.map(([, , , labels]) => !labels)).size, 2);
});

testWith('PROMTOOL_BIN')('promtool: each alert fires when it should', async (t) => {
  const tests = Object.entries(CASES).flatMap(([name, cases]) =>
    cases.map(([title, series, minute, labels]) => {
      const pairs = Object.entries(labels ?? {}).map(([key, value]) => `${key}="${String(value)}"`);
      const expr = `sum without (alertname, alertstate, severity) (ALERTS{alertname="CSIExpander${name}",alertstate="firing"})`;
      const exp_samples = labels ? [{ labels: `{${pairs.join()}}`, value: 1 }] : [];
      return {
        name: `${name}: ${title}`,
        interval: '1m',
        input_series: Object.entries(series).map(([key, values]) => ({ series: key, values })),
        promql_expr_test: [{ expr, eval_time: `${minute}m`, exp_samples }],
      };
    }),
  );
  await testRules(t, tests);
});

test('the counters that alerts read are served at 0 before their first count', async (t) => {
  const registry = new Registry();
  admissionRoutes({ registry });
  measureCalls(registry)({ ...DRIVER, method: 'GetPluginInfo', code: 'OK', seconds: 0 });
  const lines = (await registry.metrics()).split('\n');
  for (const series of [UNSURE, calls('INTERNAL'), calls('DEADLINE_EXCEEDED')])
    t.true(lines.includes(`${series} 0`), series);
  const read = rules.flatMap(({ expr }) => expr.match(/csi_expander_\w+_total/g) ?? []);
  t.deepEqual(new Set(read), new Set([calls('OK'), UNSURE].map((series) => series.split('{')[0])));
});

test('health turns stale in the metrics with no further ping', async (t) => {
  let now = 5000;
  const registry = new Registry();
  const metrics = new HealthMetrics(registry, { now: () => now });
  const served = async () => (await registry.metrics()).match(/(?<=^csi_expander_).*/gm);
  metrics.noteSweep(['d', 'unchecked'], 9000);
  metrics.set('d', true, 9000);
  t.deepEqual(await served(), [
    'plugin_healthy{driver="d"} 1',
    'plugin_health_stale{driver="d"} 0',
    'plugin_health_stale{driver="unchecked"} 0',
    'health_last_sweep_timestamp_seconds 5',
  ]);
  now = 9000;
  t.deepEqual(await served(), [
    'plugin_health_stale{driver="d"} 1',
    'plugin_health_stale{driver="unchecked"} 1',
    'health_last_sweep_timestamp_seconds 5',
  ]);
});

test('only a wait that should end names its VolumeSize, and no namespace crowds out another', async (t) => {
  const registry = new Registry();
  const gauge = new ProgressGauge(registry);
  for (let at = 0; at < 100; at++) gauge.set({ namespace: 'crowd', name: `db-${at}` }, 'TargetNotFound');
  for (const reason of [
    'GrowthFailed',
    'BudgetRefused',
    'Backoff',
    'WindowClosed',
    'Suspended',
    'AnotherTurn',
    undefined,
  ]) {
    const ref = { namespace: 'shop', name: reason ?? 'done' };
    gauge.set(ref, 'Growing');
    gauge.set(ref, reason, { states: { Grown: 2 } });
  }
  const served = await registry.metrics();
  t.is(served.match(/"crowd"/g).length, 20);
  t.deepEqual(served.match(/(?<="shop",volumesize=).*/g), ['"GrowthFailed"} 2', '"BudgetRefused"} 2', '"Backoff"} 2']);
});
