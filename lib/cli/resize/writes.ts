// Every change that `resize` makes to the cluster.
import { HOLD_AGAIN_ANNOTATION, WHEN_IN_USE_ANNOTATION, WHEN_IN_USE_BEFORE_ANNOTATION } from '../../claim/names.ts';
import { holdIsSpent, sizesOf } from '../../claim/progress.ts';
import { readRecord } from '../../claim/records.ts';
import type { Cluster, WriteOptions } from '../../kube/cluster.ts';
import { ApiError, isConflict, isNotFound } from '../../kube/errors.ts';
import { CLAIMS, PODS, type Claim, type Pod } from '../../kube/objects.ts';
import { formatBytes } from '../../units/quantity.ts';

/** Sets the request and arms holds again. With `defer`, it gets past the webhook though the volume is in use. */
export async function request(
  cluster: Cluster,
  claim: Claim,
  size: bigint,
  { defer, ...options }: WriteOptions & { defer: boolean },
): Promise<Claim> {
  const { uid, annotations: present = {} } = claim.metadata;
  const asked = sizesOf(claim).request;
  if (asked === size && !holdIsSpent(claim)) return claim;

  const policy = present[WHEN_IN_USE_ANNOTATION];
  const borrows = defer && size > asked && policy !== 'Defer';
  const annotations = {
    ...(readRecord(claim, 'HoldSpent') && { [HOLD_AGAIN_ANNOTATION]: new Date().toISOString() }),
    // If we are killed before the next patch, the next run finds here what to put back.
    ...(borrows && { [WHEN_IN_USE_ANNOTATION]: 'Defer', [WHEN_IN_USE_BEFORE_ANNOTATION]: policy ?? '' }),
  };
  const spec = asked === size ? undefined : { resources: { requests: { storage: formatBytes(size) } } };
  const raised = await cluster.patch(CLAIMS, claim.metadata, { metadata: { uid, annotations }, spec }, options);
  return options.dryRun ? claim : restorePolicy(cluster, raised);
}

/** Puts back the when-in-use annotation that `request` replaced, unless someone has changed it since. */
export async function restorePolicy(cluster: Cluster, claim: Claim): Promise<Claim> {
  const { [WHEN_IN_USE_BEFORE_ANNOTATION]: before, [WHEN_IN_USE_ANNOTATION]: policy } =
    claim.metadata.annotations ?? {};
  if (before === undefined) return claim;
  const annotations = {
    [WHEN_IN_USE_BEFORE_ANNOTATION]: null,
    ...(policy === 'Defer' && { [WHEN_IN_USE_ANNOTATION]: before || null }),
  };
  return cluster.patch(CLAIMS, claim.metadata, { metadata: { annotations } });
}

/** Resolves with the words of a budget that refuses, which name it; undefined once this very pod is on its way. */
export async function evict(cluster: Cluster, pod: Pod, { dryRun = false } = {}): Promise<string | undefined> {
  const { name, namespace, uid } = pod.metadata;
  const eviction = {
    apiVersion: 'policy/v1',
    kind: 'Eviction',
    metadata: { name, namespace },
    deleteOptions: { preconditions: { uid } },
  };
  try {
    await cluster.create(PODS, eviction, { subresource: 'eviction', dryRun });
    return undefined;
  } catch (error) {
    if (isNotFound(error) || isConflict(error)) return undefined;
    const causes = error instanceof ApiError ? error.status.details?.causes : undefined;
    const budget = causes?.find(({ reason }) => reason === 'DisruptionBudget')?.message;
    if (budget) return budget;
    throw error;
  }
}
