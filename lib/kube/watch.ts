import type { IncomingMessage } from 'node:http';
import type { V1Status } from '@kubernetes/client-node';
import { sleep } from '../async/sleep.ts';
import type { Logger } from '../output/log.ts';
import { messageOf } from '../output/text.ts';
import { MINUTE, SECOND } from '../units/duration.ts';
import { pathOf, withQuery, type Cluster, type Selection } from './cluster.ts';
import { ApiError, isForbidden } from './errors.ts';
import type { Metadata, Resource } from './objects.ts';

export type Change = 'ADDED' | 'MODIFIED' | 'DELETED';

export interface Watcher<T> extends Selection {
  /** Leaves out everything but `metadata`. */
  metadataOnly?: boolean;
  onChange(change: Change, object: T): void;
  /** Changes may have been missed, as at the start and after an outage: look at everything. If it fails, it is run again. */
  onGap(): Promise<void> | void;
}

type Line<T> = { type: Change | 'BOOKMARK'; object: T } | { type: 'ERROR'; object: V1Status };

const WATCH_DURATION = 5 * MINUTE;
/** The API server sends a bookmark every minute, so a longer silence is a dead connection. */
const SILENCE_LIMIT = 2.5 * MINUTE;
const FIRST_PAUSE = 100;
const LONGEST_PAUSE = 2 * SECOND;

/** Reports changes until `signal` aborts, through any failure. It keeps no objects, and lists none. */
export async function watch<T extends { metadata: Metadata }>(
  cluster: Cluster,
  resource: Resource<T>,
  watcher: Watcher<T>,
  { signal, log }: { signal: AbortSignal; log: Logger },
): Promise<void> {
  let version: string | undefined;
  let failures = 0;
  while (!signal.aborted) {
    const started = Date.now();
    try {
      if (!version) {
        version = await currentVersion(cluster, resource, watcher, signal);
        await watcher.onGap();
      }
      for await (const line of lines<T>(await open(cluster, resource, watcher, version, signal))) {
        if (line.type === 'ERROR') throw new ApiError(line.object.code ?? 500, line.object);
        version = line.object.metadata.resourceVersion;
        if (line.type !== 'BOOKMARK') watcher.onChange(line.type, line.object);
      }
      failures = 0;
      await sleep(started + FIRST_PAUSE - Date.now(), signal);
    } catch (error) {
      if (signal.aborted) return;
      if (Date.now() - started > MINUTE) failures = 0;
      if (failures === 0)
        log.warn({ resource: resource.plural, cause: messageOf(error) }, 'a watch failed; it will be tried again');
      version = undefined;
      // A right that was never granted is not worth asking for every two seconds.
      const longest = isForbidden(error) && failures > 10 ? MINUTE : LONGEST_PAUSE;
      await sleep(Math.min(FIRST_PAUSE * 2 ** failures++, longest), signal);
    }
  }
}

async function currentVersion(
  cluster: Cluster,
  resource: Resource<unknown>,
  { namespace }: Selection,
  signal: AbortSignal,
): Promise<string> {
  const path = withQuery(pathOf(resource, { namespace }), { limit: '1' });
  const accept = 'application/json;as=PartialObjectMetadataList;v=v1;g=meta.k8s.io';
  const list = await cluster.transport.json<{ metadata: { resourceVersion: string } }>({
    method: 'GET',
    path,
    accept,
    signal,
  });
  return list.metadata.resourceVersion;
}

function open<T>(
  cluster: Cluster,
  resource: Resource<T>,
  watcher: Watcher<T>,
  resourceVersion: string,
  signal: AbortSignal,
): Promise<IncomingMessage> {
  const { namespace, labelSelector, fieldSelector, metadataOnly } = watcher;
  const path = withQuery(pathOf(resource, { namespace }), {
    watch: 'true',
    allowWatchBookmarks: 'true',
    timeoutSeconds: `${WATCH_DURATION / SECOND}`,
    resourceVersion,
    labelSelector,
    fieldSelector,
  });
  const accept = metadataOnly ? 'application/json;as=PartialObjectMetadata;v=v1;g=meta.k8s.io' : undefined;
  return cluster.transport.open({ method: 'GET', path, accept, signal, timeout: SILENCE_LIMIT });
}

async function* lines<T>(response: IncomingMessage): AsyncGenerator<Line<T>> {
  let unfinished = '';
  for await (const chunk of response.setEncoding('utf8')) {
    const complete = `${unfinished}${chunk}`.split('\n');
    unfinished = complete.pop() ?? '';
    for (const line of complete) yield JSON.parse(line);
  }
}
