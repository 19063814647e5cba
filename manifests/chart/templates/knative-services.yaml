{{- /* The files in knative/ give the reasons for these numbers. A long function works inside its request. */}}
{{- if .Values.knative.enabled }}
{{- $managed := eq .Values.certificates.provider "managed" }}
{{- $functions := list
  (dict "name" "admit" "min" .Values.replicas "max" .Values.replicas "tls" (ternary "" "webhook" $managed))
  (dict "name" "expand" "min" 0 "max" 3 "tls" "client" "long" true)
  (dict "name" "health" "min" 1 "max" 1 "tls" "client")
  (dict "name" "rollout" "min" 0 "max" 1 "long" true)
}}
{{- if include "csi-expander.measuresUsage" . }}
{{- $functions = append $functions (dict "name" "usage" "min" 1 "max" 1) }}
{{- end }}

{{- /* Serving's own refusal would come in the middle of the install, and name no fix. */}}
{{- range $field := list "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- if and (get $.Values $field) (not (has $field ($.Values.knative.allowedPodFields | default list))) }}
{{- fail (printf "Knative Serving refuses %s by default: set kubernetes.podspec-%s to enabled in its ConfigMap config-features, and add %s to knative.allowedPodFields" $field (lower $field) $field) }}
{{- end }}
{{- end }}

{{- range $functions }}
{{- $function := dict "root" $ "component" .name }}
{{- $scale := dict "autoscaling.knative.dev/min-scale" (toString .min) "autoscaling.knative.dev/max-scale" (toString .max) }}
{{- $tls := .tls | default "" }}
---
apiVersion: serving.knative.dev/v1
kind: Service
metadata:
  name: {{ .name }}
  namespace: {{ quote $.Release.Namespace }}
  labels:
    networking.knative.dev/visibility: cluster-local
spec:
  template:
    metadata:
      labels: {{- include "csi-expander.podLabels" $function | nindent 8 }}
      {{- include "csi-expander.podAnnotations" (dict "root" $ "own" $scale) | nindent 6 }}
    spec:
      serviceAccountName: csi-expander-{{ .name }}
      {{- if .long }}
      timeoutSeconds: 600
      responseStartTimeoutSeconds: 600
      {{- end }}
      {{- include "csi-expander.podFields" $ | indent 6 }}
      containers:
        - name: {{ .name }}
          {{- include "csi-expander.container" $ | nindent 10 }}
          args:
            - serve
            - {{ .name }}
            {{- if and $managed (eq .name "admit") }}
            - --manage-certificates
            {{- else if eq $tls "webhook" }}
            - --tls-cert-file=/tls/webhook/tls.crt
            - --tls-private-key-file=/tls/webhook/tls.key
            {{- else if eq $tls "client" }}
            - --client-tls-dir=/tls/client
            {{- end }}
            {{- if .long }}
            - --request-timeout=10m
            {{- end }}
            {{- include "csi-expander.flags" $function | indent 12 }}
          readinessProbe:
            httpGet: { path: /readyz }
      {{- with $tls }}
          volumeMounts:
            - { name: {{ . }}-tls, mountPath: /tls/{{ . }}, readOnly: true }
      volumes:
        - name: {{ . }}-tls
          secret:
            secretName: csi-expander-{{ . }}-tls
            {{- if eq . "client" }}
            optional: true
            {{- end }}
      {{- end }}
{{- end }}
{{- end }}
