import type * as k8s from '@kubernetes/client-node';
import { resource, type Namespaced, type Stored } from './objects.ts';

export const RBAC_GROUP = 'rbac.authorization.k8s.io';
const V1 = `${RBAC_GROUP}/v1`;

export const ROLES = resource<Namespaced<k8s.V1Role>>(V1, 'Role', 'roles');
export const ROLE_BINDINGS = resource<Namespaced<k8s.V1RoleBinding>>(V1, 'RoleBinding', 'rolebindings');
export const CLUSTER_ROLES = resource<Stored<k8s.V1ClusterRole>>(V1, 'ClusterRole', 'clusterroles');
export const CLUSTER_ROLE_BINDINGS = resource<Stored<k8s.V1ClusterRoleBinding>>(
  V1,
  'ClusterRoleBinding',
  'clusterrolebindings',
);
