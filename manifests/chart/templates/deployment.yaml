{{- if not .Values.knative.enabled }}
{{- $run := dict "root" . "component" "run" }}
{{- $managed := eq .Values.certificates.provider "managed" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: csi-expander
  namespace: {{ quote .Release.Namespace }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    {{- if .Values.hostNetwork }}
    {{- /* A node's ports take one pod, so a surge would wait for ever where every node has one. */}}
    rollingUpdate: { maxSurge: 0, maxUnavailable: 1 }
    {{- else }}
    rollingUpdate: { maxUnavailable: 0 }
    {{- end }}
  selector:
    matchLabels:
      app.kubernetes.io/name: csi-expander
      app.kubernetes.io/component: run
  template:
    metadata:
      labels: {{- include "csi-expander.podLabels" $run | nindent 8 }}
      {{- include "csi-expander.podAnnotations" $run | nindent 6 }}
    spec:
      serviceAccountName: csi-expander
      enableServiceLinks: false
      terminationGracePeriodSeconds: 630
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- include "csi-expander.podFields" . | indent 6 }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/component: run
      containers:
        - name: csi-expander
          {{- include "csi-expander.container" . | nindent 10 }}
          args:
            - run
            {{- if $managed }}
            - --manage-certificates
            {{- else }}
            - --tls-cert-file=/tls/webhook/tls.crt
            - --tls-private-key-file=/tls/webhook/tls.key
            {{- end }}
            - --client-tls-dir=/tls/client
            {{- include "csi-expander.flags" $run | indent 12 }}
          ports:
            - { name: http, containerPort: {{ include "csi-expander.metricsPort" . }} }
            - { name: https, containerPort: {{ include "csi-expander.webhookPort" . }} }
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          volumeMounts:
            {{- if not $managed }}
            - { name: webhook-tls, mountPath: /tls/webhook, readOnly: true }
            {{- end }}
            - { name: client-tls, mountPath: /tls/client, readOnly: true }
      volumes:
        {{- if not $managed }}
        - name: webhook-tls
          secret: { secretName: csi-expander-webhook-tls }
        {{- end }}
        - name: client-tls
          secret: { secretName: csi-expander-client-tls, optional: true }
{{- end }}
