# Gives the guard-only account the rights in rbac.yaml that it lacks. This is a patch and not a binding, because a binding
# would grant them in the other installs too.
- op: add
  path: /rules/-
  value: { apiGroups: [storage.k8s.io], resources: [csidrivers, storageclasses], verbs: [list, watch] }
- op: add
  path: /rules/-
  value: { apiGroups: [csi-expander.dev], resources: [csiplugins], verbs: [create, patch] }
