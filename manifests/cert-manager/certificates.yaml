apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: csi-expander-webhook
  namespace: csi-expander
spec:
  secretName: csi-expander-webhook-tls
  dnsNames: [csi-expander-webhook.csi-expander.svc]
  usages: [digital signature, server auth]
  privateKey: { algorithm: ECDSA, size: 256 }
  issuerRef: { kind: ClusterIssuer, name: csi-expander }
---
# The client certificate that the functions present to a bridge.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: csi-expander-client
  namespace: csi-expander
spec:
  secretName: csi-expander-client-tls
  commonName: csi-expander
  usages: [digital signature, client auth]
  privateKey: { algorithm: ECDSA, size: 256 }
  issuerRef: { kind: ClusterIssuer, name: csi-expander }
