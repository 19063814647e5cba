import { setMaxListeners } from 'node:events';
import { backoff, type Clock } from '../util/clock.ts';
import { keyOf } from '../kube/objects.ts';
import { errorFields } from '../util/errors.ts';
import type { Logger } from '../util/log.ts';
import { MINUTE, SECOND } from '../util/duration.ts';
import type { Controller, Key, Request, Result } from './controller.ts';
import { Pool, type Release } from './pool.ts';

export interface QueueOptions {
  clock: Clock;
  log: Logger;
  /** Once it aborts nothing new begins, and every wait ends. */
  signal: AbortSignal;
  /** How many keys are reconciled at once. One namespace gets half of them, and a quarter more for urgent keys. */
  workers?: number;
  /** How many places each named pool has. An eighth of them is reserved. */
  poolSize?: number;
  /** How long a CloudEvent's request stays open for keys that are requeued. Later ones are left to the next event. */
  longestWait?: number;
}

interface Item {
  key: Key;
  askedAt: number;
  /** Set while it waits for its requeue time. A new request for the key aborts the wait and replaces the item. */
  delayed?: AbortController;
  /** The key was added again after its reads had begun, so they may have missed the change. */
  dirty: boolean;
  /** The pool in which it waits or runs. */
  pool?: Pool;
  release?: Release;
}

const DEFAULT_WORKERS = 32;
/** A little less than the time between sweeps. */
const LONGEST_WAIT = 4.5 * MINUTE;
const FAILURE_BACKOFF = { first: 250, longest: 30 * SECOND };
/** A pool is slow when it is full, and its oldest work has run for this long. */
const SLOW = 3 * SECOND;

/** Schedules one controller's keys: each once at a time, a bounded number at once, urgent first, and fairly. */
export class Queue {
  readonly controller: Controller;
  readonly #options: Required<QueueOptions>;
  readonly #items = new Map<string, Item>();
  readonly #workers: Pool;
  readonly #pools = new Map<string, Pool>();
  readonly #background = new Set<Promise<void>>();

  constructor(controller: Controller, options: QueueOptions) {
    const { workers = DEFAULT_WORKERS, poolSize = DEFAULT_WORKERS, longestWait = LONGEST_WAIT } = options;
    this.controller = controller;
    this.#options = { ...options, workers, poolSize, longestWait };
    this.#workers = new Pool(workers, Math.floor(workers / 2), options.clock);
    setMaxListeners(0, options.signal);
    options.signal.addEventListener('abort', () => {
      for (const { delayed, pool, key } of this.#items.values()) {
        delayed?.abort();
        pool?.withdraw(key);
      }
    });
  }

  /** For a watch or a timer: the key is reconciled until it is done, through any failure. */
  add(key: Key): void {
    const item = this.#claim(key);
    if (!item) return;
    const work = this.#work(item, Infinity, Infinity).finally(() => this.#background.delete(work));
    this.#background.add(work);
  }

