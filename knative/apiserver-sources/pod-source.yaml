# For a driver with no attachments, a pod's end is the only sign that its volume is free. ../without-pods removes this.
apiVersion: sources.knative.dev/v1
kind: ApiServerSource
metadata:
  name: pods
  namespace: csi-expander
spec:
  serviceAccountName: csi-expander-pod-source
  # Resource mode would send every pod's environment through the Broker.
  mode: Reference
  namespaceSelector: {}
  resources:
    - { apiVersion: v1, kind: Pod }
  sink:
    ref: { apiVersion: eventing.knative.dev/v1, kind: Broker, name: csi-expander }
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: csi-expander-pod-source
  namespace: csi-expander
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: csi-expander-pod-source
rules:
  - { apiGroups: [''], resources: [pods], verbs: [get, list, watch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: csi-expander-pod-source
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: csi-expander-pod-source }
subjects:
  - { kind: ServiceAccount, namespace: csi-expander, name: csi-expander-pod-source }
