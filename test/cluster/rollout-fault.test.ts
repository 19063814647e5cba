import { setMaxListeners } from 'node:events';
import { eventually } from '../../lab/eventually.ts';
import { reservePort } from '../../lab/ports.ts';
import { APP, LabWorkload } from '../../lab/workload.ts';
import { World } from '../../lab/world.ts';
import { sleep } from '../../lib/util/sleep.ts';
import { ATTACHMENTS, CLAIMS, PODS, STATEFUL_SETS } from '../../lib/kube/objects.ts';
import { PLUGINS } from '../../lib/api/plugin.ts';
import { VOLUME_SIZES } from '../../lib/api/volume-size.ts';
import { MINUTE, SECOND } from '../../lib/util/duration.ts';
import { GIBIBYTE, parseBytes } from '../../lib/util/quantity.ts';
import { startBroker } from '../support/broker.ts';
import { test } from '../support/controllers.ts';
import { Dice, Tally } from '../support/dice.ts';
import { newWorld, startFunction, useLab } from '../support/lab.ts';
import { RolloutReferee } from '../support/rollout-referee.ts';

const ROLLOUTS = Number(process.env.FAULT_ROLLOUTS ?? 5);
const SEED = process.env.FAULT_SEED ?? '1';
const AT_ONCE = Math.min(ROLLOUTS, 20);
/** Fewer than want to restart at once. */
const MAX_RESTARTS = Math.ceil(AT_ONCE * 0.4);
/** A `Full` one crashes, under a budget, before each growth. A `Pair` has a StatefulSet for its primary too. */
const KINDS = ['Full', 'Pair', 'Plain', 'Plain', 'Plain'];
/** With these a rollout has stopped, for good or for minutes. Any other reason must pass. */
const STOPPED = ['GrowthFailed', 'ExpanderSilent', 'WebhookUnavailable'];
const PATIENCE = { timeout: 4 * MINUTE, interval: SECOND / 2 };
/** Kills go by the clock, so on a starved machine no instance might live for a whole step. They pause after this long. */
const OVERDUE = 1.5 * MINUTE;

const lab = useLab({ controllers: true });
const ended = new AbortController();

/** An application in a namespace of its own, whose owner keeps asking for one more GiB. */
class Tenant {
  gibibytes = 1;
  busySince = Infinity;
  readonly unready = new Set<string>();

  constructor(world, kind, sets, replicas, dice) {
    Object.assign(this, { world, kind, sets, db: sets[0], replicas, dice });
    world.behavior.state = ({ metadata }, [claim]) => {
      if (kind === 'Full' && parseBytes(claim.status.capacity.storage) < this.bytes) return 'CrashLooping';
      return this.unready.has(metadata.name) ? 'Unready' : 'Ready';
    };
  }

  static async create({ driver }, namespace, kind, dice) {
    const world = await World.create(lab.admin, namespace, driver, { 'csi-expander.dev/hold': 'enabled' }, lab.node);
    const replicas = kind === 'Plain' ? dice.pick([2, 3, 3]) : 2;
    const spec = { podManagementPolicy: dice.pick(['OrderedReady', 'Parallel']) };
    const labels = { 'app.kubernetes.io/instance': 'db' };
    const sets = [await LabWorkload.statefulSet(world, { replicas, spec, labels })];
    const primary = { name: 'primary', replicas: 1, labels: { ...labels, 'app.kubernetes.io/component': 'primary' } };
    if (kind === 'Pair') sets.push(await LabWorkload.statefulSet(world, primary));
    // Most have no budget, so that nothing but the rollout protects them.
    if (kind === 'Plain' && dice.percent(25)) await sets[0].budget({ maxUnavailable: 1 });
    return new Tenant(world, kind, sets, replicas, dice);
  }

  get bytes() {
    return BigInt(this.gibibytes) * GIBIBYTE;
  }

