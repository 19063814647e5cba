# Inserts ten rows a second, and prints each row's id once the primary has acknowledged its commit.
apiVersion: v1
kind: Pod
metadata:
  name: client
  labels: { app: client }
spec:
  terminationGracePeriodSeconds: 1
  containers:
    - name: client
      image: '{{ .Values.image }}'
      command:
        - sh
        - -c
        - |
          while :; do
            echo 'INSERT INTO writes VALUES (gen_random_uuid()) RETURNING id \watch 0.1' |
              psql -qAt "host=$PRIMARY_SERVICE_HOST connect_timeout=2"
            sleep 1
          done
