# Hands the driver csi.example.com over to csi-expander. Copy this folder, and put in your driver's names and the image
# of your install. Then:
# 1. Run `csi-expander certs --bridge kube-system/csi.example.com`, or with cert-manager see certificate.yaml.
# 2. List the folder under `components` in the kustomization that holds the driver's Deployment. Leave plugin.yaml out
#    of `resources` until the patch has rolled out, so that two resizers never work at once.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - plugin.yaml
  - restart-role.yaml
patches:
  - path: patch.yaml
