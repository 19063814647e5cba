import type { V1EndpointSlice } from '@kubernetes/client-node';
import type { Reader } from '../../kube/cluster.ts';
import { resource, type NamespacedRef } from '../../kube/objects.ts';

const SLICES = resource<V1EndpointSlice>('discovery.k8s.io/v1', 'EndpointSlice');

/** Undefined if there is no such Service. One without pods still has an empty slice. */
export async function hasReadyEndpoint(
  cluster: Reader,
  { namespace, name }: NamespacedRef,
): Promise<boolean | undefined> {
  const slices = await cluster.list(SLICES, { namespace, labelSelector: `kubernetes.io/service-name=${name}` });
  if (slices.length === 0) return undefined;
  return slices.some(({ endpoints }) => endpoints?.some(({ conditions }) => conditions?.ready !== false));
}
