// Which workloads of a namespace run our functions. They are known by their arguments, since kustomize may rename them.
import type { V1EndpointSlice } from '@kubernetes/client-node';
import { listIfServed, type Reader } from '../../kube/cluster.ts';
import { findCondition } from '../../kube/conditions.ts';
import { CONTAINER_SOURCES, KNATIVE_SERVICES } from '../../kube/knative.ts';
import type { Destination, KnativeObject, WithTemplate } from '../../kube/knative.ts';
import { DEPLOYMENTS, resource, type NamespacedRef } from '../../kube/objects.ts';

const FUNCTIONS = ['admit', 'expand', 'health', 'rollout', 'usage', 'source'] as const;
export type FunctionName = (typeof FUNCTIONS)[number];

export interface FunctionWorkload extends NamespacedRef {
  /** As kubectl takes it. */
  kind: 'deployment' | 'ksvc' | 'containersource';
  functions: FunctionName[];
  image?: string;
  account?: string;
  /** Where a source sends its events. */
  sink?: Destination;
  /** Absent if it is ready. */
  notReady?: string;
}

export async function findWorkloads(cluster: Reader, namespace: string): Promise<FunctionWorkload[]> {
  const [deployments, services, sources] = await Promise.all([
    cluster.list(DEPLOYMENTS, { namespace }),
    listIfServed(cluster, KNATIVE_SERVICES, namespace),
    listIfServed(cluster, CONTAINER_SOURCES, namespace),
  ]);
  return [
    ...deployments
      .filter(({ metadata }) => !metadata.ownerReferences?.some(({ apiVersion }) => apiVersion.includes('knative.dev')))
      .flatMap((each) =>
        workloadOf('deployment', each, each.status?.readyReplicas ? undefined : 'It has no ready pod.'),
      ),
    ...services.flatMap((each) => workloadOf('ksvc', each, whyNotReady(each))),
    ...sources.flatMap((each) => workloadOf('containersource', each, whyNotReady(each))),
  ];
}

function workloadOf(
  kind: FunctionWorkload['kind'],
  { metadata: { namespace, name }, spec }: Omit<KnativeObject<WithTemplate>, 'status'>,
  notReady: string | undefined,
): FunctionWorkload[] {
  const { containers = [], serviceAccountName: account } = spec?.template?.spec ?? {};
  // In a namespace that we share, a stranger's program may have a command named `run` too.
  const isOurs = (image = ''): boolean => `${name} ${account} ${image}`.includes('csi-expander');
  return containers.flatMap(({ image, args: [first, second] = [] }) => {
    const functions = FUNCTIONS.filter((each) =>
      first === 'run' ? each !== 'source' : first === 'serve' && each === second,
    );
    return functions.length > 0 && isOurs(image)
      ? { kind, namespace, name, functions, image, account, sink: spec?.sink, notReady }
      : [];
  });
}

/** In Knative's own words, with the part that failed; undefined if the object is Ready. */
export function whyNotReady({ metadata, status }: KnativeObject<unknown>): string | undefined {
  const ready = findCondition(status?.conditions, 'Ready');
  if (!ready || (status?.observedGeneration ?? Infinity) < (metadata.generation ?? 0))
    return "Knative has not reconciled its current spec yet, or Knative's controller is not running.";
  if (ready.status === 'True') return undefined;
  const part = status?.conditions?.find((each) => each !== ready && each.status === 'False') ?? ready;
  const cause = [part.type, part.reason, part.message?.replace(/\.$/, '')].filter(Boolean).join(': ');
  return `It is not Ready (${cause}).`;
}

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
