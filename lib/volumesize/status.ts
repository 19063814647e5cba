// What a VolumeSize asks of a rollout, and what its status says of one.
import { sizesOf } from '../volume/progress.ts';
import { findCondition, setCondition } from '../kube/conditions.ts';
import { mergePatch } from '../kube/merge-patch.ts';
import type { NamespacedRef } from '../kube/objects.ts';
import { parseDuration } from '../util/duration.ts';
import { formatBytes, parseBytes } from '../util/quantity.ts';
import { hasSize, isFinished, type Facts, type Replica, type Rollout } from '../volume/rollout/rollout.ts';
import type { AutoStatus, VolumeSize, VolumeSizeStatus } from '../api/volume-size.ts';
import { decide } from '../volume/rollout/decide.ts';
import type { Rest } from '../volume/rollout/move.ts';
import { isGrowingInPlace, whyUnfinished } from './planner.ts';
import { fullTitleOf, titleOf } from '../volume/rollout/target.ts';
import { readWindow } from '../volume/rollout/window.ts';

export type ReadyCondition = NonNullable<VolumeSizeStatus['conditions']>[number];

export interface VolumeSizeSummary extends NamespacedRef, Pick<VolumeSizeStatus, 'size' | 'progress'> {
  target: string;
  ready: boolean;
  state: string;
  message: string;
  /** Only with `spec.auto`. */
  auto?: Pick<AutoStatus, 'size' | 'used' | 'fullAt' | 'reason' | 'message'>;
}

/** The CRD allows no more. */
const MOST_CLAIMS_LISTED = 20;
const ROUTINE_STATES = ['Queued', 'Grown'];

export function ownerOfVolumeSize(name: string): string {
  return `volumesize/${name}`;
}

/** Undefined if the owner is a `resize` command, or is not a valid name. */
export function volumeSizeNameOf(owner: string): string | undefined {
  return /^volumesize\/([a-z0-9][-a-z0-9.]{0,252})$/.exec(owner)?.[1];
}

/** The one place that says which size is wanted. */
export function wantedSize(volumeSize: VolumeSize): bigint | undefined {
  const [declared, auto] = [parseBytes(volumeSize.spec.size ?? ''), autoSize(volumeSize)];
  return volumeSize.spec.auto?.recommendOnly || (auto ?? 0n) <= (declared ?? 0n) ? declared : auto;
}

/** What usage asks for or recommends, within the present limit. */
export function autoSize(volumeSize: VolumeSize): bigint | undefined {
  const size = parseBytes(autoStatusOf(volumeSize)?.size ?? '');
  const limit = parseBytes(volumeSize.spec.auto?.limit ?? '');
  if (size === undefined || limit === undefined) return undefined;
  return size < limit ? size : limit;
}

/** Undefined if it is left from an earlier spec, with no `auto` or another target. */
export function autoStatusOf({ spec, status }: VolumeSize): AutoStatus | undefined {
  const target = fullTitleOf(spec.target);
  return spec.auto && (status?.auto?.target ?? target) === target ? status?.auto : undefined;
}

export function rolloutOf(volumeSize: VolumeSize, now: number): Rollout {
  const { metadata, spec } = volumeSize;
  const { last, settle = '0s', window: windowSpec } = spec.restarts ?? {};
  const window = windowSpec && readWindow(windowSpec, now);
  return {
    namespace: metadata.namespace,
    target: spec.target,
    owner: ownerOfVolumeSize(metadata.name),
    size: wantedSize(volumeSize),
    last,
    settle: parseDuration(settle),
    suspend: spec.suspend,
    onlyRecommends: spec.auto?.recommendOnly && wantedSize(volumeSize) === undefined,
    ...(window && ('reason' in window ? { problem: window } : { window })),
  };
}

export function readyConditionOf({ status }: VolumeSize): ReadyCondition | undefined {
  return findCondition(status?.conditions, 'Ready');
}

