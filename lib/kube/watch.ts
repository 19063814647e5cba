import { errorFields } from '../util/errors.ts';
import type { Logger } from '../util/log.ts';
import { MINUTE, SECOND } from '../util/duration.ts';
import type { ChangeType, WatchClient, WatchEvent, WatchSelection } from './cluster.ts';
import { isExpired, isForbidden, isNotFound } from './errors.ts';
import type { Metadata, Resource } from './objects.ts';

export interface Watcher<T> extends WatchSelection {
  onChange(change: ChangeType, object: T): void;
  /**
   * Changes may have been missed, as at the start and after a 410: look at everything. The watch opens once it has
   * ended. If it fails, it is run again.
   */
  onGap(): Promise<void> | void;
  /** Called when the watch has opened, and after each failure. Before the first call it is not open. */
  onHealth?(open: boolean, error?: unknown): void;
}

type State<T> =
  | { name: 'NoVersion' }
  | { name: 'CatchingUp'; version: string }
  | { name: 'Closed'; version: string }
  | { name: 'Open'; version: string; events: AsyncIterator<WatchEvent<T>>; since: number };

/** The pause grows from `first` to `longest`, and up to half of it is left out at random. */
const BACKOFF = {
  Failed: { first: 100, factor: 2, longest: 2 * SECOND },
  // A CRD or a permission is missing. The first retry is quick, because an API server that is starting answers the same.
  Missing: { first: SECOND, factor: 2, longest: MINUTE },
  // Each retry of these two lists everything again.
  Expired: { first: 500, factor: 4, longest: 30 * SECOND },
  CatchUpFailed: { first: 250, factor: 2, longest: 10 * SECOND },
};
type Failure = keyof typeof BACKOFF;

/** A watch that has stayed open for this long works, and its earlier failures are forgotten. */
const STABLE_AFTER = 10 * SECOND;

/** Reports changes until `signal` aborts, through any failure. It keeps no objects, and lists none. */
export function watch<T extends { metadata: Metadata }>(
  cluster: WatchClient,
  resource: Resource<T>,
  watcher: Watcher<T>,
  { signal, log }: { signal: AbortSignal; log: Logger },
): Promise<void> {
  return new Watch(cluster, resource, watcher, signal, log).run();
}

class Watch<T extends { metadata: Metadata }> {
  readonly #cluster: WatchClient;
  readonly #resource: Resource<T>;
  readonly #watcher: Watcher<T>;
  readonly #signal: AbortSignal;
  readonly #log: Logger;
  /** How often each has happened since the watch was last stable. */
  readonly #failures = new Map<Failure, number>();
  #healthy = false;

  constructor(cluster: WatchClient, resource: Resource<T>, watcher: Watcher<T>, signal: AbortSignal, log: Logger) {
    this.#cluster = cluster;
    this.#resource = resource;
    this.#watcher = watcher;
    this.#signal = signal;
    this.#log = log;
  }

  async run(): Promise<void> {
    let state: State<T> = { name: 'NoVersion' };
    while (!this.#signal.aborted) {
      try {
        state = await this.#step(state);
      } catch (error) {
        if (!this.#signal.aborted) state = await this.#recover(state, error);
      }
    }
  }

  async #step(state: State<T>): Promise<State<T>> {
    const { namespace, labelSelector, fieldSelector, metadataOnly } = this.#watcher;
    const selection = { namespace, labelSelector, fieldSelector, metadataOnly, signal: this.#signal };
    switch (state.name) {
      case 'NoVersion':
        // The version comes first, so that the watch replays whatever changes during `onGap`.
        return { name: 'CatchingUp', version: await this.#cluster.currentVersion(this.#resource, selection) };
      case 'CatchingUp':
        await this.#watcher.onGap();
        return { name: 'Closed', version: state.version };
      case 'Closed': {
        const events = await this.#cluster.changes(this.#resource, state.version, selection);
        if (!this.#healthy) this.#watcher.onHealth?.(true);
        this.#healthy = true;
        return { name: 'Open', version: state.version, events, since: this.#cluster.clock.now() };
      }
      case 'Open': {
        const next = await state.events.next();
        if (!next.done) return { ...state, version: this.#deliver(next.value) };
        // The API server ends every watch after a while. Only one that ends at once must not be opened in a tight loop.
        if (this.#wasStable(state)) this.#failures.clear();
        else await this.#pause('Failed');
        return { name: 'Closed', version: state.version };
      }
    }
  }

  /** Returns the version to resume from. */
  #deliver({ type, object }: WatchEvent<T>): string {
    try {
      if (type !== 'BOOKMARK') this.#watcher.onChange(type, object);
    } catch (error) {
      // Resuming before this change would only fail on it again.
      this.#log.error({ resource: this.#resource.plural, ...errorFields(error) }, 'a change could not be handled');
    }
    return object.metadata.resourceVersion;
  }

  async #recover(state: State<T>, error: unknown): Promise<State<T>> {
    if (this.#wasStable(state)) this.#failures.clear();
    const failure = failureOf(state, error);
    this.#report(failure, error);
    this.#healthy = false;
    this.#watcher.onHealth?.(false, error);
    await this.#pause(failure);
    const resumes = (state.name === 'Closed' || state.name === 'Open') && failure !== 'Expired';
    return resumes ? { name: 'Closed', version: state.version } : { name: 'NoVersion' };
  }

  /** Logs each kind of failure once, until the watch has been stable again. */
  #report(failure: Failure, error: unknown): void {
    // One 410 is routine, as after a restart of the API server.
    const loggedAt = failure === 'Expired' ? 1 : 0;
    if ((this.#failures.get(failure) ?? 0) !== loggedAt) return;
    this.#log.warn(
      { resource: this.#resource.plural, ...errorFields(error) },
      failure === 'Missing'
        ? 'a watch failed because its CRD or a permission is missing; retrying every minute'
        : 'a watch failed; retrying',
    );
  }

  async #pause(failure: Failure): Promise<void> {
    const { first, factor, longest } = BACKOFF[failure];
    const count = this.#failures.get(failure) ?? 0;
    this.#failures.set(failure, count + 1);
    const pause = Math.min(first * factor ** count, longest);
    await this.#cluster.clock.sleep(pause * (1 - Math.random() / 2), this.#signal);
  }

  #wasStable(state: State<T>): boolean {
    return state.name === 'Open' && this.#cluster.clock.now() - state.since >= STABLE_AFTER;
  }
}

function failureOf(state: State<unknown>, error: unknown): Failure {
  if (isForbidden(error) || isNotFound(error)) return 'Missing';
  if (state.name === 'CatchingUp') return 'CatchUpFailed';
  return isExpired(error) ? 'Expired' : 'Failed';
}
