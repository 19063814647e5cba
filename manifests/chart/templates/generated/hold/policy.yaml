{{/* Generated from manifests/hold/policy.yaml by "npm run chart". Do not edit. */}}
---
# The right to patch pods would let us change any image in the cluster. This limits it to releasing a held pod,
# to the annotation that makes an eviction on its way fail, and to those that ../operator-restarts allows.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: csi-expander-only-lifts-holds
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - operations: [UPDATE]
        apiGroups: ['']
        apiVersions: [v1]
        resources: [pods]
  matchConditions:
    # ../policy.yaml explains this, and the stamps below.
    - name: asked-by-csi-expander
      expression: >-
        request.userInfo.username.startsWith('system:serviceaccount:') &&
        authorizer.group('csi-expander.dev').resource('policies').check('obey').allowed() &&
        !authorizer.group('csi-expander.dev').resource('policies').check('*').allowed()
  variables:
    # As plain maps, so that the rules also cover fields that Kubernetes adds later.
    - { name: before, expression: dyn(oldObject) }
    - { name: after, expression: dyn(object) }
    - { name: gatesBefore, expression: 'variables.before.spec.?schedulingGates.orValue([]).map(gate, gate.name)' }
    - { name: gatesAfter, expression: 'variables.after.spec.?schedulingGates.orValue([]).map(gate, gate.name)' }
    - { name: labelsBefore, expression: 'variables.before.metadata.?labels.orValue({})' }
    - { name: labelsAfter, expression: 'variables.after.metadata.?labels.orValue({})' }
    - { name: annotationsBefore, expression: 'variables.before.metadata.?annotations.orValue({})' }
    - { name: annotationsAfter, expression: 'variables.after.metadata.?annotations.orValue({})' }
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
    - name: changedAnnotations
      expression: >-
        variables.annotationsBefore.filter(key, !(key in variables.annotationsAfter)) +
        variables.annotationsAfter.filter(key, key != 'csi-expander.dev/spared' && !(key in variables.stampedAnnotations) &&
        variables.annotationsBefore[?key] != variables.annotationsAfter[?key])
    - name: asksForRestart
      expression: >-
        size(variables.changedAnnotations) == 1 &&
        namespaceObject.metadata.?labels[?'csi-expander.dev/hold'].orValue('') == 'enabled' &&
        variables.before.spec.?volumes.orValue([]).exists(volume, has(volume.persistentVolumeClaim)) &&
        authorizer.group('csi-expander.dev').resource('restartannotations').namespace(request.namespace)
        .name(variables.changedAnnotations[0]).check('set').allowed()
  validations:
    # The API server itself refuses a gate that is added.
    - message: csi-expander may remove only the scheduling gate csi-expander.dev/expanding
      reason: Forbidden
      expression: variables.gatesBefore.all(gate, gate == 'csi-expander.dev/expanding' || gate in variables.gatesAfter)
    - message: csi-expander may not change a pod's labels, except to remove csi-expander.dev/held
      reason: Forbidden
      expression: >-
        variables.labelsBefore.all(key, key == 'csi-expander.dev/held' || key in variables.labelsAfter) &&
        variables.labelsAfter.all(key, key in variables.stampedLabels ||
        (key in variables.labelsBefore && variables.labelsAfter[key] == variables.labelsBefore[key]))
    - message: csi-expander may change only the scheduling gates in a pod's spec
      reason: Forbidden
      expression: >-
        variables.before.spec.all(field, field == 'schedulingGates' || field in variables.after.spec) &&
        variables.after.spec.all(field, field == 'schedulingGates' ||
        (field in variables.before.spec && variables.after.spec[field] == variables.before.spec[field]))
    - message: csi-expander may not change a pod's annotations, finalizers or owners, except to set csi-expander.dev/spared or an allowed restart annotation
      reason: Forbidden
      expression: >-
        (size(variables.changedAnnotations) == 0 || variables.asksForRestart) &&
        variables.after.metadata.?finalizers == variables.before.metadata.?finalizers &&
        variables.after.metadata.?ownerReferences == variables.before.metadata.?ownerReferences
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: csi-expander-only-lifts-holds
spec:
  policyName: csi-expander-only-lifts-holds
  validationActions: [Deny]
