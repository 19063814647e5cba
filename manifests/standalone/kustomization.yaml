# The install without Knative. It goes beside the base, because kustomize lets no folder include its parent.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
