# The driver as its maker would ship it, under the names that manifests/examples/bridge expects.
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata:
  name: csi.example.com
spec:
  attachRequired: true
  fsGroupPolicy: File
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: csi.example.com
provisioner: csi.example.com
allowVolumeExpansion: true
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: example-csi-controller
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: example-csi-controller
rules:
  - apiGroups: ['']
    resources: [persistentvolumes, persistentvolumeclaims, persistentvolumeclaims/status, pods, events]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [storage.k8s.io]
    resources: [volumeattachments, volumeattachments/status, volumeattributesclasses]
    verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: example-csi-controller
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: example-csi-controller }
subjects:
  - { kind: ServiceAccount, namespace: kube-system, name: example-csi-controller }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: example-csi-controller
  namespace: kube-system
spec:
  selector:
    matchLabels: { app: example-csi-controller }
  template:
    metadata:
      labels: { app: example-csi-controller }
    spec:
      serviceAccountName: example-csi-controller
      nodeSelector: { example.com/loop-disks: 'true' }
      terminationGracePeriodSeconds: 5
      containers:
        - name: driver
          image: loop-driver
          args: [controller, --name=csi.example.com]
          volumeMounts:
            - { name: socket-dir, mountPath: /csi }
            - { name: disks, mountPath: /disks }
        - name: csi-attacher
          image: loop-driver
          args: [attacher, --name=csi.example.com]
          env:
            - { name: NODE_EXTRA_CA_CERTS, value: /var/run/secrets/kubernetes.io/serviceaccount/ca.crt }
          volumeMounts:
            - { name: disks, mountPath: /disks }
        - name: csi-resizer
          image: loop-driver
          command: [csi-resizer]
          args: [--csi-address=/csi/csi.sock]
          volumeMounts:
            - { name: socket-dir, mountPath: /csi }
      volumes:
        - { name: socket-dir, emptyDir: {} }
        - { name: disks, hostPath: { path: /var/lib/loop-disks, type: DirectoryOrCreate } }
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: example-csi-node
  namespace: kube-system
spec:
  selector:
    matchLabels: { app: example-csi-node }
  template:
    metadata:
      labels: { app: example-csi-node }
    spec:
      nodeSelector: { example.com/loop-disks: 'true' }
      tolerations: [{ key: example.com/spare, operator: Exists }]
      containers:
        - name: driver
          image: loop-driver
          args: [node, --name=csi.example.com]
          env:
            - { name: NODE_NAME, valueFrom: { fieldRef: { fieldPath: spec.nodeName } } }
          securityContext: { privileged: true }
          volumeMounts:
            - { name: kubelet, mountPath: /var/lib/kubelet, mountPropagation: Bidirectional }
            - { name: disks, mountPath: /disks }
      volumes:
        - { name: kubelet, hostPath: { path: /var/lib/kubelet } }
        - { name: disks, hostPath: { path: /var/lib/loop-disks, type: DirectoryOrCreate } }
