import { sizesOf } from '../../claim/progress.ts';
import type { Cluster } from '../../kube/cluster.ts';
import { CLAIMS, type Claim, type Pod } from '../../kube/objects.ts';
import { MINUTE } from '../../units/duration.ts';
import { formatBytes } from '../../units/quantity.ts';
import type { Plan } from './plan.ts';
import { decideNext, failuresOf } from './progress.ts';
import { listPods, survey, type Survey } from './survey.ts';
import { Stop, TimedOut, type Waiter } from './waiter.ts';
import { awaitedPeers, controllerOf, describeTrouble, isUp, podsNaming } from './workload.ts';
import { evict, request, restorePolicy } from './writes.ts';

export interface Patience {
  /** For one volume to grow. */
  timeout: number;
  /** For a pod to be ready, or a budget to allow an eviction. */
  readyTimeout: number;
}

/** A replica that was down before its turn may be down for a cause that no disk mends. */
const PATIENCE_WITH_THE_SICK = MINUTE;

/** Takes one claim to its size. It goes by what the cluster says now, so a run can begin where another ended. */
export class Turn {
  readonly #cluster: Cluster;
  readonly #waiter: Waiter;
  readonly #patience: Patience;
  readonly #plan: Plan;
  readonly #planned: Survey;

  constructor(cluster: Cluster, waiter: Waiter, patience: Patience, plan: Plan, planned: Survey) {
    this.#cluster = cluster;
    this.#waiter = waiter;
    this.#patience = patience;
    this.#plan = plan;
    this.#planned = planned;
  }

  async take(): Promise<void> {
    const start = await this.#awaitClearance();
    const { way, pod, set } = start;
    if (way.kind === 'Done') return this.#waiter.tell(`claim ${start.claim.metadata.name} has its size`, 'good');
    const wasUp = isUp(pod, set, Date.now());

    this.#waiter.stopIfInterrupted();
    const { size } = this.#plan;
    const claim = await request(this.#cluster, start.claim, size, { defer: way.kind !== 'Online' });
    this.#waiter.tell(`claim ${claim.metadata.name} asks for ${formatBytes(size)}`);

    await this.#awaitSize({ ...start, claim });
    if (way.kind !== 'Online' && this.#expectsPod(start)) await this.#awaitReadiness(start, wasUp);
  }

  /** A request cannot be taken back, so it is made only once the eviction that it needs would go through. */
  async #awaitClearance(): Promise<Survey> {
    let latest = this.#planned;
    await this.#waiter.until(this.#patience.readyTimeout, async () => {
      const { claim, pods } = await this.#look();
      latest = await survey(this.#cluster, await restorePolicy(this.#cluster, claim), this.#plan.size, pods);
      const { way } = latest;
      if (way.kind === 'Refuse') throw new Stop(way.why);
      if (way.kind !== 'Evict') return undefined;
      if (!this.#mayEvict())
        throw new Stop(`pod ${way.pod.metadata.name} would have to be evicted, which was not in the plan`);
      return this.#evict(way.pod, pods, latest, { dryRun: true });
    });
    return latest;
  }

  async #awaitSize(start: Survey): Promise<void> {
    const { way } = start;
    const { size } = this.#plan;
    const { name } = start.claim.metadata;
    const terms = {
      size,
      offline: way.kind !== 'Online',
      expectsPod: this.#expectsPod(start),
      earlierFailures: failuresOf(start.claim),
    };
    let toRestart = 'pod' in way ? way.pod.metadata.uid : undefined;

    await this.#waiter.until(this.#patience.timeout, async () => {
      const { claim, pods } = await this.#look();
      const next = decideNext({ ...terms, claim, pods: podsNaming(claim, pods), toRestart, now: Date.now() });
      switch (next.kind) {
        case 'Wait':
          return next.what;
        case 'Fail':
          throw new Stop(`claim ${name} did not grow. ${next.why}`);
        case 'Restart': {
          const { name: podName } = next.pod.metadata;
          if (way.kind === 'Operator')
            throw new Stop(
              `pod ${podName} is its operator's to restart, and is never evicted. The next pod will wait for the volume to grow. ${way.advice}`,
            );
          this.#waiter.stopIfInterrupted();
          const obstacle = await this.#evict(next.pod, pods, start, { dryRun: false });
          if (obstacle) return obstacle;
          toRestart = undefined;
          this.#waiter.tell(`evicted pod ${podName}`);
          return `pod ${podName} to stop`;
        }
        case 'GrownUnmounted':
          this.#waiter.tell(
            `the volume of claim ${name} has grown; its file system follows when a pod uses it`,
            'good',
          );
          return undefined;
        case 'Grown':
          this.#waiter.tell(`claim ${name} has ${formatBytes(sizesOf(claim).capacity)}`, 'good');
          return undefined;
      }
    });
  }

  async #awaitReadiness({ set = this.#plan.target.whole?.set }: Survey, wasUp: boolean): Promise<void> {
    const { readyTimeout } = this.#patience;
    try {
      await this.#waiter.until(wasUp ? readyTimeout : Math.min(readyTimeout, PATIENCE_WITH_THE_SICK), async () => {
        const { claim, pods } = await this.#look();
        const [pod] = podsNaming(claim, pods);
        if (!pod) return `a pod to use claim ${claim.metadata.name}`;
        if (!isUp(pod, set, Date.now())) return `pod ${pod.metadata.name}, which ${describeTrouble(pod)}`;
        this.#waiter.tell(`pod ${pod.metadata.name} is ready`, 'good');
        return undefined;
      });
    } catch (error) {
      if (wasUp || !(error instanceof TimedOut)) throw error;
      this.#waiter.tell(`${error.message}; it was down before, too`, 'warning');
    }
  }

  /** Resolves with what must be waited for first, if anything. */
  async #evict(pod: Pod, pods: Pod[], { set }: Survey, options: { dryRun: boolean }): Promise<string | undefined> {
    const [peer] = awaitedPeers(pod, pods, set, Date.now());
    if (peer) {
      const trouble = describeTrouble(pods.find(({ metadata }) => metadata.name === peer));
      return `pod ${peer}, which ${trouble}: ${pod.metadata.name} is not evicted while it is down`;
    }
    const refusal = await evict(this.#cluster, pod, options);
    return refusal && `leave to evict pod ${pod.metadata.name}. ${refusal}`;
  }

  /** A StatefulSet's replica that was down when the plan was made may be running by its turn. */
  #mayEvict(): boolean {
    const { kind } = this.#planned.way;
    return kind === 'Evict' || (kind === 'Free' && this.#plan.target.whole !== undefined);
  }

  #expectsPod({ pod }: Survey): boolean {
    return this.#plan.target.whole !== undefined || (pod !== undefined && controllerOf(pod) !== undefined);
  }

  async #look(): Promise<{ claim: Claim; pods: Pod[] }> {
    const { metadata } = this.#planned.claim;
    const pods = await listPods(this.#cluster, metadata.namespace);
    const claim = await this.#cluster.get(CLAIMS, metadata);
    if (claim?.metadata.uid !== metadata.uid) throw new Stop(`claim ${metadata.name} has been deleted`);
    return { claim, pods };
  }
}
