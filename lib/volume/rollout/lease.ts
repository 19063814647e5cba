// One restart at a time for each application. An operation has its Leases until it has ended, so they are never renewed.
import { createHash } from 'node:crypto';
import { OPERATIONS, type VolumeOperation } from '../../api/volume-operation.ts';
import { ignoring, isConflict } from '../../kube/errors.ts';
import { isLive } from '../../kube/lease.ts';
import { LEASES, type Lease } from '../../kube/objects.ts';
import { HOUR, SECOND } from '../../util/duration.ts';
import { printable } from '../../util/text.ts';
import { controllerOf, type OwnerReference } from '../stateful-set.ts';
import { hasEnded, isActive } from './operations.ts';
import type { Replica, RolloutClient } from './rollout.ts';

/** The owner is given to a Lease that has to be created. */
export type LeaseRef = NonNullable<VolumeOperation['spec']['leases']>[number];

type WithPods = Pick<Replica, 'set' | 'deployment' | 'pods'>;

/** manifests/rollout/policy.yaml allows no other name. */
const NAME_PREFIX = 'csi-expander-turn-';
/** A holder that is no operation, such as `sync-template`, has to renew its Lease. */
const DURATION = 30 * SECOND;
const OF_OPERATION = /^volumeoperation\/([a-z0-9][-a-z0-9.]{0,252})$/;

/** By name and not by UID, so that it still counts when a StatefulSet is deleted and made again. */
export function leaseOf({ apiVersion, kind, name, uid }: Omit<OwnerReference, 'uid'> & { uid?: string }): LeaseRef {
  const plain = `${kind.toLowerCase()}-${name}`;
  const isUsable = /^[a-z0-9]([-a-z0-9]{0,200}[a-z0-9])$/.test(plain);
  const suffix = isUsable ? plain : createHash('sha256').update(plain).digest('hex').slice(0, 32);
  return { name: NAME_PREFIX + suffix, owner: uid ? { apiVersion, kind, name, uid } : undefined };
}

/** One for each top-level controller of the replicas' pods. They are taken in this order, so two takers cannot deadlock. */
export function leasesFor(replicas: WithPods[]): LeaseRef[] {
  const leases = new Map(
    replicas
      .flatMap(topControllersOf)
      .map(leaseOf)
      .map((lease) => [lease.name, lease]),
  );
  return [...leases.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
}

function topControllersOf({ set, deployment, pods }: WithPods): OwnerReference[] {
  const workload = set ?? deployment;
  if (!workload) return pods.flatMap((pod) => controllerOf(pod) ?? []);
  const { name, uid } = workload.metadata;
  return [controllerOf(workload) ?? { apiVersion: 'apps/v1', kind: set ? 'StatefulSet' : 'Deployment', name, uid }];
}

export function holderNameOf({ metadata }: { metadata: { name: string } }): string {
  return `volumeoperation/${metadata.name}`;
}

/** Who has the Lease; undefined if it is free. */
export async function holderOf(cluster: RolloutClient, lease: Lease | undefined): Promise<string | undefined> {
  const holder = lease?.spec?.holderIdentity;
  if (!lease || !holder) return undefined;
  const operation = await operationOf(cluster, lease);
  const isHeld = OF_OPERATION.test(holder) ? operation && isActive(operation) : isLive(lease, cluster.clock.now());
  return isHeld ? printable(holder, 300) : undefined;
}

async function operationOf(cluster: RolloutClient, { metadata, spec }: Lease): Promise<VolumeOperation | undefined> {
  const [, name] = OF_OPERATION.exec(spec?.holderIdentity ?? '') ?? [];
  return name ? cluster.get(OPERATIONS, { namespace: metadata.namespace, name }) : undefined;
}

/** Takes or renews it by a conditional write. If another than `from` has it, this resolves with that holder instead. */
export async function takeLease(
  cluster: RolloutClient,
  namespace: string,
  { name, owner }: LeaseRef,
  { holder, from }: { holder: string; from?: string },
): Promise<string | undefined> {
  const lease = await cluster.get(LEASES, { namespace, name });
  const isOurs = [holder, from].includes(lease?.spec?.holderIdentity ?? '');
  const other = isOurs ? undefined : await holderOf(cluster, lease);
  if (other) return other;
  const spec = {
    holderIdentity: holder,
    // Whoever goes by the time alone must not find an operation's Lease expired.
    leaseDurationSeconds: (OF_OPERATION.test(holder) ? HOUR : DURATION) / SECOND,
    // The API server wants microseconds.
    renewTime: new Date(cluster.clock.now()).toISOString().replace('Z', '000Z'),
  };
  const taken = lease
    ? patchLease(cluster, lease, spec)
    : cluster.create(LEASES, { metadata: { namespace, name, ownerReferences: owner && [owner] }, spec });
  if (await taken.catch(ignoring(isConflict))) return undefined;
  return takeLease(cluster, namespace, { name, owner }, { holder, from });
}

export async function releaseLease(
  cluster: RolloutClient,
  namespace: string,
  { name }: LeaseRef,
  holder: string,
): Promise<void> {
  const lease = await cluster.get(LEASES, { namespace, name });
  if (lease?.spec?.holderIdentity !== holder) return;
  // The operation that follows a deleted one has the same name.
  const operation = await operationOf(cluster, lease);
  if (!operation || hasEnded(operation))
    await patchLease(cluster, lease, { holderIdentity: null }).catch(ignoring(isConflict));
}

function patchLease(cluster: RolloutClient, { metadata }: Lease, spec: object): Promise<Lease> {
  return cluster.patch(LEASES, metadata, { metadata: { resourceVersion: metadata.resourceVersion }, spec });
}
