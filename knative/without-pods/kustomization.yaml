# After apiserver-sources, for clusters whose drivers all have attachments: pods then no longer keep `expand` awake.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: { kind: ApiServerSource|Trigger, name: pods }
    path: delete.yaml
  - target: { name: csi-expander-pod-source }
    path: delete.yaml
