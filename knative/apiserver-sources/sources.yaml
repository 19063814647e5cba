apiVersion: sources.knative.dev/v1
kind: ApiServerSource
metadata:
  name: claims
  namespace: csi-expander
spec:
  serviceAccountName: csi-expander-sources
  # With the whole claim in hand, `expand` drops most events without asking the API server.
  mode: Resource
  namespaceSelector: {}
  resources:
    - { apiVersion: v1, kind: PersistentVolumeClaim }
    - { apiVersion: csi-expander.dev/v1alpha1, kind: VolumeSize }
    - { apiVersion: csi-expander.dev/v1alpha1, kind: VolumeOperation }
  sink:
    ref: { apiVersion: eventing.knative.dev/v1, kind: Broker, name: csi-expander }
---
# This is separate from claims, because a source with a namespaceSelector restarts whenever a namespace comes or goes.
apiVersion: sources.knative.dev/v1
kind: ApiServerSource
metadata:
  name: attachments-and-plugins
  namespace: csi-expander
spec:
  serviceAccountName: csi-expander-sources
  # Only the body of a deleted attachment still names its volume.
  mode: Resource
  resources:
    - { apiVersion: storage.k8s.io/v1, kind: VolumeAttachment }
    - { apiVersion: csi-expander.dev/v1alpha1, kind: CSIPlugin }
    - { apiVersion: csi-expander.dev/v1alpha1, kind: VolumePolicy }
  sink:
    ref: { apiVersion: eventing.knative.dev/v1, kind: Broker, name: csi-expander }
---
# Tells `rollout` about size edits, but only where edits are allowed, so that other namespaces never wake it.
apiVersion: sources.knative.dev/v1
kind: ApiServerSource
metadata:
  name: edits
  namespace: csi-expander
spec:
  serviceAccountName: csi-expander-sources
  # A StatefulSet's pod template need not pass through the Broker. The type also keeps these events from `expand`.
  mode: Reference
  namespaceSelector:
    matchLabels:
      csi-expander.dev/edits: enabled
  resources:
    - { apiVersion: apps/v1, kind: StatefulSet }
    - { apiVersion: v1, kind: PersistentVolumeClaim }
  sink:
    ref: { apiVersion: eventing.knative.dev/v1, kind: Broker, name: csi-expander }
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: csi-expander-sources
  namespace: csi-expander
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: csi-expander-sources
rules:
  - { apiGroups: [''], resources: [persistentvolumeclaims], verbs: [get, list, watch] }
  - { apiGroups: [apps], resources: [statefulsets], verbs: [get, list, watch] }
  - { apiGroups: [storage.k8s.io], resources: [volumeattachments], verbs: [get, list, watch] }
  - apiGroups: [csi-expander.dev]
    resources: [csiplugins, volumesizes, volumeoperations, volumepolicies]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: csi-expander-sources
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: csi-expander-sources }
subjects:
  - { kind: ServiceAccount, namespace: csi-expander, name: csi-expander-sources }
