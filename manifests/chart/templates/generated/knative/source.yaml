{{/* Generated from knative/source.yaml by "npm run chart". Do not edit. */}}
{{- if .Values.knative.enabled }}
---
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata:
  name: reconcile-claims
  namespace: {{ quote .Release.Namespace }}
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
  namespace: {{ quote .Release.Namespace }}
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
{{- end }}
