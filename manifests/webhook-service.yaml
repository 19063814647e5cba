# The API server cannot call a Knative Service's own address, so every install labels its pods for this one.
apiVersion: v1
kind: Service
metadata:
  name: csi-expander-webhook
  namespace: csi-expander
spec:
  selector:
    csi-expander.dev/webhook: 'true'
  ports:
    - { name: https, port: 443, targetPort: 8443 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: csi-expander-webhook
  namespace: csi-expander
spec:
  minAvailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      csi-expander.dev/webhook: 'true'
