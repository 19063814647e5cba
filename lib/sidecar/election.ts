// Leader election on a Lease, by client-go's rules, so that our replicas and external-resizer's can compete for one.
import { EventEmitter, once } from 'node:events';
import { sleep } from '../util/sleep.ts';
import type { Cluster } from '../kube/cluster.ts';
import { ignoring, isConflict, isForbidden, isNotFound } from '../kube/errors.ts';
import { keyOf, LEASES, type Lease, type NamespacedRef } from '../kube/objects.ts';
import { watch } from '../kube/watch.ts';
import type { Logger } from '../util/log.ts';
import { messageOf } from '../util/text.ts';
import { SECOND } from '../util/duration.ts';

export interface Candidacy {
  lease: NamespacedRef;
  /** No other process may have the same. */
  identity: string;
  labels: Record<string, string>;
  leaseDuration: number;
  renewDeadline: number;
  retryPeriod: number;
}

/** What external-resizer's health check allows a leader beyond the Lease's duration. */
const HEALTH_TOLERANCE = 20 * SECOND;
const PAUSE_AFTER_FAILURE = SECOND;
const LAPSED = 'the Lease was not renewed in time';

/** Every time in here is read from this process's monotonic clock: the times in a Lease are another machine's. */
export class Election {
  readonly #cluster: Cluster;
  readonly #candidacy: Candidacy;
  readonly #log: Logger;
  readonly #elected = new EventEmitter();
  readonly #resigned = new AbortController();
  #campaign?: Promise<void>;
  #pause = new AbortController();
  /** The Lease as last read or written, and since when its spec has looked so. */
  #seen?: { lease: Lease; since: number };
  #term?: { ended: AbortController; deadline: number; timer: NodeJS.Timeout };

  constructor(cluster: Cluster, candidacy: Candidacy, log: Logger) {
    this.#cluster = cluster;
    this.#candidacy = candidacy;
    this.#log = log.child({ lease: keyOf(candidacy.lease) });
  }

  /** It reads the clock, because a process that was frozen runs other code before its overdue timers. */
  get isLeading(): boolean {
    return this.#term !== undefined && performance.now() < this.#term.deadline;
  }

  /** The Lease names us, but we have long failed to renew it. A standby is never overdue. */
  get isOverdue(): boolean {
    return this.#namesUs(this.#seen?.lease) && performance.now() > this.#expiry() + HEALTH_TOLERANCE;
  }

