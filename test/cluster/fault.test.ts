import { setMaxListeners } from 'node:events';
import test from 'ava';
import { sleep } from '../../lib/util/sleep.ts';
import { startBroker } from '../support/broker.ts';
import { Dice, Tally } from '../support/dice.ts';
import { newDriver, newWorld, startFunction, useLab } from '../support/lab.ts';
import { Referee } from '../support/referee.ts';
import { Workload } from '../support/workload.ts';

const RESIZES = Number(process.env.FAULT_RESIZES ?? 60);
const SEED = process.env.FAULT_SEED ?? '1';
const FUNCTIONS = 3;
const VOLUMES = Number(process.env.FAULT_VOLUMES ?? 60);
const LAST_IN_PEACE = 15;
const EXPAND = ['serve', 'expand', '--retry-interval-start=100ms', '--retry-interval-max=1s'];

const lab = useLab();

test(`${RESIZES} resizes end safely while functions are killed, events lie and the driver fails`, async (t) => {
  t.timeout(300_000 + RESIZES * 2000);
  const [dice, tally, ended] = [new Dice(SEED), new Tally(), new AbortController()];
  setMaxListeners(0, ended.signal);
  t.teardown(() => ended.abort());

  const world = await newWorld(t, lab);
  const endpoints = [world.driver, await newDriver(t, { name: world.driverName, volumes: world.driver.volumes })];
  await world.plugin({ endpoints: endpoints.map(({ endpoint }) => endpoint), expansion: { timeout: '3s' } });
  const referee = new Referee(endpoints, dice.for('driver'), tally);
  const workload = new Workload(world, referee, tally);
  await workload.prepare(VOLUMES, dice, ended.signal);

  const kubeconfig = await lab.kubeconfigForAccount('csi-expander-expand');
  const start = () => startFunction(t, lab, EXPAND, { kubeconfig });
  const functions = await Promise.all(Array.from({ length: FUNCTIONS }, start));
  startBroker(world, () => functions.map(({ url }) => url), dice.for('broker'), tally, ended.signal);

  async function killFunctions(dice: Dice) {
    do {
      await workload.noneOverdue();
      await sleep(dice.below(2000));
      // A moment chosen by the clock alone mostly finds a function idle.
      if (dice.percent(70))
        await Promise.race([new Promise<void>((resolve) => (referee.onDelicateMoment = resolve)), sleep(1000)]);
      const victim = dice.below(FUNCTIONS);
      t.true(functions[victim]!.running, 'no function ends by itself');
      referee.functionKilled();
      await functions[victim]!.kill('SIGKILL');
      tally.add('functions killed');
      functions[victim] = await start();
    } while (referee.faulty);
  }

  async function killEndpoints(dice: Dice) {
    do {
      await workload.noneOverdue();
      await sleep(dice.below(10_000));
      const victims = dice.percent(20) ? endpoints : [dice.pick(endpoints)];
      for (const endpoint of victims) referee.cut(endpoint);
      tally.add('driver outages');
      await sleep(dice.below(1000));
      for (const endpoint of victims) await endpoint.restart();
    } while (referee.faulty);
  }

  // By progress and not by the clock, or a busy machine would do most of the work after the faults have stopped.
  async function stopFaults() {
    while (referee.faulty && (tally.counts.resizes ?? 0) < RESIZES - LAST_IN_PEACE) await sleep(100);
    referee.faulty = false;
  }

  let begun = 0;
  const began = Date.now();
  await Promise.all([
    workload.run(() => ++begun <= RESIZES).finally(() => (referee.faulty = false)),
    stopFaults(),
    killFunctions(dice.for('functions')),
    killEndpoints(dice.for('endpoints')),
  ]);

  t.log(JSON.stringify({ seed: SEED, seconds: Math.round((Date.now() - began) / 1000), ...tally.counts }, null, 1));
  t.deepEqual(referee.violations, []);
  t.is(tally.counts.resizes, RESIZES);
  t.true(functions.every(({ running }) => running));
});
