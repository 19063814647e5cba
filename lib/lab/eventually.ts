import { sleep } from '../async/sleep.ts';
import { messageOf } from '../output/text.ts';
import { formatDuration, MINUTE } from '../units/duration.ts';

type Truthy<T> = Exclude<T, false | null | undefined | 0 | ''>;

/** The first truthy result of `check`. A check that throws is tried again, and its last error is reported. */
export async function eventually<T>(
  what: string,
  check: () => T | Promise<T>,
  { timeout = 1.5 * MINUTE, interval = 100 } = {},
): Promise<Truthy<T>> {
  const deadline = Date.now() + timeout;
  for (;;) {
    let failure = '';
    try {
      const result = await check();
      if (result) return result as Truthy<T>;
    } catch (error) {
      failure = `: ${messageOf(error)}`;
    }
    if (Date.now() > deadline) throw new Error(`waited ${formatDuration(timeout)} in vain for ${what}${failure}`);
    await sleep(interval);
  }
}
