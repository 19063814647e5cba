{{/* Generated from manifests/validating-webhook.yaml by "npm run chart". Do not edit. */}}
---
# caBundle is left out on purpose: `csi-expander certs` or cert-manager owns it, so applying this again keeps it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: csi-expander
  annotations:
    # Otherwise AKS rewrites each namespaceSelector, and the next server-side apply conflicts with it.
    admissions.enforcer/disabled: 'true'
    {{- include "csi-expander.injectAuthority" . | nindent 4 }}
webhooks:
  - name: validate.csi-expander.dev
    clientConfig:
      service: { namespace: {{ quote .Release.Namespace }}, name: csi-expander-webhook, port: 443, path: /validate }
    admissionReviewVersions: [v1]
    sideEffects: None
    # The expander checks again before it calls a driver, so if the webhook is down, only its message is lost.
    failurePolicy: Ignore
    timeoutSeconds: 5
    rules:
      - operations: [UPDATE]
        apiGroups: ['']
        apiVersions: [v1]
        resources: [persistentvolumeclaims]
        scope: Namespaced
    # Binding, labelling and deleting a claim never wait for us.
    matchConditions:
      - name: request-grows
        expression: >-
          quantity(object.spec.resources.requests.storage)
          .isGreaterThan(quantity(oldObject.spec.resources.requests.storage))
