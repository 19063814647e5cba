apiVersion: v1
kind: ServiceAccount
metadata:
  name: csi-expander-rollout
  namespace: csi-expander
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: csi-expander-rollout
rules:
  - { apiGroups: [csi-expander.dev], resources: [volumesizes], verbs: [get, list, watch] }
  - { apiGroups: [csi-expander.dev], resources: [volumesizes/status], verbs: [patch] }
  - { apiGroups: [csi-expander.dev], resources: [volumeoperations], verbs: [get, list, watch, create, patch, delete] }
  - { apiGroups: [csi-expander.dev], resources: [csiplugins], verbs: [get] }
  - { apiGroups: [csi-expander.dev], resources: [operatorprofiles], verbs: [list] }
  - { apiGroups: [''], resources: [persistentvolumes], verbs: [get] }
  - { apiGroups: [''], resources: [nodes], verbs: [get, list] }
  - { apiGroups: [''], resources: [namespaces], verbs: [get, list, watch] }
  - { apiGroups: [''], resources: [resourcequotas], verbs: [list] }
  - { apiGroups: [''], resources: [events], verbs: [create, list, watch] }
  - { apiGroups: [apps], resources: [statefulsets], verbs: [get, list, watch] }
  - { apiGroups: [apps], resources: [deployments], verbs: [get, list] }
  - { apiGroups: [apps], resources: [replicasets], verbs: [get] }
  - { apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [get] }
  - { apiGroups: [storage.k8s.io], resources: [volumeattachments], verbs: [get, list, watch] }
  # policy.yaml and ../hold/policy.yaml narrow each of the writes below. Pods are created only as dry runs.
  - { apiGroups: [''], resources: [persistentvolumeclaims], verbs: [get, list, watch, patch] }
  - { apiGroups: [''], resources: [pods], verbs: [list, watch, create, patch, delete] }
  - { apiGroups: [''], resources: [pods/eviction], verbs: [create] }
  - { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, create, patch] }
  - { apiGroups: [csi-expander.dev], resources: [volumesizes], verbs: [create, delete] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: csi-expander-rollout
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: csi-expander-rollout }
subjects:
  - { kind: ServiceAccount, namespace: csi-expander, name: csi-expander-rollout }
  - { kind: ServiceAccount, namespace: csi-expander, name: csi-expander }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: csi-expander-rollout-confined
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: csi-expander-confined }
subjects:
  - { kind: ServiceAccount, namespace: csi-expander, name: csi-expander-rollout }
---
# Anyone who can edit a namespace can already raise its claims and evict its pods, so they may also write VolumeSizes.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: csi-expander-edit
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: 'true'
rules:
  - {
      apiGroups: [csi-expander.dev],
      resources: [volumesizes],
      verbs: [create, update, patch, delete, deletecollection],
    }
  - { apiGroups: [csi-expander.dev], resources: [volumeoperations], verbs: [delete, deletecollection] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: csi-expander-view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: 'true'
rules:
  - { apiGroups: [csi-expander.dev], resources: [volumesizes, volumeoperations], verbs: [get, list, watch] }
