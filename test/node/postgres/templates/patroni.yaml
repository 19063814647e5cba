{{- if .Values.patroni }}
# Three replicas under Patroni, which keeps its state in ConfigMaps and labels the leader's pod.
# With `zalando`, they have what that operator gives them by default: its labels, no probe, no owner, and
# a budget for the leader alone.
{{- $zalando := .Values.zalando | default false }}
{{- $labels := dict "application" (ternary "spilo" "patroni" $zalando) "cluster-name" "db" }}
{{- $role := ternary "spilo-role" "role" $zalando }}
{{- $leader := merge (dict $role "master") $labels }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: db
  labels: {{ toJson $labels }}
spec:
  replicas: 3
  podManagementPolicy: {{ ternary "OrderedReady" "Parallel" $zalando }}
  updateStrategy: { type: OnDelete }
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
          image: '{{ .Values.image }}'
          command: [sh, /scripts/start.sh]
          env:
            - { name: PATRONI_NAME, valueFrom: { fieldRef: { fieldPath: metadata.name } } }
            - { name: POD_IP, valueFrom: { fieldRef: { fieldPath: status.podIP } } }
            - { name: PATRONI_RESTAPI_CONNECT_ADDRESS, value: '$(POD_IP):8008' }
            - { name: PATRONI_POSTGRESQL_CONNECT_ADDRESS, value: '$(POD_IP):5432' }
            - { name: PATRONICTL_CONFIG_FILE, value: /scripts/patroni.yaml }
            - { name: PGHOST, value: 127.0.0.1 }
          {{- if not $zalando }}
          readinessProbe:
            httpGet: { path: /readiness, port: 8008 }
            periodSeconds: 2
            timeoutSeconds: 20
          {{- end }}
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: scripts, mountPath: /scripts }
      volumes:
        - { name: scripts, configMap: { name: scripts } }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        storageClassName: '{{ .Values.storageClass }}'
        resources:
          requests: { storage: '{{ .Values.size }}' }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: db
spec:
  minAvailable: {{ ternary 1 2 $zalando }}
  selector:
    matchLabels: {{ ternary $leader $labels $zalando | toJson }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: scripts
data:
  start.sh: |
    if [ -f /data/seed ]; then
      # The kubelet opens the folder to the pod's group at each mount, and PostgreSQL refuses that.
      chmod 700 /data/postgres
    else
      # The story chooses the first leader.
      until [ "$PATRONI_NAME" = {{ .Values.primary }} ] || pg_isready -qh "$PRIMARY_SERVICE_HOST"; do sleep 1; done
      head -c 64 /dev/urandom > /data/seed
    fi
    exec patroni /scripts/patroni.yaml
  patroni.yaml: |
    scope: db
    kubernetes:
      namespace: {{ .Release.Namespace }}
      labels: {{ toJson $labels }}
      role_label: {{ $role }}
    restapi: { listen: '0.0.0.0:8008' }
    bootstrap:
      # Only in this mode does Patroni promise to lose nothing. It then switches over to one standby alone.
      dcs: { synchronous_mode: true }
      initdb: [no-locale, { wal-segsize: '1' }]
      post_bootstrap: psql -c 'CREATE TABLE writes (id uuid PRIMARY KEY)'
    postgresql:
      listen: 0.0.0.0:5432
      data_dir: /data/postgres
      authentication: { superuser: { username: postgres }, replication: { username: replicator } }
      parameters: { unix_socket_directories: /data }
      pg_hba: [host all all all trust, host replication all all trust]
---
apiVersion: v1
kind: Service
metadata:
  name: primary
spec:
  selector: {{ toJson $leader }}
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
  - { apiGroups: [''], resources: [pods], verbs: [get, list, watch, patch] }
  - { apiGroups: [''], resources: [configmaps], verbs: [get, list, watch, patch, create] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: db
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: db }
subjects:
  - { kind: ServiceAccount, name: db }
{{- end }}
