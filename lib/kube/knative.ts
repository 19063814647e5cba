import type { V1PodTemplateSpec } from '@kubernetes/client-node';
import type { Condition } from './conditions.ts';
import { resource, type Metadata, type NamespacedRef, type Wire } from './objects.ts';

export interface KnativeObject<Spec> {
  metadata: Pick<Metadata, 'generation' | 'ownerReferences'> & NamespacedRef;
  spec?: Spec;
  status?: { observedGeneration?: number; conditions?: Condition[]; address?: { url?: string } };
}

export interface Destination {
  ref?: { kind: string; name: string };
}

export interface WithTemplate {
  sink?: Destination;
  template?: Wire<V1PodTemplateSpec>;
}

export const KNATIVE_SERVICES = resource<KnativeObject<WithTemplate>>('serving.knative.dev/v1', 'Service');
export const CONTAINER_SOURCES = resource<KnativeObject<WithTemplate>>('sources.knative.dev/v1', 'ContainerSource');
