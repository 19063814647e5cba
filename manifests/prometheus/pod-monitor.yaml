apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: csi-expander
  namespace: csi-expander
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: csi-expander
  podMetricsEndpoints:
    # By number, because Knative renames the port. Often, because `expand` may live for only a minute.
    - { portNumber: 8080, interval: 15s }
