apiVersion: sources.knative.dev/v1
kind: PingSource
metadata:
  name: health
  namespace: csi-expander
spec:
  # The first field is seconds.
  schedule: '*/10 * * * * *'
  sink:
    ref: { apiVersion: serving.knative.dev/v1, kind: Service, name: health }
