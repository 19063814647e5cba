import { randomUUID } from 'node:crypto';
import type { Clock } from '../util/clock.ts';
import { LOCK_MARGIN, readRecord, writeStatus } from '../api/records.ts';
import type { Client } from '../kube/cluster.ts';
import { isConflict, isNotFound, isOutage } from '../kube/errors.ts';
import { CLAIMS, type Claim } from '../kube/objects.ts';
import { MINUTE, SECOND, timestamp } from '../util/duration.ts';
import type { Call } from './rules/facts.ts';
import { started, withdrawn } from './rules/transitions.ts';

/** The token keeps a late write safe, and storing an outcome is better than repeating its call. */
const PATIENCE_AFTER_EXPIRY = MINUTE;
const RETRY_PAUSE = 500;

/** Our lock on one claim, for one call and its failovers. */
export class Lock {
  readonly #cluster: Client;
  readonly #clock: Clock;
  readonly #call: Call;
  readonly #token = randomUUID();
  readonly #before: Claim;
  #claim: Claim;
  #timeout: number;
  #expires = 0;

  constructor({ cluster, clock }: { cluster: Client; clock: Clock }, claim: Claim, call: Call, timeout: number) {
    this.#cluster = cluster;
    this.#clock = clock;
    this.#before = this.#claim = claim;
    this.#call = call;
    this.#timeout = timeout;
  }

  /** How long a call that starts now may take. However late that is, it ends before the lock does. */
  get callTimeout(): number {
    return Math.min(this.#timeout, this.#expires - LOCK_MARGIN / 2 - this.#clock.now());
  }

  /** Fails with a conflict if the claim has changed since it was read. */
  async take(): Promise<Claim> {
    try {
      this.#claim = await writeStatus(this.#cluster, this.#claim, this.#locked(this.#claim));
    } catch (error) {
      if (!isOutage(error) && !isConflict(error)) throw error;
      // Only the answer may have been lost, even behind a conflict with the same patch sent again.
      // The claim would then wait out a lock that nobody holds.
      const stored = await this.persist(() => this.#reread());
      if (!stored) throw error;
      this.#claim = stored;
    }
    return this.#claim;
  }

  /** For another call. False if the lock is no longer ours. */
  async renew(timeout: number): Promise<boolean> {
    this.#timeout = timeout;
    return (await this.update((claim) => this.#locked(claim))) !== undefined;
  }

  /** Whether it has expired, by anyone's clock, and is no longer on the claim, so that others may have made calls since. */
  async isLost(): Promise<boolean> {
    return this.#clock.now() >= this.#expires - LOCK_MARGIN / 2 && !(await this.#reread());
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
        const passing = isConflict(error) || isOutage(error);
        if (!passing || this.#clock.now() > this.#expires + PATIENCE_AFTER_EXPIRY) throw error;
        if (!isConflict(error)) await this.#clock.sleep(RETRY_PAUSE);
      }
    }
  }

  #locked(claim: Claim): Claim {
    const now = this.#clock.now();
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
