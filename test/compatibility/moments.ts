// Reads a namespace as it was at one of etcd's revisions, and puts it into a cluster with real controllers later.
// A phase may last milliseconds, so no kill would be quick enough to catch it, and no series of reads would agree.
import { eventually } from '../../lab/eventually.ts';
import { isReady } from '../../lab/node/pod-status.ts';
import type { World } from '../../lab/world.ts';
import { pathOf } from '../../lib/kube/cluster.ts';
import { CLAIMS, DEPLOYMENTS, LEASES, PODS, resource, SECRETS } from '../../lib/kube/objects.ts';
import { STATEFUL_SETS, STORAGE_CLASSES, VOLUMES } from '../../lib/kube/objects.ts';
import { PLUGINS } from '../../lib/api/plugin.ts';
import { parseBytes } from '../../lib/util/quantity.ts';
import { EDITS, VOLUME_SIZES, type Stage } from './stage.ts';
import { OWN_NAME, thaw } from './stored.ts';

const SHARED_KINDS = [PLUGINS, STORAGE_CLASSES, VOLUMES];
const KINDS = [...SHARED_KINDS, CLAIMS, PODS, STATEFUL_SETS, DEPLOYMENTS, VOLUME_SIZES, LEASES, SECRETS];
const ACCOUNTS = resource('v1', 'ServiceAccount', 'serviceaccounts');
const REVISION = 'controller-revision-hash';
const UID_TOKEN = /uid-of-[\w-]+/g;

const titleOf = ({ kind, metadata }) => `${kind}/${metadata.name}`;
const uidTokenOf = ({ kind, metadata }) => `uid-of-${kind}-${metadata.name}`;

/** While we are a manager of a claim's request, its next server-side apply conflicts. */
export const managesRequest = ({ manager, fieldsV1 }) => manager === 'csi-expander' && 'f:spec' in fieldsV1;

/** Follows a kind from now on. The result resolves with the revision of the first change that passes `check`. */
export async function nextChange({ cluster, namespace }: World, kind, check) {
  const selection = SHARED_KINDS.includes(kind) ? {} : { namespace };
  const changes = await cluster.changes(kind, await cluster.currentVersion(kind, selection), selection);
  return async () => {
    for (;;) {
      const { done, value } = await changes.next();
      if (done) throw new Error(`no ${kind.kind} in ${namespace} has passed ${check}`);
      if (value.type !== 'BOOKMARK' && check(value.object, value.type)) return value.object.metadata.resourceVersion;
    }
  };
}

/** The world's objects by KIND/NAME, with tokens in place of all that differs from one cluster to the next. */
export async function captureMoment({ cluster, namespace, driver }: World, revision: string) {
  const found = [];
  for (const each of KINDS) {
    const { kind } = each;
    const list = pathOf(each, SHARED_KINDS.includes(each) ? {} : { namespace });
    const path = `${list}?resourceVersion=${revision}&resourceVersionMatch=Exact`;
    const { items } = await cluster.transport.json({ method: 'GET', path });
    found.push(...items.filter((item) => JSON.stringify(item).includes(namespace)).map((item) => ({ ...item, kind })));
  }
  const kept = found.filter(
    // A private key is never recorded, and a Deployment makes its own pods.
    ({ type, metadata }) => type !== 'kubernetes.io/tls' && metadata.ownerReferences?.[0].kind !== 'ReplicaSet',
  );
  let text = JSON.stringify(Object.fromEntries(kept.map((object) => [titleOf(object), essentials(object)])));
  for (const { kind, metadata, spec } of kept)
    if (kind === CLAIMS.kind) text = text.replaceAll(spec.volumeName, `${OWN_NAME}-${metadata.name}`);
  for (const object of kept) text = text.replaceAll(object.metadata.uid, uidTokenOf(object));
  return JSON.parse(text.replaceAll(driver.endpoint, 'unix:///csi/csi.sock').replaceAll(namespace, OWN_NAME));
}

