{{- /* Values that would install, and then leave pods that never start. */}}
{{- $webhook := include "csi-expander.webhookPort" . }}
{{- $metrics := include "csi-expander.metricsPort" . }}
{{- if eq $webhook $metrics }}
{{- fail (printf "ports.webhook and ports.metrics are both %s: give each a port of its own" $webhook) }}
{{- end }}
{{- if and .Values.hostNetwork (has "10250" (list $webhook $metrics)) }}
{{- fail "with hostNetwork, port 10250 is the kubelet's: choose another under ports, such as 9443" }}
{{- end }}
{{- if and .Values.knative.enabled .Values.hostNetwork }}
{{- fail "hostNetwork does not work with knative.enabled, because Knative's pods all use the same ports: turn one of them off" }}
{{- end }}
{{- if and .Values.knative.enabled (ne $metrics "8080") }}
{{- fail "ports.metrics does not work with knative.enabled, because Knative chooses that port: leave it at 8080" }}
{{- end }}
{{- if and .Values.usage.kubeletAuthority .Values.usage.kubeletInsecureTls }}
{{- fail "usage.kubeletInsecureTls turns off the verification that usage.kubeletAuthority is for: set it to false" }}
{{- end }}
