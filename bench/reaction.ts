import { sleep } from '../lib/util/sleep.ts';
import { PODS } from '../lib/kube/objects.ts';
import { LabDriver } from '../lab/driver.ts';
import { eventually } from '../lab/eventually.ts';
import { MINUTE, SECOND } from '../lib/util/duration.ts';
import { resizeAll, startResizer } from './contenders.ts';
import { alternate, newWorld, times, type Bench, type Scenario } from './harness.ts';
import { comparison } from './report.ts';

const IN_USE_FOR = 70 * SECOND;
const PATIENT = { timeout: 5 * MINUTE };

/** For each of several claims: the driver refuses it in use, and the time from its pod's end to the next call. */
async function releases(bench: Bench, who: 'sidecar' | 'peer'): Promise<number[]> {
  const world = await newWorld(bench);
  await resizeAll(world, [await world.claim()], await startResizer(bench, who, world.driver));
  const inUse = new Set<string>();
  world.driver.always('ControllerExpandVolume', ({ volumeId }) =>
    inUse.has(volumeId) ? { code: 'FAILED_PRECONDITION' } : {},
  );

  return times(bench.rounds, async (index) => {
    await sleep(index * SECOND);
    const claim = await world.claim();
    const volume = claim.spec?.volumeName ?? '';
    const pod = await world.pod({ claims: [claim] });
    inUse.add(volume);
    await world.raise(claim, '2Gi');
    await sleep(IN_USE_FOR);

    inUse.delete(volume);
    const released = Date.now();
    await world.remove(PODS, pod);
    const call = await eventually(
      'the call',
      () => world.driver.expansions.find(({ request, code }) => request.volumeId === volume && code === 'OK'),
      PATIENT,
    );
    return (call.startedAt - released) / SECOND;
  });
}

export const release: Scenario = {
  async *run(bench) {
    // This is nearly all waiting, so the two run side by side.
    const [ours, peer] = await Promise.all([
      releases(bench, 'sidecar'),
      bench.peer ? releases(bench, 'peer') : undefined,
    ]);
    yield comparison('From release to the call after 70 s in use, `sidecar`', 's', 0.01, ours, peer);
  },
};

/** The leader's driver dies as a claim is raised: the time until the standby's driver is called. */
async function takeOver(bench: Bench, who: 'sidecar' | 'peer'): Promise<number> {
  const world = await newWorld(bench);
  const spare = await LabDriver.start({ ...world.driver.settings, volumes: world.driver.volumes });
  bench.atEnd(() => spare.stop());
  const flags = ['--leader-election', `--leader-election-namespace=${world.namespace}`];
  const claim = await world.claim();
  await resizeAll(world, [claim], await startResizer(bench, who, world.driver, flags));
  const standby = await startResizer(bench, who, spare, flags);
  await eventually('the standby to connect', () => spare.calls.length > 0);
  await sleep(3 * SECOND);

  const died = Date.now();
  world.driver.kill();
  await world.raise(claim, '4Gi');
  const call = await eventually('the standby to call', () => spare.expansions[0], PATIENT);
  await standby.kill();
  return (call.startedAt - died) / SECOND;
}

export const takeover: Scenario = {
  async *run(bench) {
    const { ours = [], peer } = await alternate(Math.min(bench.rounds, 3), {
      ours: () => takeOver(bench, 'sidecar'),
      peer: bench.peer ? () => takeOver(bench, 'peer') : undefined,
    });
    yield comparison("Takeover after the leader's driver dies, `sidecar`", 's', 0.05, ours, peer);
  },
};
