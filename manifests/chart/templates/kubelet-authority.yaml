{{- if .Values.usage.kubeletAuthority }}
{{- $configMap := splitList "/" .Values.usage.kubeletAuthority }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: csi-expander-kubelet-authority
  namespace: {{ first $configMap | quote }}
rules:
  - { apiGroups: [''], resources: [configmaps], resourceNames: [{{ last $configMap | quote }}], verbs: [get] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: csi-expander-kubelet-authority
  namespace: {{ first $configMap | quote }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: csi-expander-kubelet-authority }
subjects:
  - kind: ServiceAccount
    namespace: {{ quote .Release.Namespace }}
    name: {{ if .Values.knative.enabled }}csi-expander-usage{{ else }}csi-expander{{ end }}
{{- end }}
