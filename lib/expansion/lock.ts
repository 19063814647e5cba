import { randomUUID } from 'node:crypto';
import { sleep } from '../async/sleep.ts';
import { readRecord } from '../claim/records.ts';
import { writeStatus } from '../claim/write.ts';
import type { Cluster } from '../kube/cluster.ts';
import { ApiError, isConflict, isNotFound } from '../kube/errors.ts';
import { CLAIMS, type Claim } from '../kube/objects.ts';
import { MINUTE, SECOND, timestamp } from '../units/duration.ts';
import type { Call } from './decide.ts';
import { started, withdrawn } from './transitions.ts';

/** A lock outlasts its call by this much: half for the reads before the call, half for clocks that disagree. */
export const LOCK_MARGIN = 6 * SECOND;
/** The token keeps a late write safe, and storing an outcome is better than repeating its call. */
const PATIENCE_AFTER_EXPIRY = MINUTE;
const RETRY_PAUSE = 500;

/** Our hold on one claim, for one call and its failovers. */
export class Lock {
  readonly #cluster: Cluster;
  readonly #call: Call;
  readonly #timeout: number;
  readonly #token = randomUUID();
  readonly #before: Claim;
  #claim: Claim;
  #expires = 0;

  constructor(cluster: Cluster, claim: Claim, call: Call, timeout: number) {
    this.#cluster = cluster;
    this.#before = this.#claim = claim;
    this.#call = call;
    this.#timeout = timeout;
  }

  /** The deadline for a call that starts now. However late that is, it ends before the lock does. */
  get callDeadline(): number {
    return Math.min(Date.now() + this.#timeout, this.#expires - LOCK_MARGIN / 2);
  }

  /** Fails with a conflict if the claim has changed since it was read. */
  async take(): Promise<void> {
    try {
      this.#claim = await writeStatus(this.#cluster, this.#claim, this.#locked(this.#claim));
    } catch (error) {
      if (isRefusal(error) && !isConflict(error)) throw error;
      // Only the answer may have been lost, even behind a conflict with the same patch sent again.
      // The claim would then wait out a lock that nobody holds.
      const stored = await this.persist(() => this.#reread());
      if (!stored) throw error;
      this.#claim = stored;
    }
  }

  /** False if the lock is no longer ours. */
  async renew(): Promise<boolean> {
    return (await this.update((claim) => this.#locked(claim))) !== undefined;
  }

  /** Whether it has expired and is no longer on the claim, so that others may have made calls since. */
  async isLost(): Promise<boolean> {
    return Date.now() >= this.#expires && !(await this.#reread());
  }

  /** Gives the lock up, and leaves the claim as it was found. */
  async withdraw(): Promise<void> {
    const locked = this.#claim;
    await this.update((claim) => withdrawn(claim, this.#before, locked));
  }

  /** Writes the change through conflicts and outages. Undefined if the claim is gone or the lock is no longer ours. */
  async update(change: (claim: Claim) => Claim): Promise<Claim | undefined> {
    let tried = false;
    return this.persist(async () => {
      const claim = tried ? await this.#reread() : this.#claim;
      tried = true;
      return claim && (this.#claim = await writeStatus(this.#cluster, claim, change(claim)));
    });
  }

  /** Repeats `work` after a conflict or an outage, for about as long as the lock lasts. Undefined if its object is gone. */
  async persist<T>(work: () => Promise<T>): Promise<T | undefined> {
    for (;;) {
      try {
        return await work();
      } catch (error) {
        if (isNotFound(error)) return undefined;
        const passing = isConflict(error) || !isRefusal(error);
        if (!passing || Date.now() > this.#expires + PATIENCE_AFTER_EXPIRY) throw error;
        if (!isConflict(error)) await sleep(RETRY_PAUSE);
      }
    }
  }

  #locked(claim: Claim): Claim {
    const now = Date.now();
    this.#expires = Math.ceil((now + this.#timeout + LOCK_MARGIN) / SECOND) * SECOND;
    return started(claim, this.#call, { token: this.#token, expires: timestamp(this.#expires) }, now);
  }

  async #reread(): Promise<Claim | undefined> {
    const claim = await this.#cluster.get(CLAIMS, this.#before.metadata);
    return claim?.metadata.uid === this.#before.metadata.uid && readRecord(claim, 'Lock')?.token === this.#token
      ? claim
      : undefined;
  }
}

/** The API server has understood and said no, as opposed to being away, overloaded or just restarted. */
function isRefusal(error: unknown): boolean {
  return error instanceof ApiError && error.code < 500 && error.code !== 429;
}
