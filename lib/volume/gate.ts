import { GATE, HELD_LABEL } from '../api/names.ts';
import { collect } from '../util/shared.ts';
import { hasGate } from './use.ts';
import type { Client } from '../kube/cluster.ts';
import { isConflict, isForbidden, isNotFound } from '../kube/errors.ts';
import { PODS, type Pod } from '../kube/objects.ts';
import { messageOf } from '../util/text.ts';

/** A pod before it is stored, which may lack even a name. */
export interface NewPod {
  metadata?: Partial<Pod['metadata']>;
  spec?: Pod['spec'];
}

/** The JSON patch that gives a new pod our gate and label. The API server refuses the same gate twice. */
export function gatingPatch(pod: NewPod): object[] {
  const { labels } = pod.metadata ?? {};
  const gates = pod.spec?.schedulingGates ?? [];
  return [
    ...(hasGate(pod) ? [] : [{ op: 'add', path: '/spec/schedulingGates', value: [...gates, { name: GATE }] }]),
    ...(labels?.[HELD_LABEL]
      ? []
      : [{ op: 'add', path: '/metadata/labels', value: { ...labels, [HELD_LABEL]: 'true' } }]),
  ];
}

/** Removes our gate and label, and nothing else. It fails with a conflict if the pod has changed since it was read. */
export async function liftGate(cluster: Client, pod: Pod, options: { dryRun?: boolean } = {}): Promise<Pod> {
  const metadata = { resourceVersion: pod.metadata.resourceVersion, labels: { [HELD_LABEL]: null } };
  const spec = hasGate(pod)
    ? { schedulingGates: pod.spec?.schedulingGates?.filter(({ name }) => name !== GATE) }
    : undefined;
  return cluster.patch(PODS, pod.metadata, { metadata, spec }, options).catch((error: unknown) => {
    if (!isForbidden(error) || !messageOf(error).includes('only-lifts-holds')) throw error;
    // Our policy takes a webhook's stamp for our own doing if the key has an owner, as one from a pod template has.
    const managedFields = pod.metadata.managedFields?.map(withoutMetadata);
    return cluster.patch(PODS, pod.metadata, { metadata: { ...metadata, managedFields }, spec }, options);
  });
}

function withoutMetadata(entry: { fieldsV1?: object }): object {
  return { ...entry, fieldsV1: { ...entry.fieldsV1, 'f:metadata': undefined } };
}

/** Not by label, which a pod can lose while it keeps the gate. No gated pod has a node. */
export async function listHeldPods<T>(
  cluster: Client,
  namespace: string | undefined,
  keep: (pod: Pod) => T,
): Promise<T[]> {
  const unscheduled = cluster.each(PODS, { namespace, fieldSelector: 'spec.nodeName=' });
  return collect(unscheduled, (pod) => (isHeld(pod) ? keep(pod) : undefined));
}

export function isHeld(pod: Pod): boolean {
  return hasGate(pod) || pod.metadata.labels?.[HELD_LABEL] !== undefined;
}

/** Lifts the gate whatever the claims say, and through any conflict. Resolves with whether the pod was held. */
export async function releasePod(cluster: Client, pod: Pod, options: { dryRun?: boolean }): Promise<boolean> {
  if (!isHeld(pod)) return false;
  try {
    await liftGate(cluster, pod, options);
    return true;
  } catch (error) {
    if (!isConflict(error) && !isNotFound(error)) throw error;
    const current = await cluster.get(PODS, pod.metadata);
    return current?.metadata.uid === pod.metadata.uid && releasePod(cluster, current, options);
  }
}
