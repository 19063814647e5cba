import type { V1ResourceAttributes } from '@kubernetes/client-node';
import type { Cluster } from './cluster.ts';
import { resource, type NamespacedRef } from './objects.ts';

const ACCESS_REVIEWS = resource<{ status: { allowed: boolean } }>('authorization.k8s.io/v1', 'SubjectAccessReview');

/** Whether a service account has a right across the cluster. Asking stores nothing. */
export async function accountMay(
  cluster: Pick<Cluster, 'create'>,
  { namespace, name }: NamespacedRef,
  resourceAttributes: V1ResourceAttributes,
): Promise<boolean> {
  const spec = { user: `system:serviceaccount:${namespace}:${name}`, resourceAttributes };
  return (await cluster.create(ACCESS_REVIEWS, { metadata: {}, spec })).status.allowed;
}
