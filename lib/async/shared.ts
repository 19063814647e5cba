/**
 * Lets concurrent callers share a read without anyone getting an answer older than their question: who asks while a
 * read of the same key is under way shares the next one. Nothing is kept once the callers have gone.
 */
export function shareFreshReads<T>(read: (key: string) => Promise<T>): (key: string) => Promise<T> {
  const reads = new Map<string, { running: Promise<T>; next?: Promise<T> }>();

  function start(key: string): Promise<T> {
    const entry: { running: Promise<T>; next?: Promise<T> } = {
      running: read(key).finally(() => {
        if (!entry.next) reads.delete(key);
      }),
    };
    reads.set(key, entry);
    return entry.running;
  }

  return (key) => {
    const entry = reads.get(key);
    if (!entry) return start(key);
    const again = (): Promise<T> => start(key);
    return (entry.next ??= entry.running.then(again, again));
  };
}
