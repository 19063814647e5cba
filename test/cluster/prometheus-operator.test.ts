// The real Prometheus Operator answers a 422 by deleting its StatefulSet, and with it every pod.
import type { ExecutionContext } from 'ava';
import { LOOPBACK_SERVER } from '../../lab/authority.ts';
import { runCli } from '../../lab/cli.ts';
import { eventually } from '../../lab/eventually.ts';
import { NODE_NAME } from '../../lab/node/context.ts';
import { reservePort } from '../../lab/ports.ts';
import { succeeded } from '../../lab/program.ts';
import { StatsKubelet } from '../../lab/stats-kubelet.ts';
import { STATEFUL_SETS } from '../../lib/kube/objects.ts';
import { commandIn, newTenant, paste } from '../support/commands.ts';
import { test } from '../support/controllers.ts';
import { bindPolicy, installMutatingPolicy } from '../support/edits.ts';
import { newWorld, startFunction, useLab } from '../support/lab.ts';
import { deployPrometheus, installCrdsAndRole, VARIABLES } from '../support/prometheus-operator.ts';
import { allowEdits, WISH } from '../support/releases.ts';
import { declare } from '../support/rollouts.ts';

const HEALTHY = { failures: 0, refusals: [], deleted: [] };
/** A webhook that is down gives a 500, which the operator only retries. */
const REFUSED = { refusals: [500], deleted: [] };
const SET = 'prometheus-main';
const TARGET = { kind: 'StatefulSet' as const, name: SET };
const podsOf = (...ordinals: number[]) => ordinals.map((ordinal) => `${SET}-${ordinal}`);

const missing = VARIABLES.filter((name) => !process.env[name]).join(' and ');
/** Each installs csi-expander or goes without it, so they take turns. */
function story(title: string, body: (t: ExecutionContext) => Promise<void>) {
  if (missing) (test.skip ?? test)(`${title} (NOT RUN: set ${missing})`, body);
  else test.serial(title, body);
}

const lab = useLab({ controllers: true, audit: true });
test.serial.before("install the operator's CRDs", () => installCrdsAndRole(lab));

let policies: Promise<void> | undefined;

/** csi-expander, and a Prometheus on an offline-only driver, in a namespace that allows holds and edits. */
async function install(t: ExecutionContext, { withPolicy = false } = {}) {
  // Before the webhooks, which would hide whether the policy has taken effect.
  if (withPolicy) await (policies ??= installMutatingPolicy(lab));
  t.teardown(async () => {
    const webhooks = 'validatingwebhookconfigurations,mutatingwebhookconfigurations';
    succeeded(await lab.kubectl(['delete', webhooks, '--all']));
  });
  await lab.apply('usage/rbac.yaml', 'usage/policy.yaml');
  const options = { tls: await lab.certificate(), tlsPort: await reservePort() };
  const start = () => startFunction(t, lab, ['run', '--usage-interval=200ms'], options);
  const run = await start();
  await Promise.all([lab.installWebhook('validating', run.tlsPort), lab.installWebhook('mutating', run.tlsPort)]);
  const { world, cli } = await newTenant(t, lab);
  await allowEdits(world);
  if (withPolicy) await bindPolicy(world);
  const prometheus = await deployPrometheus(t, lab, world);
  const { pods } = prometheus;

  /** Every claim has the size, the operator has had no trouble, and these pods have stopped since the last call. */
  async function assertAt(size: string, stopped: string[], troubles: object = HEALTHY) {
    await prometheus.untilSettled();
    succeeded(await cli(`wait statefulset/${SET} --timeout=2m`));
    await prometheus.untilSettled();
    await assertUnharmed(size, stopped, troubles);
  }
  async function assertUnharmed(size: string, stopped: string[], troubles: object = HEALTHY) {
    t.like(prometheus.troubles(), troubles);
    t.deepEqual(await pods.sizes(), Array(pods.readyCount).fill(`${size}/${size}`));
    t.deepEqual(pods.stopped, stopped);
    t.true(pods.fewestReady >= pods.readyCount - 1, `only ${pods.fewestReady} replicas were up`);
    t.deepEqual(world.driver.expansionsInUse, []);
    pods.forget();
  }
  return { world, cli, run, start, prometheus, assertAt, assertUnharmed };
}

story('without csi-expander, a raise has the operator stop every replica at once, and grows nothing', async (t) => {
  const prometheus = await deployPrometheus(t, lab, await newWorld(t, lab));
  await prometheus.apply({ size: '2Gi' });
  t.like(prometheus.troubles(), { refusals: [422], deleted: [SET] });
  t.deepEqual([prometheus.pods.fewestReady, await prometheus.pods.sizes()], [0, ['1Gi/1Gi', '1Gi/1Gi']]);
});

