import { LOOPBACK_SERVER } from '../lab/authority.ts';
import { LabFunction } from '../lab/cli.ts';
import { deliver, pingEvent } from '../lab/cloudevents.ts';
import { StatsKubelet } from '../lab/stats-kubelet.ts';
import { VOLUME_POLICIES } from '../lib/api/volume-policy.ts';
import { VOLUME_SIZES } from '../lib/api/volume-size.ts';
import { STATEFUL_SETS } from '../lib/kube/objects.ts';
import { memoryOf, milliseconds, newWorld, times, type Scenario } from './harness.ts';
import { figure, median, spread } from './report.ts';
import { OTHER_POD } from './usage.ts';

/** A tenth of the load. Two in three workloads have three replicas, and the others four. */
const TENTH = { nodes: 30, workloads: 150, namespaces: 5 };

export const policy: Scenario = {
  async *run(bench) {
    const { lab } = bench;
    await lab.apply('usage/rbac.yaml', 'usage/policy.yaml');
    const kubeconfig = await lab.kubeconfigForAccount('csi-expander-usage');
    const keyPair = await lab.authority.issue(LOOPBACK_SERVER);
    const { metadata } = await lab.admin.create(VOLUME_POLICIES, {
      metadata: { name: 'all' },
      spec: { auto: { limit: '400%' } },
    });

    async function addTenth(tenth: number): Promise<void> {
      const kubelets = await times(TENTH.nodes, async (at) => {
        const kubelet = await StatsKubelet.start(lab.admin, `node-${tenth}-${at}`, keyPair);
        kubelet.otherPods = Array.from({ length: 50 }, () => OTHER_POD);
        bench.atEnd(() => kubelet.stop());
        return kubelet;
      });
      const worlds = await times(TENTH.namespaces, () => newWorld(bench));
      await Promise.all(worlds.map((world) => world.plugin()));
      await times(TENTH.workloads, async (at) => {
        const [world, name, replicas] = [worlds[at % worlds.length], `db${at}`, at % 3 === 0 ? 4 : 3];
        if (!world) return;
        const labels = { app: name };
        const claimSpec = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
        const spec = {
          replicas,
          selector: { matchLabels: labels },
          template: { metadata: { labels }, spec: { containers: [{ name: 'db', image: 'db' }] } },
          volumeClaimTemplates: [{ metadata: { name: 'data' }, spec: claimSpec }],
        };
        await lab.admin.create(STATEFUL_SETS, { metadata: { namespace: world.namespace, name }, spec });
        for (let ordinal = 0; ordinal < replicas; ordinal++) {
          const kubelet = kubelets[(at + ordinal) % kubelets.length];
          const claim = await world.claim({ name: `data-${name}-${ordinal}`, labels });
          await world.pod({ claims: [claim], node: kubelet?.name });
          kubelet?.report(claim, { percent: 50 });
        }
      });
    }

    const versions = async (): Promise<string[]> =>
      [...(await lab.admin.list(VOLUME_SIZES)), ...(await lab.admin.list(VOLUME_POLICIES))].map(
        (each) => each.metadata.resourceVersion,
      );

    /** One process: a round that creates the VolumeSizes, one that writes their figures, and then quiet ones. */
    async function measure(
      workloads: number,
    ): Promise<{ first: number[]; quiet: number[]; mebibytes: number; writes: number }> {
      const program = await LabFunction.start(['serve', 'usage'], { kubeconfig });
      bench.atEnd(() => program.kill());
      const round = async (): Promise<number> => (await milliseconds(() => deliver(program, pingEvent()))) / 1000;
      const first = [await round(), await round()];
      const [before, quiet] = [new Set(await versions()), [] as number[]];
      while (quiet.length < Math.min(bench.rounds, 3)) quiet.push(await round());
      const mebibytes = memoryOf(program, 'VmHWM');
      await program.kill();

      const { status } = (await lab.admin.get(VOLUME_POLICIES, metadata)) ?? {};
      const measured = (await lab.admin.list(VOLUME_SIZES)).filter((each) => each.status?.auto?.used === '50%');
      if (status?.volumeSizes !== workloads || measured.length !== workloads)
        throw new Error(`${measured.length} VolumeSizes were measured, and the policy says ${JSON.stringify(status)}`);
      return { first, quiet, mebibytes, writes: (await versions()).filter((version) => !before.has(version)).length };
    }

    await addTenth(0);
    const tenth = await measure(TENTH.workloads);
    for (let at = 1; at < 10; at++) await addTenth(at);
    const whole = await measure(10 * TENTH.workloads);
    const [ratio, slowest] = [median(whole.quiet) / median(tenth.quiet), Math.max(...whole.first, ...whole.quiet)];
    yield {
      work: 'One round of a policy over 5,000 claims in 1,500 workloads on 300 nodes',
      ours: `${spread(whole.quiet, 's')}; the first two ${whole.first.map(figure).join(' and ')} s; a tenth takes ${figure(median(tenth.quiet))} s`,
      ratio,
      target: '< 30 s, linear (≤ 11 ×)',
      met: slowest < 30 && ratio <= 11,
    };
    yield {
      work: 'Peak memory for that, and writes in the quiet rounds',
      ours: `${figure(whole.mebibytes)} MiB; ${whole.writes} writes`,
      target: '< 200 MiB, at most a heartbeat',
      met: whole.mebibytes < 200 && whole.writes <= 1,
    };
  },
};
