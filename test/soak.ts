// `npm run soak`: resizes go on while the API server is restarted, throttled, away and frozen. CONTRIBUTING.md has more.

import assert from 'node:assert/strict';
import { setMaxListeners } from 'node:events';
import { sleep } from '../lib/util/sleep.ts';
import { LabFunction } from '../lab/cli.ts';
import { accountUser, LabCluster } from '../lab/cluster.ts';
import { LabDriver } from '../lab/driver.ts';
import { eventually } from '../lab/eventually.ts';
import { World } from '../lab/world.ts';
import { MINUTE, SECOND } from '../lib/util/duration.ts';
import { startBroker } from './support/broker.ts';
import { Dice, Tally } from './support/dice.ts';
import { Referee } from './support/referee.ts';
import { throttle, throttledRequests } from './support/throttle.ts';
import { Workload } from './support/workload.ts';

const DURATION = Number(process.env.SOAK_MINUTES ?? 10) * MINUTE;
const VOLUMES = 12;
const MIB = 1024 * 1024;
/** Code that is compiled late is heap too. */
const HEAP_SLACK = 3 * MIB;
const COLLECT_ON_SIGNAL = ['--expose-gc', '--import=data:text/javascript,process.on("SIGUSR2",()=>gc())'];

async function measure(subject: LabFunction) {
  subject.child.kill('SIGUSR2');
  await sleep(SECOND);
  return {
    heap: await subject.metric('nodejs_heap_size_used_bytes'),
    resident: await subject.metric('process_resident_memory_bytes'),
    descriptors: await subject.metric('process_open_fds'),
    timers: await subject.metric('nodejs_active_resources', { type: 'Timeout' }),
  };
}

/** Resolves with the number of requests that were answered 429. */
async function troubleApiServer(lab: LabCluster, user: string) {
  const calm = () => sleep(12 * SECOND);
  await calm();
  await lab.restartApiServer();
  await calm();

  const relieve = await throttle(lab, user);
  await sleep(25 * SECOND);
  const throttled = await throttledRequests(lab);
  await relieve();
  await calm();

  await lab.stopApiServer();
  await sleep(20 * SECOND);
  await lab.startApiServer();
  await calm();

  // Connections stay open and silent, for longer than a request's timeout.
  lab.apiServer.child.kill('SIGSTOP');
  await sleep(35 * SECOND);
  lab.apiServer.child.kill('SIGCONT');
  await calm();
  return throttled;
}

/** Each command has a cluster of its own, so that neither can make up for a resize that the other lost. */
async function soak(command: string[], account: string) {
  const name = command.join(' ');
  const [dice, tally, ended] = [new Dice(process.env.SOAK_SEED ?? '1'), new Tally(), new AbortController()];
  setMaxListeners(0, ended.signal);
  const lab = await new LabCluster().start();
  const driver = await LabDriver.start();
  const world = await World.create(lab.admin, 'soak', driver);
  await world.plugin({ expansion: { timeout: '3s' } });
  const referee = new Referee([driver], dice.for('driver'), tally);
  const workload = new Workload(world, referee, tally);
  await workload.prepare(VOLUMES, dice, ended.signal);

  // `run` gets no regular sweep, which would hide a change that its watches missed.
  const flags = command[0] === 'run' ? ['--sweep-interval=24h'] : [];
  const subject = await LabFunction.start(
    [...command, ...flags, '--retry-interval-start=100ms', '--retry-interval-max=1s'],
    { kubeconfig: await lab.kubeconfigForAccount(account), nodeFlags: COLLECT_ON_SIGNAL },
  );
  if (command[0] === 'serve') startBroker(world, () => [subject.url], dice.for('broker'), tally, ended.signal);

  const samples = [await measure(subject)];
  const began = Date.now();
  let throttled = 0;
  try {
    // The first round is the baseline for the heap, so there are at least two.
    while (Date.now() < began + DURATION || samples.length < 3) {
      let troubled = true;
      const trouble = troubleApiServer(lab, accountUser(account)).finally(() => (troubled = false));
      throttled += (await Promise.all([trouble, workload.run(() => troubled)]))[0];
      await eventually('every connection to the driver to close', () => driver.openConnections === 0);
      samples.push(await measure(subject));
      console.log(name, JSON.stringify({ resizes: tally.counts.resizes, throttled, ...samples.at(-1) }));
    }
    const [idle, first, last] = [samples[0]!, samples[1]!, samples.at(-1)!];
    console.log(name, JSON.stringify({ seconds: Math.round((Date.now() - began) / SECOND), idle, ...tally.counts }));
    assert.deepEqual(referee.violations, []);
    assert.ok(throttled > 0, 'the API server never answered 429');
    assert.ok(last.heap <= first.heap + HEAP_SLACK, 'the heap has grown');
    assert.ok(last.timers <= idle.timers + 4, 'timers have leaked');

    // Without the API server the pool of connections to it is empty, and cannot hide a leak.
    ended.abort();
    await lab.stopApiServer();
    const { descriptors } = await eventually('the descriptors to be no more than at the start', async () => {
      const sample = await measure(subject);
      return sample.descriptors <= idle.descriptors && sample;
    });
    assert.equal((await subject.stop()).code, 0);
    console.log(`${name}: passed, with ${descriptors} descriptors open`);
  } catch (error) {
    console.error(subject.output.slice(-4000), `\n${name}: FAILED`, error);
    process.exitCode = 1;
  } finally {
    ended.abort();
    await subject.kill();
    driver.stop();
    await lab.stop();
  }
}

await Promise.all([soak(['run'], 'csi-expander'), soak(['serve', 'expand'], 'csi-expander-expand')]);
process.exit();
