// Many VolumeSizes in one namespace, and big ones.
import { deliver, pingEvent } from '../lab/cloudevents.ts';
import { eventually } from '../lab/eventually.ts';
import type { World } from '../lab/world.ts';
import { FOR_WISH_LABEL } from '../lib/api/names.ts';
import { VOLUME_SIZES } from '../lib/api/volume-size.ts';
import { pathOf } from '../lib/kube/cluster.ts';
import { MINUTE, SECOND } from '../lib/util/duration.ts';
import { CONTENDER, startFunction } from './contenders.ts';
import { memoryOf, milliseconds, newWorld, times, type Bench, type Scenario } from './harness.ts';
import { figure, type Row } from './report.ts';

interface Cost {
  seconds: number;
  requests: number;
  mebibytes: number;
}

/** Each has a claim of its own, with nothing to grow. */
async function declare(world: World, count: number, metadata: object = {}): Promise<void> {
  await times(count, async () => {
    const { name, namespace } = (await world.claim()).metadata;
    const spec = { target: { kind: 'PersistentVolumeClaim', name } };
    await world.cluster.create(VOLUME_SIZES, { metadata: { name, namespace, ...metadata }, spec });
  });
}

/** From the start of `run` until it has given each a status, and then one more pass by `serve rollout`. */
async function measure(bench: Bench, { cluster, namespace }: World): Promise<{ first: Cost; later: Cost }> {
  const costOf = async (
    name: string,
    work: (program: Awaited<ReturnType<typeof startFunction>>) => Promise<unknown>,
  ): Promise<Cost> => {
    const before = bench.lab.requestsBy(CONTENDER).length;
    const program = await startFunction(bench, name, { tls: name === 'run' });
    const seconds = (await milliseconds(() => work(program))) / SECOND;
    const mebibytes = memoryOf(program, 'VmHWM');
    await program.kill();
    return { seconds, mebibytes, requests: bench.lab.requestsBy(CONTENDER).length - before };
  };
  const isReported = async (): Promise<boolean> => {
    for await (const [ready] of cluster.rows(VOLUME_SIZES, ['Ready'])) if (ready !== 'True') return false;
    return true;
  };
  const first = await costOf('run', () =>
    eventually('every status', isReported, { timeout: 10 * MINUTE, interval: SECOND / 4 }),
  );
  const later = await costOf('rollout', (rollout) => deliver(rollout, pingEvent()));
  await cluster.transport.json({ method: 'DELETE', path: pathOf(VOLUME_SIZES, { namespace }), timeout: MINUTE });
  return { first, later };
}

function scaling(work: string, few: Cost, many: Cost): Row {
  const ratio = Math.max(many.requests / few.requests, many.seconds / few.seconds);
  const text = ({ requests, seconds }: Cost): string => `${requests} requests in ${figure(seconds)} s`;
  return { work, ours: `${text(many)}; 100 take ${text(few)}`, ratio, target: '≤ 11 × 100', met: ratio <= 11 };
}

function peak(work: string, { first, later }: { first: Cost; later: Cost }): Row {
  const mebibytes = Math.max(first.mebibytes, later.mebibytes);
  return { work, ours: `${figure(mebibytes)} MiB`, target: '< 200 MiB', met: mebibytes < 200 };
}

export const volumeSizes: Scenario = {
  audit: true,
  async *run(bench) {
    async function withVolumeSizes(make: (world: World) => Promise<void>): ReturnType<typeof measure> {
      const world = await newWorld(bench);
      await make(world);
      return measure(bench, world);
    }
    const few = await withVolumeSizes((world) => declare(world, 100));
    const many = await withVolumeSizes((world) => declare(world, 1000));
    yield scaling('1,000 new VolumeSizes in one namespace, `run`', few.first, many.first);
    yield scaling('A later pass over them, `serve rollout`', few.later, many.later);
    yield peak('Peak memory for those', many);

    const big = await withVolumeSizes(async (world) => {
      await declare(world, 200, { annotations: { note: 'x'.repeat(200_000) } });
      await declare(world, 20, { labels: { [FOR_WISH_LABEL]: 'true' } });
    });
    yield peak('Peak memory for 200 VolumeSizes of 200 kB, beside 20 generated ones', big);
  },
};
