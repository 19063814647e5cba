# Has cert-manager do what `csi-expander certs` does. Use one or the other.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - authority.yaml
  - certificates.yaml
  - policy.yaml
patches:
  - target: { kind: (Validating|Mutating)WebhookConfiguration, name: csi-expander }
    patch: |
      apiVersion: admissionregistration.k8s.io/v1
      kind: either
      metadata:
        name: csi-expander
        annotations:
          cert-manager.io/inject-ca-from: csi-expander/csi-expander-webhook
