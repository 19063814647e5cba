{{/* Generated from manifests/hold/rbac.yaml by "npm run chart". Do not edit. */}}
---
# RBAC cannot say which part of a pod may be patched. policy.yaml does.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: csi-expander-lift-holds
rules:
  - { apiGroups: [''], resources: [pods], verbs: [patch] }
  - { apiGroups: [''], resources: [persistentvolumeclaims/status], verbs: [patch] }
  - { apiGroups: [''], resources: [events], verbs: [create, list] }
---
# `admit` gets no events from Knative, and must release an overdue pod even when `expand` is down.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: csi-expander-watch-holds
rules:
  - { apiGroups: [''], resources: [pods], verbs: [watch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: csi-expander-lift-holds
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: csi-expander-lift-holds }
subjects:
  - { kind: ServiceAccount, namespace: {{ quote .Release.Namespace }}, name: csi-expander-admit }
  - { kind: ServiceAccount, namespace: {{ quote .Release.Namespace }}, name: csi-expander-expand }
  - { kind: ServiceAccount, namespace: {{ quote .Release.Namespace }}, name: csi-expander }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: csi-expander-watch-holds
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: csi-expander-watch-holds }
subjects:
  - { kind: ServiceAccount, namespace: {{ quote .Release.Namespace }}, name: csi-expander-admit }
