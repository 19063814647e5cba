# The API server has no such resource. ../hold/policy.yaml asks about it, and lets a rollout set only these annotations.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: csi-expander-operator-restarts
rules:
  - apiGroups: [csi-expander.dev]
    resources: [restartannotations]
    resourceNames: [strimzi.io/manual-rolling-update, tidb.pingcap.com/evict-leader]
    verbs: [set]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: csi-expander-operator-restarts
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: csi-expander-operator-restarts }
subjects:
  - { kind: ServiceAccount, namespace: csi-expander, name: csi-expander-rollout }
  - { kind: ServiceAccount, namespace: csi-expander, name: csi-expander }
  - { kind: ServiceAccount, namespace: csi-expander, name: csi-expander-guard }
