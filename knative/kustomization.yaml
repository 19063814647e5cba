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
  - sources.yaml
  - pod-source.yaml
  - triggers.yaml
# The last three files and the sweeps' pings are for the component apiserver-sources, which cannot name files outside
# its folder. kustomize leaves an object with this annotation out of its output, and the component removes it.
patches:
  - target: { kind: ApiServerSource }
    path: left-out.yaml
  - target: { kind: Trigger, name: claims|attachments|pods|plugins|plugin-health|volume-sizes|new-claims|edits }
    path: left-out.yaml
  - target: { kind: PingSource, name: .*sweep }
    path: left-out.yaml
  - target: { name: csi-expander-(sources|pod-source) }
    path: left-out.yaml