  /** Waits to lead, and resolves with a signal that aborts when the lead is lost. Undefined if `stop` comes first. */
  async nextTerm(stop: AbortSignal): Promise<AbortSignal | undefined> {
    this.#campaign ??= this.#keepTrying();
    while (!this.#term && !stop.aborted) await once(this.#elected, 'term', { signal: stop }).catch(() => {});
    return stop.aborted ? undefined : this.#term?.ended.signal;
  }

  /** Leaves the election, and frees the Lease if it is ours, so that nobody waits for it to expire. */
  async resign(): Promise<void> {
    this.#resigned.abort();
    this.#pause.abort();
    await this.#campaign;
    this.#endTerm();
    try {
      // Read afresh: a write of ours may have been stored although its answer was lost.
      const lease = await this.#read();
      if (!lease || !this.#namesUs(lease)) return;
      const spec = { ...lease.spec, holderIdentity: '', leaseDurationSeconds: 1, renewTime: microTime() };
      await this.#cluster.replace(LEASES, { ...lease, spec }, this.#patience());
      this.#log.info('released the Lease');
    } catch (error) {
      this.#log.warn({ cause: messageOf(error) }, 'could not release the Lease; it will expire');
    }
  }

  async #keepTrying(): Promise<void> {
    const { signal } = this.#resigned;
    const { lease, retryPeriod } = this.#candidacy;
    this.#watch();
    let complaint: string | undefined;
    while (!signal.aborted) {
      this.#pause = new AbortController();
      let pause: number;
      try {
        pause = await this.#tryOnce();
        complaint = undefined;
      } catch (error) {
        const cause = messageOf(error);
        const fix = isForbidden(error) ? `: grant get, create and update on leases in ${lease.namespace}` : '';
        if (cause !== complaint) this.#log.warn({ cause }, `cannot use the Lease${fix}`);
        complaint = cause;
        pause = Math.min(PAUSE_AFTER_FAILURE, retryPeriod / 2);
      }
      await sleep(pause, this.#pause.signal);
    }
  }

  /** The watch only cuts a pause short. Without it the election still works, at the pace of `retryPeriod`. */
  #watch(): void {
    const { namespace, name } = this.#candidacy.lease;
    const look = (): void => this.#pause.abort();
    void watch(
      this.#cluster,
      LEASES,
      {
        namespace,
        fieldSelector: `metadata.name=${name}`,
        onGap: look,
        onChange: (change, lease) => {
          if (change === 'DELETED' || !this.#namesUs(lease)) look();
        },
      },
      { signal: this.#resigned.signal, log: this.#log },
    );
  }

  /** Renews or takes the Lease if it may, and returns the pause before the next try. */
  async #tryOnce(): Promise<number> {
    const { retryPeriod, renewDeadline } = this.#candidacy;
    const current = this.#term ? this.#seen?.lease : await this.#read();
    const holder = current?.spec?.holderIdentity;
    const remaining = this.#expiry() - performance.now();
    if (holder && !this.#namesUs(current) && remaining > 0) return Math.min(retryPeriod, remaining);

    // Counted from before the write, because a rival may see it long before we hear of it.
    const started = performance.now();
    const written = await this.#write(current).catch(ignoring(isConflict, isNotFound));
    if (written) {
      this.#note(written);
      this.#extendTerm(started + renewDeadline);
      return started + retryPeriod - performance.now();
    }
    const actual = await this.#read();
    if (!this.#namesUs(actual)) this.#endTerm('the Lease was taken or deleted');
    // Nothing is there even after a create: the namespace is missing, so an immediate retry would not help.
    if (!current && !actual) throw new Error(`there is no namespace ${this.#candidacy.lease.namespace}`);
    return 0;
  }

  async #read(): Promise<Lease | undefined> {
    const lease = await this.#cluster.get(LEASES, this.#candidacy.lease, this.#patience());
    this.#note(lease);
    return lease;
  }

  #write(current: Lease | undefined): Promise<Lease> {
    const { lease, identity, labels, leaseDuration } = this.#candidacy;
    const now = microTime();
    const tenure = this.#namesUs(current)
      ? current?.spec
      : { acquireTime: now, leaseTransitions: current ? (current.spec?.leaseTransitions ?? 0) + 1 : 0 };
    const spec = {
      ...tenure,
      holderIdentity: identity,
      leaseDurationSeconds: Math.ceil(leaseDuration / SECOND),
      renewTime: now,
    };
    if (!current) return this.#cluster.create(LEASES, { metadata: { ...lease, labels }, spec }, this.#patience());
    // An update and not a patch, which external-resizer's Role does not allow.
    const metadata = { ...current.metadata, labels: { ...current.metadata.labels, ...labels } };
    return this.#cluster.replace(LEASES, { ...current, metadata, spec }, this.#patience());
  }

  #note(lease: Lease | undefined): void {
    const before = this.#seen;
    const holder = lease?.spec?.holderIdentity;
    if (holder && holder !== before?.lease.spec?.holderIdentity && !this.#namesUs(lease))
      this.#log.info({ holder }, 'standing by');
    const unchanged = before && JSON.stringify(before.lease.spec) === JSON.stringify(lease?.spec);
    this.#seen = lease && { lease, since: unchanged ? before.since : performance.now() };
  }

  #extendTerm(deadline: number): void {
    // Work that was turned away during a lapse is found again only by a new term's sweep.
    if (!this.isLeading) this.#endTerm(LAPSED);
    const running = this.#term;
    clearTimeout(running?.timer);
    const timer = setTimeout(() => this.#endTerm(LAPSED), deadline - performance.now());
    this.#term = { ended: running?.ended ?? new AbortController(), deadline, timer };
    if (running) return;
    this.#log.info({ identity: this.#candidacy.identity }, 'leading');
    this.#elected.emit('term');
  }

  #endTerm(cause?: string): void {
    const term = this.#term;
    if (!term) return;
    this.#term = undefined;
    clearTimeout(term.timer);
    if (cause) this.#log.warn({ cause }, 'no longer leading');
    term.ended.abort();
  }

  #expiry(): number {
    return this.#seen ? this.#seen.since + (this.#seen.lease.spec?.leaseDurationSeconds ?? 0) * SECOND : 0;
  }

  #namesUs(lease: Lease | undefined): boolean {
    return lease?.spec?.holderIdentity === this.#candidacy.identity;
  }

  /** Short enough that one stuck request leaves time for another before the deadline. */
  #patience(): { timeout: number } {
    const { renewDeadline, retryPeriod } = this.#candidacy;
    return { timeout: Math.max(SECOND, (renewDeadline - retryPeriod) / 2) };
  }
}

/** The API server insists on six decimals in a Lease's times. */
function microTime(): string {
  return new Date().toISOString().replace('Z', '000Z');
}
