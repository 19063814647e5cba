# Hands the driver csi.example.com over to csi-expander. Copy this folder, put in your driver's names, and list it
# under `components` in the kustomization that holds the driver's Deployment. Its pods need a certificate to start, so
# first run `csi-expander certs --bridge kube-system/csi.example.com`, or with cert-manager see certificate.yaml.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - plugin.yaml
  - restart-role.yaml
patches:
  - path: patch.yaml
