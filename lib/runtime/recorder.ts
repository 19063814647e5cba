import { randomUUID } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { backoff, type Clock } from '../util/clock.ts';
import type { Client } from '../kube/cluster.ts';
import { isConflict, isOutage } from '../kube/errors.ts';
import { EVENTS, keyOf, type Metadata, type Resource } from '../kube/objects.ts';
import { errorFields } from '../util/errors.ts';
import type { Logger } from '../util/log.ts';
import { printable } from '../util/text.ts';
import { SECOND, timestamp } from '../util/duration.ts';

/** Something for `kubectl describe` to show. */
export interface NewEvent {
  type: 'Normal' | 'Warning';
  reason: string;
  message: string;
  /** At most one for each object and reason, whichever instance records it. */
  once?: boolean;
}

export const normal = (reason: string, message: string): NewEvent => ({ type: 'Normal', reason, message });
export const warning = (reason: string, message: string): NewEvent => ({ type: 'Warning', reason, message });

type EventObject = Parameters<Client['create']>[1];

const COMPONENT = 'csi-expander';
const MAX_MESSAGE_LENGTH = 1024;
/** Beyond this many, events are only logged. */
const MAX_PENDING = 10_000;
const MAX_REMEMBERED = 1000;
const MAX_TRIES = 5;
const RETRY_BACKOFF = { first: SECOND, longest: 10 * SECOND };
const LONGEST_FLUSH = 5 * SECOND;

/** Logs events, and stores them one at a time beside the work. A lost or slow event never delays the work. */
export class Recorder {
  readonly #cluster: Pick<Client, 'create'>;
  readonly #clock: Clock;
  readonly #log: Logger;
  /** Recent `once` events. This only saves requests. */
  readonly #remembered = new Set<string>();
  #last = Promise.resolve();
  #pending = 0;
  #sequence = 0;
  /** Aborted while the API server does not take events. */
  #accepted = new AbortController();

  constructor(cluster: Pick<Client, 'create'>, clock: Clock, log: Logger) {
    this.#cluster = cluster;
    this.#clock = clock;
    this.#log = log;
  }

  record({ apiVersion, kind }: Resource<unknown>, { name, namespace, uid }: Metadata, event: NewEvent): void {
    const { type, reason, once } = event;
    const eventName = `${uid}.${once ? reason.toLowerCase() : this.#orderedSuffix()}`;
    if (once && !this.#isNew(eventName)) return;
    const message = printable(event.message, MAX_MESSAGE_LENGTH);
    this.#log[type === 'Warning' ? 'warn' : 'info']({ kind, object: keyOf({ name, namespace }), reason }, message);
    if (this.#pending >= MAX_PENDING) return;

    const now = timestamp(this.#clock.now());
    const object = {
      metadata: { name: eventName, namespace: namespace ?? 'default' },
      involvedObject: { apiVersion, kind, name, namespace, uid },
      type,
      reason,
      message,
      count: 1,
      firstTimestamp: now,
      lastTimestamp: now,
      source: { component: COMPONENT },
      reportingComponent: COMPONENT,
    };
    this.#pending++;
    this.#last = this.#last.then(() => this.#store(object)).finally(() => this.#pending--);
  }

  /** Before an answer or an exit, which may cut work off: waits briefly for the events so far, unless they are refused. */
  async flush(): Promise<void> {
    const { signal: refused } = this.#accepted;
    if (this.#pending === 0 || refused.aborted) return;
    const over = new AbortController();
    const stop = (): void => over.abort();
    setMaxListeners(0, refused);
    refused.addEventListener('abort', stop, { signal: over.signal });
    await Promise.race([this.#last, this.#clock.sleep(LONGEST_FLUSH, over.signal)]);
    stop();
  }

  async #store(event: EventObject): Promise<void> {
    for (let tries = 1; ; tries++) {
      try {
        await this.#cluster.create(EVENTS, event, { once: true });
        if (this.#accepted.signal.aborted) this.#accepted = new AbortController();
        return;
      } catch (error) {
        if (isConflict(error)) return;
        if (!isOutage(error) || tries === MAX_TRIES)
          return this.#log.warn({ event: event.metadata.name, ...errorFields(error) }, 'an event could not be stored');
        this.#accepted.abort();
        await this.#clock.sleep(backoff(tries, RETRY_BACKOFF));
      }
    }
  }

  /** Times are whole seconds, so kubectl shows the events of one second in the order of their names. */
  #orderedSuffix(): string {
    this.#sequence = Math.max(this.#sequence + 1, Math.floor(this.#clock.now()));
    return `${this.#sequence.toString(16)}-${randomUUID().slice(0, 8)}`;
  }

  #isNew(eventName: string): boolean {
    if (this.#remembered.has(eventName)) return false;
    if (this.#remembered.size >= MAX_REMEMBERED) this.#remembered.clear();
    this.#remembered.add(eventName);
    return true;
  }
}
