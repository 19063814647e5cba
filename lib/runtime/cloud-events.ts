import type { IncomingMessage } from 'node:http';
import type { Clock } from '../util/clock.ts';
import { HttpError, readRequestBody, readJson } from '../http/body.ts';
import { checker, NAME, object, required, STRING } from '../http/schema.ts';
import type { Handler } from '../http/server.ts';
import { CLAIMS, PODS, type Ref } from '../kube/objects.ts';
import type { Change, Key } from './controller.ts';
import { allSettled, type Queue } from './queue.ts';
import type { Recorder } from './recorder.ts';

/** What a CloudEvent says. A ping asks for a sweep, and an event of an unknown type for nothing. */
export type Delivery = Change | 'Ping' | undefined;

const PING_TYPE = 'dev.knative.sources.ping';
const OBJECT_TYPE = /^dev\.knative\.apiserver\.(resource|ref)\.(add|update|delete)$/;
/** Our own source's type: it names the very key to reconcile. */
export const RECONCILE_TYPE = 'dev.csi-expander.reconcile';

interface Identity {
  kind?: string;
  name?: string;
  namespace?: string;
}
interface CloudEvent extends Identity {
  type: string;
  urgent?: unknown;
  data?: unknown;
}

const FILLED = required({ ...STRING, minLength: 1 });
const IDENTITY = { kind: STRING, name: STRING, namespace: STRING };

const checkEvent = checker<CloudEvent>(
  'event',
  object({ specversion: required({ const: '1.0' }), id: FILLED, source: FILLED, type: FILLED, ...IDENTITY }),
);
const checkData = checker<Identity & { metadata?: Identity }>(
  'event data',
  object({ ...IDENTITY, metadata: object(IDENTITY) }),
);
const checkIdentity = checker<Ref & { kind: string }>(
  'event',
  object({ kind: FILLED, name: required(NAME), namespace: NAME }),
);

/** The route of a function: it answers once the work that the event calls for is done, or `timeout` is near. */
export function cloudEventHandler(
  queues: Queue[],
  { clock, recorder, timeout }: { clock: Clock; recorder: Recorder; timeout: number },
): Handler {
  return async (request) => {
    const deadline = clock.now() + timeout;
    // The event is in no variable here, so that its body is not kept while the work waits.
    const found = await readCloudEvent(request).then((delivery) => queues.map((queue) => keysOf(queue, delivery)));
    const work = queues.map(async (queue, at) => queue.process((await found[at]) ?? [], deadline));
    await allSettled(work).finally(() => recorder.flush());
  };
}

async function keysOf({ controller }: Queue, delivery: Delivery): Promise<Key[]> {
  if (delivery === 'Ping') return controller.sweep();
  if (!delivery || !controller.watches.some(({ kind }) => kind === delivery.kind)) return [];
  const keys = await controller.keysFor(delivery);
  return delivery.urgent ? keys.map((key) => ({ ...key, urgent: true })) : keys;
}

/** Reads a CloudEvent 1.0 in binary or structured encoding, as Knative's ApiServerSource and PingSource send them. */
async function readCloudEvent(request: IncomingMessage): Promise<Delivery> {
  const contentType = request.headers['content-type']?.toLowerCase() ?? '';
  if (contentType.startsWith('application/cloudevents-batch'))
    throw new HttpError(400, 'batches are not supported: send one event a request');
  if (contentType.startsWith('application/cloudevents')) return deliveryOf(await readJson(request));

  const attributes = Object.entries(request.headers).flatMap(([name, value]) =>
    name.startsWith('ce-') ? [[name.slice(3), value]] : [],
  );
  if (attributes.length === 0)
    throw new HttpError(400, 'not a CloudEvent: send ce-* headers, or application/cloudevents+json');
  // A ping's data is whatever its author chose, and need not be JSON.
  const aboutObject = OBJECT_TYPE.test(String(request.headers['ce-type']));
  const data = aboutObject ? await readJson(request) : await readRequestBody(request).then(() => undefined);
  return deliveryOf({ ...Object.fromEntries(attributes), data });
}

/** Throws only a 400. */
export function deliveryOf(input: unknown): Delivery {
  const event = checkEvent(input);
  if (event.type === PING_TYPE) return 'Ping';
  const [, mode, action] = OBJECT_TYPE.exec(event.type) ?? [];
  if (!mode && event.type !== RECONCILE_TYPE) return undefined;

  const data = checkData(event.data ?? {});
  const inData = data.metadata ?? data;
  const { kind, ...ref } = checkIdentity({
    kind: event.kind ?? data.kind,
    name: event.name ?? inData.name,
    // The adapter sends an empty namespace for a cluster-scoped object.
    namespace: (event.namespace ?? inData.namespace) || undefined,
  });
  if (!ref.namespace && (kind === CLAIMS.kind || kind === PODS.kind))
    throw new HttpError(400, `an event about a ${kind} needs the namespace attribute`);
  return {
    kind,
    ref,
    deleted: action === 'delete',
    object: mode === 'resource' ? event.data : undefined,
    urgent: event.urgent === 'true' || event.urgent === true,
  };
}
