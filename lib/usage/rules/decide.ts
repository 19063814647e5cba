// Whether a target grows, and to what size. Growth costs money and cannot be undone, so in doubt it waits.
import { nearestSize, type SizeLimits } from '../../volume/size-limits.ts';
import { findCondition } from '../../kube/conditions.ts';
import type { NamespacedRef } from '../../kube/objects.ts';
import { autoSize, autoStatusOf, askedSize } from '../../volume/rollout/wanted.ts';
import type { AutoSpec, GrowthCause } from '../../api/volume-size.ts';
import { MINUTE, roughDuration, timestamp } from '../../util/duration.ts';
import { formatBytes, GIBIBYTE, MAX_BYTES, parseBytes } from '../../util/quantity.ts';
import { percentOf } from '../summary.ts';
import type { ClaimUsage, UsageFacts } from './facts.ts';
import { gainWithin, timeToGain } from './history.ts';
import { describe, LONGEST_FORECAST, measure, mostPressing, type Measurement, type Measurements } from './measure.ts';
import { explainUsage, mostImportant, type UsageReason } from './reasons.ts';
import { nextChangeAt, recentChanges, timingOf, type Timing } from './timing.ts';

export interface Decision extends UsageReason, Measurements {
  /** For `status.auto.size`, with the cause that goes with it. */
  size?: bigint;
  cause?: GrowthCause;
  /** The size is a new one. */
  asks: boolean;
}

type Due = Measurement & { size: bigint };

interface Terms extends Timing {
  auto: AutoSpec;
  limits: SizeLimits;
  /** Of the last growth. */
  cause?: GrowthCause;
  /** Only a later sample counts. */
  after: number;
  ref: NamespacedRef;
}

/** A forecast is padded by this much. */
const MARGIN = 1.25;
/** A file system counts as grown once it has gained this part of the volume's growth. Some totals vary anyway. */
const FOLLOWED = 0.25;
/** After this many growths that left usage above the threshold, the next needs usage to rise. */
const LONGEST_STREAK = 4;
/** The usage of a full disk cannot rise, so it gets more attempts. */
const LONGEST_STREAK_WHEN_FULL = 8;
const FASTEST_GROWTH = MINUTE;

export function decideUsage(facts: UsageFacts, auto: AutoSpec): Decision {
  const { volumeSize, claims, limits = {}, now } = facts;
  const measurements = measure(facts);
  const { measured, unmeasured, grownAt } = measurements;
  const { cause } = autoStatusOf(volumeSize) ?? {};
  const unchanged = { ...measurements, size: autoSize(volumeSize), cause, asks: false };
  if (claims.length === 0) return { ...unchanged, ...explainUsage('NoClaims', { cause: facts.problem ?? '' }) };

  // Under recommendOnly the rollout does not finish a claim's own request, so waiting for that would never end.
  const underWay = auto.recommendOnly && askedSize(volumeSize) === undefined ? undefined : sizeUnderWay(facts);
  if (underWay) {
    const size = refitToLimits(facts, auto);
    return { ...unchanged, size: size ?? unchanged.size, ...whileGrowing(facts, measurements, size ?? underWay) };
  }

  const after = Math.max(grownAt, cause && !auto.recommendOnly ? Date.parse(cause.time) : -Infinity);
  const terms = { auto, limits, cause, after, ref: volumeSize.metadata, ...timingOf(facts) };
  const verdicts = measured.flatMap((measurement) => judge(measurement, terms) ?? []);
  const due = verdicts.filter((verdict) => 'size' in verdict);
  const neediest = largest(due, ({ size }) => size);
  if (neediest) {
    const { size } = neediest;
    if (!auto.recommendOnly && nextChangeAt(facts) > now) {
      const details = { changes: recentChanges(facts).length, next: timestamp(nextChangeAt(facts)) };
      return { ...unchanged, ...explainUsage('DailyLimit', { usage: describe(neediest), ...details }) };
    }
    const asked = { ...measurements, size, cause: causeOf(facts, auto, neediest, due), asks: true };
    if (!auto.recommendOnly) return { ...asked, ...whileGrowing(facts, measurements, size) };
    // A recommendation that followed every change of the rate would cause a write and an event in each round.
    const standing = unchanged.size ?? 0n;
    const stands = standing > neediest.claim.capacity && Math.abs(Number(standing) / Number(size) - 1) <= 0.1;
    const details = { usage: describe(neediest), size: formatBytes(stands ? standing : size) };
    return { ...(stands ? unchanged : asked), ...explainUsage('Recommended', details) };
  }

  const guess = guessAtGrowth(facts, measurements, terms);
  if (guess) return { ...measurements, ...guess, asks: true, ...whileGrowing(facts, measurements, guess.size) };

  const reasons = verdicts.filter((verdict) => 'reason' in verdict);
  const shown = mostImportant([...reasons, ...unmeasured]) ?? belowThreshold(measured, auto);
  const isRelieved = measured.length > 0 && ['BelowThreshold', 'NotMounted'].includes(shown.reason);
  if (!isRelieved) return { ...unchanged, ...shown };
  if (auto.recommendOnly) return { ...measurements, ...shown, asks: false };
  return { ...unchanged, ...shown, cause: cause && { ...cause, streak: 0 } };
}

