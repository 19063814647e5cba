# Not tried against UpCloud. Guard-only, for a driver that the provider manages. It advertises offline expansion alone.
apiVersion: csi-expander.dev/v1alpha1
kind: CSIPlugin
metadata:
  name: storage.csi.upcloud.com
spec:
  expansion:
    mode: Offline
    # Operators and GitOps tools stall on a denial, so their growth is admitted and waits. List the ones that you run.
    deferFor:
      - system:serviceaccount:flux-system:kustomize-controller
      - system:serviceaccount:argocd:argocd-application-controller
