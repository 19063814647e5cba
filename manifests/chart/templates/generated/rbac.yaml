{{/* Generated from manifests/rbac.yaml by "npm run chart". Do not edit. */}}
---
# Each function has its own account, and docs/security.md describes them. hold/rbac.yaml adds the rights for holds.
# The rights to read Secrets and to delete pods are granted for one namespace at a time, never here: see
# examples/expand-secret.yaml and examples/bridge.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: csi-expander-admit
  namespace: {{ quote .Release.Namespace }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: csi-expander-expand
  namespace: {{ quote .Release.Namespace }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: csi-expander-health
  namespace: {{ quote .Release.Namespace }}
---
# For `run`, which runs all the functions in one process.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: csi-expander
  namespace: {{ quote .Release.Namespace }}
---
# For guard-only/. Every install has it, because kustomize moves a binding's subject only along with its account.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: csi-expander-guard
  namespace: {{ quote .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: csi-expander-admit
rules:
  - { apiGroups: [''], resources: [persistentvolumes, namespaces], verbs: [get] }
  - { apiGroups: [''], resources: [persistentvolumeclaims, pods], verbs: [get, list] }
  - { apiGroups: [''], resources: [resourcequotas, limitranges], verbs: [list] }
  - { apiGroups: [apps], resources: [statefulsets], verbs: [list] }
  - { apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [get, list] }
  - { apiGroups: [storage.k8s.io], resources: [volumeattachments], verbs: [get, list, watch] }
  - { apiGroups: [csi-expander.dev], resources: [csiplugins], verbs: [get] }
  - { apiGroups: [csi-expander.dev], resources: [operatorprofiles], verbs: [list] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: csi-expander-expand
rules:
  - { apiGroups: [''], resources: [persistentvolumeclaims], verbs: [get, list] }
  - { apiGroups: [''], resources: [persistentvolumeclaims/status], verbs: [patch] }
  - { apiGroups: [''], resources: [persistentvolumes], verbs: [get, list, patch] }
  - { apiGroups: [''], resources: [pods], verbs: [get, list] }
  - { apiGroups: [''], resources: [events], verbs: [create] }
  - { apiGroups: [storage.k8s.io], resources: [storageclasses, volumeattributesclasses], verbs: [get] }
  - { apiGroups: [storage.k8s.io], resources: [volumeattachments], verbs: [get, list] }
  - { apiGroups: [csi-expander.dev], resources: [csiplugins], verbs: [get] }
  # To notice a driver's own resizer.
  - { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: csi-expander-health
rules:
  - { apiGroups: [csi-expander.dev], resources: [csiplugins], verbs: [get, list] }
  - { apiGroups: [csi-expander.dev], resources: [csiplugins/status], verbs: [patch] }
  - { apiGroups: [''], resources: [pods], verbs: [list] }
  - { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list] }
  # A plugin's events go to `default`. A Role would not stay there under kustomize's `namespace`.
  - { apiGroups: [''], resources: [events], verbs: [create] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: csi-expander-watch
rules:
  - { apiGroups: [''], resources: [persistentvolumeclaims, pods], verbs: [list, watch] }
  - { apiGroups: [storage.k8s.io], resources: [volumeattachments], verbs: [list, watch] }
  - { apiGroups: [csi-expander.dev], resources: [csiplugins], verbs: [list, watch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: csi-expander-admit
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: csi-expander-admit }
subjects:
  - { kind: ServiceAccount, namespace: {{ quote .Release.Namespace }}, name: csi-expander-admit }
  - { kind: ServiceAccount, namespace: {{ quote .Release.Namespace }}, name: csi-expander }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: csi-expander-expand
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: csi-expander-expand }
subjects:
  - { kind: ServiceAccount, namespace: {{ quote .Release.Namespace }}, name: csi-expander-expand }
  - { kind: ServiceAccount, namespace: {{ quote .Release.Namespace }}, name: csi-expander }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: csi-expander-health
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: csi-expander-health }
subjects:
  - { kind: ServiceAccount, namespace: {{ quote .Release.Namespace }}, name: csi-expander-health }
  - { kind: ServiceAccount, namespace: {{ quote .Release.Namespace }}, name: csi-expander }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: csi-expander-watch
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: csi-expander-watch }
subjects:
  - { kind: ServiceAccount, namespace: {{ quote .Release.Namespace }}, name: csi-expander }
---
# It allows nothing. It marks the accounts that our admission policies apply to: see policy.yaml.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: csi-expander-confined
rules:
  - { apiGroups: [csi-expander.dev], resources: [policies], verbs: [obey] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: csi-expander-confined
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: csi-expander-confined }
subjects:
  - { kind: ServiceAccount, namespace: {{ quote .Release.Namespace }}, name: csi-expander-admit }
  - { kind: ServiceAccount, namespace: {{ quote .Release.Namespace }}, name: csi-expander-expand }
  - { kind: ServiceAccount, namespace: {{ quote .Release.Namespace }}, name: csi-expander-health }
  - { kind: ServiceAccount, namespace: {{ quote .Release.Namespace }}, name: csi-expander }
  - { kind: ServiceAccount, namespace: {{ quote .Release.Namespace }}, name: csi-expander-guard }
