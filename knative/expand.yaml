apiVersion: serving.knative.dev/v1
kind: Service
metadata:
  name: expand
  namespace: csi-expander
  labels:
    networking.knative.dev/visibility: cluster-local
spec:
  template:
    metadata:
      labels:
        app.kubernetes.io/name: csi-expander
        app.kubernetes.io/component: expand
      annotations:
        autoscaling.knative.dev/min-scale: '0'
        # This limits the load on drivers. Safety does not depend on it, because each claim has its own lock.
        autoscaling.knative.dev/max-scale: '3'
    spec:
      serviceAccountName: csi-expander-expand
      # Driver calls and retries happen inside the request. This is the most that Knative allows by default.
      timeoutSeconds: 600
      responseStartTimeoutSeconds: 600
      containers:
        - name: expand
          image: csi-expander
          args: [serve, expand, --client-tls-dir=/tls/client, --request-timeout=10m]
          readinessProbe:
            httpGet: { path: /readyz }
          resources:
            requests: { cpu: 50m, memory: 128Mi }
            limits: { memory: 384Mi }
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
          volumeMounts:
            - { name: client-tls, mountPath: /tls/client, readOnly: true }
      volumes:
        - name: client-tls
          secret: { secretName: csi-expander-client-tls, optional: true }
