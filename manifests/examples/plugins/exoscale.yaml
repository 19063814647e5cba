# Not tried against Exoscale. This is the guard-only plugin that adoption would create.
apiVersion: csi-expander.dev/v1alpha1
kind: CSIPlugin
metadata:
  name: csi.exoscale.com
spec:
  expansion:
    mode: Offline
    failedPrecondition: InUse
    # The driver refuses other sizes, but only once the volume is detached.
    sizeStep: 1Gi
    maxSize: 10000Gi
    # Operators and GitOps tools stall on a denial. To have their growth admitted and wait, list the ones that you run,
    # and first read "Limits of guard-only" in docs/install.md.
    # deferFor:
    #   - system:serviceaccount:flux-system:kustomize-controller
