import type { V1ResourceAttributes } from '@kubernetes/client-node';
import type { Cluster } from './cluster.ts';
import { resource, type NamespacedRef } from './objects.ts';

const ACCESS_REVIEWS = resource<{ status: { allowed: boolean } }>('authorization.k8s.io/v1', 'SubjectAccessReview');

const SELF_REVIEWS = resource<{ status: { userInfo: { username: string } } }>(
  'authentication.k8s.io/v1',
  'SelfSubjectReview',
);

/** Whether a service account has a right across the cluster. Asking stores nothing. */
export async function accountMay(
  cluster: Pick<Cluster, 'create'>,
  { namespace, name }: NamespacedRef,
  resourceAttributes: V1ResourceAttributes,
): Promise<boolean> {
  const spec = { user: `system:serviceaccount:${namespace}:${name}`, resourceAttributes };
  return (await cluster.create(ACCESS_REVIEWS, { metadata: {}, spec })).status.allowed;
}

/** The name by which the API server knows the caller. */
export async function userNameOf(cluster: Pick<Cluster, 'create'>): Promise<string> {
  return (await cluster.create(SELF_REVIEWS, { metadata: {} })).status.userInfo.username;
}
