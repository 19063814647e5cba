import { setTimeout } from 'node:timers/promises';

/** A longer timer would fire at once. */
const LONGEST_TIMER = 2 ** 31 - 1;

/** Resolves after `milliseconds`, or as soon as `signal` aborts. It never rejects. */
export async function sleep(milliseconds: number, signal?: AbortSignal): Promise<void> {
  const step = Math.min(Math.max(0, milliseconds), LONGEST_TIMER);
  await setTimeout(step, undefined, { signal }).catch(() => {});
  if (milliseconds > step && !signal?.aborted) await sleep(milliseconds - step, signal);
}

/** Runs `work` now and then every `interval` until `signal` aborts. Runs never overlap. */
export async function repeat(interval: number, signal: AbortSignal, work: () => Promise<void>): Promise<void> {
  while (!signal.aborted) {
    const started = Date.now();
    await work();
    await sleep(started + interval - Date.now(), signal);
  }
}

/** The result of `work`, or an error with `message` if it takes longer than `milliseconds`. */
export function within<T>(milliseconds: number, message: string, work: Promise<T>): Promise<T> {
  const late = new AbortController();
  const timer = globalThis.setTimeout(() => late.abort(new Error(message)), milliseconds);
  return unlessAborted(work, late.signal).finally(() => clearTimeout(timer));
}

/** The result of `work`, or the signal's reason as soon as it aborts. The work itself is not stopped. */
export function unlessAborted<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return work;
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    if (signal.aborted) abort();
    signal.addEventListener('abort', abort);
    void work.then(resolve, reject).finally(() => signal.removeEventListener('abort', abort));
  });
}
