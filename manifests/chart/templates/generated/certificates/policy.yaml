{{/* Generated from manifests/certificates/policy.yaml by "npm run chart". Do not edit. */}}
{{- if eq .Values.certificates.provider "managed" }}
---
# ../policy.yaml explains the match conditions, and the stamps.
#
# Whoever may create any Secret, and read it, can have Kubernetes fill it with the token of any account in its namespace.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: csi-expander-only-stores-certificates
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - operations: [CREATE, UPDATE]
        apiGroups: ['']
        apiVersions: [v1]
        resources: [secrets]
  matchConditions:
    - name: asked-by-csi-expander
      expression: >-
        request.userInfo.username.startsWith('system:serviceaccount:') &&
        authorizer.group('csi-expander.dev').resource('policies').check('obey').allowed() &&
        !authorizer.group('csi-expander.dev').resource('policies').check('*').allowed()
  variables:
    - { name: after, expression: dyn(object).metadata }
    - name: before
      expression: >-
        oldObject == null ? dyn({'labels': {'app.kubernetes.io/managed-by': 'csi-expander'}}) : dyn(oldObject).metadata
    - name: owners
      expression: variables.after.?managedFields.orValue([]).map(entry, entry.?fieldsV1[?'f:metadata'].orValue({}))
    - { name: labelsBefore, expression: 'variables.before.?labels.orValue({})' }
    - { name: labelsAfter, expression: 'variables.after.?labels.orValue({})' }
    - name: stampedLabels
      expression: >-
        variables.labelsAfter.filter(key, size(variables.owners) > 0 &&
        !variables.owners.exists(owner, ('f:' + key) in owner[?'f:labels'].orValue({})))
    - { name: annotationsBefore, expression: 'variables.before.?annotations.orValue({})' }
    - { name: annotationsAfter, expression: 'variables.after.?annotations.orValue({})' }
    - name: stampedAnnotations
      expression: >-
        variables.annotationsAfter.filter(key, size(variables.owners) > 0 &&
        !variables.owners.exists(owner, ('f:' + key) in owner[?'f:annotations'].orValue({})))
  validations:
    - message: csi-expander may write only the Secrets that hold its certificates
      reason: Forbidden
      expression: >-
        (object.metadata.name in ['csi-expander-authority', 'csi-expander-webhook-tls', 'csi-expander-client-tls'] ||
        object.metadata.name.startsWith('csi-expander-bridge-')) &&
        authorizer.group('').resource('secrets').namespace(request.namespace).name(object.metadata.name).check('patch').allowed()
    # The API server itself refuses a change of type.
    - message: csi-expander may create only Secrets of type kubernetes.io/tls
      reason: Forbidden
      expression: oldObject != null || dyn(object).type == 'kubernetes.io/tls'
    - message: csi-expander may not set a Secret's labels, annotations, finalizers or owners, or make it immutable
      reason: Forbidden
      expression: >-
        variables.labelsBefore.all(key, key in variables.labelsAfter) &&
        variables.labelsAfter.all(key, key in variables.stampedLabels ||
        (key in variables.labelsBefore && variables.labelsAfter[key] == variables.labelsBefore[key])) &&
        variables.annotationsBefore.all(key, key in variables.annotationsAfter) &&
        variables.annotationsAfter.all(key, key in variables.stampedAnnotations ||
        (key in variables.annotationsBefore && variables.annotationsAfter[key] == variables.annotationsBefore[key])) &&
        variables.after.?finalizers == variables.before.?finalizers &&
        variables.after.?ownerReferences == variables.before.?ownerReferences &&
        !dyn(object).?immutable.orValue(false)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: csi-expander-only-stores-certificates
spec:
  policyName: csi-expander-only-stores-certificates
  validationActions: [Deny]
---
# Whoever may change a webhook's rules can read and rewrite every object in the cluster.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: csi-expander-only-sets-ca-bundles
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - operations: [UPDATE]
        apiGroups: [admissionregistration.k8s.io]
        apiVersions: [v1]
        resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
  matchConditions:
    - name: asked-by-csi-expander
      expression: >-
        request.userInfo.username.startsWith('system:serviceaccount:') &&
        authorizer.group('csi-expander.dev').resource('policies').check('obey').allowed() &&
        !authorizer.group('csi-expander.dev').resource('policies').check('*').allowed()
  variables:
    # As plain maps, so that the rules also cover fields that Kubernetes adds later.
    - { name: before, expression: dyn(oldObject) }
    - { name: after, expression: dyn(object) }
    - { name: webhooksBefore, expression: 'variables.before.?webhooks.orValue([])' }
    - { name: webhooksAfter, expression: 'variables.after.?webhooks.orValue([])' }
  validations:
    - message: csi-expander may not add, remove or reorder webhooks
      reason: Forbidden
      expression: variables.webhooksAfter.map(webhook, webhook.name) == variables.webhooksBefore.map(webhook, webhook.name)
    - message: csi-expander may change only the caBundle of a webhook
      reason: Forbidden
      expression: >-
        variables.webhooksBefore.all(old, variables.webhooksAfter.all(new, new.name != old.name || (
        old.all(field, field in new) &&
        new.all(field, field == 'clientConfig' || (field in old && new[field] == old[field])) &&
        old.clientConfig.all(field, field == 'caBundle' || field in new.clientConfig) &&
        new.clientConfig.all(field, field == 'caBundle' ||
        (field in old.clientConfig && new.clientConfig[field] == old.clientConfig[field])))))
    - message: csi-expander may not change a webhook configuration's labels, annotations, finalizers or owners
      reason: Forbidden
      expression: >-
        variables.after.metadata.?labels == variables.before.metadata.?labels &&
        variables.after.metadata.?annotations == variables.before.metadata.?annotations &&
        variables.after.metadata.?finalizers == variables.before.metadata.?finalizers &&
        variables.after.metadata.?ownerReferences == variables.before.metadata.?ownerReferences
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: csi-expander-only-sets-ca-bundles
spec:
  policyName: csi-expander-only-sets-ca-bundles
  validationActions: [Deny]
{{- end }}
