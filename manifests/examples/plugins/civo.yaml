# Not tried against Civo. This is the guard-only plugin that adoption would create.
apiVersion: csi-expander.dev/v1alpha1
kind: CSIPlugin
metadata:
  name: csi.civo.com
spec:
  expansion:
    mode: Offline
    failedPrecondition: InUse
    timeout: 10m
    # Operators and GitOps tools stall on a denial. To have their growth admitted and wait, list the ones that you run,
    # and first read "Limits of guard-only" in docs/install.md.
    # deferFor:
    #   - system:serviceaccount:flux-system:kustomize-controller
