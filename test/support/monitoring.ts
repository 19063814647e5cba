// One story for the dashboard and the alerts: a claim fills and grows by a restart, while others fill or wait.
import type { ExecutionContext } from 'ava';
import { LOOPBACK_SERVER } from '../../lab/authority.ts';
import type { LabFunction } from '../../lab/cli.ts';
import { deliver, pingEvent } from '../../lab/cloudevents.ts';
import type { LabCluster } from '../../lab/cluster.ts';
import { eventually } from '../../lab/eventually.ts';
import { NODE_NAME } from '../../lab/node/context.ts';
import { StatsKubelet } from '../../lab/stats-kubelet.ts';
import { LabWorkload } from '../../lab/workload.ts';
import { WHEN_IN_USE_ANNOTATION } from '../../lib/api/names.ts';
import { MINUTE, parseDuration, SECOND } from '../../lib/util/duration.ts';
import { waitsFor } from './claims.ts';
import { newTenant } from './commands.ts';
import { DASHBOARD, queryOf } from './dashboard.ts';
import { startFunction } from './lab.ts';
import { startPrometheus } from './prometheus.ts';
import { RULES } from './promtool.ts';
import { declare, operationsIn } from './rollouts.ts';

type Prometheus = Awaited<ReturnType<typeof startPrometheus>>;

/** `run` may serve other tests meanwhile, as long as none of them has a VolumeSize with `auto`. */
export async function monitorGrowth(t: ExecutionContext, lab: LabCluster, run: LabFunction) {
  await lab.apply('usage/rbac.yaml', 'usage/policy.yaml');
  // `run` has a round only once a minute, so the function stands in for it.
  const usage = await startFunction(t, lab, ['serve', 'usage']);
  const [prometheus, { world, grow }] = await Promise.all([
    startPrometheus(t, [{ port: run.port, drop: 'csi_expander_usage_.*' }, { port: usage.port }]),
    prepare(t, lab, usage),
  ]);
  const downtime = await grow();

  const before = await countsOf(run);
  const [panels, rules] = await prometheus.afterScrape(() =>
    Promise.all([readPanels(prometheus), readRules(prometheus)]),
  );
  const after = await countsOf(run);

  const between = (value: number, least: number, most: number) =>
    t.true(value >= least && value <= most, `${value} is not from ${least} to ${most}`);
  const isCounted = (value: number, count: string) => between(value, before[count], after[count]);
  const ours = (name: string) => `${name} ${world.namespace}`;
  const expectations = {
    'Next claim is full in': ({ '': seconds }) => between(seconds, 75 * 60, 85 * 60),
    'Claims grown': ({ '': count }) => isCounted(count, 'grown'),
    'Failed growths': ({ '': count }) => isCounted(count, 'failed'),
    'Total downtime': ({ '': seconds }) => between(seconds, Math.max(downtime, before.seconds), after.seconds),
    'Age of the usage figures': ({ '': seconds }) => between(seconds, 0, 60),
    'Time until full': (rows) => t.deepEqual(rows, { [ours('logs')]: panels['Next claim is full in'][''] }),
    Fullest: (rows) =>
      t.deepEqual(
        ['capped', 'logs', 'db'].map((name) => rows[ours(name)].toFixed(2)),
        ['0.96', '0.60', '0.45'],
      ),
    'Not growing as they fill': (rows) => t.deepEqual(rows, { [`AtLimit ${ours('capped')}`]: 1 }),
    Growths: ({ Usage }) => t.is(Usage, 1),
    'Downtime of each restart': (buckets) => between(buckets['+Inf'], Math.max(1, before.restarts), after.restarts),
    'Waiting VolumeSizes': ({ TargetNotFound }) => t.is(TargetNotFound, 1),
    'Waiting claims': ({ InUse }) => t.true(InUse >= 1),
    'Unfinished in the last 6 minutes': (rows) => t.like(rows, { [ours('lost')]: 0, [ours('capped')]: undefined }),
  };
  t.deepEqual(Object.keys(panels), Object.keys(expectations));
  for (const [title, expect] of Object.entries(expectations)) expect(panels[title]);
  checkAlerts(t, rules, world.namespace);
}

