# The account itself is in ../rbac.yaml.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: csi-expander-guard
rules:
  - { apiGroups: [''], resources: [persistentvolumeclaims], verbs: [get, list, watch] }
  - { apiGroups: [''], resources: [persistentvolumeclaims/status], verbs: [patch] }
  - { apiGroups: [''], resources: [persistentvolumes], verbs: [get, list] }
  # hold/policy.yaml limits the patch to releasing a held pod.
  - { apiGroups: [''], resources: [pods], verbs: [get, list, watch, patch] }
  - { apiGroups: [''], resources: [events], verbs: [create, list] }
  - { apiGroups: [''], resources: [limitranges], verbs: [list] }
  - { apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [get, list] }
  - { apiGroups: [storage.k8s.io], resources: [volumeattachments], verbs: [get, list, watch] }
  - { apiGroups: [csi-expander.dev], resources: [csiplugins], verbs: [get, list, watch] }
  - { apiGroups: [csi-expander.dev], resources: [csiplugins/status], verbs: [patch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: csi-expander-guard
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: csi-expander-guard }
subjects:
  - { kind: ServiceAccount, namespace: csi-expander, name: csi-expander-guard }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: csi-expander-guard-rollout
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: csi-expander-rollout }
subjects:
  - { kind: ServiceAccount, namespace: csi-expander, name: csi-expander-guard }
