{{/* Generated from knative/usage/usage.yaml by "npm run chart". Do not edit. */}}
{{- if and .Values.knative.enabled (include "csi-expander.measuresUsage" .) }}
---
apiVersion: sources.knative.dev/v1
kind: PingSource
metadata:
  name: usage
  namespace: {{ quote .Release.Namespace }}
spec:
  # A kubelet takes a sample every one or two minutes.
  schedule: '* * * * *'
  sink:
    ref: { apiVersion: serving.knative.dev/v1, kind: Service, name: usage }
{{- end }}