async function prepare(t: ExecutionContext, lab: LabCluster, usage: LabFunction) {
  const { world } = await newTenant(t, lab);
  const kubelet = await StatsKubelet.start(lab.admin, NODE_NAME, await lab.authority.issue(LOOPBACK_SERVER));
  t.teardown(() => kubelet.stop());
  const ping = async () => t.like(await deliver(usage, pingEvent()), { status: 204 });
  const watch = (name: string, limit: string, kind = 'PersistentVolumeClaim') =>
    declare(world, { target: { kind, name }, size: undefined, auto: { limit } }, name);
  async function mount(name: string, annotations?) {
    const claim = await world.claim({ name, annotations });
    await world.pod({ claims: [claim] });
    return claim;
  }

  const [db, logs, capped, deferred] = await Promise.all([
    LabWorkload.statefulSet(world, { replicas: 1 }),
    mount('logs'),
    mount('capped'),
    mount('deferred', { [WHEN_IN_USE_ANNOTATION]: 'Defer' }),
  ]);
  const [lost] = await Promise.all([
    declare(world, { target: { kind: 'StatefulSet', name: 'lost' } }, 'lost'),
    watch('db', '10Gi', 'StatefulSet'),
    watch('logs', '10Gi'),
    watch('capped', '1Gi'),
    world.raise(deferred, '2Gi'),
  ]);
  kubelet.report(capped, { percent: 96 });
  for (const step of [0, 1, 2]) {
    kubelet.report(logs, { percent: 50 + 5 * step, time: Date.now() - (2 - step) * 10 * MINUTE });
    await ping();
  }
  await Promise.all([lost.until('TargetNotFound'), waitsFor(world, deferred, 'InUse')]);

  /** Resolves with the seconds for which the pod was down. */
  async function grow() {
    const claim = await db.claim(0);
    kubelet.report(claim, { percent: 90 });
    await ping();
    const { status } = await eventually('the restart', async () =>
      (await operationsIn(world)).find((each) => each.status?.phase === 'Succeeded'),
    );
    kubelet.report(claim, { gibibytes: 2, percent: 45 });
    await ping();
    return parseDuration(status!.downtime!)! / SECOND;
  }
  return { world, grow };
}

async function countsOf(run: LabFunction) {
  return {
    grown: await run.metric('csi_expander_growths_total', { result: 'Succeeded' }),
    failed: await run.metric('csi_expander_growths_total', { result: 'Failed' }),
    seconds: await run.metric('csi_expander_downtime_seconds_sum'),
    restarts: await run.metric('csi_expander_downtime_seconds_count'),
  };
}

/** What each panel would show, by the values of each series' labels: the sum of its steps, or else its last value. */
async function readPanels({ ask }: Prometheus) {
  const panels = {};
  for (const { title, interval, targets } of DASHBOARD.panels) {
    const [query, end] = [queryOf(title, '2s'), Math.ceil(Date.now() / SECOND)];
    const { result } = await (targets[0].instant
      ? ask('query', { query })
      : ask('query_range', { query, start: end - 600, end, step: '2s' }));
    panels[title] = Object.fromEntries(
      result.map(({ metric, value, values = [value] }) => {
        const numbers = values.map(([, text]) => Number(text));
        return [Object.values(metric).join(' '), interval ? numbers.reduce((a, b) => a + b) : numbers.at(-1)];
      }),
    );
  }
  return panels;
}

function readRules({ ask }: Prometheus) {
  const since = Date.now();
  return eventually('every rule to be evaluated', async () => {
    const all = (await ask('rules')).groups.flatMap((group) => group.rules);
    return all.every(({ lastEvaluation }) => Date.parse(lastEvaluation) > since) && all;
  });
}

function checkAlerts(t: ExecutionContext, rules, namespace: string) {
  t.deepEqual(
    rules.map(({ name, health }) => [name, health]),
    RULES.groups.flatMap((group) => group.rules).map(({ alert }) => [alert, 'ok']),
  );
  const alertsOf = (name: string) =>
    rules
      .find((rule) => rule.name === `CSIExpander${name}`)
      .alerts.filter(({ labels }) => (labels.volumesize_namespace ?? namespace) === namespace)
      .map(({ state, annotations }) => `${state}: ${annotations.summary}`);
  t.deepEqual(alertsOf('VolumeAtLimit'), [
    `pending: VolumeSize ${namespace}/capped needs more room, and is at its limit.`,
  ]);
  t.deepEqual(alertsOf('VolumeFullSoon'), [`pending: A claim of VolumeSize ${namespace}/capped will be full soon.`]);
  t.true(alertsOf('VolumeSizeStuck').some((alert) => alert.includes(`${namespace}/lost`)));
  t.deepEqual(['UsageStale', 'UsageUnknown', 'HealthNotRunning', 'Down'].flatMap(alertsOf), []);
}
