{{/* Generated from manifests/prometheus/pod-monitor.yaml by "npm run chart". Do not edit. */}}
{{- if .Values.prometheus.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "csi-expander.monitorLabels" . | nindent 2 }}
  name: csi-expander
  namespace: {{ quote .Release.Namespace }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: csi-expander
  podMetricsEndpoints:
    # By number, because Knative renames the port. Often, because `expand` may live for only a minute.
    - { portNumber: {{ include "csi-expander.metricsPort" . }}, interval: 15s }
{{- end }}
