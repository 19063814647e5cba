{{/* Generated from manifests/hold/mutating-webhook.yaml by "npm run chart". Do not edit. */}}
---
# caBundle is left out on purpose: `csi-expander certs` or cert-manager owns it, so applying this again keeps it.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: csi-expander
  annotations:
    # Otherwise AKS rewrites each namespaceSelector, and the next server-side apply conflicts with it.
    admissions.enforcer/disabled: 'true'
    {{- include "csi-expander.injectAuthority" . | nindent 4 }}
webhooks:
  - name: hold.csi-expander.dev
    clientConfig:
      service: { namespace: {{ quote .Release.Namespace }}, name: csi-expander-webhook, port: 443, path: /mutate }
    admissionReviewVersions: [v1]
    sideEffects: None
    # A pod that starts without its hold is safe: its volume just does not grow yet.
    failurePolicy: Ignore
    timeoutSeconds: 5
    # A later webhook may add the claim that needs a hold.
    reinvocationPolicy: IfNeeded
    namespaceSelector:
      matchLabels:
        csi-expander.dev/hold: enabled
    rules:
      - operations: [CREATE]
        apiGroups: ['']
        apiVersions: [v1]
        resources: [pods]
        scope: Namespaced
    matchConditions:
      - name: names-a-claim
        expression: has(object.spec.volumes) && object.spec.volumes.exists(volume, has(volume.persistentVolumeClaim))
      # The API server refuses a pod that has both a node and a gate.
      - name: has-no-node
        expression: "!has(object.spec.nodeName) || object.spec.nodeName == ''"

  # The rest are for edits: see docs/architecture.md. Those that fail closed match only writes which the API server would
  # refuse anyway, but with a 422, on which Flux's `force` and some operators delete the object.

  # This one sees a rollback, and a write that ../mutating-policy has let through.
  - name: rollbacks.edits.csi-expander.dev
    clientConfig:
      service: { namespace: {{ quote .Release.Namespace }}, name: csi-expander-webhook, port: 443, path: /follow-templates }
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 5
    rules:
      - operations: [UPDATE]
        apiGroups: [apps]
        apiVersions: [v1]
        resources: [statefulsets]
        scope: Namespaced
    matchConditions:
      - name: has-a-wish
        expression: >-
          oldObject.metadata.?annotations.orValue({})
          .exists(key, key in ['csi-expander.dev/wanted-size', 'csi-expander.dev/edit'])
      - name: sizes-are-the-same
        expression: >-
          object.spec.?volumeClaimTemplates.orValue([]).map(t, quantity(t.?spec.?resources.?requests.?storage.orValue('0'))) ==
          oldObject.spec.?volumeClaimTemplates.orValue([]).map(t, quantity(t.?spec.?resources.?requests.?storage.orValue('0')))
      - name: may-concern-the-wish
        expression: >-
          ['csi-expander.dev/wanted-size', 'csi-expander.dev/edit']
          .exists(key, object.metadata.?annotations[?key] != oldObject.metadata.annotations[?key]) ||
          object.?status.?conditions.orValue([]).exists(condition, condition.type == 'csi-expander.dev/Sent') ||
          oldObject.metadata.annotations[?'csi-expander.dev/edit'].orValue('')
          .contains('{"declarative":true,"manager":"' + dyn(request).options.?fieldManager.orValue('') + '"') ||
          oldObject.metadata.annotations[?'csi-expander.dev/edit'].orValue('')
          .contains('"manager":"operator:' + request.userInfo.username + '"')

  - name: templates.edits.csi-expander.dev
    clientConfig:
      service: { namespace: {{ quote .Release.Namespace }}, name: csi-expander-webhook, port: 443, path: /edit-templates }
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    timeoutSeconds: 10
    namespaceSelector:
      matchLabels:
        csi-expander.dev/edits: enabled
    rules:
      - operations: [UPDATE]
        apiGroups: [apps]
        apiVersions: [v1]
        resources: [statefulsets]
        scope: Namespaced
    matchConditions:
      - &sizes-differ
        name: sizes-differ
        expression: >-
          has(object.spec.volumeClaimTemplates) && has(oldObject.spec.volumeClaimTemplates) &&
          object.spec.volumeClaimTemplates.exists(sent, oldObject.spec.volumeClaimTemplates.exists(stored,
          sent.?metadata.?name == stored.?metadata.?name &&
          quantity(sent.?spec.?resources.?requests.?storage.orValue('0')) !=
          quantity(stored.?spec.?resources.?requests.?storage.orValue('0'))))
      # Its operator scales a host to zero when an update fails, so none may depend on us. Of the other operators, `admit`
      # changes only the writes of those that the table lists with UpdatesTemplate.
      - &is-not-clickhouse
        name: is-not-clickhouse
        expression: >-
          !object.metadata.?labels.orValue({})
          .exists(key, key in ['clickhouse.altinity.com/chi', 'clickhouse-keeper.altinity.com/chk']) &&
          !object.metadata.?ownerReferences.orValue([])
          .exists(owner, owner.apiVersion.matches('^clickhouse(-keeper)?[.]altinity[.]com/'))

  # A StatefulSet's manifest still asks for the larger size after the label is removed from its namespace. And the
  # Prometheus Operator would answer a 422 by deleting all of its pods, so it is denied here instead.
  - name: wishes.edits.csi-expander.dev
    clientConfig:
      service: { namespace: {{ quote .Release.Namespace }}, name: csi-expander-webhook, port: 443, path: /edit-templates }
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    timeoutSeconds: 10
    namespaceSelector:
      matchExpressions:
        - { key: csi-expander.dev/edits, operator: NotIn, values: [enabled] }
    rules:
      - operations: [UPDATE]
        apiGroups: [apps]
        apiVersions: [v1]
        resources: [statefulsets]
        scope: Namespaced
    matchConditions:
      - name: has-a-wish-or-is-prometheus
        expression: >-
          oldObject.metadata.?annotations.orValue({})
          .exists(key, key in ['csi-expander.dev/wanted-size', 'csi-expander.dev/edit']) ||
          object.metadata.?ownerReferences.orValue([]).exists(owner, owner.apiVersion.startsWith('monitoring.coreos.com/'))
      - *sizes-differ
      - *is-not-clickhouse

  # A set that is deleted and made again with a larger template asks for the same as an edit.
  - name: replacements.edits.csi-expander.dev
    clientConfig:
      service: { namespace: {{ quote .Release.Namespace }}, name: csi-expander-webhook, port: 443, path: /follow-templates }
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 5
    namespaceSelector:
      matchLabels:
        csi-expander.dev/edits: enabled
    rules:
      - operations: [CREATE]
        apiGroups: [apps]
        apiVersions: [v1]
        resources: [statefulsets]
        scope: Namespaced
    matchConditions:
      - name: has-templates
        expression: has(object.metadata.name) && has(object.spec.volumeClaimTemplates)
      - *is-not-clickhouse

  - name: new-claims.edits.csi-expander.dev
    clientConfig:
      service: { namespace: {{ quote .Release.Namespace }}, name: csi-expander-webhook, port: 443, path: /edit-claim }
    admissionReviewVersions: [v1]
    sideEffects: None
    # A claim that starts at the template's size is grown like the others.
    failurePolicy: Ignore
    timeoutSeconds: 5
    rules:
      - operations: [CREATE]
        apiGroups: ['']
        apiVersions: [v1]
        resources: [persistentvolumeclaims]
        scope: Namespaced
    matchConditions:
      # The claims of Percona's PostgreSQL operator have neither an ordinal nor an owner.
      - name: may-be-a-replicas
        expression: >-
          object.metadata.?name.orValue('').matches('.-.+-[0-9]+$') || (has(object.metadata.name) &&
          ('postgres-operator.crunchydata.com/cluster' in object.metadata.?labels.orValue({}) ||
          object.metadata.?ownerReferences.orValue([]).exists(owner, owner.?controller.orValue(false) && owner.kind != 'Pod')))

  # A claim that has a wanted size, or that we have grown, is looked after in any namespace.
  - name: known-claims.edits.csi-expander.dev
    clientConfig:
      service: { namespace: {{ quote .Release.Namespace }}, name: csi-expander-webhook, port: 443, path: /edit-claim }
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 5
    rules:
      - operations: [UPDATE]
        apiGroups: ['']
        apiVersions: [v1]
        resources: [persistentvolumeclaims]
        scope: Namespaced
    matchConditions:
      - &known-to-us
        name: known-to-us
        expression: >-
          oldObject.metadata.?annotations.orValue({})
          .exists(key, key in ['csi-expander.dev/grown-by', 'csi-expander.dev/wanted-size'])
      - name: may-concern-us
        expression: >-
          ['csi-expander.dev/grown-by', 'csi-expander.dev/wanted-size']
          .exists(key, key in oldObject.metadata.annotations && !(key in object.metadata.?annotations.orValue({}))) ||
          object.?status.?conditions.orValue([]).exists(condition, condition.type == 'csi-expander.dev/Sent') ||
          quantity(object.spec.resources.requests.storage).isLessThan(quantity(oldObject.spec.resources.requests.storage)) ||
          ('csi-expander.dev/wanted-size' in oldObject.metadata.annotations &&
          (object.spec.resources.requests.storage != oldObject.spec.resources.requests.storage ||
          oldObject.metadata.annotations[?'csi-expander.dev/edit'].orValue('')
          .contains('{"declarative":true,"manager":"' + dyn(request).options.?fieldManager.orValue('') + '"')))

  - name: requests.edits.csi-expander.dev
    clientConfig:
      service: { namespace: {{ quote .Release.Namespace }}, name: csi-expander-webhook, port: 443, path: /edit-claim }
    admissionReviewVersions: [v1]
    sideEffects: None
    # If this webhook is down, Restart acts as Deny.
    failurePolicy: Ignore
    timeoutSeconds: 5
    namespaceSelector:
      matchLabels:
        csi-expander.dev/edits: enabled
    rules:
      - operations: [UPDATE]
        apiGroups: ['']
        apiVersions: [v1]
        resources: [persistentvolumeclaims]
        scope: Namespaced
    matchConditions:
      - name: request-grows
        expression: >-
          quantity(object.spec.?resources.?requests.?storage.orValue('0'))
          .isGreaterThan(quantity(oldObject.spec.resources.requests.storage))
      - name: has-no-wish
        expression: "!('csi-expander.dev/wanted-size' in oldObject.metadata.?annotations.orValue({}))"

  - name: grown-claims.edits.csi-expander.dev
    clientConfig:
      service: { namespace: {{ quote .Release.Namespace }}, name: csi-expander-webhook, port: 443, path: /edit-claim }
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    timeoutSeconds: 5
    rules:
      - operations: [UPDATE]
        apiGroups: ['']
        apiVersions: [v1]
        resources: [persistentvolumeclaims]
        scope: Namespaced
    matchConditions:
      - *known-to-us
      - name: request-shrinks
        expression: >-
          quantity(object.spec.?resources.?requests.?storage.orValue('0'))
          .isLessThan(quantity(oldObject.spec.resources.requests.storage))
      - name: within-the-capacity
        expression: >-
          !quantity(object.spec.?resources.?requests.?storage.orValue('0'))
          .isGreaterThan(quantity(oldObject.?status.?capacity.?storage.orValue('0')))
