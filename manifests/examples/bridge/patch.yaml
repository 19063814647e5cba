# A strategic merge patch, for kustomize or `kubectl patch --patch-file`.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: example-csi-controller
  namespace: kube-system
spec:
  template:
    spec:
      containers:
        # Two resizers would race, and this one calls the driver while the volume is in use.
        - name: csi-resizer
          $patch: delete
        - name: csi-expander-bridge
          image: csi-expander
          args:
            - bridge
            - --csi-address=/csi/csi.sock
            - --port=9810
            # Not the default, 9808, which the driver's livenessprobe sidecar may have.
            - --health-port=9811
            - --tls-cert-file=/tls/tls.crt
            - --tls-private-key-file=/tls/tls.key
            - --client-ca-file=/tls/ca.crt
          ports:
            - { name: bridge, containerPort: 9810 }
          resources:
            requests: { cpu: 10m, memory: 64Mi }
            limits: { memory: 192Mi }
          securityContext:
            # Only the socket's owner may connect to it, and most drivers run as root. If yours does not, put its user here.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
          volumeMounts:
            # The volume in which the driver keeps its socket.
            - { name: socket-dir, mountPath: /csi }
            - { name: csi-expander-tls, mountPath: /tls, readOnly: true }
      volumes:
        - name: csi-expander-tls
          secret: { secretName: csi-expander-bridge-csi.example.com }