async function growInEveryWay(t: ExecutionContext, withPolicy: boolean) {
  const { world, prometheus, assertAt } = await install(t, { withPolicy });
  const { pods } = prometheus;

  await prometheus.apply({ size: '2Gi' });
  await assertAt('2Gi', podsOf(1, 0));

  const kubelet = await StatsKubelet.start(lab.admin, NODE_NAME, await lab.authority.issue(LOOPBACK_SERVER));
  t.teardown(() => kubelet.stop());
  kubelet.report(await pods.claim(0, `${SET}-db`), { gibibytes: 2, percent: 85 });
  kubelet.report(await pods.claim(1, `${SET}-db`), { gibibytes: 2, percent: 60 });
  const auto = { limit: '4Gi', step: '2Gi' };
  await declare(world, { target: TARGET, size: undefined, auto });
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
}

const EVERY_WAY = 'the operator stays healthy through a raise, automatic growth, a new replica and more applies';
const uninstall = () => runCli(['prepare-uninstall'], { kubeconfig: lab.kubeconfig });

story(`without the policy, ${EVERY_WAY}`, (t) => growInEveryWay(t, false));

story("without the policy, the operator's update waits while csi-expander is down, and deletes nothing", async (t) => {
  const { run, start, prometheus, assertAt, assertUnharmed } = await install(t);
  await prometheus.apply({ size: '2Gi' });
  await assertAt('2Gi', podsOf(1, 0));

  await run.kill();
  await prometheus.send({ retention: '2d' });
  await prometheus.untilFailed();
  await assertUnharmed('2Gi', [], REFUSED);

  await start();
  await assertAt('2Gi', podsOf(1, 0), REFUSED);
});

story('without the policy, an uninstall stops until the command that it prints has stored the size', async (t) => {
  const { run, prometheus, assertAt, assertUnharmed } = await install(t);
  await prometheus.apply({ size: '2Gi' });
  await assertAt('2Gi', podsOf(1, 0));

  const { code, stderr } = await uninstall();
  t.is(code, 1);
  succeeded(await paste(t, lab, commandIn(stderr)));
  succeeded(await uninstall());
  await run.kill();
  await prometheus.apply();
  // The operator has created its StatefulSet again, which can fail a reconciliation while its cache lags.
  await assertUnharmed('2Gi', [], { refusals: [], deleted: [] });
});

// The policies stay from here on.

story(`with the policy, ${EVERY_WAY}`, (t) => growInEveryWay(t, true));

story('with the policy, only a new size waits while csi-expander is down, and deletes nothing', async (t) => {
  const { run, start, prometheus, assertAt, assertUnharmed } = await install(t, { withPolicy: true });
  await prometheus.apply({ size: '2Gi' });
  await assertAt('2Gi', podsOf(1, 0));

  await run.kill();
  // The operator restarts its pods for this.
  await prometheus.apply({ retention: '2d' });
  await assertUnharmed('2Gi', podsOf(1, 0));

  await prometheus.send({ size: '3Gi' });
  await prometheus.untilFailed();
  await assertUnharmed('2Gi', [], REFUSED);

  await start();
  await assertAt('3Gi', podsOf(1, 0), REFUSED);
});

story('with the policy, an uninstall does not bring the 422 back', async (t) => {
  const { run, prometheus, assertAt, assertUnharmed } = await install(t, { withPolicy: true });
  await prometheus.apply({ size: '2Gi' });
  await assertAt('2Gi', podsOf(1, 0));

  succeeded(await uninstall());
  await run.kill();
  await prometheus.apply({ retention: '2d' });
  await assertUnharmed('2Gi', podsOf(1, 0));
});

story('with the policy, only the resource can take a raise back, so none is forgotten by an uninstall', async (t) => {
  const { world, cli, run, prometheus, assertUnharmed } = await install(t, { withPolicy: true });
  await declare(world, { target: TARGET, size: undefined, suspend: true });
  const wanted = async () =>
    (await world.read(STATEFUL_SETS, { metadata: prometheus.pods.ref })).metadata.annotations?.[WISH];

  await prometheus.apply({ size: '2Gi' });
  t.truthy(await wanted());
  await prometheus.apply({ size: '1Gi' });
  t.is(await wanted(), undefined);

  // The operator would send this size again at its next write, with nothing left to absorb it.
  await prometheus.apply({ size: '3Gi' });
  t.regex((await cli(`cancel statefulset/${SET}`)).stderr, /put the old size back/);
  succeeded(await uninstall());
  await run.kill();
  await prometheus.apply();
  await assertUnharmed('1Gi', []);
});
