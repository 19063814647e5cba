apiVersion: apps/v1
kind: Deployment
metadata:
  name: csi-expander
  namespace: csi-expander
spec:
  # Both replicas are active: the lock is on each claim, so there is no leader to wait for.
  replicas: 2
  strategy:
    rollingUpdate: { maxUnavailable: 0 }
  selector:
    matchLabels:
      app.kubernetes.io/name: csi-expander
      app.kubernetes.io/component: run
  template:
    metadata:
      labels:
        app.kubernetes.io/name: csi-expander
        app.kubernetes.io/component: run
        csi-expander.dev/webhook: 'true'
    spec:
      serviceAccountName: csi-expander
      enableServiceLinks: false
      # Time for a driver call in flight, which may take 10 minutes, to be recorded.
      terminationGracePeriodSeconds: 630
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/component: run
      containers:
        - name: csi-expander
          image: csi-expander
          args:
            - run
            - --tls-cert-file=/tls/webhook/tls.crt
            - --tls-private-key-file=/tls/webhook/tls.key
            - --client-tls-dir=/tls/client
          ports:
            - { name: http, containerPort: 8080 }
            - { name: https, containerPort: 8443 }
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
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
            - { name: client-tls, mountPath: /tls/client, readOnly: true }
      volumes:
        - name: webhook-tls
          secret: { secretName: csi-expander-webhook-tls }
        - name: client-tls
          secret: { secretName: csi-expander-client-tls, optional: true }
