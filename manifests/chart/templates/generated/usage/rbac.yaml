{{/* Generated from manifests/usage/rbac.yaml by "npm run chart". Do not edit. */}}
{{- if include "csi-expander.measuresUsage" . }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: csi-expander-usage
  namespace: {{ quote .Release.Namespace }}
---
# Kubelets get this account's token, and can replay it. Never give it another right.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: csi-expander-stats
  namespace: {{ quote .Release.Namespace }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: csi-expander-stats
rules:
  - { apiGroups: [''], resources: [nodes/stats], verbs: [get] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: csi-expander-stats
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: csi-expander-stats }
subjects:
  - { kind: ServiceAccount, namespace: {{ quote .Release.Namespace }}, name: csi-expander-stats }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: csi-expander-stats-token
  namespace: {{ quote .Release.Namespace }}
rules:
  - { apiGroups: [''], resources: [serviceaccounts/token], resourceNames: [csi-expander-stats], verbs: [create] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: csi-expander-stats-token
  namespace: {{ quote .Release.Namespace }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: csi-expander-stats-token }
subjects:
  - { kind: ServiceAccount, namespace: {{ quote .Release.Namespace }}, name: csi-expander-usage }
  - { kind: ServiceAccount, namespace: {{ quote .Release.Namespace }}, name: csi-expander }
  - { kind: ServiceAccount, namespace: {{ quote .Release.Namespace }}, name: csi-expander-guard }
---
# To find a kubelet's address.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: csi-expander-nodes
rules:
  - { apiGroups: [''], resources: [nodes], verbs: [get] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: csi-expander-nodes
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: csi-expander-nodes }
subjects:
  - { kind: ServiceAccount, namespace: {{ quote .Release.Namespace }}, name: csi-expander-usage }
  - { kind: ServiceAccount, namespace: {{ quote .Release.Namespace }}, name: csi-expander }
  - { kind: ServiceAccount, namespace: {{ quote .Release.Namespace }}, name: csi-expander-guard }
---
# `run` has these already, for its rollouts.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: csi-expander-usage
rules:
  - { apiGroups: [csi-expander.dev], resources: [volumesizes], verbs: [get, list] }
  # policy.yaml narrows this to status.auto.
  - { apiGroups: [csi-expander.dev], resources: [volumesizes/status], verbs: [patch] }
  - { apiGroups: [csi-expander.dev], resources: [csiplugins], verbs: [get] }
  - { apiGroups: [''], resources: [persistentvolumeclaims, pods], verbs: [list] }
  - { apiGroups: [''], resources: [persistentvolumes], verbs: [get] }
  - { apiGroups: [''], resources: [events], verbs: [create] }
  - { apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [get] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: csi-expander-usage
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: csi-expander-usage }
subjects:
  - { kind: ServiceAccount, namespace: {{ quote .Release.Namespace }}, name: csi-expander-usage }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: csi-expander-usage-confined
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: csi-expander-confined }
subjects:
  - { kind: ServiceAccount, namespace: {{ quote .Release.Namespace }}, name: csi-expander-usage }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: csi-expander-usage-policy
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: csi-expander-policy }
subjects:
  - { kind: ServiceAccount, namespace: {{ quote .Release.Namespace }}, name: csi-expander-usage }
{{- end }}
