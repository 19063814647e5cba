import { sizesOf } from '../../claim/progress.ts';
import type { Cluster } from '../../kube/cluster.ts';
import { CLAIMS, PODS, type Claim, type Pod } from '../../kube/objects.ts';
import { formatSelector } from '../../kube/selector.ts';
import { MINUTE } from '../../units/duration.ts';
import { formatBytes } from '../../units/quantity.ts';
import { wasRefusedInUse } from '../stock-resizer.ts';
import type { Plan } from './plan.ts';
import { decideNext, failuresOf } from './progress.ts';
import { listPods, survey, type Survey } from './survey.ts';
import { Stop, TimedOut, type Waiter } from './waiter.ts';
import { awaitedPeers, controllerOf, describeTrouble, inTurnOrder, isUp, podsNaming } from './workload.ts';
import { evict, request, restorePolicy } from './writes.ts';

export interface Patience {
  /** For one volume to grow. */
  timeout: number;
  /** For a pod to be ready, or a budget to allow an eviction. */
  readyTimeout: number;
}

/** A replica that was down before its turn may be down for a cause that no disk mends. */
const PATIENCE_WITH_THE_SICK = MINUTE;

/** Carries out a plan, claim by claim. It goes by what the cluster says now, so a run can begin where another ended. */
export class Rollout {
  readonly #cluster: Cluster;
  readonly #waiter: Waiter;
  readonly #patience: Patience;
  readonly #plan: Plan;

  constructor(cluster: Cluster, waiter: Waiter, patience: Patience, plan: Plan) {
    this.#cluster = cluster;
    this.#waiter = waiter;
    this.#patience = patience;
    this.#plan = plan;
  }

  async run(): Promise<void> {
    for (const { claim } of this.#plan.steps) await restorePolicy(this.#cluster, claim);
    let open = this.#plan.steps.filter(({ way }) => way.kind !== 'Done');
    for (let turn = await this.#awaitTurn(open); turn; turn = await this.#awaitTurn(open)) {
      const { uid } = turn.claim.metadata;
      if (turn.way.kind !== 'Done') await this.#take(turn);
      open = open.filter(({ claim }) => claim.metadata.uid !== uid);
    }
  }

  /** The next of the open steps, once the eviction that it needs would go through: a request cannot be taken back. */
  async #awaitTurn(open: Survey[]): Promise<Survey | undefined> {
    const [first] = open;
    if (!first) return undefined;
    let turn = first;
    await this.#waiter.until(this.#patience.readyTimeout, async () => {
      const pods = await listPods(this.#cluster, first.claim.metadata.namespace);
      // Chosen anew each time, because another replica's disk may fill up while we wait for that very replica.
      const [planned = first] = inTurnOrder(open, pods, Date.now());
      turn = await survey(this.#cluster, await this.#reread(planned.claim), this.#plan.size, pods);
      const { way } = turn;
      if (way.kind === 'Refuse') throw new Stop(way.why);
      if (way.kind !== 'Evict') return undefined;
      if (!this.#foresawEviction(planned))
        throw new Stop(`pod ${way.pod.metadata.name} would have to be evicted, which was not in the plan`);
      return this.#evict(way.pod, pods, turn, { dryRun: true });
    });
    return turn;
  }

  async #take(turn: Survey): Promise<void> {
    const { size } = this.#plan;
    const offline = turn.way.kind !== 'Online';
    const wasUp = isUp(turn.pod, turn.set, Date.now());

    this.#waiter.stopIfInterrupted();
    const claim = await request(this.#cluster, turn.claim, size, { defer: offline });
    this.#waiter.tell(`claim ${claim.metadata.name} asks for ${formatBytes(size)}`);
    await this.#awaitSize({ ...turn, claim });
    if (offline && this.#expectsPod(turn)) await this.#awaitReadiness(turn, wasUp);
  }

  async #awaitSize(turn: Survey): Promise<void> {
    const { way } = turn;
    const { name } = turn.claim.metadata;
    const terms = {
      size: this.#plan.size,
      offline: way.kind !== 'Online',
      expectsPod: this.#expectsPod(turn),
      earlierFailures: failuresOf(turn.claim),
    };
    let toRestart = 'pod' in way ? way.pod.metadata.uid : undefined;

    await this.#waiter.until(this.#patience.timeout, async () => {
      const { claim, pods } = await this.#look(turn);
      const next = decideNext({ ...terms, claim, pods: podsNaming(claim, pods), toRestart, now: Date.now() });
      switch (next.kind) {
        case 'Wait':
          return next.what;
        case 'Fail':
          throw new Stop(`claim ${name} did not grow. ${next.why}`);
        case 'Restart': {
          const obstacle = await this.#restart(next.pod, pods, { ...turn, claim });
          if (!obstacle) toRestart = undefined;
          return obstacle ?? `pod ${next.pod.metadata.name} to stop`;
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

  async #awaitReadiness(turn: Survey, wasUp: boolean): Promise<void> {
    const { readyTimeout } = this.#patience;
    try {
      await this.#waiter.until(wasUp ? readyTimeout : Math.min(readyTimeout, PATIENCE_WITH_THE_SICK), async () => {
        const { claim, pods } = await this.#look(turn);
        const [pod] = podsNaming(claim, pods);
        if (!pod) return `a pod to use claim ${claim.metadata.name}`;
        if (!isUp(pod, turn.set, Date.now())) return `pod ${pod.metadata.name}, which ${describeTrouble(pod)}`;
        this.#waiter.tell(`pod ${pod.metadata.name} is ready`, 'good');
        return undefined;
      });
    } catch (error) {
      if (wasUp || !(error instanceof TimedOut)) throw error;
      this.#waiter.tell(`${error.message}; it was down before, too`, 'warning');
    }
  }

  /** Resolves with what must be waited for first, if anything. */
  async #restart(pod: Pod, pods: Pod[], turn: Survey): Promise<string | undefined> {
    const { name } = pod.metadata;
    const { resizerTrap } = this.#plan;
    if (resizerTrap && wasRefusedInUse(turn.claim))
      throw new Stop(`pod ${name} is left running, because ${resizerTrap}`);
    if (turn.way.kind === 'Operator')
      throw new Stop(
        `pod ${name} is its operator's to restart, and is never evicted. The next pod will wait for the volume to grow. ${turn.way.advice}`,
      );
    this.#waiter.stopIfInterrupted();
    const obstacle = await this.#evict(pod, pods, turn, { dryRun: false });
    if (!obstacle) this.#waiter.tell(`evicted pod ${name}`);
    return obstacle;
  }

