import { readdirSync } from 'node:fs';
import { basename, join } from 'node:path';
import { sleep } from '../lib/util/sleep.ts';
import { hasGate } from '../lib/volume/use.ts';
import { ATTACHMENTS } from '../lib/kube/objects.ts';
import { watch } from '../lib/kube/watch.ts';
import { createLogger } from '../lib/util/log.ts';
import { readyConditionOf } from '../lib/volumesize/status.ts';
import { VOLUME_SIZES } from '../lib/api/volume-size.ts';
import { MINUTE, SECOND } from '../lib/util/duration.ts';
import type { LabFunction } from '../lab/cli.ts';
import { eventually } from '../lab/eventually.ts';
import type { Program } from '../lab/program.ts';
import { LabWorkload } from '../lab/workload.ts';
import { World } from '../lab/world.ts';
import { addPlugin, CONTENDER, startFunction, startResizer, startSource } from './contenders.ts';
import { memoryOf, newWorld, times, type Bench, type Scenario } from './harness.ts';
import { figure, spread, type Row } from './report.ts';

const HOLDS = { 'csi-expander.dev/hold': 'enabled' };
const OFFLINE = { advertises: ['OFFLINE' as const], nodeExpansionRequired: true };
/** As on a real node. */
const DETACH_TIME = 10 * SECOND;

async function startWebhooks(bench: Bench, name: 'admit' | 'run'): Promise<LabFunction> {
  const started = await startFunction(bench, name, { tls: true });
  for (const kind of ['validating', 'mutating'] as const) await bench.lab.installWebhook(kind, started.tlsPort);
  return started;
}

function newTenant({ lab }: Bench, { namespace, driver }: World, name: string): Promise<World> {
  return World.create(lab.admin, `${namespace}-${name}`, driver, HOLDS, lab.node);
}

/** Grows the StatefulSet `db` of each world at once. */
async function rollOut({ lab }: Bench, worlds: World[]): Promise<void> {
  const spec = { target: { kind: 'StatefulSet', name: 'db' }, size: '2Gi' };
  await Promise.all(
    worlds.map(({ namespace }) => lab.admin.create(VOLUME_SIZES, { metadata: { namespace, name: 'db' }, spec })),
  );
  const isGrown = async (): Promise<boolean> =>
    (await lab.admin.list(VOLUME_SIZES)).every((each) => readyConditionOf(each)?.status === 'True');
  await eventually('the rollouts to end', isGrown, { timeout: 15 * MINUTE, interval: SECOND });
}

type Install = (bench: Bench, world: World) => Promise<Program[]>;

const INSTALLS: Record<string, Install> = {
  async standalone(bench, world) {
    await addPlugin(bench, world);
    return [await startWebhooks(bench, 'run')];
  },
  async 'functions fed by `serve source`'(bench, world) {
    await addPlugin(bench, world);
    const [expand, rollout] = [await startFunction(bench, 'expand'), await startFunction(bench, 'rollout')];
    return [expand, rollout, await startWebhooks(bench, 'admit'), await startSource(bench, { expand, rollout })];
  },
};

/** The releases in the folder CSI_RESIZERS_DIR, or else the peer. */
function resizersOf({ peer }: Bench): string[] {
  const folder = process.env.CSI_RESIZERS_DIR;
  return folder ? readdirSync(folder).map((name) => join(folder, name)) : [peer ?? []].flat();
}

async function guardOnly(bench: Bench, world: World): Promise<Program[]> {
  await addPlugin(bench, world, { endpoints: undefined, expansion: { mode: 'Offline', whenInUse: 'Defer' } });
  return [await startWebhooks(bench, 'run'), await startResizer(bench, 'peer', world.driver)];
}

