# Bridges live in their drivers' namespaces and must share one authority with us, which needs a ClusterIssuer.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: csi-expander-root
  namespace: cert-manager
spec:
  selfSigned: {}
---
# A ClusterIssuer reads its key from cert-manager's own namespace.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: csi-expander-ca
  namespace: cert-manager
spec:
  isCA: true
  commonName: csi-expander
  secretName: csi-expander-ca
  duration: 87600h
  # With the same key, certificates from before a renewal stay trusted after it.
  privateKey: { algorithm: ECDSA, size: 256, rotationPolicy: Never }
  issuerRef: { kind: Issuer, name: csi-expander-root }
---
apiVersion: cert-manager.io/v1
kind: ClusterIssuer
metadata:
  name: csi-expander
spec:
  ca: { secretName: csi-expander-ca }
