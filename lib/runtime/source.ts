// A Knative event source: it runs the routing half of controllers, and has functions do the reconciling.
import { randomUUID } from 'node:crypto';
import http from 'node:http';
import https from 'node:https';
import { keyOf, type Resource } from '../kube/objects.ts';
import type { Clock } from '../util/clock.ts';
import { messageOf } from '../util/text.ts';
import { SECOND } from '../util/duration.ts';
import { RECONCILE_TYPE } from './cloud-events.ts';
import { requeueAt, type Controller, type Key, type Request, type Result, type Router } from './controller.ts';

/** Whether to send a key now, and when to ask again. */
export interface Schedule {
  due: boolean;
  next: Result;
  /** Nothing would be lost with the event, so it is not repeated. */
  once?: boolean;
}

/** A router that can tell when a key needs its function, so that the function is not woken for nothing. */
export interface SourceRouter extends Router {
  /** The kind that its keys name. */
  resource: Resource<unknown>;
  schedule(key: Key, request: Request): Schedule | Promise<Schedule>;
  /** A value that changes when the function has dealt with the key. */
  receiptOf?(key: Key): string | undefined;
}

/** An event that may have been lost. */
interface Unanswered {
  sends: number;
  receipt?: string;
}

const SEND_TIMEOUT = 10 * SECOND;
export const REPEAT_AFTER = 5 * SECOND;
/** The pause doubles. After these, the sweep is as quick, and work that only waits lets its function scale to zero. */
const MOST_REPEATS = 5;

/**
 * A controller that reconciles a key by sending it to `sink`. The queue's backoff repeats a send that failed. A Broker
 * may also lose what it has accepted, so the event for a change is repeated while its key stays due.
 */
export function forwardTo(sink: URL, router: SourceRouter, clock: Clock): Controller {
  const unanswered = new Map<string, Unanswered>();
  return {
    name: router.name,
    watches: router.watches,
    sweep: () => router.sweep(),
    async keysFor(change) {
      const keys = await router.keysFor(change);
      for (const key of keys) unanswered.set(keyOf(key), { sends: 0 });
      return keys;
    },
    async reconcile(key, request) {
      const id = keyOf(key);
      const last = unanswered.get(id);
      const receipt = router.receiptOf?.(key);
      const { due, next, once } = await router.schedule(key, request);
      const isAnswered = last !== undefined && last.sends > 0 && receipt !== undefined && receipt !== last.receipt;
      if (due && !isAnswered) await send(sink, router.resource, key);
      if (unanswered.get(id) !== last) return next;

      const repeats = due && !once && !isAnswered && last && last.sends < MOST_REPEATS;
      const repeatAt = repeats ? clock.now() + REPEAT_AFTER * 2 ** last.sends : Infinity;
      // The event for a time that the router has named can be lost like any other.
      if (next !== 'Done' && next.requeueAt <= repeatAt) unanswered.set(id, { sends: 0 });
      else if (repeats) unanswered.set(id, { sends: last.sends + 1, receipt });
      else unanswered.delete(id);
      return requeueAt(repeatAt, next === 'Done' ? undefined : next.requeueAt);
    },
  };
}

async function send(sink: URL, { kind }: Resource<unknown>, { name, namespace, urgent }: Key): Promise<void> {
  const headers = {
    'ce-specversion': '1.0',
    'ce-id': randomUUID(),
    'ce-type': RECONCILE_TYPE,
    'ce-source': 'csi-expander.dev/source',
    'ce-kind': kind,
    'ce-name': name,
    ...(namespace && { 'ce-namespace': namespace }),
    ...(urgent && { 'ce-urgent': 'true' }),
  };
  // `fetch` would load a second HTTP client, which costs memory in a process that never rests.
  const client = sink.protocol === 'https:' ? https : http;
  const sent = client.request(sink, { method: 'POST', headers, signal: AbortSignal.timeout(SEND_TIMEOUT) });
  const { statusCode = 0 } = await new Promise<http.IncomingMessage>((resolve, reject) =>
    sent
      .on('response', (response) => resolve(response.resume()))
      .on('error', reject)
      .end(),
  ).catch((error: unknown) => {
    throw new Error(`cannot send an event to ${sink.origin}: ${messageOf(error)}`);
  });
  if (statusCode >= 300) throw new Error(`${sink.origin} answered an event with ${statusCode}`);
}
