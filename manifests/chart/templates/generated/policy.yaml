{{/* Generated from manifests/policy.yaml by "npm run chart". Do not edit. */}}
---
# RBAC cannot say which part of an object may be patched, so a policy limits each such right. The policy for pods is in
# hold/. docs/security.md lists them all.
#
# A policy cannot name our accounts, because kustomize may move or rename them. It asks the authorizer instead: an account
# is ours if it is bound to the ClusterRole csi-expander-confined, whose bindings kustomize updates. To limit
#   - another account, make it a subject of that role;
#   - another right, copy a policy with its matchConditions and binding, and add a row to lib/cli/check/policies.ts.
#
# A policy sees an object after mutating webhooks, which may add a label or an annotation (a "stamp") on each update.
# The API server records who owns each field before it calls them, so whatever we set has an owner in managedFields, and a
# stamp has none. If nothing has an owner, the record was cleared, and nothing counts as a stamp.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: csi-expander-only-resizes-volumes
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - operations: [UPDATE]
        apiGroups: ['']
        apiVersions: [v1]
        resources: [persistentvolumes]
  matchConditions:
    # An administrator has every verb, and so `obey` too. Only a wildcard grants `*`.
    - name: asked-by-csi-expander
      expression: >-
        request.userInfo.username.startsWith('system:serviceaccount:') &&
        authorizer.group('csi-expander.dev').resource('policies').check('obey').allowed() &&
        !authorizer.group('csi-expander.dev').resource('policies').check('*').allowed()
  variables:
    # As plain maps, so that the rules also cover fields that Kubernetes adds later.
    - { name: before, expression: dyn(oldObject) }
    - { name: after, expression: dyn(object) }
    - { name: annotationsBefore, expression: 'variables.before.metadata.?annotations.orValue({})' }
    - { name: annotationsAfter, expression: 'variables.after.metadata.?annotations.orValue({})' }
    - { name: labelsBefore, expression: 'variables.before.metadata.?labels.orValue({})' }
    - { name: labelsAfter, expression: 'variables.after.metadata.?labels.orValue({})' }
    - name: owners
      expression: variables.after.metadata.?managedFields.orValue([]).map(entry, entry.?fieldsV1[?'f:metadata'].orValue({}))
    - name: stampedLabels
      expression: >-
        variables.labelsAfter.filter(key, size(variables.owners) > 0 &&
        !variables.owners.exists(owner, ('f:' + key) in owner[?'f:labels'].orValue({})))
    - name: stampedAnnotations
      expression: >-
        variables.annotationsAfter.filter(key, size(variables.owners) > 0 &&
        !variables.owners.exists(owner, ('f:' + key) in owner[?'f:annotations'].orValue({})))
    - { name: ourFields, expression: "['capacity', 'volumeAttributesClassName']" }
    - { name: ourAnnotations, expression: "['volume.alpha.kubernetes.io/pre-resize-capacity']" }
  validations:
    - message: csi-expander may change only the capacity and the attributes class in a volume's spec
      reason: Forbidden
      expression: >-
        variables.before.spec.all(field, field in variables.ourFields || field in variables.after.spec) &&
        variables.after.spec.all(field, field in variables.ourFields ||
        (field in variables.before.spec && variables.after.spec[field] == variables.before.spec[field]))
    - message: csi-expander may not lower a volume's capacity
      reason: Forbidden
      expression: >-
        !quantity(variables.after.spec.capacity.storage).isLessThan(quantity(variables.before.spec.capacity.storage))
    - message: csi-expander may change only the annotation volume.alpha.kubernetes.io/pre-resize-capacity on a volume
      reason: Forbidden
      expression: >-
        variables.annotationsBefore.all(key, key in variables.ourAnnotations || key in variables.annotationsAfter) &&
        variables.annotationsAfter.all(key, key in variables.ourAnnotations ||
        key in variables.stampedAnnotations ||
        (key in variables.annotationsBefore && variables.annotationsAfter[key] == variables.annotationsBefore[key]))
    - message: csi-expander may not change a volume's labels, finalizers or owners
      reason: Forbidden
      expression: >-
        variables.labelsBefore.all(key, key in variables.labelsAfter) &&
        variables.labelsAfter.all(key, key in variables.stampedLabels ||
        (key in variables.labelsBefore && variables.labelsAfter[key] == variables.labelsBefore[key])) &&
        variables.after.metadata.?finalizers == variables.before.metadata.?finalizers &&
        variables.after.metadata.?ownerReferences == variables.before.metadata.?ownerReferences
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: csi-expander-only-resizes-volumes
spec:
  policyName: csi-expander-only-resizes-volumes
  validationActions: [Deny]
