# For the Prometheus Operator. Label its namespace csi-expander.dev/metrics=enabled, or the NetworkPolicy keeps it out.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - pod-monitor.yaml
  - alerts.yaml
  - dashboard.yaml
