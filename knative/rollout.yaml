apiVersion: serving.knative.dev/v1
kind: Service
metadata:
  name: rollout
  namespace: csi-expander
  labels:
    networking.knative.dev/visibility: cluster-local
spec:
  template:
    metadata:
      labels:
        app.kubernetes.io/name: csi-expander
        app.kubernetes.io/component: rollout
      annotations:
        autoscaling.knative.dev/min-scale: '0'
        # A second instance would only repeat the first one's reads. Safety comes from each workload's Lease.
        autoscaling.knative.dev/max-scale: '1'
    spec:
      serviceAccountName: csi-expander-rollout
      # Each replica is restarted and grown inside one request. This is the most that Knative allows by default.
      timeoutSeconds: 600
      responseStartTimeoutSeconds: 600
      containers:
        - name: rollout
          image: csi-expander
          args: [serve, rollout, --request-timeout=10m]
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
