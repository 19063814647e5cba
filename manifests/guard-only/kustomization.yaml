# The standalone install, for drivers that keep their own resizer: it has no key to a bridge and cannot write a volume.
# It goes beside the base, because kustomize lets no folder include its parent.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../standalone
  - rbac.yaml
patches:
  - path: deployment-patch.yaml
