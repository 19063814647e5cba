import { backoff } from '../util/clock.ts';
import { UNFINISHED_PODS, keyOf, PODS, type Metadata, type Ref, type Resource } from '../kube/objects.ts';
import type { Cluster } from '../kube/cluster.ts';
import { watch } from '../kube/watch.ts';
import { errorFields } from '../util/errors.ts';
import type { Logger } from '../util/log.ts';
import { MINUTE, SECOND } from '../util/duration.ts';
import type { Change } from './controller.ts';
import type { Index } from './name-index.ts';
import type { Queue } from './queue.ts';

export interface Managed {
  queue: Queue;
  sweepInterval: number;
  /** The process is ready without it, as when its CRD or its rights are missing. */
  optional?: boolean;
}

export interface ManagerOptions {
  cluster: Cluster;
  log: Logger;
  controllers: Managed[];
  /** At most one for each kind. */
  indexes?: Index<unknown>[];
}

const SWEEP_BACKOFF = { first: SECOND, longest: MINUTE };
/** An API server's restart must not take the webhooks out of their Service. */
const TOLERATED_FAILURE = 30 * SECOND;

/** Feeds queues from watches and timers. Controllers that follow the same kind share one watch. */
export class Manager {
  readonly #options: ManagerOptions;
  /** The watches that have neither opened nor failed yet. A sweep before those could miss a change. */
  readonly #starting: Set<Resource<unknown>>;
  /** Aborted to have a controller sweep at once. */
  readonly #pauses = new Map<Managed, AbortController>();
  /** Since when each needed watch and sweep has failed; one that has never worked has always failed. */
  readonly #failing = new Map<string, number>();
  readonly #needed: Set<string>;
  readonly #lastSweepWorked = new Map<string, boolean>();

  constructor(options: ManagerOptions) {
    const { controllers, indexes = [] } = options;
    const watched = controllers.flatMap(({ queue }) => queue.controller.watches);
    this.#options = options;
    this.#starting = new Set([...watched, ...indexes.map(({ resource }) => resource)]);
    const needed = controllers.filter(({ optional }) => !optional).map(({ queue }) => queue.controller);
    this.#needed = new Set(needed.flatMap(({ name, watches }) => [sweepOf(name), ...watches.map(watchOf)]));
    for (const what of this.#needed) this.#failing.set(what, -Infinity);
  }

  /** Undefined if it is ready. */
  whyNotReady(): string | undefined {
    const limit = this.#options.cluster.clock.now() - TOLERATED_FAILURE;
    const failing = [...this.#failing].filter(([, since]) => since < limit).map(([what]) => what);
    return failing.length > 0 ? `these have not started yet, or keep failing: ${failing.join(', ')}` : undefined;
  }

  /** For each controller, false if its last sweep failed, as it does when its CRD or its rights are missing. */
  controllers(): Record<string, boolean> {
    const names = this.#options.controllers.map(({ queue }) => queue.controller.name);
    return Object.fromEntries(names.map((name) => [name, this.#lastSweepWorked.get(name) ?? true]));
  }

  /** Runs until `signal` aborts, and resolves once the work under way has ended. */
  async run(signal: AbortSignal): Promise<void> {
    const { controllers } = this.#options;
    signal.addEventListener('abort', () => this.#pauses.forEach((pause) => pause.abort()));
    await Promise.all([
      ...controllers.map((managed) => this.#sweepRegularly(managed, signal)),
      ...Array.from(this.#starting, (resource) => this.#watch(resource as Resource<{ metadata: Metadata }>, signal)),
    ]);
    await Promise.all(controllers.map(({ queue }) => queue.drained()));
  }

  async #watch(resource: Resource<{ metadata: Metadata }>, signal: AbortSignal): Promise<void> {
    const { cluster, log, controllers, indexes } = this.#options;
    const index = indexes?.find((each) => each.resource === resource);
    const interested = controllers.filter(({ queue }) => queue.controller.watches.includes(resource));
    // A pod that has finished holds no volume, so with this selector its end looks like its deletion.
    const fieldSelector = resource === PODS ? UNFINISHED_PODS : undefined;
    const sweepSoon = (): void => interested.forEach((managed) => this.#pauses.get(managed)?.abort());

    const apply = (ref: Ref, deleted: boolean, object?: unknown): Change => {
      const wasIndexed = index?.get(ref) !== undefined;
      index?.update(ref, deleted ? undefined : object);
      return { kind: resource.kind, ref, deleted, object, watched: true, wasIndexed };
    };
    const dispatch = (change: Change): void => interested.forEach(({ queue }) => void this.#route(queue, change));

    async function fillIndex(stale: Ref[]): Promise<void> {
      const gone = new Map(stale.map((ref) => [keyOf(ref), ref]));
      for await (const object of cluster.each(resource, { fieldSelector, signal })) {
        const change = apply(refOf(object), false, object);
        gone.delete(keyOf(change.ref));
        if (change.wasIndexed || index?.get(change.ref) !== undefined) dispatch(change);
      }
      for (const ref of gone.values()) dispatch(apply(ref, true));
    }

    await watch(
      cluster,
      resource,
      {
        fieldSelector,
        onChange: (type, object) => dispatch(apply(refOf(object), type === 'DELETED', object)),
        onGap: async () => {
          if (index) await fillIndex(index.refs());
          this.#starting.delete(resource);
          sweepSoon();
        },
        onHealth: (open) => {
          if (index) index.isCurrent = open;
          this.#note(watchOf(resource), open);
          if (this.#starting.delete(resource)) sweepSoon();
        },
      },
      { signal, log },
    );
  }

  async #route(queue: Queue, change: Change): Promise<void> {
    const { controller } = queue;
    try {
      for (const key of await controller.keysFor(change)) queue.add(key);
    } catch (error) {
      const fields = { controller: controller.name, kind: change.kind, ...errorFields(error) };
      this.#options.log.warn(fields, 'could not handle a change; the next sweep will retry');
    }
  }

  async #sweepRegularly(managed: Managed, signal: AbortSignal): Promise<void> {
    const { cluster, log } = this.#options;
    const { queue, sweepInterval } = managed;
    const { controller } = queue;
    let failures = 0;
    while (!signal.aborted) {
      const [pause, began] = [new AbortController(), cluster.clock.now()];
      this.#pauses.set(managed, pause);
      if (!controller.watches.some((resource) => this.#starting.has(resource))) {
        try {
          for (const key of await controller.sweep()) queue.add(key);
          failures = 0;
        } catch (error) {
          if (failures++ === 0)
            log.warn({ controller: controller.name, ...errorFields(error) }, 'a sweep failed; retrying');
        }
        this.#note(sweepOf(controller.name), failures === 0);
        this.#lastSweepWorked.set(controller.name, failures === 0);
      }
      const gap = failures === 0 ? sweepInterval : Math.min(backoff(failures, SWEEP_BACKOFF), sweepInterval);
      await cluster.clock.sleep(began + gap - cluster.clock.now(), pause.signal);
    }
  }

  #note(what: string, works: boolean): void {
    if (works) this.#failing.delete(what);
    else if (this.#needed.has(what) && !this.#failing.has(what))
      this.#failing.set(what, this.#options.cluster.clock.now());
  }
}

const watchOf = ({ plural }: Resource<unknown>): string => `the watch on ${plural}`;
const sweepOf = (controller: string): string => `the ${controller} sweep`;
const refOf = ({ metadata: { namespace, name } }: { metadata: Ref }): Ref => ({ namespace, name });
