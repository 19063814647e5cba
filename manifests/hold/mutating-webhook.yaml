# caBundle is left out on purpose: `csi-expander certs` or cert-manager owns it, so applying this again keeps it.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: csi-expander
webhooks:
  - name: hold.csi-expander.dev
    clientConfig:
      service: { namespace: csi-expander, name: csi-expander-webhook, port: 443, path: /mutate }
    admissionReviewVersions: [v1]
    sideEffects: None
    # A pod that starts without its hold only leaves its volume ungrown.
    failurePolicy: Ignore
    timeoutSeconds: 5
    # A later webhook may add the claim that calls for a hold.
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
