// test/cluster/operations.test.ts sends every query to a real Prometheus. These are the pasts that it cannot wait for.
import test from 'ava';
import { CONFIG_MAP, DASHBOARD, queryOf } from '../support/dashboard.ts';
import { testWith } from '../support/lab.ts';
import { testRules } from '../support/promtool.ts';

test("Grafana's sidecar finds it, and each panel has one query, the chosen data source and a place of its own", (t) => {
  t.is(CONFIG_MAP.metadata.labels.grafana_dashboard, '1');
  const cells = DASHBOARD.panels.flatMap(({ gridPos: { x, y, w, h } }) =>
    Array.from({ length: w * h }, (_, at) => `${x + (at % w)},${y + Math.floor(at / w)}`),
  );
  t.is(new Set(cells).size, cells.length);
  t.is(new Set(DASHBOARD.panels.map(({ id }) => id)).size, DASHBOARD.panels.length);
  for (const { title, datasource, targets, interval } of DASHBOARD.panels) {
    t.deepEqual([datasource.uid, targets.length], [`\${${DASHBOARD.templating.list[0].name}}`, 1], title);
    // A step that is shorter than a scrape would be empty.
    t.is(interval, targets[0].expr.includes('$__interval') ? '1m' : undefined, title);
  }
});

/** What the counter of each pod does minute by minute, and how many claims grew in all. */
const GROWTHS: [title: string, pods: string[], total: number][] = [
  ['a pod that is always there', ['0 0 1 1 3x20'], 3],
  ['a pod that has counted before its first scrape, and is then gone', ['_x3 2 stale'], 2],
  ['one such pod after another', ['_x3 2 stale', '_x9 1 2 stale', '_x15 0 stale'], 4],
  // What it has counted in the very step of its restart is lost, as the manual says.
  ['a container that restarts', ['0 3x5 stale 1 2x20'], 5],
  ['scrapes that fail for a while', ['0 3 stale _x10 3 4x10'], 4],
];

testWith('PROMTOOL_BIN')('promtool: each growth is counted once, however its pod comes and goes', async (t) => {
  const tests = GROWTHS.flatMap(([title, pods, value]) =>
    ['1m', '5m'].map((step) => ({
      name: `${title}, in steps of ${step}`,
      interval: '1m',
      input_series: pods.map((values, pod) => ({
        series: `csi_expander_growths_total{source="Usage",result="Succeeded",pod="${pod}"}`,
        values,
      })),
      promql_expr_test: [
        {
          expr: `sum_over_time((${queryOf('Claims grown', step)})[1h:${step}])`,
          eval_time: '30m',
          exp_samples: [{ labels: '{}', value }],
        },
      ],
    })),
  );
  await testRules(t, tests);
});

testWith('PROMTOOL_BIN')('promtool: a wait shows while `rollout` is at zero, and not once it is over', async (t) => {
  const waiting = (reason: string, values: string) => ({
    series: `csi_expander_waiting_volume_sizes{reason="${reason}"}`,
    values,
  });
  const expr = queryOf('Waiting VolumeSizes');
  await testRules(t, [
    {
      interval: '1m',
      input_series: [waiting('WindowClosed', '2 2 stale'), waiting('Detaching', '1 0 stale')],
      promql_expr_test: [
        { expr, eval_time: '5m', exp_samples: [{ labels: '{reason="WindowClosed"}', value: 2 }] },
        { expr, eval_time: '8m', exp_samples: [] },
      ],
    },
  ]);
});
