{{/* Generated from manifests/network-policy.yaml by "npm run chart". Do not edit. */}}
{{- if .Values.networkPolicy.enabled }}
---
# Egress stays open: where the API server and the drivers are differs with each cluster.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: csi-expander
  namespace: {{ quote .Release.Namespace }}
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: csi-expander
  policyTypes: [Ingress]
  ingress:
    # The webhooks. No selector can name the API server.
    - ports:
        - port: {{ include "csi-expander.webhookPort" . }}
    - from:
        - namespaceSelector:
            matchLabels:
              csi-expander.dev/metrics: enabled
      ports:
        - port: {{ include "csi-expander.metricsPort" . }}
{{- end }}
