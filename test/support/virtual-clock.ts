import { setImmediate } from 'node:timers/promises';
import type { Clock } from '../../lib/util/clock.ts';

/** Time that passes only when a test says so. */
export class VirtualClock implements Clock {
  #now = Date.UTC(2030, 0);
  readonly #timers = new Set<{ at: number; fire(): void }>();

  now() {
    return this.#now;
  }

  sleep(milliseconds: number, signal?: AbortSignal) {
    return new Promise<void>((resolve) => {
      if (signal?.aborted) return resolve();
      const fire = () => {
        this.#timers.delete(timer);
        signal?.removeEventListener('abort', fire);
        resolve();
      };
      const timer = { at: this.#now + Math.max(0, milliseconds), fire };
      this.#timers.add(timer);
      signal?.addEventListener('abort', fire);
    });
  }

  /** Fires the timers that fall due, in order, and lets the work that each starts run until it waits again. */
  async advance(milliseconds = 0) {
    const end = this.#now + milliseconds;
    for (;;) {
      await setImmediate();
      const [next] = [...this.#timers].filter(({ at }) => at <= end).sort((a, b) => a.at - b.at);
      if (!next) break;
      this.#now = Math.max(this.#now, next.at);
      next.fire();
    }
    this.#now = end;
  }
}
