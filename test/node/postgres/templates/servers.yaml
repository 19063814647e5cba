# One StatefulSet of three replicas, or with `components`, one of one replica for each, as in Bitnami's charts.
{{- if not .Values.patroni }}
{{- range $component := .Values.components | default (list "") }}
{{- $name := trimSuffix "-" (print "db-" $component) }}
{{- $labels := dict "app" "db" }}
{{- if $component }}
{{- $labels = merge $labels (dict "app.kubernetes.io/instance" $.Release.Name "app.kubernetes.io/component" $component) }}
{{- end }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{ toJson $labels }}
spec:
  replicas: {{ if $component }}1{{ else }}3{{ end }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{ toJson $labels }}
  template:
    metadata:
      labels: {{ toJson $labels }}
    spec:
      serviceAccountName: db
      nodeSelector: { example.com/loop-disks: 'true' }
      securityContext: { fsGroup: 999 }
      containers:
        - name: postgres
          image: '{{ $.Values.image }}'
          command: [sh, /scripts/server.sh]
          env:
            - { name: POD_NAME, valueFrom: { fieldRef: { fieldPath: metadata.name } } }
            - { name: PRIMARY, value: '{{ $.Values.primary }}' }
            - { name: COMPONENT, value: '{{ $component }}' }
            - { name: SYNCHRONOUS, value: '{{ if not $.Values.alone }}ANY 1 (*){{ end }}' }
            - { name: PGHOST, value: 127.0.0.1 }
          # A standby has started once it streams. After that it stays ready for reads while the primary is away.
          startupProbe:
            exec:
              command:
                - sh
                - -c
                - psql -Atc "SELECT NOT pg_is_in_recovery() OR EXISTS (SELECT FROM pg_stat_wal_receiver WHERE status = 'streaming')" | grep -qx t
            periodSeconds: 2
            timeoutSeconds: 20
            failureThreshold: 120
          readinessProbe:
            exec: { command: [pg_isready, --timeout=20] }
            periodSeconds: 5
            timeoutSeconds: 20
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: scripts, mountPath: /scripts }
      volumes:
        - { name: scripts, configMap: { name: scripts } }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        storageClassName: '{{ $.Values.storageClass }}'
        resources:
          requests: { storage: '{{ $.Values.size }}' }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
spec:
  {{ if $component }}maxUnavailable: 1{{ else }}minAvailable: 2{{ end }}
  selector:
    matchLabels: {{ toJson $labels }}
---
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: scripts
data:
  server.sh: {{ .Files.Get "server.sh" | toJson }}
---
# Pods find it in PRIMARY_SERVICE_HOST, so the cluster needs no DNS.
apiVersion: v1
kind: Service
metadata:
  name: primary
spec:
  selector: { app: db, {{ if .Values.components }}app.kubernetes.io/component{{ else }}role{{ end }}: primary }
  ports: [{ port: 5432 }]
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: db
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: db
rules:
  - { apiGroups: [''], resources: [pods], verbs: [patch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: db
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: db }
subjects:
  - { kind: ServiceAccount, name: db }
{{- end }}
