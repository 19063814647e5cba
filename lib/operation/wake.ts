// After a failure, another resizer backs off for up to five minutes. After a refusal it also makes no call while any pod
// names the claim, even a held one. So the held pod is removed, its successor is refused, and the resizer is woken.
import { wakeOf, type Wake } from '../api/mark.ts';
import type { Reason } from '../api/reason.ts';
import { because } from '../api/rollout-reasons.ts';
import type { Pod } from '../kube/objects.ts';
import { parseDuration, SECOND } from '../util/duration.ts';
import { otherResizeOf, type OtherResize } from '../volume/driver/other-resize.ts';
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
  // Its events are throttled, so after many tries in use they no longer tell of each.
  const isFromBefore =
    planned.wasRaised && !earlier && triedAt + SECOND < Date.parse(operation.status?.detachTime ?? '');
  if (resize.kind === 'Calling' && !isFromBefore && earlier?.triedAt !== triedAt) return undefined;
  if (resize.kind === 'Failed' && isHopeless(seen, resize, earlier)) return giveUp(replica, resize);

  const { meaning = 'Blocked', last = 0 } = resize.kind === 'Failed' ? resize.failure : {};
  // Only in a later second does the next try show.
  const due = Math.max(triedAt + SECOND, meaning === 'Blocked' ? 0 : last + BETWEEN_CALLS);
  if (now < due) return { kind: 'Pause', until: due };
  const needsGap = meaning === 'Blocked' || meaning === 'Refused';
  const wake = { since: earlier?.since ?? now, triedAt, refuseUntil: needsGap ? now + GAP : 0, isSent: !needsGap };
  return { kind: 'Wake', replica, wake };
}

/** A resizer that cannot be woken has the same time for its own retries, from its first failure on the free volume. */
function awaitOwnRetries({ operation: { status }, now }: Seen, replica: Replica, resize: Failed): Next | undefined {
  const freeSince = Date.parse(status?.detachTime ?? status?.evictionTime ?? '') - SECOND;
  const { first, last } = resize.failure;
  if (last < freeSince) return undefined;
  const until = (first < freeSince ? last : first) + PATIENCE;
  return now < until ? { kind: 'Pause', until } : giveUp(replica, resize);
}

function giveUp(replica: Replica, { cause }: Failed): Next {
  return { kind: 'GiveUp', why: because('GrowthFailed', { claim: nameOf(replica), cause }) };
}

function send(replica: Replica, wake: Wake): WakeWrite {
  return { kind: 'Wake', replica, wake: { ...wake, isSent: true } };
}

function isHopeless({ operation, now }: Seen, { failure }: Failed, earlier?: Wake): boolean {
  const { drivers = [], claims } = operation.spec;
  const maxHold = Math.min(...drivers.map((driver) => parseDuration(driver.maxHold) ?? 0));
  // Each new pod has a hold of its own, so the operation bounds their sum.
  if (now >= Date.parse(operation.status?.evictionTime ?? '') + maxHold) return true;
  const isOwnTry = earlier !== undefined || !claims.some(({ otherResizer }) => otherResizer?.wasRaised);
  if (failure.meaning === 'Infeasible') return isOwnTry;
  // A blocked try says nothing about the driver.
  return now >= (earlier?.since ?? Infinity) + (failure.meaning === 'Blocked' ? 2 : 1) * PATIENCE;
}