/** For each replica: from its attachment's end to the call, plus from the call's end until a new pod has no gate. */
async function shares(bench: Bench, world: World, { isDeferred = false } = {}): Promise<number[]> {
  const db = await LabWorkload.statefulSet(world, { replicas: isDeferred ? 1 : 3 });
  if (isDeferred) {
    await world.raise(await db.claim(0), '2Gi');
    await eventually('the refusal', () => world.driver.expansions[0]?.code);
  }
  const [freed, lifted, ending] = [[] as number[], [] as number[], new AbortController()];
  const asked = new Map<string, number>();
  world.behavior.detaches = (claim) => {
    if (!asked.has(claim)) asked.set(claim, Date.now());
    return Date.now() - (asked.get(claim) ?? 0) > DETACH_TIME;
  };
  const seen = new Set(world.node.pods.all().map(({ metadata }) => metadata.uid));
  world.node.pods.listeners.add((pod) => {
    if (hasGate(pod) || seen.has(pod.metadata.uid)) return;
    seen.add(pod.metadata.uid);
    lifted.push(Date.now());
  });
  const onChange = (change: string): unknown => change === 'DELETED' && freed.push(Date.now());
  const options = { signal: ending.signal, log: createLogger('bench', 'warn') };
  void watch(world.cluster, ATTACHMENTS, { onGap: () => {}, onChange }, options);
  await rollOut(bench, [world]).finally(() => ending.abort());
  return world.driver.expansions
    .filter(({ code }) => code === 'OK')
    .map(
      ({ startedAt, endedAt = NaN }, at) => (startedAt - (freed[at] ?? NaN) + (lifted[at] ?? NaN) - endedAt) / SECOND,
    );
}

export const outage: Scenario = {
  controllers: true,
  async *run(bench) {
    async function measure(start: Install, peer?: string, isDeferred?: boolean): Promise<number[]> {
      const world = await newTenant(bench, await newWorld(bench, OFFLINE), 'db');
      const programs = await start({ ...bench, peer }, world);
      return shares(bench, world, { isDeferred }).finally(() => Promise.all(programs.map((each) => each.kill())));
    }
    const rowOf = (name: string, samples: number[]): Row => ({
      work: `Our share of a replica's outage, ${name}`,
      ours: spread(samples, 's'),
      target: '< 1 s',
      met: samples.every((seconds) => seconds < 1),
    });
    for (const [name, start] of Object.entries(INSTALLS)) yield rowOf(name, await measure(start));
    for (const peer of resizersOf(bench)) {
      yield rowOf(`guard-only, beside ${basename(peer)}`, await measure(guardOnly, peer));
      yield rowOf(`beside ${basename(peer)}, once it has been refused`, await measure(guardOnly, peer, true));
    }
  },
};

export const rollouts: Scenario = {
  audit: true,
  controllers: true,
  async *run(bench) {
    const first = await newWorld(bench, OFFLINE);
    await addPlugin(bench, first);
    async function measure(count: number): Promise<{ requests: number; memory: number; seconds: number }> {
      const worlds = await times(count, (index) => newTenant(bench, first, `${count}-${index}`));
      await times(count, (index) => LabWorkload.statefulSet(worlds[index] ?? first));
      const run = await startWebhooks(bench, 'run');
      await sleep(SECOND);
      const [before, began] = [bench.lab.requestsBy(CONTENDER).length, Date.now()];
      await rollOut(bench, worlds);
      const [memory, seconds] = [memoryOf(run, 'VmHWM'), (Date.now() - began) / SECOND];
      await run.kill();
      return { requests: bench.lab.requestsBy(CONTENDER).length - before, memory, seconds };
    }
    const [few, many] = [await measure(10), await measure(100)];
    const ratio = many.requests / few.requests;
    yield {
      work: 'API requests of `run` for 100 StatefulSets of 3 replicas',
      ours: `${many.requests} in ${figure(many.seconds)} s; 10 take ${few.requests} in ${figure(few.seconds)} s`,
      ratio,
      target: 'linear (≤ 11 × 10)',
      met: ratio <= 11,
    };
    yield {
      work: 'Peak memory for those',
      ours: spread([many.memory], 'MiB'),
      target: '< 150 MiB',
      met: many.memory < 150,
    };
  },
};
