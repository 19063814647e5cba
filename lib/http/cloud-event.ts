import type { IncomingMessage } from 'node:http';
import type { Ref } from '../kube/objects.ts';
import { HttpError, readBody, readJson } from './body.ts';
import { checker, NAME, object, STRING } from './schema.ts';

/** What an event suggests that we look at. Anyone can send one, so it is never more than that. */
export type Hint =
  | { about: 'Everything' }
  | { about: 'Nothing' }
  | {
      about: 'Object';
      kind: string;
      ref: Ref;
      deleted: boolean;
      /** The object as the sender tells it, in Resource mode. */
      body?: unknown;
    };

export const PING_TYPE = 'dev.knative.sources.ping';
export const OBJECT_TYPE = /^dev\.knative\.apiserver\.(resource|ref)\.(add|update|delete)$/;

interface Identity {
  kind?: string;
  name?: string;
  namespace?: string;
}
interface CloudEvent extends Identity {
  type: string;
  data?: unknown;
}

const FILLED = { type: 'string', minLength: 1 };
const IDENTITY = { kind: STRING, name: STRING, namespace: STRING };

const checkEvent = checker<CloudEvent>(
  'event',
  object({ specversion: { const: '1.0' }, id: FILLED, source: FILLED, type: FILLED, ...IDENTITY }, [
    'specversion',
    'id',
    'source',
    'type',
  ]),
);
const checkData = checker<Identity & { metadata?: Identity }>(
  'event data',
  object({ ...IDENTITY, metadata: object(IDENTITY) }),
);
const checkIdentity = checker<Ref & { kind: string }>(
  'event',
  object({ kind: FILLED, name: NAME, namespace: NAME }, ['kind', 'name']),
);

/** Reads a CloudEvent 1.0 in binary or structured encoding, as Knative's ApiServerSource and PingSource send them. */
export async function readHint(request: IncomingMessage): Promise<Hint> {
  const contentType = request.headers['content-type']?.toLowerCase() ?? '';
  if (contentType.startsWith('application/cloudevents-batch'))
    throw new HttpError(400, 'batches are not supported: send one event a request');
  if (contentType.startsWith('application/cloudevents')) return hintOf(await readJson(request));

  const attributes = Object.entries(request.headers).flatMap(([name, value]) =>
    name.startsWith('ce-') ? [[name.slice(3), value]] : [],
  );
  if (attributes.length === 0)
    throw new HttpError(400, 'not a CloudEvent: send ce-* headers, or application/cloudevents+json');
  // A ping's data is whatever its author chose, and need not be JSON.
  const aboutObject = OBJECT_TYPE.test(String(request.headers['ce-type']));
  const data = aboutObject ? await readJson(request) : await readBody(request).then(() => undefined);
  return hintOf({ ...Object.fromEntries(attributes), data });
}

/** Throws only a 400. */
export function hintOf(input: unknown): Hint {
  const event = checkEvent(input);
  if (event.type === PING_TYPE) return { about: 'Everything' };
  const [, mode, action] = OBJECT_TYPE.exec(event.type) ?? [];
  if (!mode) return { about: 'Nothing' };

  const data = checkData(event.data ?? {});
  const inData = data.metadata ?? data;
  const { kind, ...ref } = checkIdentity({
    kind: event.kind ?? data.kind,
    name: event.name ?? inData.name,
    // The adapter sends an empty namespace for a cluster-scoped object.
    namespace: (event.namespace ?? inData.namespace) || undefined,
  });
  return {
    about: 'Object',
    kind,
    ref,
    deleted: action === 'delete',
    body: mode === 'resource' ? event.data : undefined,
  };
}
