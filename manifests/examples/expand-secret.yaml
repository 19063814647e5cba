# For a StorageClass with csi.storage.k8s.io/controller-expand-secret-name. Apply one in each namespace that holds such
# a Secret, with the Secret's own name.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: read-example-csi-credentials
  namespace: kube-system
rules:
  - { apiGroups: [''], resources: [secrets], resourceNames: [example-csi-credentials], verbs: [get] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: read-example-csi-credentials
  namespace: kube-system
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: read-example-csi-credentials }
subjects:
  - { kind: ServiceAccount, namespace: csi-expander, name: csi-expander-expand }
  - { kind: ServiceAccount, namespace: csi-expander, name: csi-expander }