/** For `status` and `explain`. A status that is older than the spec says nothing. */
export function summaryOf(volumeSize: VolumeSize): VolumeSizeSummary {
  const { metadata, spec, status } = volumeSize;
  const stored = readyConditionOf(volumeSize);
  const ready = stored?.observedGeneration === metadata.generation ? stored : undefined;
  return {
    namespace: metadata.namespace,
    name: metadata.name,
    target: titleOf(spec.target),
    size: ready ? status?.size : spec.size,
    progress: ready && status?.progress,
    ready: ready?.status === 'True',
    state: ready?.reason ?? 'Pending',
    message: ready?.message ?? 'The rollout function has yet to look at it. If that lasts, run: kubectl expand check',
    auto: spec.auto && summaryOfAuto(autoStatusOf(volumeSize)),
  };
}

function summaryOfAuto({ size, used, fullAt, reason, message }: AutoStatus = {}): VolumeSizeSummary['auto'] {
  const unseen =
    'The usage function has yet to look at it. If that lasts for minutes, it is not installed or not running.';
  return { size, used, fullAt, reason: reason ?? 'Pending', message: message ?? unseen };
}

/** Fields that others write stay as they are. */
export function statusOf({ metadata, spec, status }: VolumeSize, rest: Rest, facts: Facts): VolumeSizeStatus {
  const { rollout, replicas, unbound, now } = facts;
  const claims = [
    ...replicas.map((replica) => ({
      name: replica.claim.metadata.name,
      capacity: formatBytes(sizesOf(replica.claim).capacity),
      state: stateOf(replica, rest, facts),
    })),
    ...unbound.map((name) => ({ name, state: 'Unbound' })),
  ];
  const states: Record<string, number> = {};
  for (const { state } of claims) states[state] = (states[state] ?? 0) + 1;
  const byAttention = claims.toSorted((a, b) => ROUTINE_STATES.indexOf(a.state) - ROUTINE_STATES.indexOf(b.state));

  const { reason, message } = rest.kind === 'Wait' ? rest.why : describeDone(facts);
  const observedGeneration = metadata.generation;
  const ready = { type: 'Ready', status: rest.kind === 'Done' ? 'True' : 'False', reason, message, observedGeneration };
  return {
    ...status,
    observedGeneration,
    target: titleOf(spec.target),
    size: rollout.size === undefined ? undefined : formatBytes(rollout.size),
    progress: `${replicas.filter(isFinished).length}/${claims.length}`,
    states,
    claims: claims.length > MOST_CLAIMS_LISTED ? byAttention.slice(0, MOST_CLAIMS_LISTED) : claims,
    conditions: setCondition<ReadyCondition>(status?.conditions, ready, now),
  };
}

/** Whether a step would change nothing, not even the status. The facts from `readTarget` are enough for this. */
export function isSettled(volumeSize: VolumeSize, facts: Facts): boolean {
  const move = facts.replicas.every(isFinished) ? decide(facts) : undefined;
  const { status } = volumeSize;
  return move?.kind === 'Done' && !mergePatch({ status }, { status: statusOf(volumeSize, move, facts) });
}

function stateOf(replica: Replica, rest: Rest, facts: Facts): string {
  if (rest.kind === 'Wait' && rest.replica === replica) return rest.why.reason;
  if (isFinished(replica)) return 'Grown';
  return isGrowingInPlace(replica, facts) ? whyUnfinished(replica, facts).reason : 'Queued';
}

function describeDone({ rollout: { size }, replicas }: Facts): { reason: string; message: string } {
  if (size === undefined) return { reason: 'Grown', message: 'Every claim has what it asks for.' };
  const quantity = formatBytes(size);
  if (replicas.every(({ claim }) => sizesOf(claim).request > size))
    return {
      reason: 'AlreadyLarger',
      message: `Every claim already has more than ${quantity}. A volume cannot shrink, so this size changes nothing.`,
    };
  const unmounted = replicas.every(hasSize) ? '' : ' A file system that is not mounted grows when a pod mounts it.';
  return { reason: 'Grown', message: `Every claim has at least ${quantity}.${unmounted}` };
}
