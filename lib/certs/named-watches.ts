import { keyOf, type Metadata, type Ref, type Resource } from '../kube/objects.ts';
import { watch } from '../kube/watch.ts';
import type { Host } from '../runtime/host.ts';

export interface Watched {
  resource: Resource<{ metadata: Metadata }>;
  ref: Ref;
}

/**
 * A function that watches the given objects from then on, and no others. Each has a watch of its own, which a right to
 * its name alone allows, and need not exist. `onChange` also hears when a change may have been missed.
 */
export function namedWatches({ cluster, log, signal }: Host, onChange: () => void): (objects: Watched[]) => void {
  const open = new Map<string, AbortController>();
  signal.addEventListener('abort', () => open.forEach((stop) => stop.abort()));
  return (objects) => {
    if (signal.aborted) return;
    const wanted = new Map(objects.map((each) => [`${each.resource.kind} ${keyOf(each.ref)}`, each]));
    for (const [id, stop] of open) {
      if (wanted.has(id)) continue;
      stop.abort();
      open.delete(id);
    }
    for (const [id, { resource, ref }] of wanted) {
      if (open.has(id)) continue;
      const stop = new AbortController();
      open.set(id, stop);
      const selection = { namespace: ref.namespace, fieldSelector: `metadata.name=${ref.name}`, metadataOnly: true };
      const watcher = { ...selection, onChange, onGap: onChange };
      void watch(cluster, resource, watcher, { signal: stop.signal, log: log.child({ object: id }) });
    }
  };
}
