# Written by record.ts from release 0.1.0. Do not edit it.
paths:
  - knative/admit.yaml
  - knative/broker.yaml
  - knative/expand.yaml
  - knative/health.yaml
  - knative/kustomization.yaml
  - knative/network-policy.yaml
  - knative/pings.yaml
  - knative/pod-source.yaml
  - knative/sources.yaml
  - knative/triggers.yaml
  - knative/without-pods/delete.yaml
  - knative/without-pods/kustomization.yaml
  - manifests/cert-manager/authority.yaml
  - manifests/cert-manager/certificates.yaml
  - manifests/cert-manager/kustomization.yaml
  - manifests/cert-manager/policy.yaml
  - manifests/crd.yaml
  - manifests/examples/bridge/certificate.yaml
  - manifests/examples/bridge/kustomization.yaml
  - manifests/examples/bridge/patch.yaml
  - manifests/examples/bridge/plugin.yaml
  - manifests/examples/bridge/restart-role.yaml
  - manifests/examples/expand-secret.yaml
  - manifests/examples/plugins/azure-disk.yaml
  - manifests/examples/plugins/civo.yaml
  - manifests/examples/plugins/exoscale.yaml
  - manifests/examples/plugins/upcloud.yaml
  - manifests/guard-only/deployment-patch.yaml
  - manifests/guard-only/kustomization.yaml
  - manifests/guard-only/rbac.yaml
  - manifests/hold/kustomization.yaml
  - manifests/hold/mutating-webhook.yaml
  - manifests/hold/policy.yaml
  - manifests/hold/rbac.yaml
  - manifests/kustomization.yaml
  - manifests/namespace.yaml
  - manifests/network-policy.yaml
  - manifests/prometheus/alerts.yaml
  - manifests/prometheus/kustomization.yaml
  - manifests/prometheus/pod-monitor.yaml
  - manifests/rbac.yaml
  - manifests/standalone/deployment.yaml
  - manifests/standalone/kustomization.yaml
  - manifests/validating-webhook.yaml
  - manifests/webhook-service.yaml
kustomizations:
  - resources: [knative]
  - resources: [manifests, manifests/standalone]
    components: [knative/without-pods]
  - resources: [manifests, manifests/guard-only]
    components: [knative/without-pods]
  - resources: [knative]
    components: [knative/without-pods]
  - resources: [manifests, manifests/standalone]
    components: [manifests/cert-manager]
  - resources: [manifests, manifests/guard-only]
    components: [manifests/cert-manager]
  - resources: [knative]
    components: [manifests/cert-manager]
  - resources: [manifests/guard-only]
  - resources: [manifests/hold]
  - resources: [manifests]
  - resources: [manifests, manifests/standalone]
    components: [manifests/prometheus]
  - resources: [manifests, manifests/guard-only]
    components: [manifests/prometheus]
  - resources: [knative]
    components: [manifests/prometheus]
  - resources: [manifests/standalone]
