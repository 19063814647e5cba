import { errorFields } from '../util/errors.ts';
import type { Logger } from '../util/log.ts';
import { MINUTE, SECOND } from '../util/duration.ts';
import { backoff } from '../util/clock.ts';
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
export async function watch<T extends { metadata: Metadata }>(
  cluster: WatchClient,
  resource: Resource<T>,
  watcher: Watcher<T>,
  { signal, log }: { signal: AbortSignal; log: Logger },
): Promise<void> {
  /** How often each has happened since the watch was last stable. */
  const failures = new Map<Failure, number>();
  let healthy = false;

  let current: State<T> = { name: 'NoVersion' };
  while (!signal.aborted) {
    try {
      current = await step(current);
    } catch (error) {
      if (!signal.aborted) current = await recover(current, error);
    }
  }

  async function step(state: State<T>): Promise<State<T>> {
    const { namespace, labelSelector, fieldSelector, metadataOnly } = watcher;
    const selection = { namespace, labelSelector, fieldSelector, metadataOnly, signal };
    switch (state.name) {
      case 'NoVersion':
        // The version comes first, so that the watch replays whatever changes during `onGap`.
        return { name: 'CatchingUp', version: await cluster.currentVersion(resource, selection) };
      case 'CatchingUp':
        await watcher.onGap();
        return { name: 'Closed', version: state.version };
      case 'Closed': {
        const events = await cluster.changes(resource, state.version, selection);
        if (!healthy) watcher.onHealth?.(true);
        healthy = true;
        return { name: 'Open', version: state.version, events, since: cluster.clock.now() };
      }
      case 'Open': {
        const next = await state.events.next();
        if (!next.done) return { ...state, version: deliver(next.value) };
        // The API server ends every watch after a while. Only one that ends at once must not be opened in a tight loop.
        if (wasStable(state)) failures.clear();
        else await pause('Failed');
        return { name: 'Closed', version: state.version };
      }
    }
  }

  /** Returns the version to resume from. */
  function deliver({ type, object }: WatchEvent<T>): string {
    try {
      if (type !== 'BOOKMARK') watcher.onChange(type, object);
    } catch (error) {
      // Resuming before this change would only fail on it again.
      log.error({ resource: resource.plural, ...errorFields(error) }, 'a change could not be handled');
    }
    return object.metadata.resourceVersion;
  }

  async function recover(state: State<T>, error: unknown): Promise<State<T>> {
    if (wasStable(state)) failures.clear();
    const failure = failureOf(state, error);
    report(failure, error);
    healthy = false;
    watcher.onHealth?.(false, error);
    await pause(failure);
    const resumes = (state.name === 'Closed' || state.name === 'Open') && failure !== 'Expired';
    return resumes ? { name: 'Closed', version: state.version } : { name: 'NoVersion' };
  }

  /** Logs each kind of failure once, until the watch has been stable again. */
  function report(failure: Failure, error: unknown): void {
    // One 410 is routine, as after a restart of the API server.
    const loggedAt = failure === 'Expired' ? 1 : 0;
    if ((failures.get(failure) ?? 0) !== loggedAt) return;
    log.warn(
      { resource: resource.plural, ...errorFields(error) },
      failure === 'Missing'
        ? 'a watch failed because its CRD or a permission is missing; retrying every minute'
        : 'a watch failed; retrying',
    );
  }

  async function pause(failure: Failure): Promise<void> {
    const count = (failures.get(failure) ?? 0) + 1;
    failures.set(failure, count);
    await cluster.clock.sleep(backoff(count, BACKOFF[failure]), signal);
  }

  function wasStable(state: State<T>): boolean {
    return state.name === 'Open' && cluster.clock.now() - state.since >= STABLE_AFTER;
  }
}

function failureOf(state: State<unknown>, error: unknown): Failure {
  if (isForbidden(error) || isNotFound(error)) return 'Missing';
  if (state.name === 'CatchingUp') return 'CatchUpFailed';
  return isExpired(error) ? 'Expired' : 'Failed';
}
