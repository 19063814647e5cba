{{- if .Values.knative.enabled }}
{{- $source := dict "root" . "component" "source" }}
apiVersion: sources.knative.dev/v1
kind: ContainerSource
metadata:
  {{- /* Knative makes the labels a Deployment's selector, which cannot change. So other labels get another source. */}}
  name: source{{ with .Values.podLabels }}-{{ toJson . | sha256sum | trunc 8 }}{{ end }}
  namespace: {{ quote .Release.Namespace }}
spec:
  template:
    metadata:
      labels: {{- include "csi-expander.podLabels" $source | nindent 8 }}
      {{- include "csi-expander.podAnnotations" $source | nindent 6 }}
    spec:
      serviceAccountName: csi-expander-source
      enableServiceLinks: false
      {{- include "csi-expander.podFields" . | indent 6 }}
      containers:
        - name: source
          {{- include "csi-expander.container" . | nindent 10 }}
          args:
            - serve
            - source
            {{- include "csi-expander.flags" $source | indent 12 }}
          ports:
            - { name: http, containerPort: 8080 }
          readinessProbe:
            httpGet: { path: /readyz, port: http }
  sink:
    ref: { apiVersion: eventing.knative.dev/v1, kind: Broker, name: csi-expander }
{{- end }}