---
# A patch of a claim's status can also change its metadata, and an owner that does not exist gets the claim deleted.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: csi-expander-only-reports-on-claims
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - operations: [UPDATE]
        apiGroups: ['']
        apiVersions: [v1]
        resources: [persistentvolumeclaims/status]
  matchConditions:
    - name: asked-by-csi-expander
      expression: >-
        request.userInfo.username.startsWith('system:serviceaccount:') &&
        authorizer.group('csi-expander.dev').resource('policies').check('obey').allowed() &&
        !authorizer.group('csi-expander.dev').resource('policies').check('*').allowed()
  variables:
    - { name: before, expression: dyn(oldObject) }
    - { name: after, expression: dyn(object) }
    - { name: annotationsBefore, expression: 'variables.before.metadata.?annotations.orValue({})' }
    - { name: annotationsAfter, expression: 'variables.after.metadata.?annotations.orValue({})' }
    - { name: labelsBefore, expression: 'variables.before.metadata.?labels.orValue({})' }
    - { name: labelsAfter, expression: 'variables.after.metadata.?labels.orValue({})' }
    - name: owners
      expression: variables.after.metadata.?managedFields.orValue([]).map(entry, entry.?fieldsV1[?'f:metadata'].orValue({}))
    - name: stampedLabels
      expression: >-
        variables.labelsAfter.filter(key, size(variables.owners) > 0 &&
        !variables.owners.exists(owner, ('f:' + key) in owner[?'f:labels'].orValue({})))
    - name: stampedAnnotations
      expression: >-
        variables.annotationsAfter.filter(key, size(variables.owners) > 0 &&
        !variables.owners.exists(owner, ('f:' + key) in owner[?'f:annotations'].orValue({})))
    - {
        name: ourAnnotations,
        expression: "['volume.kubernetes.io/node-expansion-not-required', 'csi-expander.dev/hold-spent']",
      }
  validations:
    - message: csi-expander may not change a claim's phase or access modes
      reason: Forbidden
      expression: >-
        variables.after.status.?phase == variables.before.status.?phase &&
        variables.after.status.?accessModes == variables.before.status.?accessModes
    - message: csi-expander may change only the annotations node-expansion-not-required and hold-spent through a claim's status
      reason: Forbidden
      expression: >-
        variables.annotationsBefore.all(key, key in variables.ourAnnotations || key in variables.annotationsAfter) &&
        variables.annotationsAfter.all(key, key in variables.ourAnnotations ||
        key in variables.stampedAnnotations ||
        (key in variables.annotationsBefore && variables.annotationsAfter[key] == variables.annotationsBefore[key]))
    - message: csi-expander may not change a claim's labels, finalizers or owners
      reason: Forbidden
      expression: >-
        variables.labelsBefore.all(key, key in variables.labelsAfter) &&
        variables.labelsAfter.all(key, key in variables.stampedLabels ||
        (key in variables.labelsBefore && variables.labelsAfter[key] == variables.labelsBefore[key])) &&
        variables.after.metadata.?finalizers == variables.before.metadata.?finalizers &&
        variables.after.metadata.?ownerReferences == variables.before.metadata.?ownerReferences
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: csi-expander-only-reports-on-claims
spec:
  policyName: csi-expander-only-reports-on-claims
  validationActions: [Deny]
