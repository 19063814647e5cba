# For clusters whose drivers all have attachments, or where pods come and go so often that `expand` never rests.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: { kind: ApiServerSource|Trigger, name: pods }
    path: delete.yaml
  - target: { name: csi-expander-pod-source }
    path: delete.yaml
