import type { Cluster } from '../kube/cluster.ts';
import { isConflict } from '../kube/errors.ts';
import { mergePatch } from '../kube/merge-patch.ts';
import { VOLUMES, type PersistentVolume } from '../kube/objects.ts';

/** Stores `next` if it differs. It fails with a conflict unless the volume is still exactly `seen`. */
export async function writeVolume(
  cluster: Cluster,
  seen: PersistentVolume,
  next: PersistentVolume,
): Promise<PersistentVolume> {
  const spec = mergePatch(seen.spec ?? {}, next.spec ?? {});
  const annotations = mergePatch(seen.metadata.annotations ?? {}, next.metadata.annotations ?? {});
  if (!spec && !annotations) return seen;
  return cluster.patch(VOLUMES, seen.metadata, {
    metadata: { resourceVersion: seen.metadata.resourceVersion, annotations },
    spec,
  });
}

/** Applies `change` to the volume as it is now. Undefined if it is gone, or another of the same name has taken its place. */
export async function updateVolume(
  cluster: Cluster,
  seen: PersistentVolume,
  change: (volume: PersistentVolume) => PersistentVolume,
): Promise<PersistentVolume | undefined> {
  try {
    return await writeVolume(cluster, seen, change(seen));
  } catch (error) {
    if (!isConflict(error)) throw error;
    const current = await cluster.get(VOLUMES, seen.metadata);
    return current?.metadata.uid === seen.metadata.uid ? updateVolume(cluster, current, change) : undefined;
  }
}
