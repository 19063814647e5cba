import { LOOPBACK_SERVER } from '../lab/authority.ts';
import { LabFunction } from '../lab/cli.ts';
import { deliver, pingEvent } from '../lab/cloudevents.ts';
import { StatsKubelet } from '../lab/stats-kubelet.ts';
import { CLAIMS, type Claim } from '../lib/kube/objects.ts';
import { VOLUME_SIZES } from '../lib/api/volume-size.ts';
import { memoryOf, milliseconds, newWorld, times, type Scenario } from './harness.ts';
import { figure, median, spread } from './report.ts';

const NODES_IN_A_HALF = 100;
const CLAIMS_ON_A_NODE = 10;
const CLAIMS_OF_A_TARGET = 4;
const NAMESPACES_IN_A_HALF = 10;

/** About 2 kB, as for a pod of one container. */
export const OTHER_POD = {
  podRef: { name: 'app', namespace: 'other', uid: 'uid' },
  figures: Array.from({ length: 20 }, (_, at) => ({
    time: '2026-01-01T00:00:00Z',
    usedBytes: 123_456_789 + at,
    availableBytes: 987_654_321,
    inodes: 65_536,
  })),
};

interface Round {
  seconds: number;
  /** Of the whole process, which other work on the machine changes less than the time. */
  cpuSeconds: number;
  mebibytes: number;
}

export const usage: Scenario = {
  async *run(bench) {
    const { lab } = bench;
    await lab.apply('usage/rbac.yaml', 'usage/policy.yaml');
    const kubeconfig = await lab.kubeconfigForAccount('csi-expander-usage');
    const keyPair = await lab.authority.issue(LOOPBACK_SERVER);
    const mounts: { kubelet: StatsKubelet; claim: Claim }[] = [];
    let percent = 70;

    async function addHalf(): Promise<void> {
      const kubelets = await times(NODES_IN_A_HALF, async (at) => {
        const kubelet = await StatsKubelet.start(lab.admin, `node-${mounts.length}-${at}`, keyPair);
        kubelet.otherPods = Array.from({ length: 50 }, () => OTHER_POD);
        bench.atEnd(() => kubelet.stop());
        return kubelet;
      });
      const worlds = await times(NAMESPACES_IN_A_HALF, () => newWorld(bench));
      await times(NODES_IN_A_HALF * CLAIMS_ON_A_NODE, async (at) => {
        const target = Math.floor(at / CLAIMS_OF_A_TARGET);
        const [world, kubelet] = [worlds[target % worlds.length], kubelets[at % kubelets.length]];
        if (!world || !kubelet) return;
        const labels = { app: `db-${target}` };
        const claim = await world.claim({ labels });
        await world.pod({ claims: [claim], node: kubelet.name });
        mounts.push({ kubelet, claim });
        if (at % CLAIMS_OF_A_TARGET > 0) return;
        const spec = { target: { kind: CLAIMS.kind, selector: { matchLabels: labels } }, auto: { limit: '10Gi' } };
        await lab.admin.create(VOLUME_SIZES, { metadata: { namespace: world.namespace, name: labels.app }, spec });
      });
    }

    /** The first round of a new process, in which every status is written. */
    async function round(): Promise<Round> {
      // It falls, because a rise at this pace would call for growth.
      percent -= 2;
      for (const { kubelet, claim } of mounts) kubelet.report(claim, { percent });
      const program = await LabFunction.start(['serve', 'usage'], { kubeconfig });
      bench.atEnd(() => program.kill());
      const seconds = (await milliseconds(() => deliver(program, pingEvent()))) / 1000;
      const mebibytes = memoryOf(program, 'VmHWM');
      const cpuSeconds = await program.metric('process_cpu_seconds_total');
      await program.kill();
      for await (const { metadata, status } of lab.admin.each(VOLUME_SIZES))
        if (status?.auto?.used !== `${percent}%` || status.auto.reason !== 'BelowThreshold')
          throw new Error(`the round left ${metadata.name} with ${JSON.stringify(status)}`);
      return { seconds, cpuSeconds, mebibytes };
    }

    async function addAndMeasure(): Promise<(field: keyof Round) => number[]> {
      await addHalf();
      const rounds: Round[] = [];
      while (rounds.length < Math.min(bench.rounds, 3)) rounds.push(await round());
      return (field) => rounds.map((each) => each[field]);
    }

    const [half, whole] = [await addAndMeasure(), await addAndMeasure()];
    const [seconds, mebibytes] = [whole('seconds'), whole('mebibytes')];
    const ratio = median(seconds) / median(half('seconds'));
    yield {
      work: 'One round of `serve usage` over 200 nodes and 2,000 claims',
      ours: `${spread(seconds, 's')}; half as many take ${figure(median(half('seconds')))} s`,
      ratio,
      target: '< 10 s, linear (≤ 2.2 ×)',
      met: median(seconds) < 10 && ratio <= 2.2,
    };
    yield {
      work: 'Peak memory and CPU time for that',
      ours: `${spread(mebibytes, 'MiB')}; ${spread(whole('cpuSeconds'), 's')}`,
      target: '< 150 MiB',
      met: median(mebibytes) < 150,
    };
  },
};