  /**
   * For a CloudEvent: resolves when each key is done, is due after this request, or belongs to another request. The
   * sender retries a failure. That is thrown only after all keys have ended, since Knative may stop a pod that has answered.
   */
  async process(keys: Key[], deadline: number): Promise<void> {
    const waitsUntil = Math.min(this.#options.clock.now() + this.#options.longestWait, deadline);
    const items = keys.flatMap((key) => this.#claim(key) ?? []);
    await allSettled(items.map((item) => this.#work(item, deadline, waitsUntil)));
  }

  /** After the signal: resolves when what `add` began has ended. */
  async drained(): Promise<void> {
    await Promise.all(this.#background);
  }

  /** A new item for the key; undefined if the key is already queued or running. */
  #claim({ name, namespace, urgent }: Key): Item | undefined {
    const id = keyOf({ name, namespace });
    const known = this.#items.get(id);
    if (known && !known.delayed) {
      known.dirty = true;
      known.askedAt = this.#options.clock.now();
      if (urgent && !known.key.urgent) {
        known.key.urgent = true;
        known.pool?.promote(known.key);
      }
      return undefined;
    }
    known?.delayed?.abort();
    const item = { key: { name, namespace, urgent: urgent || known?.key.urgent }, askedAt: 0, dirty: false };
    this.#items.set(id, item);
    return item;
  }

  async #work(item: Item, deadline: number, waitsUntil: number): Promise<void> {
    const { clock, log, signal } = this.#options;
    const id = keyOf(item.key);
    const inBackground = deadline === Infinity;
    let failures = 0;
    try {
      while (this.#items.get(id) === item) {
        let result: Result;
        try {
          result = await this.#reconcile(item, deadline);
          failures = 0;
        } catch (error) {
          if (!inBackground) throw error;
          if (signal.aborted) return;
          if (failures === 0)
            log.warn(
              { controller: this.controller.name, key: id, ...errorFields(error) },
              'reconciling failed; retrying',
            );
          result = { requeueAt: clock.now() + backoff(++failures, FAILURE_BACKOFF) };
        }
        if (item.dirty && failures === 0) continue;
        if (result === 'Done' || result.requeueAt > Math.max(waitsUntil, clock.now())) return;
        await this.#delay(item, result.requeueAt);
      }
    } finally {
      if (this.#items.get(id) === item) this.#items.delete(id);
    }
  }

  async #delay(item: Item, until: number): Promise<void> {
    const { clock, signal } = this.#options;
    if (until <= clock.now() || signal.aborted) return;
    item.delayed = new AbortController();
    // A timer can fire a millisecond early, and would then find the key not yet due.
    await clock.sleep(until - clock.now() + 1, item.delayed.signal);
    item.delayed = undefined;
  }

  async #reconcile(item: Item, deadline: number): Promise<Result> {
    const { clock, signal } = this.#options;
    const enterPool: Request['enterPool'] = (name, options) => this.#enterPool(item, name, options);
    item.askedAt = clock.now();
    try {
      await this.#move(item, this.#workers);
      item.dirty = false;
      return await this.controller.reconcile(item.key, { askedAt: item.askedAt, deadline, signal, enterPool });
    } finally {
      item.release?.();
      item.pool = item.release = undefined;
    }
  }

  async #enterPool(item: Item, name: string, { patient = false, urgent = false } = {}): Promise<boolean> {
    const { clock, poolSize } = this.#options;
    const pool = this.#pools.get(name) ?? new Pool(poolSize, Math.floor(poolSize / 8), clock);
    this.#pools.set(name, pool);
    item.key.urgent ||= urgent;
    if (item.pool === pool || (await this.#move(item, pool, patient))) return true;
    await this.#move(item, this.#workers);
    return false;
  }

  /** Gives up the item's place, and waits for one in `pool`. It throws if the process stops meanwhile. */
  async #move(item: Item, pool: Pool, patient = true): Promise<boolean> {
    const { signal } = this.#options;
    item.release?.();
    item.pool = pool;
    item.release = signal.aborted ? undefined : pool.tryEnter(item.key);
    if (!item.release && !signal.aborted) {
      const answered = new AbortController();
      const entering = pool.enter(item.key);
      if (!patient) void this.#withdrawWhenSlow(pool, item.key, answered.signal);
      item.release = await entering;
      answered.abort();
    }
    if (signal.aborted) throw new Error('the process is stopping; another instance will resume this work');
    return item.release !== undefined;
  }

  async #withdrawWhenSlow(pool: Pool, key: Key, answered: AbortSignal): Promise<void> {
    const { clock } = this.#options;
    while (!answered.aborted && clock.now() < pool.busySince + SLOW) await clock.sleep(SLOW / 2, answered);
    if (!answered.aborted) pool.withdraw(key);
  }
}

/** Waits for all, and then throws the first failure. */
export async function allSettled(work: Promise<unknown>[]): Promise<void> {
  const failure = (await Promise.allSettled(work)).find((result) => result.status === 'rejected');
  if (failure) throw failure.reason;
}
