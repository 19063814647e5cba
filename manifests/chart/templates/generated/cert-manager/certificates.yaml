{{/* Generated from manifests/cert-manager/certificates.yaml by "npm run chart". Do not edit. */}}
{{- if eq .Values.certificates.provider "cert-manager" }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: csi-expander-webhook
  namespace: {{ quote .Release.Namespace }}
spec:
  secretName: csi-expander-webhook-tls
  dnsNames: [csi-expander-webhook.{{ .Release.Namespace }}.svc]
  usages: [digital signature, server auth]
  privateKey: { algorithm: ECDSA, size: 256 }
  issuerRef: { kind: ClusterIssuer, name: csi-expander }
---
# The client certificate that the functions present to a bridge.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: csi-expander-client
  namespace: {{ quote .Release.Namespace }}
spec:
  secretName: csi-expander-client-tls
  commonName: csi-expander
  usages: [digital signature, client auth]
  privateKey: { algorithm: ECDSA, size: 256 }
  issuerRef: { kind: ClusterIssuer, name: csi-expander }
{{- end }}
