apiVersion: serving.knative.dev/v1
kind: Service
metadata:
  name: health
  namespace: csi-expander
  labels:
    networking.knative.dev/visibility: cluster-local
spec:
  template:
    metadata:
      labels:
        app.kubernetes.io/name: csi-expander
        app.kubernetes.io/component: health
      annotations:
        # A ping every 10 s never lets it reach zero, and a second replica would only probe twice.
        autoscaling.knative.dev/min-scale: '1'
        autoscaling.knative.dev/max-scale: '1'
    spec:
      serviceAccountName: csi-expander-health
      containers:
        - name: health
          image: csi-expander
          args: [serve, health, --client-tls-dir=/tls/client]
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