  async declare(referee) {
    const { cluster, namespace } = this.world;
    const size = `${++this.gibibytes}Gi`;
    if (this.kind === 'Full') {
      await eventually('its pods to crash', () => this.db.readyCount === 0, PATIENCE);
      await this.db.budget({ maxUnavailable: 1 });
    }
    // The primary's comes first, as it does in a chart.
    for (const { ref } of this.sets.toReversed()) {
      const spec = { target: { kind: 'StatefulSet', name: ref.name }, size };
      if (this.gibibytes === 2) await cluster.create(VOLUME_SIZES, { metadata: ref, spec });
      else await cluster.patch(VOLUME_SIZES, ref, { spec });
    }
    referee.declared.set(namespace, size);
  }

  async flap(tally) {
    const [pod, after, lasts] = [this.dice.below(this.replicas), this.dice.below(4000), this.dice.below(4000)];
    await sleep(after);
    this.unready.add(`db-${pod}`);
    tally.add('peers that flapped');
    await sleep(500 + lasts);
    this.unready.delete(`db-${pod}`);
  }

  async update(tally, referee) {
    await sleep(this.dice.below(4000));
    const image = `app:${this.gibibytes}`;
    const template = { spec: { containers: [{ ...APP, image }] } };
    referee.images.set(`${this.world.namespace}/db`, image);
    await this.world.cluster.patch(STATEFUL_SETS, this.db.ref, { spec: { template } });
    tally.add('rolling updates');
  }

  /** Resolves with "Grown", or with one of `reasons` that has lasted while every replica that can be was up. */
  async outcome(reasons) {
    let since = Date.now();
    const hasEnded = async () => {
      const all = await Promise.all(this.sets.map(({ ref }) => this.world.read(VOLUME_SIZES, { metadata: ref })));
      const readyOf = ({ metadata, status }) =>
        status?.conditions?.find(({ observedGeneration }) => observedGeneration === metadata.generation);
      const open = all.find((each) => readyOf(each)?.status !== 'True');
      if (!open) return 'Grown';
      const [ready, { status }] = [readyOf(open), open];
      const isUp = this.kind === 'Full' || this.db.readyCount === this.replicas;
      if (!reasons.includes(ready?.reason) || !isUp) since = Date.now();
      // A webhook that is only restarting has stopped nothing.
      if (Date.now() - since > (ready?.reason === 'WebhookUnavailable' ? 10 : 1) * SECOND) return ready.reason;
      throw new Error(`${this.db.readyCount} are ready, and its status is ${JSON.stringify(status)}`);
    };
    return eventually(`the rollout in ${this.world.namespace} to end`, hasEnded, {
      ...PATIENCE,
      isHopeless: () => ended.signal.aborted,
    });
  }

  async assertGrown(t) {
    const claims = await this.world.cluster.list(CLAIMS, { namespace: this.world.namespace });
    const sizes = claims.map((claim) => [claim.status.capacity.storage, this.world.bytesOf(claim)]);
    t.deepEqual(sizes, Array(this.replicas + this.sets.length - 1).fill([`${this.gibibytes}Gi`, this.bytes]));
  }
}

/** Some calls fail once, before or after the work. A few sizes of a few volumes fail for as long as faults last. */
function misbehave(driver, dice, tally, isFaulty) {
  driver.always('ControllerExpandVolume', ({ volumeId, capacityRange: { requiredBytes } }) => {
    if (!isFaulty()) return {};
    tally.add('calls');
    const delay = dice.below(dice.pick([50, 1000]));
    const isHopeless = dice.for(`${volumeId}/${requiredBytes}`).percent(2);
    if (!isHopeless && !dice.percent(25)) return { delay };
    tally.add('driver faults');
    if (isHopeless) return { delay, code: 'OUT_OF_RANGE' };
    if (dice.percent(10)) return { hang: true };
    if (dice.percent(30)) driver.volumes.grow(volumeId, BigInt(requiredBytes));
    return { delay, code: dice.pick(['INTERNAL', 'UNAVAILABLE', 'ABORTED']) };
  });
}

/** The functions under their shipped accounts. Each can be started again in its place. */
async function install(t) {
  const admit = { tls: await lab.certificate(), tlsPort: await reservePort() };
  const expand = ['expand', '--retry-interval-start=100ms', '--retry-interval-max=1s'];
  const roles = [[['admit'], admit], [['health']], [expand], [expand], [['rollout']], [['rollout']]];
  const functions = await Promise.all(
    roles.map(async ([args, options]) => {
      const start = () => startFunction(t, lab, ['serve', ...args], options);
      return { name: args[0], start, process: await start() };
    }),
  );
  await Promise.all([lab.installWebhook('validating', admit.tlsPort), lab.installWebhook('mutating', admit.tlsPort)]);
  return functions;
}

