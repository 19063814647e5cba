// What a decision leaves in `status.auto`, and whether that is worth a write.
import { autoStatusOf, STALE_AFTER } from '../../volume/auto.ts';
import { fullTitleOf } from '../../volume/rollout/target.ts';
import type { AutoStatus, ClaimHistory } from '../../api/volume-size.ts';
import { normal, type NewEvent } from '../../runtime/recorder.ts';
import { MINUTE, timestamp } from '../../util/duration.ts';
import { formatBytes } from '../../util/quantity.ts';
import { fullnessOf, percentOf } from '../summary.ts';
import type { Decision } from './decide.ts';
import type { UsageFacts } from './facts.ts';
import { NOTABLE, samplesOf } from './history.ts';
import { LONGEST_FORECAST, mostPressing } from './measure.ts';
import { USAGE_REASONS } from './reasons.ts';

/** The CRD allows no more. */
const MOST_CLAIMS = 10;

/** The next status; undefined if the stored one is near enough. */
export function statusAfter(decision: Decision, { volumeSize, now }: UsageFacts): AutoStatus | undefined {
  const { size, limit, cause, reason, message, measured, unmeasured } = decision;
  // The other claims' figures would pass for those of a claim that may be full.
  const isBlind = unmeasured.some((each) => each.reason === 'Crashed');
  const stored = autoStatusOf(volumeSize);
  const fullIn = mostPressing(measured)?.fullIn ?? Infinity;
  const next: AutoStatus = {
    size: size === undefined ? undefined : formatBytes(size),
    limit: limit === undefined ? undefined : formatBytes(limit),
    time: timestamp(now),
    target: fullTitleOf(volumeSize.spec.target),
    used: measured[0] && !isBlind ? `${percentOf(measured[0].share)}%` : undefined,
    fullAt: fullIn < LONGEST_FORECAST ? timestamp(now + fullIn) : undefined,
    reason,
    message,
    cause,
    claims: fullest([...decision.histories.values()], stored?.claims ?? []),
    observedGeneration: volumeSize.metadata.generation,
  };
  const isDue = !(Date.parse(stored?.time ?? '') + heartbeatOf(volumeSize.metadata.uid) > now);
  return !stored || isDue || differs(stored, next, decision, now) ? next : undefined;
}

/** Between half and five sixths of the time that figures last, so that a policy's VolumeSizes do not all write at once. */
function heartbeatOf(uid: string): number {
  return STALE_AFTER * (1 / 2 + (parseInt(uid.slice(0, 2), 16) || 0) / 256 / 3);
}

/** Crashes come first. A claim that is listed keeps its place, and so its samples, against one that is a little fuller. */
function fullest(histories: ClaimHistory[], stored: ClaimHistory[]): ClaimHistory[] {
  const rank = (history: ClaimHistory): number =>
    Math.max(0, ...samplesOf(history).slice(-1).map(fullnessOf)) +
    (history.crashedPod ? 1 : 0) +
    (stored.some(({ name }) => name === history.name) ? 5 * NOTABLE : 0);
  return histories
    .map((history) => ({ history, rank: rank(history) }))
    .sort((a, b) => b.rank - a.rank)
    .slice(0, MOST_CLAIMS)
    .map(({ history }) => history);
}

function differs(stored: AutoStatus, next: AutoStatus, { measured, unmeasured }: Decision, now: number): boolean {
  const fields = ['size', 'limit', 'reason', 'observedGeneration'] as const;
  if (fields.some((field) => stored[field] !== next[field]) || stored.cause?.streak !== next.cause?.streak) return true;
  if (stored.cause?.group !== next.cause?.group) return true;
  // These messages hold no figures, so a new one has another cause.
  if (stored.message !== next.message && unmeasured.some(({ message }) => message === next.message)) return true;

  const [before, after] = [stored.claims ?? [], next.claims ?? []];
  if (before.length !== after.length || after.some((history) => !before.includes(history))) return true;
  if (!stored.used || !next.used || !measured[0]) return stored.used !== next.used;
  // A share that wavers around a whole percentage is not written each time that it crosses.
  if (Math.abs(measured[0].share - (parseInt(stored.used) + 0.5) / 100) > NOTABLE) return true;

  const left = ({ fullAt }: AutoStatus): number =>
    Math.max(fullAt ? Date.parse(fullAt) - now : LONGEST_FORECAST, 5 * MINUTE);
  return Math.abs(Math.log2(left(stored) / left(next))) > 1;
}

export function eventsAfter({ asks, cause, reason, message }: Decision, stored: AutoStatus | undefined): NewEvent[] {
  const type = reason === stored?.reason ? undefined : USAGE_REASONS[reason].event;
  return [
    ...(asks && cause ? [normal(reason === 'Recommended' ? reason : 'GrowthRequested', cause.message)] : []),
    ...(type ? [{ type, reason, message }] : []),
  ];
}
