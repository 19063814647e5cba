import type { WatchClient } from '../kube/cluster.ts';
import { keyOf, type Metadata, type Ref, type Resource } from '../kube/objects.ts';
import { watch } from '../kube/watch.ts';
import type { Logger } from '../util/log.ts';

export interface Watched {
  resource: Resource<{ metadata: Metadata }>;
  ref: Ref;
}

interface Context {
  cluster: WatchClient;
  log: Logger;
  signal: AbortSignal;
}

/** One watch for each object, which a right to its name alone allows. The object need not exist. */
export class NamedWatches {
  readonly #context: Context;
  readonly #onChange: () => void;
  readonly #open = new Map<string, AbortController>();

  /** `onChange` also hears when a change may have been missed, as at the start of a watch. */
  constructor(context: Context, onChange: () => void) {
    this.#context = context;
    this.#onChange = onChange;
    context.signal.addEventListener('abort', () => this.follow([]));
  }

  /** Watches these from now on, and no others. */
  follow(objects: Watched[]): void {
    const { cluster, log, signal } = this.#context;
    const wanted = new Map(
      signal.aborted ? [] : objects.map((each) => [`${each.resource.kind} ${keyOf(each.ref)}`, each]),
    );
    for (const [id, stop] of this.#open) {
      if (wanted.has(id)) continue;
      stop.abort();
      this.#open.delete(id);
    }
    for (const [id, { resource, ref }] of wanted) {
      if (this.#open.has(id)) continue;
      const stop = new AbortController();
      this.#open.set(id, stop);
      const selection = { namespace: ref.namespace, fieldSelector: `metadata.name=${ref.name}`, metadataOnly: true };
      const watcher = { ...selection, onChange: this.#onChange, onGap: this.#onChange };
      void watch(cluster, resource, watcher, { signal: stop.signal, log: log.child({ object: id }) });
    }
  }
}
