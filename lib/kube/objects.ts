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
export type KubeNode = Stored<k8s.V1Node>;
export type KubeEvent = Namespaced<k8s.CoreV1Event>;
export type Lease = Namespaced<k8s.V1Lease>;
export type StatefulSet = Namespaced<k8s.V1StatefulSet>;
export type Deployment = Namespaced<k8s.V1Deployment>;
export type ResourceQuota = Namespaced<k8s.V1ResourceQuota>;
export type LimitRange = Namespaced<k8s.V1LimitRange>;
export type StorageClass = Stored<k8s.V1StorageClass>;
export type VolumeAttachment = Stored<k8s.V1VolumeAttachment>;
export type AttributesClass = Stored<k8s.V1VolumeAttributesClass>;
export type WebhookConfiguration = Stored<k8s.V1ValidatingWebhookConfiguration & k8s.V1MutatingWebhookConfiguration>;

/** A kind of object, and so the type of what the client returns for it. */
export interface Resource<T> {
  apiVersion: string;
  kind: string;
  plural: string;
  /** Never set: it only carries the type. */
  readonly type?: T;
}

/** Every kind that we use has the regular plural. */
export function resource<T>(apiVersion: string, kind: string, plural = pluralOf(kind)): Resource<T> {
  return { apiVersion, kind, plural };
}

function pluralOf(kind: string): string {
  return `${kind.toLowerCase().replace(/s$/, 'se').replace(/y$/, 'ie')}s`;
}

const [STORAGE, ADMISSION] = ['storage.k8s.io/v1', 'admissionregistration.k8s.io/v1'];

export const CLAIMS = resource<Claim>('v1', 'PersistentVolumeClaim');
export const VOLUMES = resource<PersistentVolume>('v1', 'PersistentVolume');
export const PODS = resource<Pod>('v1', 'Pod');
export const SECRETS = resource<Secret>('v1', 'Secret');
export const CONFIG_MAPS = resource<Namespaced<k8s.V1ConfigMap>>('v1', 'ConfigMap');
export const EVENTS = resource<KubeEvent>('v1', 'Event');
export const NAMESPACES = resource<Stored<k8s.V1Namespace>>('v1', 'Namespace');
export const RESOURCE_QUOTAS = resource<ResourceQuota>('v1', 'ResourceQuota');
export const LIMIT_RANGES = resource<LimitRange>('v1', 'LimitRange');
export const NODES = resource<KubeNode>('v1', 'Node');
export const STATEFUL_SETS = resource<StatefulSet>('apps/v1', 'StatefulSet');
export const DEPLOYMENTS = resource<Deployment>('apps/v1', 'Deployment');
export const REPLICA_SETS = resource<Namespaced<k8s.V1ReplicaSet>>('apps/v1', 'ReplicaSet');
export const LEASES = resource<Lease>('coordination.k8s.io/v1', 'Lease');
export const STORAGE_CLASSES = resource<StorageClass>(STORAGE, 'StorageClass');
export const CSI_DRIVERS = resource<Stored<k8s.V1CSIDriver>>(STORAGE, 'CSIDriver');
export const ATTACHMENTS = resource<VolumeAttachment>(STORAGE, 'VolumeAttachment');
export const ATTRIBUTES_CLASSES = resource<AttributesClass>(STORAGE, 'VolumeAttributesClass');
/** Kubernetes serves only this version before 1.34. */
export const BETA_ATTRIBUTES_CLASSES = { ...ATTRIBUTES_CLASSES, apiVersion: 'storage.k8s.io/v1beta1' };
export const VALIDATING_WEBHOOK_CONFIGURATIONS = resource<WebhookConfiguration>(
  ADMISSION,
  'ValidatingWebhookConfiguration',
);
export const MUTATING_WEBHOOK_CONFIGURATIONS = resource<WebhookConfiguration>(
  ADMISSION,
  'MutatingWebhookConfiguration',
);
export const ADMISSION_POLICIES = resource<Stored<k8s.V1ValidatingAdmissionPolicy>>(
  ADMISSION,
  'ValidatingAdmissionPolicy',
);
export const ADMISSION_POLICY_BINDINGS = resource<Stored<k8s.V1ValidatingAdmissionPolicyBinding>>(
  ADMISSION,
  'ValidatingAdmissionPolicyBinding',
);

export const RBAC_GROUP = 'rbac.authorization.k8s.io';
const RBAC = `${RBAC_GROUP}/v1`;

export const ROLES = resource<Namespaced<k8s.V1Role>>(RBAC, 'Role');
export const ROLE_BINDINGS = resource<Namespaced<k8s.V1RoleBinding>>(RBAC, 'RoleBinding');
export const CLUSTER_ROLES = resource<Stored<k8s.V1ClusterRole>>(RBAC, 'ClusterRole');
export const CLUSTER_ROLE_BINDINGS = resource<Stored<k8s.V1ClusterRoleBinding>>(RBAC, 'ClusterRoleBinding');

/** A field selector. */
export const UNFINISHED_PODS = 'status.phase!=Succeeded,status.phase!=Failed';

/** "namespace/name", or just the name. */
export function keyOf({ namespace, name }: Ref): string {
  return namespace ? `${namespace}/${name}` : name;
}
