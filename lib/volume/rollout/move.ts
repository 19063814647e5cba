import type { Obstacle } from '../../api/rollout-reasons.ts';
import type { Claim, Lease, Pod } from '../../kube/objects.ts';
import type { NewEvent } from '../../runtime/recorder.ts';
import type { Replica } from './rollout.ts';
import type { Turn } from '../../operation/turns.ts';

/** The one thing that a rollout does next. */
export type Move =
  | { kind: 'Done' }
  /** `replica` is the one that it waits on, if there is one. */
  | { kind: 'Wait'; why: Obstacle; replica?: Replica }
  /** Sets requests that need no turn. */
  | { kind: 'Raise'; replicas: Replica[] }
  | { kind: 'Begin'; replica: Replica; pod: Pod }
  /** Stores the turn, and renews or removes the mark as its phase demands. */
  | { kind: 'Advance'; replica: Replica; turn: Turn; raise?: boolean }
  | { kind: 'Evict'; replica: Replica; pod: Pod }
  /** Removes the mark, and the turn unless it has `failed`. */
  | { kind: 'End'; claim: Claim; failed?: Turn; event?: NewEvent }
  /** Clears what a finished or killed run has left. */
  | { kind: 'Tidy'; claims: Claim[]; leases: Lease[] };

export type Wait = Extract<Move, { kind: 'Wait' }>;
/** The moves that change nothing, and that a VolumeSize's status reports. */
export type Rest = Wait | { kind: 'Done' };

export const wait = (why: Obstacle, replica?: Replica): Wait => ({ kind: 'Wait', why, replica });
