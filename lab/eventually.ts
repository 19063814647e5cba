import { sleep } from '../lib/util/sleep.ts';
import { messageOf } from '../lib/util/text.ts';
import { MINUTE } from '../lib/util/duration.ts';

const LONGEST_GAP = 300;

export type Truthy<T> = Exclude<T, false | null | undefined | 0 | ''>;

/** The first truthy result of `check`. A check that throws is tried again, and its last error is reported. */
export async function eventually<T>(
  what: string,
  check: () => T | Promise<T>,
  { timeout = 1.5 * MINUTE, interval = 100, isHopeless = (): boolean => false } = {},
): Promise<Truthy<T>> {
  const began = Date.now();
  for (;;) {
    const isLastTry = isHopeless() || Date.now() > began + timeout;
    let failure = '';
    try {
      const result = await check();
      if (result) return result as Truthy<T>;
    } catch (error) {
      failure = `: ${messageOf(error)}`;
    }
    if (isLastTry) throw new Error(`timed out waiting for ${what}${failure}`);
    // Dozens of tests wait at once, and their polls would take the CPU from what they wait for.
    await sleep(Math.max(interval, Math.min((Date.now() - began) / 10, LONGEST_GAP)));
  }
}
