// After a failure, another resizer backs off for up to five minutes. After a refusal it also makes no call while any pod
// names the claim, even a held one. So the held pod is removed, its successor is refused, and the resizer is woken.
import { wakeOf, type Wake } from '../api/mark.ts';
import type { Reason } from '../api/reason.ts';
import { because } from '../api/rollout-reasons.ts';
import type { Pod } from '../kube/objects.ts';
import { parseDuration, SECOND } from '../util/duration.ts';
import { otherResizeOf, type Failure, type OtherResize } from '../volume/driver/other-resize.ts';
import { nameOf, type Replica } from '../volume/rollout/rollout.ts';
import { isMarkedBy } from '../volume/rollout/writes.ts';
import { hasGate } from '../volume/use.ts';
import type { Seen } from './steps.ts';

export type WakeWrite =
  /** Stores `wake` in the claim's mark. If that is sent, the same write makes the resizer try again. */
  { kind: 'Wake'; replica: Replica; wake: Wake } | { kind: 'RemoveHeld'; pod: Pod };

type Failed = OtherResize & { kind: 'Failed' };
type Next = WakeWrite | { kind: 'Pause'; until: number } | { kind: 'GiveUp'; why: Reason };

/** The longest that new pods are refused, each time. */
const GAP = 4 * SECOND;
const BETWEEN_CALLS = 2 * SECOND;
/** Its first retries come after 1, 2 and 4 seconds. */
const OWN_RETRY = 5 * SECOND;
/** Its default timeout. */
const USUAL_CALL = 10 * SECOND;
/** A cloud may show a disk as attached for some seconds after its detach. */
const PATIENCE = 10 * SECOND;

/** What a raised claim needs, once its volume is free; undefined if its resizer needs no help. */
export function nextToWake(seen: Seen, replica: Replica): Next | undefined {
  const { operation, now } = seen;
  const { claim } = replica;
  const planned = operation.spec.claims.find(({ name }) => name === nameOf(replica))?.otherResizer;
  const earlier = isMarkedBy(claim, operation) ? wakeOf(claim) : undefined;
  const resize = otherResizeOf(claim, seen.failures.get(claim.metadata.uid));
  if (!planned || resize.kind === 'Idle') return undefined;
  if (!planned.mayWake) return resize.kind === 'Failed' ? awaitOwnRetries(seen, replica, resize) : undefined;
  const { triedAt } = resize;

  if (earlier?.triedAt === triedAt) {
    if (earlier.isSent) return undefined;
    const held = replica.pods.find(hasGate);
    if (now < earlier.refuseUntil) return held ? { kind: 'RemoveHeld', pod: held } : send(replica, earlier);
  }
  const { failure, cause } = resize.kind === 'Failed' ? resize : { failure: undefined, ...resize.mayBeUntold };
  const due = failure ? dueAfter(failure, triedAt, earlier) : dueUntold(seen, resize, planned.wasRaised, earlier);
  if (due === undefined) return undefined;
  const deadline = deadlineOf(seen, failure, earlier);
  // A try that may be running gets its time first.
  if (now >= (failure ? deadline : Math.max(deadline, due)))
    return giveUp(replica, cause ?? 'Its resizer does not call.');
  if (now < due) return { kind: 'Pause', until: failure ? Math.min(due, deadline) : due };

  const needsGap = !failure || failure.meaning === 'Blocked' || failure.meaning === 'Refused';
  const wake = { since: earlier?.since ?? now, triedAt, refuseUntil: needsGap ? now + GAP : 0, isSent: !needsGap };
  return { kind: 'Wake', replica, wake };
}

/** Only a try in a later second shows. Each costs events, so the resizer's own first retries are left to it. */
function dueAfter({ meaning, last }: Failure, triedAt: number, earlier?: Wake): number {
  if (meaning === 'Blocked') return triedAt + SECOND;
  return last + (meaning === 'Refused' || earlier ? BETWEEN_CALLS : OWN_RETRY);
}

/** When a try of which nothing has been heard is taken to have failed; undefined if it would have been heard of. */
function dueUntold(
  { operation }: Seen,
  resize: Exclude<OtherResize, { kind: 'Idle' }>,
  wasRaised?: boolean,
  earlier?: Wake,
): number | undefined {
  const { triedAt } = resize;
  const isFromBefore = wasRaised && triedAt + SECOND < Date.parse(operation.status?.detachTime ?? '');
  if (isFromBefore || earlier?.triedAt === triedAt) return 0;
  return 'mayBeUntold' in resize ? triedAt + USUAL_CALL : undefined;
}

/** From when it is given up. */
function deadlineOf({ operation: { spec, status } }: Seen, failure?: Failure, earlier?: Wake): number {
  const evictedAt = Date.parse(status?.evictionTime ?? '');
  const isOwnTry = earlier !== undefined || !spec.claims.some(({ otherResizer }) => otherResizer?.wasRaised);
  if (failure?.meaning === 'Infeasible' && isOwnTry) return 0;
  const since =
    earlier?.since ?? (isOwnTry && failure && failure.first + SECOND > evictedAt ? failure.first : Infinity);
  // A try that was blocked, or that nothing was heard of, says nothing about the driver.
  const patience = failure && failure.meaning !== 'Blocked' ? PATIENCE : 3 * PATIENCE;
  // Each new pod has a hold of its own, so the operation bounds their sum.
  const holds = spec.drivers?.map(({ maxHold }) => evictedAt + (parseDuration(maxHold) ?? 0)) ?? [];
  return Math.min(since + patience, ...holds);
}

/** A resizer that cannot be woken has the same time for its own retries, from its first failure on the free volume. */
function awaitOwnRetries({ operation: { status }, now }: Seen, replica: Replica, resize: Failed): Next | undefined {
  const freeSince = Date.parse(status?.detachTime ?? status?.evictionTime ?? '') - SECOND;
  const { first, last } = resize.failure;
  if (last < freeSince) return undefined;
  const until = (first < freeSince ? last : first) + PATIENCE;
  return now < until ? { kind: 'Pause', until } : giveUp(replica, resize.cause);
}

function giveUp(replica: Replica, cause: string): Next {
  return { kind: 'GiveUp', why: because('GrowthFailed', { claim: nameOf(replica), cause }) };
}

function send(replica: Replica, wake: Wake): WakeWrite {
  return { kind: 'Wake', replica, wake: { ...wake, isSent: true } };
}
