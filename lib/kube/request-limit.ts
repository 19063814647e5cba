import { SECOND } from '../util/duration.ts';
import { ConnectionError } from './errors.ts';

/**
 * Lets so many requests run at once, and the others in order of arrival. Node's agent has such a queue too, but it
 * keeps a cancelled request until a socket comes free, and counts watches against its limit.
 */
export class RequestLimit {
  readonly #waiting = new Set<() => void>();
  #free: number;

  constructor(size: number) {
    this.#free = size;
  }

  /** A request that is cancelled, or has waited for `timeout`, leaves the queue at once and is never run. */
  async run<T>(request: () => Promise<T>, timeout: number, signal?: AbortSignal): Promise<T> {
    signal?.throwIfAborted();
    if (this.#free > 0) this.#free--;
    else await this.#wait(timeout, signal);
    try {
      return await request();
    } finally {
      const [next] = this.#waiting;
      if (next) next();
      else this.#free++;
    }
  }

  #wait(timeout: number, signal?: AbortSignal): Promise<void> {
    return new Promise((resolve, reject) => {
      const leave = (settle: () => void): void => {
        this.#waiting.delete(start);
        clearTimeout(timer);
        signal?.removeEventListener('abort', cancel);
        settle();
      };
      const start = (): void => leave(resolve);
      const cancel = (): void => leave(() => reject(signal?.reason));
      const timer = setTimeout(leave, timeout, () =>
        reject(
          new ConnectionError(`earlier requests to the API server kept this one waiting for ${timeout / SECOND}s`),
        ),
      );
      signal?.addEventListener('abort', cancel);
      this.#waiting.add(start);
    });
  }
}
