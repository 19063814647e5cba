# Not tried against Azure. This is the guard-only plugin that adoption would create.
apiVersion: csi-expander.dev/v1alpha1
kind: CSIPlugin
metadata:
  name: disk.csi.azure.com
spec:
  expansion:
    # A disk grows while attached, except from 4Ti or less to more than that.
    mode: Online
    offlineWhenCrossing: 4Ti
    exceptions:
      # A shared disk never grows while attached.
      - { parameter: maxShares, otherThan: ['0', '1'], mode: Offline }
      # Premium SSD v2 and Ultra disks cross 4Ti while attached. The driver has two names for this parameter.
      - { parameter: skuName, values: [PremiumV2_LRS, UltraSSD_LRS], mode: Online }
      - { parameter: storageAccountType, values: [PremiumV2_LRS, UltraSSD_LRS], mode: Online }
    timeout: 4m
    # Operators and GitOps tools stall on a denial. To have their growth admitted and wait, list the ones that you run,
    # and first read "Limits of guard-only" in docs/install.md.
    # deferFor:
    #   - system:serviceaccount:flux-system:kustomize-controller
