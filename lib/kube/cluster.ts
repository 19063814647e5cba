import type { V1DeleteOptions, V1Status } from '@kubernetes/client-node';
import type { Clock } from '../util/clock.ts';
import { printable } from '../util/text.ts';
import { MINUTE, SECOND } from '../util/duration.ts';
import { collect } from '../util/shared.ts';
import type { ClusterConfig } from './config.ts';
import { ApiError, ignoring, isNotFound } from './errors.ts';
import type { Metadata, Ref, Resource, Wire } from './objects.ts';
import { MAX_PAGE_BYTES, PageSizes } from './page-sizes.ts';
import { jsonLines } from './response.ts';
import { ServerClock } from './server-clock.ts';
import { Transport, type ApiRequest } from './transport.ts';

export interface Selection {
  namespace?: string;
  labelSelector?: string;
  fieldSelector?: string;
  signal?: AbortSignal;
  /** Hears the version of a list, from which `changes` can go on. */
  onVersion?: (resourceVersion: string) => void;
}

export interface WatchSelection extends Omit<Selection, 'onVersion'> {
  /** Leaves out everything but `metadata`. */
  metadataOnly?: boolean;
}

export type ChangeType = 'ADDED' | 'MODIFIED' | 'DELETED';
export interface WatchEvent<T> {
  type: ChangeType | 'BOOKMARK';
  object: T;
}

/** The parts of the API that controllers use, and that a model of it must offer. */
export type Reader = Pick<Cluster, 'get' | 'each' | 'list' | 'rows'>;
export type Client = Reader & Pick<Cluster, 'create' | 'patch' | 'delete'>;
export type WatchClient = Pick<Cluster, 'clock' | 'currentVersion' | 'changes'>;

export interface WriteOptions extends Pick<ApiRequest, 'timeout' | 'signal' | 'once' | 'as' | 'onWarning'> {
  subresource?: string;
  dryRun?: boolean;
}

type Query = Record<string, string | undefined>;
interface Page {
  metadata: { continue?: string; resourceVersion: string };
  items?: unknown[];
  rows?: unknown[] | null;
}
interface Table extends Page {
  columnDefinitions: { name: string }[];
  rows: { cells: unknown[] }[] | null;
}

const PAGE_SIZE = 500;
/** A table row is a sixth of its object. */
const TABLE_PAGE_SIZE = 5000;
/** A quiet resource gets no bookmarks. So we have the API server end each watch, and only a longer silence is an outage. */
const LONGEST_WATCH = 2 * MINUTE;
const WATCH_GRACE = 15 * SECOND;

/** The Kubernetes API. Every read is consistent, every list is paged, and nothing is cached. */
export class Cluster {
  readonly transport: Transport;
  /** The namespace of the kubeconfig's context, or of the pod. */
  readonly namespace: string;
  /** The API server's time. */
  readonly clock: Clock;
  readonly #listPages = new PageSizes(PAGE_SIZE);
  readonly #tablePages = new PageSizes(TABLE_PAGE_SIZE);

  constructor(config: ClusterConfig, userAgent: string, clock = new ServerClock()) {
    this.clock = clock;
    this.transport = new Transport(config, userAgent, clock);
    this.namespace = config.namespace;
  }

  /** Undefined if there is no such object. */
  async get<T>(
    resource: Resource<T>,
    ref: Ref,
    options: Pick<ApiRequest, 'timeout' | 'signal'> = {},
  ): Promise<T | undefined> {
    return this.transport
      .json<T>({ method: 'GET', path: pathOf(resource, ref), ...options })
      .catch(ignoring(isNotFound));
  }

  /** Holds one page at a time, of a few megabytes at most. */
  async *each<T>(resource: Resource<T>, selection: Selection = {}): AsyncGenerator<T> {
    const { namespace, signal, onVersion, ...selectors } = selection;
    const path = pathOf(resource, { namespace });
    for await (const page of this.#pages<Page & { items: T[] }>(this.#listPages, path, selectors, { signal })) {
      onVersion?.(page.metadata.resourceVersion);
      for (const item of page.items) {
        signal?.throwIfAborted();
        yield item;
      }
    }
  }

