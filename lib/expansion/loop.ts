import { repeat, sleep } from '../async/sleep.ts';
import { lockedUntil } from '../claim/records.ts';
import { ON_A_NODE } from '../claim/use.ts';
import type { Cluster } from '../kube/cluster.ts';
import { ATTACHMENTS, CLAIMS, keyOf, PODS, type Claim } from '../kube/objects.ts';
import { watch, type Change } from '../kube/watch.ts';
import type { Logger } from '../output/log.ts';
import { messageOf } from '../output/text.ts';
import { SECOND } from '../units/duration.ts';
import type { Expander, Stay } from './expander.ts';
import {
  listUnfinished,
  listUntidy,
  mayNeedTidying,
  mayNeedWork,
  unfinishedOf,
  type Unfinished,
} from './unfinished.ts';

export interface LoopOptions {
  cluster: Cluster;
  expander: Expander;
  log: Logger;
  sweepInterval: number;
}

const FOR_GOOD: Stay = { deadline: Infinity, waitsUntil: Infinity, waitsForLocks: true };
const LONGEST_PAUSE = 30 * SECOND;

/** Feeds the expander from watches and a timer, where there is no Knative to do it. */
export class ExpansionLoop {
  readonly #options: LoopOptions;
  /** Which claims a pod or an attachment may be news for. Only a hint: a sweep makes up for any that is missing. */
  readonly #unfinished = new Map<string, Unfinished & { lockTimer?: NodeJS.Timeout }>();
  readonly #work = new Set<Promise<void>>();
  /** The latest try at each claim. An earlier one that has failed gives way to it. */
  readonly #latest = new Map<string, object>();
  #signal = AbortSignal.abort();

  constructor(options: LoopOptions) {
    this.#options = options;
  }

  /** Runs until `signal` aborts, and resolves once the outcome of every call in flight is stored. */
  async run(signal: AbortSignal): Promise<void> {
    const { cluster, expander, log, sweepInterval } = this.#options;
    const control = { signal, log };
    this.#signal = signal;
    signal.addEventListener('abort', () => expander.stop(), { once: true });

    await Promise.all([
      watch(
        cluster,
        CLAIMS,
        { onChange: (change, claim) => this.#onClaim(change, claim), onGap: () => this.#sweep() },
        control,
      ),
      watch(
        cluster,
        PODS,
        {
          // With this selector a pod is added when it is scheduled, and deleted when it finishes.
          fieldSelector: ON_A_NODE,
          metadataOnly: true,
          onChange: (change, { metadata }) => {
            if (change !== 'MODIFIED') this.wake(({ namespace }) => namespace === metadata.namespace);
          },
          onGap: () => this.wake(),
        },
        control,
      ),
      watch(
        cluster,
        ATTACHMENTS,
        {
          onChange: (_, { spec: { source } }) =>
            this.wake(({ volume }) => !source.persistentVolumeName || volume === source.persistentVolumeName),
          onGap: () => this.wake(),
        },
        control,
      ),
      this.#sweepRegularly(sweepInterval),
    ]);
    for (const { lockTimer } of this.#unfinished.values()) clearTimeout(lockTimer);
    await Promise.all(this.#work);
  }

  /** Looks again at the unfinished claims that match. */
  wake(matches: (claim: Unfinished) => boolean = () => true): void {
    for (const claim of this.#unfinished.values()) if (matches(claim)) this.#start(claim);
  }

  #onClaim(change: Change, claim: Claim): void {
    const ref = unfinishedOf(claim);
    const key = keyOf(ref);
    const known = this.#unfinished.get(key);
    clearTimeout(known?.lockTimer);

    if (change === 'DELETED' || !mayNeedWork(claim)) {
      this.#unfinished.delete(key);
      // A claim that has finished under our own lock needs no second look.
      if ((known && !known.lockTimer) || (change !== 'DELETED' && mayNeedTidying(claim))) this.#start(ref);
      return;
    }
    // The holder's next write will come by here too, unless it has died.
    const until = lockedUntil(claim, Date.now());
    const lockTimer =
      until === undefined ? undefined : setTimeout(() => this.#start(ref), Math.min(until - Date.now(), 2 ** 31 - 1));
    this.#unfinished.set(key, { ...ref, lockTimer });
    if (!lockTimer) this.#start(ref, claim);
  }

  async #sweepRegularly(interval: number): Promise<void> {
    // The first sweep comes with the watch on claims.
    await sleep(interval, this.#signal);
    await repeat(interval, this.#signal, () =>
      this.#sweep().catch((error: unknown) => this.#options.log.warn({ cause: messageOf(error) }, 'a sweep failed')),
    );
  }

  async #sweep(): Promise<void> {
    const { cluster, expander } = this.#options;
    const missed = new Map(this.#unfinished);
    for (const claim of await listUnfinished(cluster)) {
      const key = keyOf(claim);
      if (!missed.delete(key) && !this.#unfinished.has(key)) this.#unfinished.set(key, claim);
      this.#start(claim);
    }
    // These finished or went while no watch was open, unless the watch has renewed their entry meanwhile.
    for (const [key, claim] of missed) if (this.#unfinished.get(key) === claim) this.#unfinished.delete(key);
    const others = [...(await listUntidy(cluster)), ...expander.waitingClaims];
    for (const claim of others) if (!this.#unfinished.has(keyOf(claim))) this.#start(claim);
  }

  #start(claim: Unfinished, watched?: Claim): void {
    if (this.#signal.aborted) return;
    const work = this.#handle(claim, watched).finally(() => this.#work.delete(work));
    this.#work.add(work);
  }

  async #handle(claim: Unfinished, watched?: Claim): Promise<void> {
    const { expander, log } = this.#options;
    const key = keyOf(claim);
    for (let failures = 0; !this.#signal.aborted; failures++) {
      try {
        return await expander.handle(claim, FOR_GOOD, failures === 0 ? watched : undefined);
      } catch (error) {
        if (this.#signal.aborted) return;
        if (failures === 0)
          log.warn({ claim: key, cause: messageOf(error) }, 'work on a claim failed; it will be tried again');
      }
      const mine = {};
      this.#latest.set(key, mine);
      await sleep(Math.min(250 * 2 ** failures, LONGEST_PAUSE), this.#signal);
      if (this.#latest.get(key) !== mine) return;
      this.#latest.delete(key);
    }
  }
}
