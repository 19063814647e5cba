{{/* Generated from manifests/webhook-service.yaml by "npm run chart". Do not edit. */}}
---
# The API server cannot call a Knative Service's own address, so every install labels its pods for this one.
apiVersion: v1
kind: Service
metadata:
  name: csi-expander-webhook
  namespace: {{ quote .Release.Namespace }}
spec:
  selector:
    csi-expander.dev/webhook: 'true'
  ports:
    - { name: https, port: 443, targetPort: {{ include "csi-expander.webhookPort" . }} }
