{{/* Generated from manifests/mutating-policy/requests.yaml by "npm run chart". Do not edit. */}}
{{- if include "csi-expander.mutatingPolicyVersion" . }}
---
# The same for a claim that we have grown, or that has a wanted size. lib/admission/edits/claim-rules.ts has the same rules.
apiVersion: {{ include "csi-expander.mutatingPolicyVersion" . }}
kind: MutatingAdmissionPolicy
metadata:
  {{- include "csi-expander.keep" . | nindent 2 }}
  name: csi-expander-keeps-requests
spec:
  failurePolicy: Ignore
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
      - operations: [UPDATE]
        apiGroups: ['']
        apiVersions: [v1]
        resources: [persistentvolumeclaims]
  matchConditions:
    - name: known-to-us
      expression: >-
        dyn(oldObject).metadata.?annotations.orValue({})
        .exists(key, key in ['csi-expander.dev/grown-by', 'csi-expander.dev/wanted-size'])
    - name: not-our-own-raise
      expression: >-
        dyn(object).spec.resources.requests.storage == dyn(oldObject).spec.resources.requests.storage ||
        !dyn(object).metadata.?managedFields.orValue([])
        .exists(entry, entry.manager == 'csi-expander' && !has(entry.subresource) && 'f:spec' in entry.fieldsV1)
  variables:
    - { name: before, expression: dyn(oldObject).metadata.annotations }
    - { name: after, expression: 'dyn(object).metadata.?annotations.orValue({})' }
    - { name: edit, expression: "string(variables.before[?'csi-expander.dev/edit'].orValue(''))" }
    - { name: wanted, expression: "string(variables.before[?'csi-expander.dev/wanted-size'].orValue(''))" }
    - { name: sent, expression: string(dyn(object).spec.resources.requests.storage) }
    - { name: stored, expression: string(dyn(oldObject).spec.resources.requests.storage) }
    - { name: change, expression: quantity(variables.sent).compareTo(quantity(variables.stored)) }
    - name: isWhole
      expression: >-
        variables.edit != '' &&
        !('csi-expander.dev/edit' in variables.after) && !('csi-expander.dev/wanted-size' in variables.after)
    - name: isAsker
      expression: >-
        (variables.isWhole ? ['true', 'false'] : ['true']).exists(declarative, variables.edit.startsWith(
          '{"declarative":' + declarative + ',"manager":"' + string(dyn(request).options.?fieldManager.orValue('')) + '"'))
    - name: isBehind
      expression: >-
        variables.change < 0 &&
        (dyn(oldObject).?status.?phase.orValue('') != 'Bound' ||
        !quantity(variables.sent).isGreaterThan(quantity(dyn(oldObject).?status.?capacity.?storage.orValue('0'))))
    - name: isRepeat
      expression: variables.change > 0 && isQuantity(variables.wanted) && quantity(variables.sent) == quantity(variables.wanted)
    - name: nowWanted
      expression: >-
        variables.change == 0 && !variables.isWhole && variables.after[?'csi-expander.dev/wanted-size'].orValue('') != variables.wanted ?
          string(variables.after[?'csi-expander.dev/wanted-size'].orValue('')) :
        !isQuantity(variables.wanted) || variables.isRepeat ? variables.wanted :
        variables.change == 0 ? (variables.isAsker && quantity(variables.wanted) != quantity(variables.stored) ? '' : variables.wanted) :
        variables.isAsker || variables.edit == '' ? variables.sent : variables.wanted
    - name: annotations
      expression: >-
        {'csi-expander.dev/edit': variables.edit, 'csi-expander.dev/wanted-size': variables.nowWanted,
        'csi-expander.dev/grown-by': string(variables.after[?'csi-expander.dev/grown-by']
          .orValue(variables.before[?'csi-expander.dev/grown-by'].orValue('')))}
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          (!variables.isBehind && !variables.isRepeat ? [] : [
            JSONPatch{op: 'replace', path: '/spec/resources/requests/storage', value: variables.stored},
            JSONPatch{op: 'add', path: '/status/conditions', value: [
              {'type': 'csi-expander.dev/Sent', 'status': 'True', 'message': variables.sent}]}]) +
          (size(variables.after) > 0 ? [] : [JSONPatch{op: 'add', path: '/metadata/annotations', value: {}}]) +
          variables.annotations.filter(key, variables.annotations[key] != '' || key in variables.after).map(key,
            variables.annotations[key] == '' ?
            JSONPatch{op: 'remove', path: '/metadata/annotations/' + jsonpatch.escapeKey(key)} :
            JSONPatch{op: 'add', path: '/metadata/annotations/' + jsonpatch.escapeKey(key), value: variables.annotations[key]})
---
apiVersion: {{ include "csi-expander.mutatingPolicyVersion" . }}
kind: MutatingAdmissionPolicyBinding
metadata:
  {{- include "csi-expander.keep" . | nindent 2 }}
  name: csi-expander-keeps-requests
spec:
  policyName: csi-expander-keeps-requests
{{- end }}
