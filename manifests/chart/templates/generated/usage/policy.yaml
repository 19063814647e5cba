{{/* Generated from manifests/usage/policy.yaml by "npm run chart". Do not edit. */}}
{{- if include "csi-expander.measuresUsage" . }}
---
# ../policy.yaml explains the first match condition.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: csi-expander-only-reports-usage
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - operations: [UPDATE]
        apiGroups: [csi-expander.dev]
        apiVersions: ['*']
        resources: [volumesizes/status]
  matchConditions:
    - name: asked-by-csi-expander
      expression: >-
        request.userInfo.username.startsWith('system:serviceaccount:') &&
        authorizer.group('csi-expander.dev').resource('policies').check('obey').allowed() &&
        !authorizer.group('csi-expander.dev').resource('policies').check('*').allowed()
    # The rest of the status is for accounts that carry out rollouts.
    - name: runs-no-rollouts
      expression: "!authorizer.group('').resource('pods').subresource('eviction').check('create').allowed()"
  variables:
    - { name: before, expression: 'dyn(oldObject).?status.orValue({})' }
    - { name: after, expression: 'dyn(object).?status.orValue({})' }
  validations:
    - message: csi-expander may change only status.auto of a VolumeSize from its usage function
      reason: Forbidden
      expression: >-
        variables.before.all(field, field == 'auto' || field in variables.after) &&
        variables.after.all(field, field == 'auto' ||
        (field in variables.before && variables.after[field] == variables.before[field]))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: csi-expander-only-reports-usage
spec:
  policyName: csi-expander-only-reports-usage
  validationActions: [Deny]
{{- end }}
