{{/* Names are fixed, whatever the release is called: a cluster has one install, and the commands find it by them. */}}

{{- define "csi-expander.image" -}}
{{- $repository := required "no image is set: pass --set image.repository=REGISTRY/csi-expander --set image.tag=TAG" .Values.image.repository }}
{{- $tag := .Values.image.tag | default .Chart.AppVersion }}
{{- if .Values.image.digest }}
{{- printf "%s@%s" $repository .Values.image.digest }}
{{- else }}
{{- /* A tag of digits in a values file arrives as a float. */}}
{{- printf "%s:%v" $repository (kindIs "string" $tag | ternary $tag (int64 $tag)) }}
{{- end }}
{{- end }}

{{/* These two take the root, a component's name, and its own labels or annotations, which win over the user's. */}}
{{- define "csi-expander.podLabels" -}}
{{- $ours := dict "app.kubernetes.io/name" "csi-expander" "app.kubernetes.io/component" .component }}
{{- if has .component (list "run" "admit") }}
{{- $_ := set $ours "csi-expander.dev/webhook" "true" }}
{{- end }}
{{- merge $ours (.own | default dict) (.root.Values.podLabels | default dict) | toYaml }}
{{- end }}

{{- define "csi-expander.podAnnotations" -}}
{{- with merge (dict) (.own | default dict) (.root.Values.podAnnotations | default dict) -}}
annotations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* The fields of a pod that come from values. */}}
{{- define "csi-expander.podFields" -}}
{{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- with get $.Values $field }}
{{ dict $field . | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{/* What every container has. */}}
{{- define "csi-expander.container" -}}
image: {{ include "csi-expander.image" . | quote }}
{{- with .Values.image.pullPolicy }}
imagePullPolicy: {{ . }}
{{- end }}
resources: {{- .Values.resources | default dict | toYaml | nindent 2 }}
securityContext:
  runAsNonRoot: true
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
  seccompProfile: { type: RuntimeDefault }
{{- end }}

{{/* The flags that values give to a component, as items of a list. */}}
{{- define "csi-expander.flags" -}}
{{- $values := .root.Values }}
{{- if and (has .component (list "run" "health")) $values.adoption.enabled }}
- --adopt-drivers
{{- end }}
{{- if and (has .component (list "run" "usage")) $values.usage.enabled $values.usage.kubeletInsecureTls }}
- --kubelet-insecure-tls
{{- end }}
{{- range get ($values.extraArgs | default dict) .component | default list }}
- {{ quote . }}
{{- end }}
{{- end }}

{{/* The rest add to the metadata of objects in generated/. */}}

{{/* The newest apiVersion of MutatingAdmissionPolicy that the cluster serves, if any. */}}
{{- define "csi-expander.mutatingPolicyVersion" -}}
{{- if .Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/MutatingAdmissionPolicy" -}}
admissionregistration.k8s.io/v1
{{- else if .Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1beta1/MutatingAdmissionPolicy" -}}
admissionregistration.k8s.io/v1beta1
{{- end -}}
{{- end }}

{{/* Deleting a CRD would delete every plugin and VolumeSize with it. The uninstall's hook decides about the mutating policies. */}}
{{- define "csi-expander.keep" -}}
annotations: { helm.sh/resource-policy: keep }
{{- end }}

{{- define "csi-expander.injectAuthority" -}}
{{- if eq .Values.certificates.provider "cert-manager" -}}
annotations: { cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/csi-expander-webhook }
{{- end }}
{{- end }}

{{- define "csi-expander.monitorLabels" -}}
{{- with .Values.prometheus.labels -}}
labels: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
