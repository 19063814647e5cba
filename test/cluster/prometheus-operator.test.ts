// The real Prometheus Operator answers a 422 by deleting its StatefulSet, and with it every pod.
import type { ExecutionContext } from 'ava';
import { LOOPBACK_SERVER } from '../../lab/authority.ts';
import { runCli } from '../../lab/cli.ts';
import { eventually } from '../../lab/eventually.ts';
import { NODE_NAME } from '../../lab/node/context.ts';
import { reservePort } from '../../lab/ports.ts';
import { succeeded } from '../../lab/program.ts';
import { StatsKubelet } from '../../lab/stats-kubelet.ts';
import { newTenant } from '../support/commands.ts';
import { test } from '../support/controllers.ts';
import { newWorld, startFunction, useLab } from '../support/lab.ts';
import { deployPrometheus, installCrdsAndRole, VARIABLES } from '../support/prometheus-operator.ts';
import { allowEdits } from '../support/releases.ts';
import { declare } from '../support/rollouts.ts';

const HEALTHY = { failures: 0, refusals: [], deleted: [] };
const SET = 'prometheus-main';
const podsOf = (...ordinals: number[]) => ordinals.map((ordinal) => `${SET}-${ordinal}`);

const missing = VARIABLES.filter((name) => !process.env[name]).join(' and ');
/** Each installs csi-expander or goes without it, so they take turns. */
function story(title: string, body: (t: ExecutionContext) => Promise<void>) {
  if (missing) (test.skip ?? test)(`${title} (NOT RUN: set ${missing})`, body);
  else test.serial(title, body);
}

const lab = useLab({ controllers: true, audit: true });
test.serial.before("install the operator's CRDs", () => installCrdsAndRole(lab));

/** csi-expander, and a Prometheus on an offline-only driver, in a namespace that allows holds and edits. */
async function install(t: ExecutionContext) {
  await lab.apply('usage/rbac.yaml', 'usage/policy.yaml');
  const options = { tls: await lab.certificate(), tlsPort: await reservePort() };
  const start = () => startFunction(t, lab, ['run', '--usage-interval=200ms'], options);
  const run = await start();
  await Promise.all([lab.installWebhook('validating', run.tlsPort), lab.installWebhook('mutating', run.tlsPort)]);
  const { world, cli } = await newTenant(t, lab);
  await allowEdits(world);
  const prometheus = await deployPrometheus(t, lab, world);
  const { pods } = prometheus;

  /** Every claim has the size, the operator has had no trouble, and these pods have stopped since the last call. */
  async function assertAt(size: string, stopped: string[], troubles: object = HEALTHY) {
    succeeded(await cli(`wait statefulset/${SET} --timeout=2m`));
    await prometheus.untilSettled();
    await assertUnharmed(size, stopped, troubles);
  }
  async function assertUnharmed(size: string, stopped: string[], troubles: object = HEALTHY) {
    t.like(await prometheus.troubles(), troubles);
    t.deepEqual(await pods.sizes(), Array(pods.readyCount).fill(`${size}/${size}`));
    t.deepEqual(pods.stopped, stopped);
    t.true(pods.fewestReady >= pods.readyCount - 1, `only ${pods.fewestReady} replicas were up`);
    t.deepEqual(world.driver.expansionsInUse, []);
    pods.forget();
  }
  return { world, run, start, prometheus, assertAt, assertUnharmed };
}

story('without csi-expander, a raise has the operator stop every replica at once, and grows nothing', async (t) => {
  const prometheus = await deployPrometheus(t, lab, await newWorld(t, lab));
  await prometheus.apply({ size: '2Gi' });
  t.like(await prometheus.troubles(), { refusals: [422], deleted: [SET] });
  t.deepEqual([prometheus.pods.fewestReady, await prometheus.pods.sizes()], [0, ['1Gi/1Gi', '1Gi/1Gi']]);
});

story('the operator stays healthy through a raise, automatic growth, a new replica and more applies', async (t) => {
  const { world, prometheus, assertAt } = await install(t);
  const { pods } = prometheus;

  await prometheus.apply({ size: '2Gi' });
  await assertAt('2Gi', podsOf(1, 0));

  const kubelet = await StatsKubelet.start(lab.admin, NODE_NAME, await lab.authority.issue(LOOPBACK_SERVER));
  t.teardown(() => kubelet.stop());
  kubelet.report(await pods.claim(0, `${SET}-db`), { gibibytes: 2, percent: 85 });
  kubelet.report(await pods.claim(1, `${SET}-db`), { gibibytes: 2, percent: 60 });
  const auto = { limit: '4Gi', step: '2Gi' };
  await declare(world, { target: { kind: 'StatefulSet', name: SET }, size: undefined, auto });
  await eventually('automatic growth to begin', () => pods.stopped.length > 0);
  await assertAt('4Gi', podsOf(1, 0));

  await prometheus.apply({ replicas: 3 });
  await assertAt('4Gi', []);
  t.is(world.driver.expansions.length, 4, "the third replica was born at its siblings' size");

  // The same size again, one that the claims have passed, and a return to the stored one.
  for (const size of ['2Gi', '3Gi', '1Gi']) {
    await prometheus.apply({ size });
    await assertAt('4Gi', []);
  }

  await prometheus.apply({ size: '5Gi' });
  await assertAt('5Gi', podsOf(2, 1, 0));
  t.is(world.driver.expansions.length, 7);
  t.log(`The operator reconciled ${await prometheus.reconciliations()} times`);
});

story('while csi-expander is down the operator goes on, and a new size waits without a deletion', async (t) => {
  const { run, start, prometheus, assertAt, assertUnharmed } = await install(t);
  await prometheus.apply({ size: '2Gi' });
  await assertAt('2Gi', podsOf(1, 0));

  await run.kill();
  await prometheus.apply({ retention: '2d' });
  await assertUnharmed('2Gi', podsOf(1, 0));

  await prometheus.send({ size: '3Gi' });
  await eventually('the operator to fail', async () => (await prometheus.troubles()).failures > 0);
  const refused = { refusals: [500], deleted: [] };
  await assertUnharmed('2Gi', [], refused);

  await start();
  await prometheus.untilSettled();
  await assertAt('3Gi', podsOf(1, 0), refused);
});

story('an uninstall does not bring the 422 back', async (t) => {
  const { run, prometheus, assertAt, assertUnharmed } = await install(t);
  await prometheus.apply({ size: '2Gi' });
  await assertAt('2Gi', podsOf(1, 0));

  t.log(succeeded(await runCli(['prepare-uninstall'], { kubeconfig: lab.kubeconfig })));
  await run.kill();
  await prometheus.apply({ retention: '2d' });
  await assertUnharmed('2Gi', podsOf(1, 0));
});
