# Feeds the functions from Knative's ApiServerSources and two more pings, in place of `serve source`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - sources.yaml
  - pod-source.yaml
  - triggers.yaml
  - sweeps.yaml
patches:
  # Each write of a plugin wakes `expand` here. At this interval a heartbeat comes when the sweep does.
  - target: { group: serving.knative.dev, name: health }
    patch: '[{ "op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": "--heartbeat-interval=5m" }]'
  - target: { kind: ContainerSource, name: source }
    path: delete.yaml
  - target: { kind: Trigger, name: reconcile-.* }
    path: delete.yaml
  - target: { name: csi-expander-source }
    path: delete.yaml
