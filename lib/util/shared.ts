interface Read<T> {
  result: Promise<T>;
  /** Those whose signals have not aborted. */
  callers: number;
  /** Set once it has begun. */
  cancel?: AbortController;
}

/**
 * Lets concurrent callers share a read, and gives none of them an answer from before its call: a caller that arrives
 * during a read of the same key waits for the next one. A read is cancelled when the signals of all its callers have
 * aborted. Nothing is kept once the callers have gone.
 */
export function shareFreshReads<T>(
  read: (key: string, signal: AbortSignal) => Promise<T>,
): (key: string, signal?: AbortSignal) => Promise<T> {
  const latest = new Map<string, Read<T>>();

  function queueRead(key: string, after: Promise<unknown>): Read<T> {
    const begin = async (): Promise<T> => {
      queued.cancel = new AbortController();
      try {
        if (queued.callers === 0) queued.cancel.abort();
        queued.cancel.signal.throwIfAborted();
        return await read(key, queued.cancel.signal);
      } finally {
        if (latest.get(key) === queued) latest.delete(key);
      }
    };
    const queued: Read<T> = { result: after.then(begin, begin), callers: 0 };
    latest.set(key, queued);
    return queued;
  }

  return (key, signal) => {
    if (signal?.aborted) return Promise.reject(signal.reason);
    const last = latest.get(key);
    const shared = last && !last.cancel ? last : queueRead(key, last?.result ?? Promise.resolve());
    shared.callers++;
    signal?.addEventListener('abort', () => --shared.callers === 0 && shared.cancel?.abort());
    return shared.result;
  };
}

/** Computes each key's value once, and keeps it for as long as the returned function lives. */
export function oncePerKey<T>(compute: (key: string) => T): (key: string) => T {
  const known = new Map<string, T>();
  return (key) => (known.has(key) ? known : known.set(key, compute(key))).get(key) as T;
}

/** What `keep` makes of each item, so that the items themselves need not all be held. It drops an undefined. */
export async function collect<T, U>(items: AsyncIterable<T>, keep: (item: T) => U | undefined): Promise<U[]> {
  const kept: U[] = [];
  for await (const item of items) {
    const value = keep(item);
    if (value !== undefined) kept.push(value);
  }
  return kept;
}
