# Not tried against Azure. Guard-only, for the driver that AKS manages.
apiVersion: csi-expander.dev/v1alpha1
kind: CSIPlugin
metadata:
  name: disk.csi.azure.com
spec:
  expansion:
    # A disk grows while attached, except from 4Ti or less to more than that.
    mode: Online
    offlineWhenCrossing: 4Ti
    # Operators and GitOps tools stall on a denial, so their growth is admitted and waits. List the ones that you run.
    deferFor:
      - system:serviceaccount:kafka:strimzi-cluster-operator
      - system:serviceaccount:cnpg-system:cnpg-manager
