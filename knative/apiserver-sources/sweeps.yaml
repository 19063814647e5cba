# Finishes whatever a lost event left undone. Straight to `expand`, so that it works when the Broker does not.
apiVersion: sources.knative.dev/v1
kind: PingSource
metadata:
  name: sweep
  namespace: csi-expander
spec:
  schedule: '*/5 * * * *'
  sink:
    ref: { apiVersion: serving.knative.dev/v1, kind: Service, name: expand }
---
# Straight to `rollout`, so that a request is open when a window opens, and even when the Broker is down.
apiVersion: sources.knative.dev/v1
kind: PingSource
metadata:
  name: rollout-sweep
  namespace: csi-expander
spec:
  schedule: '*/5 * * * *'
  sink:
    ref: { apiVersion: serving.knative.dev/v1, kind: Service, name: rollout }