/** Leaves out what the API server, the controllers and the node fill in by themselves. */
function essentials({ kind, metadata: all, ...object }) {
  delete object.apiVersion;
  const ours = Object.entries(all.annotations ?? {}).filter(([key]) => key.startsWith('csi-expander.dev/'));
  const { name, namespace, labels, ownerReferences } = all;
  const metadata = { name, namespace, labels, annotations: ours.length > 0 ? Object.fromEntries(ours) : undefined };
  const { spec } = object;
  switch (kind) {
    case PODS.kind: {
      const { nodeName, schedulingGates } = spec;
      const containers = spec.containers.map((each) => ({ name: each.name, image: each.image }));
      const volumes = spec.volumes.filter((volume) => volume.persistentVolumeClaim);
      const terminating = all.deletionTimestamp && true;
      return { metadata, spec: { nodeName, schedulingGates, containers, volumes }, terminating };
    }
    case CLAIMS.kind: {
      const entry = all.managedFields.find(managesRequest);
      return { metadata: { ...metadata, managedFields: entry && [entry] }, ...object };
    }
    case VOLUMES.kind:
      return {
        metadata,
        spec: { ...spec, claimRef: { namespace: spec.claimRef.namespace, name: spec.claimRef.name } },
      };
    case STATEFUL_SETS.kind:
    case DEPLOYMENTS.kind:
      return { metadata, spec };
    case SECRETS.kind:
      return {
        metadata,
        stringData: Object.fromEntries(Object.entries(object.data).map(([file, text]) => [file, atob(text)])),
      };
    default:
      return { metadata: { ...metadata, ownerReferences }, ...object };
  }
}

/** The name that this cluster gives to the set's pod template. It is a hash, and differs between Kubernetes versions. */
export async function revisionOf({ lab: { admin } }: Stage, { metadata: { name }, spec }) {
  const metadata = { namespace: 'default', name };
  await admin.create(STATEFUL_SETS, { metadata, spec: { ...spec, replicas: 0 } });
  const revision = await eventually(
    'a revision',
    async () => (await admin.get(STATEFUL_SETS, metadata)).status.updateRevision,
  );
  await admin.delete(STATEFUL_SETS, metadata);
  return revision;
}

/**
 * Stores a moment in a new namespace while csi-expander is down, and resolves when the workload is as it was. That can
 * take longer than a mark or a Lease lasts, so call `upgradeNow` last: it dates the moment `downtime` before the present.
 */
export async function restoreMoment(stage: Stage, namespace: string, moment, podRevision: string) {
  const world = await stage.world(namespace, moment.driver, EDITS);
  const { cluster } = world;
  const uids = new Map<string, string>();
  const recordedOf = ({ kind }, downtime = 0) => {
    const objects = thaw(moment, world, downtime);
    const ofKind = Object.keys(objects).filter((title) => title.startsWith(`${kind}/`));
    const text = JSON.stringify(ofKind.map((title) => objects[title]));
    return JSON.parse(text.replace(UID_TOKEN, (token) => uids.get(token) ?? token));
  };
  const forEach = (kind, work, downtime = 0) => Promise.all(recordedOf(kind, downtime).map((each) => work(kind, each)));
  const create = async (kind, object) => {
    const created = await cluster.create(kind, { ...object, status: undefined, terminating: undefined });
    uids.set(uidTokenOf(created), created.metadata.uid);
  };
  const setStatus = (kind, { metadata, status }) =>
    status && cluster.patch(kind, metadata, { status }, { subresource: 'status' });

  await forEach(STORAGE_CLASSES, create);
  await forEach(VOLUMES, (kind, volume) => {
    world.driver.volumes.grow(volume.spec.csi.volumeHandle, parseBytes(volume.spec.capacity.storage));
    return create(kind, volume);
  });
  await forEach(CLAIMS, async (kind, claim) => {
    await create(kind, claim);
    await world.until(kind, claim, ({ status }) => status.phase === 'Bound');
    await setStatus(kind, claim);
  });

  // The pods come before their StatefulSet, which then adopts them and makes none of its own.
  await eventually('the service account', () => cluster.get(ACCOUNTS, { namespace, name: 'default' }));
  await forEach(PODS, async (kind, pod) => {
    pod.metadata.labels[REVISION] = podRevision;
    await create(kind, pod);
    if (pod.spec.nodeName) await world.until(kind, pod, isReady);
  });
  for (const workloads of [STATEFUL_SETS, DEPLOYMENTS]) {
    await forEach(workloads, async (kind, workload) => {
      await create(kind, workload);
      await world.until(kind, workload, ({ spec, status }) => status.updatedReplicas === spec.replicas);
    });
  }
  // Its replacement must not be made before the webhook is there to hold it.
  world.behavior.stops = () => false;
  for (const { metadata } of recordedOf(PODS).filter((pod) => pod.terminating)) {
    await cluster.delete(PODS, metadata);
    await eventually('the node to see that', () => world.node.pods.get(metadata).metadata.deletionTimestamp);
  }

  async function upgradeNow(downtime = 0) {
    const setMetadata = (kind, { metadata }) => cluster.patch(kind, metadata, { metadata });
    await forEach(CLAIMS, setMetadata, downtime);
    for (const kind of [PLUGINS, VOLUME_SIZES, LEASES, SECRETS])
      await forEach(kind, (_, object) => create(kind, object).then(() => setStatus(kind, object)), downtime);
  }
  return { world, upgradeNow };
}
