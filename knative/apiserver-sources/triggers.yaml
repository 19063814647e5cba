# `expand` fails a delivery only when it could store no outcome. About a minute of retries covers a restart of it or of
# the API server; after that the sweep is as quick. The timeout is the Service's own.
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata:
  name: claims
  namespace: csi-expander
spec:
  broker: csi-expander
  filters:
    - exact: { kind: PersistentVolumeClaim }
    - any:
        - exact: { type: dev.knative.apiserver.resource.add }
        - exact: { type: dev.knative.apiserver.resource.update }
        - exact: { type: dev.knative.apiserver.resource.delete }
  subscriber:
    ref: { apiVersion: serving.knative.dev/v1, kind: Service, name: expand }
  delivery: { retry: 5, backoffPolicy: exponential, backoffDelay: PT1S, timeout: PT10M }
---
# An update matters to a driver that grows only attached volumes.
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata:
  name: attachments
  namespace: csi-expander
spec:
  broker: csi-expander
  filters:
    - exact: { kind: VolumeAttachment }
    - any:
        - exact: { type: dev.knative.apiserver.resource.update }
        - exact: { type: dev.knative.apiserver.resource.delete }
  subscriber:
    ref: { apiVersion: serving.knative.dev/v1, kind: Service, name: expand }
  delivery: { retry: 5, backoffPolicy: exponential, backoffDelay: PT1S, timeout: PT10M }
---
# An update may be a pod that has finished.
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata:
  name: pods
  namespace: csi-expander
spec:
  broker: csi-expander
  filters:
    - exact: { kind: Pod }
    # Without this filter, the end of `expand`'s last pod would start it again.
    - not: { exact: { namespace: csi-expander } }
    - any:
        - exact: { type: dev.knative.apiserver.ref.update }
        - exact: { type: dev.knative.apiserver.ref.delete }
  subscriber:
    ref: { apiVersion: serving.knative.dev/v1, kind: Service, name: expand }
  delivery: { retry: 5, backoffPolicy: exponential, backoffDelay: PT1S, timeout: PT10M }
---
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata:
  name: plugins
  namespace: csi-expander
spec:
  broker: csi-expander
  filters:
    - exact: { kind: CSIPlugin }
    - any:
        - exact: { type: dev.knative.apiserver.resource.add }
        - exact: { type: dev.knative.apiserver.resource.update }
        - exact: { type: dev.knative.apiserver.resource.delete }
  subscriber:
    ref: { apiVersion: serving.knative.dev/v1, kind: Service, name: expand }
  delivery: { retry: 5, backoffPolicy: exponential, backoffDelay: PT1S, timeout: PT10M }
---
# No retry: the next ping is at most 10 s away.
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata:
  name: plugin-health
  namespace: csi-expander
spec:
  broker: csi-expander
  filters:
    - exact: { kind: CSIPlugin }
    - any:
        - exact: { type: dev.knative.apiserver.resource.add }
        - exact: { type: dev.knative.apiserver.resource.update }
        - exact: { type: dev.knative.apiserver.resource.delete }
  subscriber:
    ref: { apiVersion: serving.knative.dev/v1, kind: Service, name: health }
  delivery: { retry: 0, timeout: PT1M }
---
# If an instance dies while it grows a replica, a retry lets a new instance resume.
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata:
  name: volume-sizes
  namespace: csi-expander
spec:
  broker: csi-expander
  filters:
    - any:
        - exact: { kind: VolumeSize }
        - exact: { kind: VolumePolicy }
        # This is how a failure is retried.
        - exact: { kind: VolumeOperation, type: dev.knative.apiserver.resource.delete }
  subscriber:
    ref: { apiVersion: serving.knative.dev/v1, kind: Service, name: rollout }
  delivery: { retry: 5, backoffPolicy: exponential, backoffDelay: PT1S, timeout: PT10M }
---
# A new claim may be a new replica's. The function tracks everything else itself, so other changes need not wake it.
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata:
  name: new-claims
  namespace: csi-expander
spec:
  broker: csi-expander
  filters:
    - exact: { kind: PersistentVolumeClaim }
    - exact: { type: dev.knative.apiserver.resource.add }
  subscriber:
    ref: { apiVersion: serving.knative.dev/v1, kind: Service, name: rollout }
  delivery: { retry: 5, backoffPolicy: exponential, backoffDelay: PT1S, timeout: PT10M }
---
# An update may have recorded a wanted size. Only the source `edits` sends these kinds as references.
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata:
  name: edits
  namespace: csi-expander
spec:
  broker: csi-expander
  filters:
    - exact: { type: dev.knative.apiserver.ref.update }
    - any:
        - exact: { kind: StatefulSet }
        - exact: { kind: PersistentVolumeClaim }
  subscriber:
    ref: { apiVersion: serving.knative.dev/v1, kind: Service, name: rollout }
  delivery: { retry: 5, backoffPolicy: exponential, backoffDelay: PT1S, timeout: PT10M }
