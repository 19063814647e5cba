apiVersion: csi-expander.dev/v1alpha1
kind: CSIPlugin
metadata:
  name: csi.example.com
spec:
  pods:
    namespace: kube-system
    selector:
      matchLabels:
        app: example-csi-controller
    port: 9810
  # A pod whose driver has not been ready once in this time is deleted, which needs restart-role.yaml.
  healthTimeout: 5m
  onHealthTimeout: RestartPod
