apiVersion: eventing.knative.dev/v1
kind: Broker
metadata:
  name: csi-expander
  namespace: csi-expander
  annotations:
    eventing.knative.dev/broker.class: MTChannelBasedBroker
    # A source sends one event at a time. Without this it would wait for each driver call, and so would every other claim.
    messaging.knative.dev/async-handler: 'true'
spec:
  config: { apiVersion: v1, kind: ConfigMap, name: csi-expander-channel }
---
# The channel is in memory, whatever the cluster's default is. If an event is lost, the periodic sweep finds the work.
apiVersion: v1
kind: ConfigMap
metadata:
  name: csi-expander-channel
  namespace: csi-expander
data:
  channel-template-spec: |
    apiVersion: messaging.knative.dev/v1
    kind: InMemoryChannel
