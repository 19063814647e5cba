// The reads behind the rules of a hold.
import { markOf } from '../api/mark.ts';
import { WAITING_CONDITION } from '../api/names.ts';
import type { Observer } from './observer.ts';
import { isGrowing } from './progress.ts';
import { conditionOf, lockedUntil } from '../api/records.ts';
import type { Reader } from '../kube/cluster.ts';
import { EVENTS } from '../kube/objects.ts';
import { durationOf } from '../api/plugin.ts';
import { SECOND } from '../util/duration.ts';
import { isShared, otherResizerIsCalling, whyNoHold, type ClaimVerdict } from './holds.ts';

/** Each costs reads, and a tenant chooses how many a pod names. */
const MOST_CLAIMS_JUDGED = 16;
/** As long as our own few tries take. Its first retries come after 1, 2 and 4 seconds too. */
const OTHER_RESIZERS_TRIES = 8 * SECOND;

/** Whether each of the named claims holds a pod. Those that are gone or at rest are left out. */
export async function judgeClaims(
  observer: Observer,
  { namespace, names, now, signal }: { namespace: string; names: string[]; now: number; signal?: AbortSignal },
): Promise<ClaimVerdict[]> {
  const claims = await observer.claims(namespace, names, signal);
  const locked = claims.filter((claim) => lockedUntil(claim, now));
  const waiting = claims.filter((claim) => !lockedUntil(claim, now) && (isGrowing(claim) || markOf(claim, now)));
  return Promise.all(
    [...locked, ...waiting.slice(0, MOST_CLAIMS_JUDGED)].map(async (claim): Promise<ClaimVerdict> => {
      const managed = await observer.managed(claim, signal);
      if (!managed) return { claim, noHold: 'NothingPending' };
      const noHold = whyNoHold(managed, now);
      if (noHold || markOf(claim, now)?.allPods) return { claim, managed, noHold };
      return { claim, managed, noHold: isShared(await observer.pods(claim, signal)) ? 'Shared' : undefined };
    }),
  );
}

/** Whether the driver's own resizer has failed on the free volume since `heldSince`, and has had a few more tries. */
export async function otherResizerFailed(
  cluster: Reader,
  { claim, managed }: ClaimVerdict,
  heldSince: number,
  now: number,
): Promise<boolean> {
  const { reason, lastTransitionTime = '' } = conditionOf(claim, WAITING_CONDITION) ?? {};
  if (!isGrowing(claim) || (reason !== 'OtherResizer' && reason !== 'Marked')) return false;
  const since = Math.max(Date.parse(lastTransitionTime), heldSince);
  const counts = (time: string | null | undefined): boolean =>
    Date.parse(time ?? '') > since && Date.parse(time ?? '') + OTHER_RESIZERS_TRIES <= now;
  if (counts(conditionOf(claim, 'ControllerResizeError')?.lastTransitionTime)) return true;

  // A resizer that sets no such condition seems to be in a call for good, which would extend the hold by a timeout.
  const isExtended =
    managed && now >= heldSince + durationOf(managed.plugin, 'maxHold') && otherResizerIsCalling(claim);

  // external-resizer keeps the time of its first error in the condition, so only its events show a later one.
  const { namespace, uid } = claim.metadata;
  const fieldSelector = `involvedObject.uid=${uid},reason=VolumeResizeFailed`;
  for await (const { firstTimestamp, lastTimestamp, message = '' } of cluster.each(EVENTS, {
    namespace,
    fieldSelector,
  })) {
    // A call that timed out, or found another under way, may still be growing the volume.
    if (/DeadlineExceeded|Aborted/.test(message)) continue;
    // Under a mark, an error that began earlier may be a refusal of the volume while it is still attached.
    if (counts(firstTimestamp) || ((reason === 'OtherResizer' || isExtended) && counts(lastTimestamp))) return true;
  }
  return false;
}