test(`${ROLLOUTS} rollouts end safely under kills, lost events, flapping peers, full disks, updates and a failing driver`, async (t) => {
  t.timeout(10 * MINUTE + ROLLOUTS * 10 * SECOND);
  const [dice, tally] = [new Dice(SEED), new Tally()];
  setMaxListeners(0, ended.signal);
  t.teardown(() => ended.abort());

  const world = await newWorld(t, lab, { nodeExpansionRequired: true });
  const referee = new RolloutReferee(world, ended.signal);
  const [functions, plugin, ...tenants] = await Promise.all([
    install(t),
    world.plugin({ expansion: { timeout: '3s', maxRestarts: MAX_RESTARTS } }),
    ...Array.from({ length: AT_ONCE }, (_, at) =>
      Tenant.create(world, `tenant-${at}`, KINDS[at % KINDS.length], dice.for(`tenant-${at}`)),
    ),
  ]);
  const named = (name) => functions.filter((each) => each.name === name);
  const triggers = { health: [], expand: [CLAIMS, ATTACHMENTS, PODS], rollout: [VOLUME_SIZES] };
  for (const [name, kinds] of Object.entries(triggers))
    startBroker(world, () => named(name).map(({ process }) => process.url), dice.for(name), tally, ended.signal, kinds);
  await world.until(PLUGINS, plugin, ({ status }) => status?.phase === 'Healthy');

  let isFaulty = true;
  misbehave(world.driver, dice.for('driver'), tally, () => isFaulty);

  async function killFunctions(dice) {
    while (isFaulty) {
      await sleep(dice.below(5000));
      if (tenants.some(({ busySince }) => Date.now() - busySince > OVERDUE)) continue;
      const victim = dice.pick(named(dice.pick(['admit', 'expand', 'expand', 'rollout', 'rollout', 'rollout'])));
      t.true(victim.process.running, 'no function ends by itself');
      await victim.process.kill();
      tally.add(`kills of ${victim.name}`);
      victim.process = await victim.start();
    }
  }

  let begun = 0;
  async function rollOut(tenant) {
    while (++begun <= ROLLOUTS && isFaulty) {
      const [flaps, updates] = [begun % 2 === 0, begun % 3 === 0 && tenant.kind !== 'Full'];
      await tenant.declare(referee);
      tenant.busySince = Date.now();
      const [outcome] = await Promise.all([
        tenant.outcome(STOPPED),
        flaps && tenant.flap(tally),
        updates && tenant.update(tally, referee),
      ]);
      tenant.busySince = Infinity;
      tally.add(`ended as ${outcome}`);
      if (outcome === 'Grown') await tenant.assertGrown(t);
      tenant.hasStopped = outcome !== 'Grown';
    }
  }

  const began = Date.now();
  await Promise.all([
    Promise.all(tenants.map(rollOut)).finally(() => (isFaulty = false)),
    killFunctions(dice.for('functions')),
  ]);
  const seconds = Math.round((Date.now() - began) / 1000);

  // Whatever a fault has left behind, a new size gets a stopped rollout going again.
  await Promise.all(
    tenants.map(async (tenant) => {
      if (tenant.hasStopped) await tenant.declare(referee);
      await tenant.outcome([]);
      await tenant.assertGrown(t);
      await tenant.db.untilReady(tenant.replicas);
    }),
  );

  const violations = referee.judge(tally, MAX_RESTARTS);
  t.log(JSON.stringify({ seed: SEED, seconds, ...tally.counts }, null, 1));
  t.deepEqual(violations, []);
  t.deepEqual(world.driver.expansionsInUse, []);
  t.true(tally.counts.evictions >= ROLLOUTS);
  for (const situation of ['deletions', 'restarts of a leader', 'restarts that took the last slot'])
    t.true(tally.counts[situation] > 0, situation);
  t.true(functions.every(({ process }) => process.running));
});
