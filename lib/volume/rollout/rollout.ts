// What a rollout is asked to do, and what it reads. A VolumeSize and `resize` differ only in their `Rollout`.
import type { V1LabelSelector } from '@kubernetes/client-node';
import { awaitsNode, sizesOf } from '../progress.ts';
import type { Obstacle } from '../../api/rollout-reasons.ts';
import { wantedSizeOf } from '../wanted-size.ts';
import type { Client, Cluster } from '../../kube/cluster.ts';
import type { Claim, Deployment, Lease, Pod, ResourceQuota, StatefulSet } from '../../kube/objects.ts';
import type { ExpansionInfo } from '../expansion-info.ts';
import type { Turn } from '../../operation/turns.ts';
import type { Target } from '../../api/volume-size.ts';
import type { Window } from './window.ts';

export type RolloutClient = Client & Pick<Cluster, 'clock'>;

export interface Rollout {
  namespace: string;
  target: Target;
  /** Who asks, such as "volumesize/db". Any process that gives the same name resumes its turns. */
  owner: string;
  /** Without one, only the claims' own requests are finished. */
  size?: bigint;
  window?: Window;
  last?: V1LabelSelector;
  settle?: number;
  suspend?: boolean;
  /** The VolumeSize that it leaves its claims to. It then acts as if suspended. */
  supersededBy?: string;
  /** It asks for no size, and so does not finish the claims' own requests either. */
  onlyRecommends?: boolean;
  /** Why these settings are invalid. A turn in progress is still finished. */
  problem?: Obstacle;
  /** Present if a person runs it. */
  attended?: Attendance;
}

export interface Attendance {
  /** How long a replica that was down before its turn may take to recover. */
  readyTimeout: number;
  /** The plan that the person agreed to, by the name of the claim. It is absent while the plan is being made. */
  approved?: Map<string, Approval>;
  /** The driver's own resizer tries again after a refusal, although a held pod names the claim. */
  resizerRetries?: boolean;
}

export interface Approval {
  uid: string;
  /** The request that the plan showed. No other is lowered. */
  request: bigint;
  mayEvict: boolean;
  /** The driver's failures from before the plan. */
  failures: number;
}

/** One claim of the target, with its pods and workload. */
export interface Replica {
  claim: Claim;
  /** The size that it should reach. */
  size: bigint;
  /** The unfinished pods that name the claim, scheduled or not. Those that are staying come first. */
  pods: Pod[];
  set?: StatefulSet;
  deployment?: Deployment;
  /** Its workload's template names a node. */
  pinned: boolean;
  /** Its workload makes a pod for it when there is none. */
  expectsPod: boolean;
  turn?: Turn;
  /** Absent if the next move does not depend on it. An obstacle says why it cannot be told. */
  expansion?: ExpansionInfo | Obstacle;
}

/** All that a decision rests on. */
export interface Facts {
  rollout: Rollout;
  now: number;
  /** The claims that carry a turn were read no earlier than this. */
  readAt: number;
  /** Why the target has no replicas. */
  problem?: Obstacle;
  replicas: Replica[];
  /** The names of claims that the target has yet to make or bind. */
  unbound: string[];
  scaledDown: Claim[];
  /** Claims that carry a turn of this owner, and have left the target. */
  strays: Claim[];
  /** The namespace's claims that could be deleted when a pod stops. */
  endangered: Claim[];
  pods: Pod[];
  leases: Lease[];
  quotas: ResourceQuota[];
  /** Why no new pod of the namespace would be held. */
  holdsAreOff?: string;
}

/** A larger request or wish of the claim's own is met too. `resize` ignores wishes, and may lower the request. */
export function sizeFor({ size = 0n, attended }: Rollout, claim: Claim): bigint {
  const { request, capacity } = sizesOf(claim);
  if (!attended) return [request, wantedSizeOf(claim) ?? 0n].reduce((a, b) => (a > b ? a : b), size);
  if (request <= size) return size;
  const mayLower = !attended.approved || attended.approved.get(claim.metadata.name)?.request === request;
  return mayLower || capacity >= size ? size : request;
}

export function hasSize({ claim, size }: Pick<Replica, 'claim' | 'size'>): boolean {
  return sizesOf(claim).capacity >= size;
}

/** The driver has done its part, and the kubelet has the rest to do. */
export function volumeHasGrown({ claim, size }: Pick<Replica, 'claim' | 'size'>): boolean {
  const { request, allocated = request } = sizesOf(claim);
  return awaitsNode(claim) && allocated >= size;
}

/** Nothing is left to do or to wait for. A file system that no pod is about to mount counts as that. */
export function isFinished(replica: Replica): boolean {
  return hasSize(replica) || (volumeHasGrown(replica) && replica.pods.length === 0 && !replica.expectsPod);
}

/** Undefined if it was not read, or the driver has no plugin. */
export function infoOf({ expansion }: Replica): Exclude<ExpansionInfo, { kind: 'Unmanaged' }> | undefined {
  return expansion && 'driver' in expansion ? expansion : undefined;
}