  /** For selections that are known to be small. */
  async list<T>(resource: Resource<T>, selection: Selection = {}): Promise<T[]> {
    return collect(this.each(resource, selection), (item) => item);
  }

  /** The named columns of what `kubectl get` prints, which costs far less than the objects. */
  async *rows(
    resource: Resource<unknown>,
    columns: string[],
    signal?: AbortSignal,
    onVersion?: Selection['onVersion'],
  ): AsyncGenerator<string[]> {
    const query = { includeObject: 'None' };
    const accept = 'application/json;as=Table;v=v1;g=meta.k8s.io';
    for await (const table of this.#pages<Table>(this.#tablePages, pathOf(resource, {}), query, { accept, signal })) {
      onVersion?.(table.metadata.resourceVersion);
      const indexes = columns.map((column) => table.columnDefinitions.findIndex(({ name }) => name === column));
      if (indexes.includes(-1))
        throw new Error(`the API server's table of ${resource.plural} lacks one of: ${columns.join(', ')}`);
      for (const { cells } of table.rows ?? []) {
        signal?.throwIfAborted();
        yield indexes.map((index) => String(cells[index]));
      }
    }
  }

  /** The version from which `changes` reports all that happens after this call. */
  async currentVersion(resource: Resource<unknown>, { namespace, fieldSelector, signal }: Selection): Promise<string> {
    // A right to one name covers only a list of that name. Any other selector would just make the list slower.
    const named = fieldSelector?.startsWith('metadata.name=') ? fieldSelector : undefined;
    const path = withQuery(pathOf(resource, { namespace }), { limit: '1', fieldSelector: named });
    const accept = 'application/json;as=PartialObjectMetadataList;v=v1;g=meta.k8s.io';
    const list = await this.transport.json<{ metadata: Metadata }>({ method: 'GET', path, accept, signal });
    return list.metadata.resourceVersion;
  }

  /** One watch request, which ends within two minutes. It resolves once that is open. `watch` goes on for good. */
  async changes<T>(
    resource: Resource<T>,
    resourceVersion: string,
    { namespace, metadataOnly, signal, ...selectors }: WatchSelection,
  ): Promise<AsyncIterator<WatchEvent<T>>> {
    const seconds = Math.round((LONGEST_WATCH / SECOND) * (1 - Math.random() / 2));
    const query = { watch: 'true', allowWatchBookmarks: 'true', timeoutSeconds: `${seconds}`, resourceVersion };
    const response = await this.transport.open({
      method: 'GET',
      path: withQuery(pathOf(resource, { namespace }), { ...query, ...selectors }),
      accept: metadataOnly ? 'application/json;as=PartialObjectMetadata;v=v1;g=meta.k8s.io' : undefined,
      signal,
    });
    response.setTimeout(seconds * SECOND + WATCH_GRACE);
    return watchEvents(response);
  }

  /** With a subresource, such as "eviction", it posts to the object that `body` names. An eviction is always `once`. */
  async create<T>(
    resource: Resource<T>,
    body: { metadata: Partial<Metadata>; [field: string]: unknown },
    options: WriteOptions = {},
  ): Promise<T> {
    const { name, namespace } = body.metadata;
    const { apiVersion, kind } = resource;
    const path = pathOf(resource, options.subresource ? { name, namespace } : { namespace }, options.subresource);
    const once = options.once || options.subresource === 'eviction';
    return this.#write({ method: 'POST', path, body: { apiVersion, kind, ...body }, once }, options);
  }

