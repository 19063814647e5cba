import { setMaxListeners } from 'node:events';
import test from 'ava';
import { eventually } from '../../lab/eventually.ts';
import { sleep } from '../../lib/util/sleep.ts';
import { hasGate } from '../../lib/volume/use.ts';
import { ATTACHMENTS, PODS } from '../../lib/kube/objects.ts';
import { PLUGINS } from '../../lib/api/plugin.ts';
import { startBroker } from '../support/broker.ts';
import { FAST_CLOCK } from '../support/clocks.ts';
import { Dice, Tally } from '../support/dice.ts';
import { refuseUpdates } from '../support/intercept.ts';
import { newWorld, startFunction, useLab } from '../support/lab.ts';

const HOLDS = Number(process.env.FAULT_HOLDS ?? 14);
const SEED = process.env.FAULT_SEED ?? '1';
const AT_ONCE = 14;
const [MAX_HOLD, TIMEOUT] = [8000, 3000];
/** As docs/architecture.md has it. A pod's time of creation is rounded down, and a lock's expiry up. */
const LONGEST_HOLD = MAX_HOLD + TIMEOUT + 6000 + 2000;
/** For the hold controller's next look, on a machine that the test itself keeps busy. */
const NEXT_LOOK = 6000;

const FAULTS = ['none', 'hangs', 'fails', 'refused volume', 'refused claim', 'plugin deleted', 'caller killed'];
const lab = useLab();

test(`${HOLDS} holds of pods with two claims end in time, and none in the middle of a call`, async (t) => {
  t.timeout(120_000 + HOLDS * 3000);
  const [dice, tally, ended, violations] = [new Dice(SEED), new Tally(), new AbortController(), [] as string[]];
  setMaxListeners(0, ended.signal);
  t.teardown(() => ended.abort());
  const admit = await startFunction(t, lab, ['serve', 'admit'], { tls: await lab.certificate() });
  await lab.installWebhook('mutating', admit.tlsPort);
  const start = (at) =>
    startFunction(t, lab, ['serve', 'expand', '--retry-interval-start=200ms'], { env: at === 0 ? FAST_CLOCK : {} });
  const functions = await Promise.all([0, 1].map(start));
  startBroker({ cluster: lab.admin }, () => functions.map(({ url }) => url), dice.for('broker'), tally, ended.signal);

  async function hold(fault: string, dice: Dice) {
    const world = await newWorld(t, lab, { namespaceLabels: { 'csi-expander.dev/hold': 'enabled' } });
    const status = { phase: 'Healthy', expansionMode: 'Offline' } as const;
    await world.plugin({ status, expansion: { maxHold: `${MAX_HOLD}ms`, timeout: `${TIMEOUT}ms` } });
    const claims = [await world.claim(), await world.claim()];
    const attachments = await Promise.all(claims.map((claim) => world.attach(claim)));
    for (const claim of claims) await world.raise(claim, '2Gi');
    if (fault === 'refused volume') await refuseUpdates(lab, 'persistentvolumes', await world.volumeOf(claims[0]));
    if (fault === 'refused claim') await refuseUpdates(lab, 'persistentvolumeclaims', claims[0], 'status');

    const pod = await eventually('a held pod', async () => {
      const made = await world.pod({ claims, node: null });
      return hasGate(made) && made;
    });
    const created = Date.parse(pod.metadata.creationTimestamp);
    const isHeld = async () => hasGate(await world.read(PODS, pod));
    let struck = false;
    world.driver.always('ControllerExpandVolume', async () => {
      const call = world.driver.calls.at(-1);
      const heldAtFirst = await isHeld();
      if (!struck && fault === 'plugin deleted')
        await lab.admin.delete(PLUGINS, { name: world.driverName }).catch(() => {});
      if (!struck && fault === 'caller killed') void restart(dice.below(2));
      struck = true;
      await sleep(dice.below(1500));
      if (heldAtFirst && !(await isHeld()) && call.code === undefined)
        violations.push(`${fault}: lifted during a call`);
      tally.add('calls');
      return { hangs: { hang: true }, fails: { code: dice.pick(['INTERNAL', 'ABORTED', 'UNAVAILABLE']) } }[fault] ?? {};
    });
    for (const attachment of attachments) {
      await sleep(dice.below(MAX_HOLD / 2));
      await world.remove(ATTACHMENTS, attachment);
    }

    let lastSeenHeld = created;
    await eventually(
      `the hold to end (${fault})`,
      async () => {
        const asked = Date.now();
        return !(await isHeld()) || void (lastSeenHeld = asked);
      },
      { interval: 300 },
    );
    if (lastSeenHeld - created > LONGEST_HOLD + NEXT_LOOK)
      violations.push(`${fault}: held for ${lastSeenHeld - created} ms`);
    tally.add('holds');
    // As the scheduler and the attacher would, which also ends the retries.
    for (const claim of claims) await world.attach(claim);
  }

  let restarting = Promise.resolve();
  function restart(at: number) {
    return (restarting = restarting.then(async () => {
      await functions[at].kill();
      tally.add('functions killed');
      functions[at] = await start(at);
    }));
  }

  let begun = 0;
  await Promise.all(
    Array.from({ length: AT_ONCE }, async () => {
      for (let at = begun++; at < HOLDS; at = begun++) await hold(FAULTS[at % FAULTS.length], dice.for(`hold ${at}`));
    }),
  );
  await restarting;
  t.log(JSON.stringify({ seed: SEED, ...tally.counts }));
  t.deepEqual(violations, []);
  t.is(tally.counts.holds, HOLDS);
  t.true(tally.counts.calls > 0);
});