/** The size that one claim's bytes or inodes call for, or why they get none. Undefined if they have room. */
function judge(measurement: Measurement, terms: Terms): Due | UsageReason | undefined {
  const { auto, limits, cause, after, ref, lead, horizon } = terms;
  const { claim, sample, resource, share, trends } = measurement;
  const usage = describe(measurement);
  if (sample.time <= after) return explainUsage('AwaitingSample', { claim: claim.name });
  if (!hasFollowed(claim, cause, cause?.fileSystemBytes, sample.bytes.total))
    return explainUsage('FileSystemNotGrown', { usage });
  if (percentOf(share) < parseInt(auto.threshold) && share + gainWithin(trends, lead * MARGIN) < 1) return undefined;

  const size = nextSize(measurement, auto, horizon, limits);
  const maxSize = nearestSize(MAX_BYTES, limits);
  if (maxSize <= claim.capacity) return explainUsage('AtMaxSize', { usage, size: formatBytes(maxSize) });
  if (size <= claim.capacity) {
    const higher = formatBytes((claim.capacity / GIBIBYTE || 1n) * 2n * GIBIBYTE);
    return explainUsage('AtLimit', { usage, limit: auto.limit, higher, ref });
  }
  if (resource === 'inodes' && !hasFollowed(claim, cause, cause?.inodes, sample.inodes?.total))
    return explainUsage('InodesNotGrown', { usage });
  const longest = percentOf(share) < 99 ? LONGEST_STREAK : LONGEST_STREAK_WHEN_FULL;
  if (cause && cause.streak >= longest && trends.length === 0)
    return explainUsage('NoRelief', { usage, streak: cause.streak });
  return { ...measurement, size };
}

/** A termination message may mean another disk. So it is believed only for want of figures, and not twice in a row. */
function guessAtGrowth(
  facts: UsageFacts,
  { suspects, histories }: Measurements,
  { auto, limits, cause, after }: Terms,
): { size: bigint; cause: GrowthCause } | undefined {
  if (cause?.unmeasured || auto.recommendOnly || nextChangeAt(facts) > facts.now) return undefined;
  for (const claim of suspects) {
    const { name, capacity, crash, wasMissed } = claim;
    if (!wasMissed || !crash?.blamesDisk || crash.exitedAt <= after) continue;
    const size = nextSize({ claim, trends: [] }, auto, 0, limits);
    if (size <= capacity || histories.get(name)?.crashedPod === crash.podUid) continue;
    const message = `Pod ${crash.pod} is crash-looping, and its termination message blames a full disk. Claim ${name} could not be measured, so it grows once, from ${formatBytes(capacity)} to ${formatBytes(size)}.`;
    const before = { capacity: formatBytes(capacity), fileSystemBytes: 0 };
    return { size, cause: { ...askedNow(facts, auto), message, ...before, unmeasured: true } };
  }
  return undefined;
}

/** The size that a claim is still growing to. Without a pod, only its volume counts, and only up to its request. */
function sizeUnderWay({ volumeSize: object, claims }: UsageFacts): bigint | undefined {
  // The rollout's own figure may lag behind the spec, and may have other sources than the spec.
  const reported = object.status?.observedGeneration === object.metadata.generation ? object.status?.size : undefined;
  // A typo that waits for a person must not keep a disk that fills from growing.
  const isWithheld = findCondition(object.status?.conditions, 'Ready')?.reason === 'Unconfirmed';
  const sizes = isWithheld ? [autoSize(object)] : [askedSize(object), parseBytes(reported ?? '')];
  const wanted = largest(sizes, (size) => size ?? 0n) ?? 0n;
  const goals = claims.flatMap(({ capacity, request, volumeSize = capacity, hasPod }) => {
    const goal = hasPod && wanted > request ? wanted : request;
    return goal > (hasPod ? capacity : volumeSize) ? goal : [];
  });
  return largest(goals, (goal) => goal);
}

/** Replaces a size from before the plugin's limits, which the rollout would refuse for ever. */
function refitToLimits({ volumeSize, claims, limits = {} }: UsageFacts, auto: AutoSpec): bigint | undefined {
  const size = autoSize(volumeSize) ?? 0n;
  const isRefused = nearestSize(size, limits) !== size && claims.some(({ capacity }) => capacity < size);
  return (isRefused && fit(size, auto, limits)) || undefined;
}

