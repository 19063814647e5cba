import type { Cluster } from '../../lib/kube/cluster.ts';
import { keyOf, type Metadata, type Ref, type Resource } from '../../lib/kube/objects.ts';
import { watch } from '../../lib/kube/watch.ts';
import { createLogger } from '../../lib/util/log.ts';

export type Listener<T> = (object: T, deleted: boolean) => void;

const log = createLogger('lab', 'silent');

/** Every object of a kind, kept current by a watch. */
export class Informer<T extends { metadata: Metadata }> {
  /** They are told of changes in the order in which the API server stored them. */
  readonly listeners = new Set<Listener<T>>();
  readonly #objects = new Map<string, T>();

  constructor(cluster: Cluster, resource: Resource<T>, signal: AbortSignal) {
    const onGap = async (): Promise<void> => {
      const listed = await cluster.list(resource);
      const uids = new Set(listed.map(({ metadata }) => metadata.uid));
      for (const object of this.all()) if (!uids.has(object.metadata.uid)) this.#onChange(object, true);
      for (const object of listed) this.#onChange(object, false);
    };
    const onChange = (change: string, object: T): void => this.#onChange(object, change === 'DELETED');
    void watch(cluster, resource, { onGap, onChange }, { signal, log });
  }

  get(ref: Ref): T | undefined {
    return this.#objects.get(keyOf(ref));
  }

  all(): T[] {
    return [...this.#objects.values()];
  }

  /** Takes the answer to a write, so that the write is not made again before the watch has caught up. */
  update(object: T): void {
    if (this.get(object.metadata)) this.#store(object);
  }

  #onChange(object: T, deleted: boolean): void {
    if (!deleted) this.#store(object);
    else if (this.get(object.metadata)?.metadata.uid === object.metadata.uid)
      this.#objects.delete(keyOf(object.metadata));
    for (const listener of this.listeners) listener(object, deleted);
  }

  #store(object: T): void {
    const known = Number(this.get(object.metadata)?.metadata.resourceVersion ?? 0);
    if (Number(object.metadata.resourceVersion) > known) this.#objects.set(keyOf(object.metadata), object);
  }
}
