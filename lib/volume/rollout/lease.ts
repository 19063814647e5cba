// One turn at a time for each workload. A Lease's holder is a turn and not a process, so any instance can resume it.
import { createHash } from 'node:crypto';
import { controllerOf, type OwnerReference } from '../stateful-set.ts';
import type { Client, Reader } from '../../kube/cluster.ts';
import { ignoring, isConflict } from '../../kube/errors.ts';
import { isLive } from '../../kube/lease.ts';
import { LEASES, type Lease, type NamespacedRef } from '../../kube/objects.ts';
import { printable } from '../../util/text.ts';
import { SECOND } from '../../util/duration.ts';
import type { Facts, Replica, RolloutClient } from './rollout.ts';

/** With a `uid`, it becomes the owner of a new Lease. */
export type Workload = NamespacedRef & { apiVersion: string; kind: string; uid?: string };

/** manifests/rollout/policy.yaml allows no other name. */
const NAME_PREFIX = 'csi-expander-turn-';
const DURATION = 30 * SECOND;
const RENEW_AFTER = 10 * SECOND;
const FOR_CLAIM = ' for claim ';

/** By name and not by UID, so that it still counts when a StatefulSet is deleted and made again. */
function leaseNameOf({ kind, name }: { kind: string; name: string }): string {
  const plain = `${kind.toLowerCase()}-${name}`;
  const isUsable = /^[a-z0-9]([-a-z0-9]{0,200}[a-z0-9])$/.test(plain);
  return NAME_PREFIX + (isUsable ? plain : createHash('sha256').update(plain).digest('hex').slice(0, 32));
}

export async function readLeases(cluster: Reader, namespace: string): Promise<Lease[]> {
  const leases: Lease[] = [];
  for await (const { metadata, spec } of cluster.each(LEASES, { namespace }))
    if (metadata.name.startsWith(NAME_PREFIX)) leases.push(trimLease({ metadata, spec }));
  return leases;
}

/** A tenant can write one of any size. */
function trimLease({ metadata, spec = {} }: Lease): Lease {
  const { name, namespace, uid, resourceVersion, creationTimestamp } = metadata;
  const { holderIdentity = '', renewTime, leaseDurationSeconds } = spec;
  return {
    metadata: { name, namespace, uid, resourceVersion, creationTimestamp },
    spec: { holderIdentity: holderIdentity.length > 1024 ? '?' : holderIdentity, renewTime, leaseDurationSeconds },
  };
}

/** The holder of a Lease that this replica's turn needs, if that is another turn. */
export function busyLease(replica: Replica, facts: Facts): string | undefined {
  const holder = holderOf(facts.rollout.owner, replica);
  const others = facts.leases.filter((lease) => isLive(lease, facts.now) && lease.spec?.holderIdentity !== holder);
  if (others.length === 0) return undefined;
  const needed = neededLeases(replica, facts);
  const busy = others.find(({ metadata }) => needed.has(metadata.name));
  return busy && printable(busy.spec?.holderIdentity ?? '', 200);
}

/** The live Leases of this rollout's turns. */
export function heldLeases({
  rollout,
  leases,
  now,
}: Pick<Facts, 'leases' | 'now'> & { rollout: { owner: string } }): Lease[] {
  return leases.filter(
    (lease) => lease.spec?.holderIdentity?.startsWith(rollout.owner + FOR_CLAIM) && isLive(lease, now),
  );
}

/** Takes or renews them in the order of their names. It fails with a conflict if one has changed since it was read. */
export async function holdLeases(cluster: Client, replica: Replica, facts: Facts): Promise<void> {
  const { rollout, leases, now } = facts;
  const holderIdentity = holderOf(rollout.owner, replica);
  for (const [name, owner] of [...neededLeases(replica, facts)].sort(([a], [b]) => (a < b ? -1 : 1))) {
    const lease = leases.find(({ metadata }) => metadata.name === name);
    await holdLease(cluster, { name, namespace: rollout.namespace }, lease, { holderIdentity, owner, now });
  }
}

/** Takes a workload's Lease, so that no turn starts. If someone else has it, resolves with that holder instead. */
export async function takeWorkload(
  cluster: RolloutClient,
  workload: Workload,
  holderIdentity: string,
): Promise<string | undefined> {
  const ref = { name: leaseNameOf(workload), namespace: workload.namespace };
  const [lease, now] = [await cluster.get(LEASES, ref), cluster.clock.now()];
  const holder = lease && isLive(lease, now) ? lease.spec?.holderIdentity : undefined;
  if (holder && holder !== holderIdentity) return printable(holder, 200);
  const { uid } = workload;
  try {
    await holdLease(cluster, ref, lease, { holderIdentity, now, owner: uid ? { ...workload, uid } : undefined });
    return undefined;
  } catch (error) {
    if (!isConflict(error)) throw error;
    return takeWorkload(cluster, workload, holderIdentity);
  }
}

export async function releaseWorkload(cluster: Client, workload: Workload, holderIdentity: string): Promise<void> {
  const lease = await cluster.get(LEASES, { name: leaseNameOf(workload), namespace: workload.namespace });
  if (lease?.spec?.holderIdentity === holderIdentity) await releaseLeases(cluster, [lease]).catch(ignoring(isConflict));
}

async function holdLease(
  cluster: Client,
  ref: NamespacedRef,
  lease: Lease | undefined,
  { holderIdentity, owner, now }: { holderIdentity: string; owner?: OwnerReference; now: number },
): Promise<void> {
  // The API server wants microseconds.
  const spec = {
    holderIdentity,
    leaseDurationSeconds: DURATION / SECOND,
    renewTime: new Date(now).toISOString().replace('Z', '000Z'),
  };
  if (!lease) {
    const ownerReferences = owner && [
      { apiVersion: owner.apiVersion, kind: owner.kind, name: owner.name, uid: owner.uid },
    ];
    await cluster.create(LEASES, { metadata: { ...ref, ownerReferences }, spec });
  } else if (lease.spec?.holderIdentity !== holderIdentity || !isLive(lease, now + DURATION - RENEW_AFTER)) {
    await patchLease(cluster, lease, spec);
  }
}

export async function releaseLeases(cluster: Client, leases: Lease[]): Promise<void> {
  for (const lease of leases) await patchLease(cluster, lease, { holderIdentity: null });
}

function holderOf(owner: string, { claim }: Replica): string {
  return owner + FOR_CLAIM + claim.metadata.name;
}

/** One for each top-level controller of the target's pods. A turn whose pod has gone keeps those that it took. */
function neededLeases(replica: Replica, { replicas, leases }: Facts): Map<string, OwnerReference | undefined> {
  const holder = replica.turn && holderOf(replica.turn.owner, replica);
  const taken = leases.filter(({ spec }) => holder && spec?.holderIdentity === holder);
  return new Map([
    ...taken.map(({ metadata }) => [metadata.name, undefined] as const),
    ...replicas.flatMap(topControllersOf).map((owner) => [leaseNameOf(owner), owner] as const),
  ]);
}

function topControllersOf({ set, deployment, pods }: Replica): OwnerReference[] {
  const workload = set ?? deployment;
  if (!workload) return pods.flatMap((pod) => controllerOf(pod) ?? []);
  const { name, uid } = workload.metadata;
  return [controllerOf(workload) ?? { apiVersion: 'apps/v1', kind: set ? 'StatefulSet' : 'Deployment', name, uid }];
}

async function patchLease(cluster: Client, { metadata }: Lease, spec: object): Promise<void> {
  await cluster.patch(LEASES, metadata, { metadata: { resourceVersion: metadata.resourceVersion }, spec });
}
