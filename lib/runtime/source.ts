// A Knative event source: it runs the routing half of controllers, and has functions do the reconciling.
import { randomUUID } from 'node:crypto';
import http from 'node:http';
import https from 'node:https';
import type { Resource } from '../kube/objects.ts';
import { messageOf } from '../util/text.ts';
import { SECOND } from '../util/duration.ts';
import { RECONCILE_TYPE } from './cloud-events.ts';
import type { Controller, Key, Result, Router } from './controller.ts';

/** Whether to send a key now, and when to ask again. */
export interface Schedule {
  due: boolean;
  next: Result;
}

/** A router that can tell when a key needs its function, so that the function is not woken for nothing. */
export interface SourceRouter extends Router {
  /** The kind that its keys name. */
  resource: Resource<unknown>;
  schedule(key: Key): Schedule | Promise<Schedule>;
}

const SEND_TIMEOUT = 10 * SECOND;

/** A controller that reconciles a key by sending it to `sink`. The queue's backoff repeats a send that failed. */
export function forwardTo(sink: URL, router: SourceRouter): Controller {
  return {
    name: router.name,
    watches: router.watches,
    keysFor: (change) => router.keysFor(change),
    sweep: () => router.sweep(),
    async reconcile(key) {
      const { due, next } = await router.schedule(key);
      if (due) await send(sink, router.resource, key);
      return next;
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
