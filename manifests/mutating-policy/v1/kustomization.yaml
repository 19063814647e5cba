apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: { kind: 'MutatingAdmissionPolicy(Binding)?', name: 'csi-expander-keeps-.*' }
    patch: '[{ "op": "replace", "path": "/apiVersion", "value": "admissionregistration.k8s.io/v1" }]'
