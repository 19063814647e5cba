# The install on Knative. It needs Knative Serving, and Eventing with the in-memory channel and the channel-based Broker.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../manifests
  - admit.yaml
  - expand.yaml
  - health.yaml
  - rollout.yaml
  - broker.yaml
  - source.yaml
  - source-rbac.yaml
  - pings.yaml
  - network-policy.yaml
