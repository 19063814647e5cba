{{/* Generated from manifests/mutating-policy/templates.yaml by "npm run chart". Do not edit. */}}
{{- if include "csi-expander.mutatingPolicyVersion" . }}
---
# Accepts, with no pod of ours, a write of a StatefulSet that asks for no more than was accepted before. It runs ahead of
# the webhooks, so it also sees the rollback. lib/admission/edits/wanted-rules.ts has the same rules.
apiVersion: {{ include "csi-expander.mutatingPolicyVersion" . }}
kind: MutatingAdmissionPolicy
metadata:
  {{- include "csi-expander.keep" . | nindent 2 }}
  name: csi-expander-keeps-templates
spec:
  failurePolicy: Ignore
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
      - operations: [UPDATE]
        apiGroups: [apps]
        apiVersions: [v1]
        resources: [statefulsets]
  matchConditions:
    - name: has-a-wish
      expression: >-
        dyn(oldObject).metadata.?annotations.orValue({})
        .exists(key, key in ['csi-expander.dev/wanted-size', 'csi-expander.dev/edit'])
    - name: has-the-same-templates
      expression: >-
        has(dyn(object).spec.volumeClaimTemplates) &&
        dyn(object).spec.volumeClaimTemplates.map(t, t.metadata.name) ==
        dyn(oldObject).spec.volumeClaimTemplates.map(t, t.metadata.name)
  variables:
    - { name: before, expression: dyn(oldObject).metadata.annotations }
    - { name: after, expression: 'dyn(object).metadata.?annotations.orValue({})' }
    - { name: edits, expression: "string(variables.before[?'csi-expander.dev/edit'].orValue(''))" }
    - { name: manager, expression: "string(dyn(request).options.?fieldManager.orValue(''))" }
    - name: isWhole
      expression: >-
        variables.edits != '' &&
        !('csi-expander.dev/edit' in variables.after) && !('csi-expander.dev/wanted-size' in variables.after)
    - { name: sizes, expression: "string(variables.before[?'csi-expander.dev/wanted-size'].orValue(''))" }
    - name: isByHand
      expression: "!variables.isWhole && variables.after[?'csi-expander.dev/wanted-size'].orValue('') != variables.sizes"
    # CEL reads no JSON, so these take each template's parts out of the two annotations as text.
    - name: records
      expression: >-
        dyn(object).spec.volumeClaimTemplates.map(template,
          (variables.edits.split('"' + template.metadata.name + '":{') + [''])[1].split('}')[0])
    - name: templates
      expression: >-
        dyn(object).spec.volumeClaimTemplates.transformList(index, template, {
          'name': string(template.metadata.name),
          'path': '/spec/volumeClaimTemplates/' + string(index) + '/spec/resources/requests/storage',
          'sent': string(template.spec.resources.requests.storage),
          'stored': string(dyn(oldObject).spec.volumeClaimTemplates[index].spec.resources.requests.storage),
          'wanted': (variables.sizes.replace(' ', '').split('"' + template.metadata.name + '":"') + [''])[1].split('"')[0],
          'accepted': (variables.records[index].split('"size":"') + ['0'])[1].split('"')[0],
          'replaced': (variables.records[index].split('"replaced":"') + ['0'])[1].split('"')[0],
          'asker': !variables.records[index].contains('"manager":"' + variables.manager + '"') ? 'Another' :
            variables.isWhole || variables.records[index].contains('"declarative":true') ? 'Declares' : 'Patches'
        })
    - name: resized
      expression: variables.templates.filter(t, quantity(t.sent) != quantity(t.stored))
    # Only the webhook can judge a larger size. One that was rolled back may return, as after a tool's patch of its own fields.
    - name: applies
      expression: >-
        (size(variables.resized) > 0 || !variables.isByHand) &&
        variables.resized.all(t, quantity(t.sent) == quantity(t.accepted) ||
          (t.wanted != '' && !quantity(t.sent).isGreaterThan(quantity(t.wanted))))
    - name: kept
      expression: >-
        variables.templates.transformMapEntry(_, t, {string(t.name): string(
          quantity(t.sent) == quantity(t.stored) ?
            (t.asker == 'Declares' && t.wanted != '' && quantity(t.wanted) != quantity(t.stored) ? '' : t.wanted) :
          t.wanted != '' && (quantity(t.sent) == quantity(t.wanted) || (t.asker == 'Another' && quantity(t.sent) == quantity(t.replaced))) ?
            t.wanted : t.sent)})
    # In the order that they had, so that a repeat changes nothing.
    - name: wanted
      expression: >-
        (variables.sizes.split('"').filter(word, word in variables.kept) +
        variables.templates.filter(t, t.wanted == '').map(t, string(t.name)))
        .filter(name, variables.kept[name] != '').map(name, '"' + name + '":"' + variables.kept[name] + '"')
    - name: annotations
      expression: >-
        {'csi-expander.dev/edit': variables.edits,
        'csi-expander.dev/wanted-size': size(variables.wanted) == 0 ? '' : '{' + variables.wanted.join(',') + '}'}
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        # lib/admission/edits/sent.ts explains the condition.
        expression: >-
          !variables.applies ? [] :
          variables.resized.map(t, JSONPatch{op: 'replace', path: string(t.path), value: string(t.stored)}) +
          (size(variables.resized) == 0 ? [] : [JSONPatch{op: 'add', path: '/status/conditions', value: [
            {'type': 'csi-expander.dev/Sent', 'status': 'True', 'message': variables.templates.map(t, string(t.sent)).join(',')}]}]) +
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
  name: csi-expander-keeps-templates
spec:
  policyName: csi-expander-keeps-templates
{{- end }}