  async #evict(pod: Pod, pods: Pod[], { set }: Survey, options: { dryRun: boolean }): Promise<string | undefined> {
    const [peer] = awaitedPeers(pod, pods, set, Date.now());
    if (peer) {
      const trouble = describeTrouble(pods.find(({ metadata }) => metadata.name === peer));
      return `pod ${peer}, which ${trouble}: ${pod.metadata.name} is not evicted while it is down`;
    }
    const refusal = await evict(this.#cluster, pod, options);
    return refusal && `a budget to allow the eviction of pod ${pod.metadata.name}. ${refusal}`;
  }

  /** The plan says that a StatefulSet's replica which was down may be running by its turn. */
  #foresawEviction({ way }: Survey): boolean {
    return way.kind === 'Evict' || (way.kind === 'Free' && this.#plan.target.whole !== undefined);
  }

  #expectsPod({ pod }: Survey): boolean {
    return this.#plan.target.whole !== undefined || (pod !== undefined && controllerOf(pod) !== undefined);
  }

  /** It is asked every second, so it lists no more than the StatefulSet's pods where there is one. */
  async #look({ claim, set }: Survey): Promise<{ claim: Claim; pods: Pod[] }> {
    const labelSelector = set?.spec && formatSelector(set.spec.selector);
    const pods = await this.#cluster.list(PODS, { namespace: claim.metadata.namespace, labelSelector });
    return { pods, claim: await this.#reread(claim) };
  }

  async #reread({ metadata }: Claim): Promise<Claim> {
    const claim = await this.#cluster.get(CLAIMS, metadata);
    if (claim?.metadata.uid !== metadata.uid) throw new Stop(`claim ${metadata.name} has been deleted`);
    return claim;
  }
}
