# Only for `onHealthTimeout: RestartPod`. It covers every pod of the namespace: RBAC cannot select by label.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: example-csi-controller-restart
  namespace: kube-system
rules:
  - { apiGroups: [''], resources: [pods], verbs: [delete] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: example-csi-controller-restart
  namespace: kube-system
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: example-csi-controller-restart }
subjects:
  - { kind: ServiceAccount, namespace: csi-expander, name: csi-expander-health }
  - { kind: ServiceAccount, namespace: csi-expander, name: csi-expander }
