{{/* Generated from manifests/adoption/policy.yaml by "npm run chart". Do not edit. */}}
{{- if .Values.adoption.enabled }}
---
# A plugin with an address decides where a driver's Secrets are sent, and which pods may be deleted. So adoption may
# write only plugins that have no address.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: csi-expander-only-adopts-drivers
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - operations: [CREATE, UPDATE]
        apiGroups: [csi-expander.dev]
        apiVersions: ['*']
        resources: [csiplugins]
  matchConditions:
    # ../policy.yaml explains this.
    - name: asked-by-csi-expander
      expression: >-
        request.userInfo.username.startsWith('system:serviceaccount:') &&
        authorizer.group('csi-expander.dev').resource('policies').check('obey').allowed() &&
        !authorizer.group('csi-expander.dev').resource('policies').check('*').allowed()
  variables:
    - { name: versions, expression: 'oldObject == null ? [dyn(object)] : [dyn(object), dyn(oldObject)]' }
  validations:
    - message: csi-expander may write only plugins with the label csi-expander.dev/adopted
      reason: Forbidden
      expression: variables.versions.all(plugin, 'csi-expander.dev/adopted' in plugin.metadata.?labels.orValue({}))
    - message: csi-expander may write only guard-only plugins, which have neither endpoints nor pods
      reason: Forbidden
      expression: variables.versions.all(plugin, !has(plugin.spec.endpoints) && !has(plugin.spec.pods))
    - message: csi-expander may not change a plugin's finalizers or owners
      reason: Forbidden
      expression: >-
        oldObject == null
          ? !has(object.metadata.finalizers) && !has(object.metadata.ownerReferences)
          : variables.versions[0].metadata.?finalizers == variables.versions[1].metadata.?finalizers &&
            variables.versions[0].metadata.?ownerReferences == variables.versions[1].metadata.?ownerReferences
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: csi-expander-only-adopts-drivers
spec:
  policyName: csi-expander-only-adopts-drivers
  validationActions: [Deny]
{{- end }}