  /** A merge patch, or a JSON patch when given an array. Put `metadata.resourceVersion` in it to guard the write. */
  async patch<T>(resource: Resource<T>, ref: Ref, body: object, options: WriteOptions = {}): Promise<T> {
    const contentType = Array.isArray(body) ? 'application/json-patch+json' : 'application/merge-patch+json';
    const path = pathOf(resource, ref, options.subresource);
    return this.#write({ method: 'PATCH', path, body, contentType }, options);
  }

  async replace<T extends { metadata: Metadata }>(
    resource: Resource<T>,
    body: T,
    options: WriteOptions = {},
  ): Promise<T> {
    return this.#write({ method: 'PUT', path: pathOf(resource, body.metadata, options.subresource), body }, options);
  }

  /** With a `uid`, a newer object of the same name is left alone, and the call fails with a conflict. */
  async delete(
    resource: Resource<unknown>,
    ref: Ref & { uid?: string },
    options: Wire<V1DeleteOptions> = {},
    { dryRun, ...rest }: WriteOptions = {},
  ): Promise<void> {
    // The API server ignores the query of a deletion that has a body.
    const body = { preconditions: { uid: ref.uid }, ...options, ...(dryRun && { dryRun: ['All'] }) };
    await this.#write({ method: 'DELETE', path: pathOf(resource, ref), body }, rest);
  }

  close(): void {
    this.transport.close();
  }

  #write<T>(request: ApiRequest, { dryRun, ...options }: WriteOptions = {}): Promise<T> {
    return this.transport.json({ ...options, ...request, path: dryRun ? `${request.path}?dryRun=All` : request.path });
  }

  async *#pages<P extends Page>(
    sizes: PageSizes,
    path: string,
    query: Query,
    options: Pick<ApiRequest, 'accept' | 'signal'>,
  ): AsyncGenerator<P> {
    const list = withQuery(path, query);
    let size = sizes.of(list);
    for (let next: string | undefined; ;) {
      // One object is read however big it is, which the API server bounds.
      const page = await this.transport.jsonWithin<P>(size > 1 ? MAX_PAGE_BYTES : Infinity, {
        method: 'GET',
        path: withQuery(path, { ...query, limit: `${size}`, continue: next }),
        ...options,
      });
      if (!page) {
        size = sizes.shrink(list, size);
        continue;
      }
      const { metadata, items, rows }: Page = page.value;
      size = sizes.adjust(list, size, (items ?? rows ?? []).length, page.bytes);
      next = metadata.continue;
      yield page.value;
      if (!next) return;
    }
  }
}

/** Empty where the CRD is not installed. */
export async function listIfServed<T>(cluster: Reader, kind: Resource<T>, namespace?: string): Promise<T[]> {
  return (await cluster.list(kind, { namespace }).catch(ignoring(isNotFound))) ?? [];
}

async function* watchEvents<T>(response: AsyncIterable<Buffer>): AsyncGenerator<WatchEvent<T>> {
  for await (const event of jsonLines<WatchEvent<T> | { type: 'ERROR'; object: V1Status }>(response)) {
    if (event.type === 'ERROR') throw new ApiError(event.object.code ?? 500, event.object);
    yield event;
  }
}

export function pathOf(resource: Resource<unknown>, { namespace, name }: Partial<Ref>, subresource?: string): string {
  const parts = [resource.apiVersion.includes('/') ? '/apis' : '/api', resource.apiVersion];
  if (namespace !== undefined) parts.push('namespaces', pathSegment(namespace));
  parts.push(resource.plural);
  if (name !== undefined) parts.push(pathSegment(name));
  if (subresource) parts.push(subresource);
  return parts.join('/');
}

function withQuery(path: string, query: Query): string {
  const given = Object.entries(query).filter((entry): entry is [string, string] => Boolean(entry[1]));
  return `${path}?${new URLSearchParams(given).toString()}`;
}

/** A name from an event or a command line must not be able to reach another path. */
function pathSegment(name: string): string {
  if (/^\.{0,2}$|[/%]/.test(name)) throw new Error(`"${printable(name, 80)}" is not the name of a Kubernetes object`);
  return encodeURIComponent(name);
}
