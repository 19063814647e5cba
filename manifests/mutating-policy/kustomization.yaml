# For Kubernetes 1.34 and 1.35, with the feature gate MutatingAdmissionPolicy. From 1.36 on, add the component v1/.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - templates.yaml
  - requests.yaml
