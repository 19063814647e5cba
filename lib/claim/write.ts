import type { Cluster } from '../kube/cluster.ts';
import { mergePatch } from '../kube/merge-patch.ts';
import { CLAIMS, type Claim } from '../kube/objects.ts';

/**
 * Stores the status and annotations of `next`, if they differ. It fails with a conflict unless the claim is still
 * exactly `seen`, which makes every decision as fresh as its write. The spec cannot be reached from here.
 */
export async function writeStatus(cluster: Cluster, seen: Claim, next: Claim): Promise<Claim> {
  const patch = mergePatch({ status: seen.status }, { status: next.status });
  const annotations = mergePatch(seen.metadata.annotations ?? {}, next.metadata.annotations ?? {});
  if (!patch && !annotations) return seen;
  const metadata = { resourceVersion: seen.metadata.resourceVersion, annotations };
  return cluster.patch(CLAIMS, seen.metadata, { metadata, ...patch }, { subresource: 'status' });
}
