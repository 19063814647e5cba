import { sleep } from './sleep.ts';

/** Time, as an argument, so that tests can make their own. */
export interface Clock {
  /** Milliseconds since 1970. */
  now(): number;
  /** Resolves after `milliseconds`, or as soon as `signal` aborts. It never rejects. */
  sleep(milliseconds: number, signal?: AbortSignal): Promise<void>;
}

export const SYSTEM_CLOCK: Clock = { now: () => Date.now(), sleep };

/** The pause after some failures in a row: it grows, and up to half is taken off at random to spread retries out. */
export function backoff(failures: number, pace: { first: number; longest: number; factor?: number }): number {
  const { first, longest, factor = 2 } = pace;
  return Math.min(first * factor ** (failures - 1), longest) * (1 - Math.random() / 2);
}
