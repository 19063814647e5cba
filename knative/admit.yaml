apiVersion: serving.knative.dev/v1
kind: Service
metadata:
  name: admit
  namespace: csi-expander
  labels:
    networking.knative.dev/visibility: cluster-local
spec:
  template:
    metadata:
      labels:
        app.kubernetes.io/name: csi-expander
        app.kubernetes.io/component: admit
        csi-expander.dev/webhook: 'true'
      annotations:
        # The API server calls the Service csi-expander-webhook directly, so Knative sees no traffic to scale on.
        autoscaling.knative.dev/min-scale: '2'
        autoscaling.knative.dev/max-scale: '2'
    spec:
      serviceAccountName: csi-expander-admit
      containers:
        - name: admit
          image: csi-expander
          # Also listens on 8443, which stays undeclared: Knative allows one port.
          args:
            - serve
            - admit
            - --tls-cert-file=/tls/webhook/tls.crt
            - --tls-private-key-file=/tls/webhook/tls.key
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
            - { name: webhook-tls, mountPath: /tls/webhook, readOnly: true }
      volumes:
        - name: webhook-tls
          secret: { secretName: csi-expander-webhook-tls }
