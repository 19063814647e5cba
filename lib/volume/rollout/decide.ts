import { WHEN_IN_USE_BEFORE_ANNOTATION } from '../../api/names.ts';
import { awaitsNode, isGrowing } from '../progress.ts';
import { conditionOf, waitingReasonOf } from '../../api/records.ts';
import { obstacle } from '../../api/rollout-reasons.ts';
import { ownsRequest } from '../../kube/field-manager.ts';
import { busyLease, heldLeases } from './lease.ts';
import { hasSize, type Facts, type Replica } from './rollout.ts';
import { isUnderWay, type Turn } from '../../operation/turns.ts';
import { wait, type Move } from './move.ts';
import { decideNext } from '../../volumesize/planner.ts';
import { decideTurn } from '../../operation/steps.ts';

/** The next move of a rollout. It depends only on the cluster's state, so one process can resume another's work. */
export function decide(facts: Facts): Move {
  const { rollout, replicas, strays } = facts;
  if (strays[0]) return { kind: 'End', claim: strays[0] };

  const current = currentTurn(facts);
  if (current) {
    const { replica, turn } = current;
    if (turn.owner === rollout.owner) return decideTurn(replica, turn, facts);
    const holder = busyLease(replica, facts);
    if (holder) return wait(obstacle('AnotherTurn', { holder }), replica);
    // Its owner has died.
    return turn.phase === 'Marked'
      ? { kind: 'End', claim: replica.claim }
      : { kind: 'Advance', replica, turn: { ...turn, owner: rollout.owner } };
  }

  const claims = replicas.filter((replica) => isUntidy(replica, facts)).map(({ claim }) => claim);
  const leases = heldLeases(facts);
  if (claims.length + leases.length > 0) return { kind: 'Tidy', claims, leases };

  const move = decideNext(facts);
  if (move.kind !== 'Begin' || waitingReasonOf(move.replica.claim) !== 'Marked') return move;
  // The answer to an earlier mark would pass for an answer to this one.
  const detail = 'it is still reporting on an earlier attempt';
  return wait(obstacle('Marking', { claim: move.replica.claim.metadata.name, detail }), move.replica);
}

/** This rollout's turn, or else another's on a claim that this one has yet to grow. The one furthest on comes first. */
export function currentTurn({
  rollout,
  replicas,
}: Pick<Facts, 'rollout' | 'replicas'>): { replica: Replica; turn: Turn } | undefined {
  const rank = ({ owner, phase }: Turn): number => (owner === rollout.owner ? 0 : 2) + (phase === 'Marked' ? 1 : 0);
  return replicas
    .flatMap((replica) => (isUnderWay(replica.turn) ? { replica, turn: replica.turn } : []))
    .filter(({ replica, turn }) => turn.owner === rollout.owner || !hasSize(replica))
    .sort((a, b) => rank(a.turn) - rank(b.turn))[0];
}

function isUntidy(replica: Replica, facts: Facts): boolean {
  const { claim, turn } = replica;
  const { annotations = {} } = claim.metadata;
  if (turn && hasSize({ claim, size: turn.size })) return !isUnderWay(turn) || !busyLease(replica, facts);
  if (isUnderWay(turn)) return false;
  if (WHEN_IN_USE_BEFORE_ANNOTATION in annotations) return true;
  // A write during another resizer's call would cost it a backoff.
  const isAtRest =
    !isGrowing(claim) ||
    awaitsNode(claim) ||
    waitingReasonOf(claim) === 'InUse' ||
    conditionOf(claim, 'ControllerResizeError') !== undefined;
  return isAtRest && ownsRequest(claim);
}