function whileGrowing(
  { volumeSize, ...facts }: UsageFacts,
  { measured, grownAt }: Measurements,
  goal: bigint,
): UsageReason {
  const behind = facts.claims.filter(({ capacity }) => capacity < goal);
  const pressing = mostPressing(measured.filter(({ claim, sample }) => claim.capacity < goal || sample.time > grownAt));
  const details = { usage: pressing ? describe(pressing) : '', size: formatBytes(goal) };
  const fullIn = pressing?.fullIn ?? Infinity;
  const { opensIn } = timingOf({ volumeSize, ...facts });
  const late = (cause: string, advice: string): UsageReason => explainUsage('TooLate', { ...details, cause, advice });

  if (volumeSize.spec.suspend && fullIn < LONGEST_FORECAST) return late('it is suspended', 'Remove spec.suspend.');
  // A crashed pod waits for no window.
  if (pressing?.claim.crash && pressing.claim.capacity < goal) return explainUsage('Growing', details);
  if (fullIn >= opensIn + FASTEST_GROWTH * (facts.offline ? behind.length : 1)) return explainUsage('Growing', details);
  if (pressing && behind[0] && pressing.claim.capacity >= goal)
    return late(
      `claim ${behind[0].name} has yet to reach that size, and no claim grows further until it has`,
      'Free some space, and see the Ready condition for what growth waits for.',
    );
  return opensIn > 0
    ? late(`the window opens in ${roughDuration(opensIn)}`, 'Free some space, or remove spec.restarts.window for now.')
    : late('too little room is left', 'Free some space, and see the Ready condition for what growth waits for.');
}

/** At a limit, the result can be the present capacity or less. */
function nextSize(
  { claim: { capacity }, trends }: Pick<Measurement, 'claim' | 'trends'>,
  auto: AutoSpec,
  horizon: number,
  limits: SizeLimits = {},
): bigint {
  const step = parseBytes(auto.step) ?? (capacity * BigInt(parseInt(auto.step)) + 99n) / 100n;
  // As a share of the capacity, since a file system's bytes are not its volume's.
  const needed = BigInt(Math.ceil(Number(capacity) * gainWithin(trends, horizon) * MARGIN));
  return fit(capacity + (needed > step ? needed : step), auto, limits);
}

/** Rounds up to whole Gi, or to a driver's step that does not divide 1Gi. The limit and the driver's maximum cap it. */
function fit(size: bigint, auto: AutoSpec, { sizeStep = 1n, maxSize = MAX_BYTES }: SizeLimits): bigint {
  const limit = ((parseBytes(auto.limit) ?? 0n) / GIBIBYTE) * GIBIBYTE;
  const most = nearestSize(MAX_BYTES, { sizeStep, maxSize: limit < maxSize ? limit : maxSize });
  const rounded = nearestSize(size, { sizeStep: GIBIBYTE % sizeStep === 0n ? GIBIBYTE : sizeStep });
  return rounded < most ? rounded : most;
}

/** Whether a total has risen with the capacity since the last growth. It is true if there is nothing to compare. */
function hasFollowed({ capacity }: ClaimUsage, cause: GrowthCause | undefined, before = 0, total = 0): boolean {
  const growth = Number(capacity) / Number(parseBytes(cause?.capacity ?? '') ?? capacity) - 1;
  return growth <= 0 || total > before * (1 + growth * FOLLOWED);
}

function causeOf(facts: UsageFacts, auto: AutoSpec, neediest: Due, due: Measurement[]): GrowthCause {
  const { claim, share, trends, size } = neediest;
  const lasts = timeToGain(trends, Number(size) / Number(claim.capacity) - share);
  const why =
    percentOf(share) >= parseInt(auto.threshold)
      ? `The threshold is ${auto.threshold}.`
      : 'It grows now because it could fill up before a later resize finished.';
  const forecast =
    lasts < LONGEST_FORECAST
      ? `should last about ${roughDuration(lasts)}`
      : 'should last until usage rises: no recent rise has been measured';
  // The largest file system is recorded, so that no other claim's old one is later mistaken for a grown one.
  const { claim: before, sample } = largest(due, (each) => each.sample.bytes.total) ?? neediest;
  return {
    ...askedNow(facts, auto),
    message: `${describe(neediest)} ${why} From ${formatBytes(claim.capacity)}, ${formatBytes(size)} ${forecast}.`,
    capacity: formatBytes(before.capacity),
    fileSystemBytes: sample.bytes.total,
    inodes: largest(due, (each) => each.sample.inodes?.total ?? 0)?.sample.inodes?.total,
  };
}

function askedNow(facts: UsageFacts, auto: AutoSpec): Pick<GrowthCause, 'time' | 'streak' | 'recent'> {
  const { volumeSize, now, limits } = facts;
  return {
    time: timestamp(now),
    streak: auto.recommendOnly ? 0 : (autoStatusOf(volumeSize)?.cause?.streak ?? 0) + 1,
    ...(limits?.maxChangesPerDay && !auto.recommendOnly && { recent: [...recentChanges(facts), now].map(timestamp) }),
  };
}

function belowThreshold(measured: Measurement[], auto: AutoSpec): UsageReason {
  const pressing = mostPressing(measured);
  const canGrow = pressing && nextSize(pressing, auto, 0) > pressing.claim.capacity;
  const next = canGrow ? `The threshold is ${auto.threshold}.` : `It has reached its limit of ${auto.limit}.`;
  return explainUsage('BelowThreshold', { usage: pressing ? describe(pressing) : '', next });
}

function largest<T>(items: T[], valueOf: (item: T) => number | bigint): T | undefined {
  return items.length > 0 ? items.reduce((a, b) => (valueOf(b) > valueOf(a) ? b : a)) : undefined;
}
