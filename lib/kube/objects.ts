import type * as k8s from '@kubernetes/client-node';

/** A client-node model as it is on the wire, where times are strings. */
export type Wire<T> = T extends Date ? string : T extends object ? { [K in keyof T]: Wire<T[K]> } : T;

/** Where an object is. Cluster-scoped ones have no namespace. */
export interface Ref {
  name: string;
  namespace?: string;
}
export interface NamespacedRef extends Ref {
  namespace: string;
}

export type Metadata = Wire<k8s.V1ObjectMeta> & {
  name: string;
  uid: string;
  resourceVersion: string;
  creationTimestamp: string;
};

/** An object that came from the API server, which always fills in these parts. */
export type Stored<T> = Omit<Wire<T>, 'metadata'> & { metadata: Metadata };
export type Namespaced<T> = Omit<Wire<T>, 'metadata'> & { metadata: Metadata & NamespacedRef };

export type Claim = Namespaced<k8s.V1PersistentVolumeClaim>;
export type ClaimStatus = Wire<k8s.V1PersistentVolumeClaimStatus>;
export type ClaimCondition = Wire<k8s.V1PersistentVolumeClaimCondition>;
export type PersistentVolume = Stored<k8s.V1PersistentVolume>;
export type Pod = Namespaced<k8s.V1Pod>;
export type Secret = Namespaced<k8s.V1Secret>;
export type KubeEvent = Namespaced<k8s.CoreV1Event>;
export type Lease = Namespaced<k8s.V1Lease>;
export type StatefulSet = Namespaced<k8s.V1StatefulSet>;
export type Deployment = Namespaced<k8s.V1Deployment>;
export type ResourceQuota = Namespaced<k8s.V1ResourceQuota>;
export type StorageClass = Stored<k8s.V1StorageClass>;
export type VolumeAttachment = Stored<k8s.V1VolumeAttachment>;
export type AttributesClass = Stored<k8s.V1VolumeAttributesClass>;
export type ValidatingWebhookConfiguration = Stored<k8s.V1ValidatingWebhookConfiguration>;
export type MutatingWebhookConfiguration = Stored<k8s.V1MutatingWebhookConfiguration>;

/** A kind of object, and so the type of what the client returns for it. */
export interface Resource<T> {
  apiVersion: string;
  kind: string;
  plural: string;
  /** Never set: it only carries the type. */
  readonly type?: T;
}

export function resource<T>(apiVersion: string, kind: string, plural: string): Resource<T> {
  return { apiVersion, kind, plural };
}

export const CLAIMS = resource<Claim>('v1', 'PersistentVolumeClaim', 'persistentvolumeclaims');
export const VOLUMES = resource<PersistentVolume>('v1', 'PersistentVolume', 'persistentvolumes');
export const PODS = resource<Pod>('v1', 'Pod', 'pods');
export const SECRETS = resource<Secret>('v1', 'Secret', 'secrets');
export const EVENTS = resource<KubeEvent>('v1', 'Event', 'events');
export const NAMESPACES = resource<Stored<k8s.V1Namespace>>('v1', 'Namespace', 'namespaces');
export const RESOURCE_QUOTAS = resource<ResourceQuota>('v1', 'ResourceQuota', 'resourcequotas');
export const NODES = resource<Stored<k8s.V1Node>>('v1', 'Node', 'nodes');
export const STATEFUL_SETS = resource<StatefulSet>('apps/v1', 'StatefulSet', 'statefulsets');
export const DEPLOYMENTS = resource<Deployment>('apps/v1', 'Deployment', 'deployments');
export const REPLICA_SETS = resource<Namespaced<k8s.V1ReplicaSet>>('apps/v1', 'ReplicaSet', 'replicasets');
export const LEASES = resource<Lease>('coordination.k8s.io/v1', 'Lease', 'leases');
export const STORAGE_CLASSES = resource<StorageClass>('storage.k8s.io/v1', 'StorageClass', 'storageclasses');
export const CSI_DRIVERS = resource<Stored<k8s.V1CSIDriver>>('storage.k8s.io/v1', 'CSIDriver', 'csidrivers');
export const ATTACHMENTS = resource<VolumeAttachment>('storage.k8s.io/v1', 'VolumeAttachment', 'volumeattachments');
export const ATTRIBUTES_CLASSES = resource<AttributesClass>(
  'storage.k8s.io/v1',
  'VolumeAttributesClass',
  'volumeattributesclasses',
);
/** Kubernetes serves only this version before 1.34. */
export const BETA_ATTRIBUTES_CLASSES = { ...ATTRIBUTES_CLASSES, apiVersion: 'storage.k8s.io/v1beta1' };
export const VALIDATING_WEBHOOK_CONFIGURATIONS = resource<ValidatingWebhookConfiguration>(
  'admissionregistration.k8s.io/v1',
  'ValidatingWebhookConfiguration',
  'validatingwebhookconfigurations',
);
export const MUTATING_WEBHOOK_CONFIGURATIONS = resource<MutatingWebhookConfiguration>(
  'admissionregistration.k8s.io/v1',
  'MutatingWebhookConfiguration',
  'mutatingwebhookconfigurations',
);
export const ADMISSION_POLICIES = resource<Stored<k8s.V1ValidatingAdmissionPolicy>>(
  'admissionregistration.k8s.io/v1',
  'ValidatingAdmissionPolicy',
  'validatingadmissionpolicies',
);
export const ADMISSION_POLICY_BINDINGS = resource<Stored<k8s.V1ValidatingAdmissionPolicyBinding>>(
  'admissionregistration.k8s.io/v1',
  'ValidatingAdmissionPolicyBinding',
  'validatingadmissionpolicybindings',
);

/** A field selector. */
export const UNFINISHED_PODS = 'status.phase!=Succeeded,status.phase!=Failed';

/** "namespace/name", or just the name. */
export function keyOf({ namespace, name }: Ref): string {
  return namespace ? `${namespace}/${name}` : name;
}
