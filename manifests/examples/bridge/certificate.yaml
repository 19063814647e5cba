# Only with cert-manager: add it to `resources`, and label the namespace csi-expander.dev/bridge=enabled.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: csi-expander-bridge-csi.example.com
  namespace: kube-system
spec:
  secretName: csi-expander-bridge-csi.example.com
  # The functions trust a bridge only for the driver that its certificate names.
  dnsNames: [csi.example.com]
  usages: [digital signature, server auth]
  privateKey: { algorithm: ECDSA, size: 256 }
  issuerRef: { kind: ClusterIssuer, name: csi-expander }
