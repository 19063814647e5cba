# Does nothing until someone makes a VolumeSize, or edits a size in a namespace that allows that.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - crd.yaml
  - operation-crd.yaml
  - profile-crd.yaml
  - policy.yaml
  - rbac.yaml
