# Sends an event only for an object that has work left.
apiVersion: sources.knative.dev/v1
kind: ContainerSource
metadata:
  name: source
  namespace: csi-expander
spec:
  template:
    metadata:
      labels:
        app.kubernetes.io/name: csi-expander
        app.kubernetes.io/component: source
    spec:
      serviceAccountName: csi-expander-source
      enableServiceLinks: false
      containers:
        - name: source
          image: csi-expander
          args: [serve, source]
          ports:
            - { name: http, containerPort: 8080 }
          readinessProbe:
            httpGet: { path: /readyz, port: http }
          resources:
            requests: { cpu: 50m, memory: 128Mi }
            limits: { memory: 384Mi }
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
  sink:
    ref: { apiVersion: eventing.knative.dev/v1, kind: Broker, name: csi-expander }
---
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata:
  name: reconcile-claims
  namespace: csi-expander
spec:
  broker: csi-expander
  filters:
    - exact: { type: dev.csi-expander.reconcile }
    - exact: { kind: PersistentVolumeClaim }
  subscriber:
    ref: { apiVersion: serving.knative.dev/v1, kind: Service, name: expand }
  delivery: { retry: 5, backoffPolicy: exponential, backoffDelay: PT1S, timeout: PT10M }
---
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata:
  name: reconcile-volumesizes
  namespace: csi-expander
spec:
  broker: csi-expander
  filters:
    - exact: { type: dev.csi-expander.reconcile }
    # A namespace is sent when a size edit in it may need a VolumeSize.
    - any:
        - exact: { kind: VolumeSize }
        - exact: { kind: Namespace }
  subscriber:
    ref: { apiVersion: serving.knative.dev/v1, kind: Service, name: rollout }
  delivery: { retry: 5, backoffPolicy: exponential, backoffDelay: PT1S, timeout: PT10M }
