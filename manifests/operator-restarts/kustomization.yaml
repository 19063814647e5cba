# Lets a rollout ask an operator to restart a pod. See docs/operators.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rbac.yaml
