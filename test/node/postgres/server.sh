# Starts one replica. There is no failover: the pod named in PRIMARY is always the primary.
set -eu
export PGDATA=/data/postgres
if [ "$POD_NAME" = "$PRIMARY" ]; then role=primary; else role=standby; fi

# As Patroni does, a pod with no component labels itself with its role. The Service selects the primary by that label.
account=/var/run/secrets/kubernetes.io/serviceaccount
pod=https://$KUBERNETES_SERVICE_HOST:$KUBERNETES_SERVICE_PORT/api/v1/namespaces/$(cat $account/namespace)/pods/$POD_NAME
[ -n "$COMPONENT" ] || NODE_EXTRA_CA_CERTS=$account/ca.crt node --input-type=module -e "
  const response = await fetch('$pod', {
    method: 'PATCH',
    headers: { authorization: 'Bearer $(cat $account/token)', 'content-type': 'application/merge-patch+json' },
    body: JSON.stringify({ metadata: { labels: { role: '$role' } } }),
  });
  if (!response.ok) throw new Error(await response.text());"

create_primary() {
  initdb --auth=trust --no-locale --wal-segsize=1
  printf 'host %s all all trust\n' all replication >> $PGDATA/pg_hba.conf
  echo 'CREATE TABLE writes (id uuid PRIMARY KEY)' | postgres --single postgres
  cat >> $PGDATA/postgresql.conf <<END
listen_addresses = '*'
unix_socket_directories = ''
synchronous_standby_names = '$SYNCHRONOUS'
wal_keep_size = 64MB
wal_retrieve_retry_interval = 1s
END
}

create_standby() {
  primary="host=$PRIMARY_SERVICE_HOST application_name=$POD_NAME connect_timeout=2"
  until pg_basebackup --dbname="$primary" --pgdata=$PGDATA --write-recovery-conf --checkpoint=fast; do sleep 1; done
}

# The seed tells the story that a replica came back with its own data, and not with a new copy.
if [ ! -f /data/seed ]; then
  create_$role
  head -c 64 /dev/urandom > /data/seed
fi
# The kubelet opens the folder to the pod's group at each mount, and PostgreSQL refuses that.
chmod 700 $PGDATA
exec postgres
