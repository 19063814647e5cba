// The pods around a claim, and the rule for when one of them may go.
import { claimsNamedBy, ephemeralClaimsOf, hasFinished } from '../../claim/use.ts';
import { findCondition } from '../../kube/conditions.ts';
import type { Claim, Pod, StatefulSet } from '../../kube/objects.ts';
import { SECOND } from '../../units/duration.ts';

/** A container that keeps crashing is ready for a moment each time, unless it has a probe. */
const STEADY_AFTER_RESTART = 30 * SECOND;

export function ordinalsOf({ spec }: StatefulSet): number[] {
  const start = spec?.ordinals?.start ?? 0;
  return Array.from({ length: spec?.replicas ?? 1 }, (_, index) => start + index);
}

export function controllerOf({ metadata }: Pod | StatefulSet): { kind: string; name: string; uid: string } | undefined {
  return metadata.ownerReferences?.find(({ controller }) => controller);
}

/** The unfinished pods that name the claim, scheduled or not; those that are staying come first. */
export function podsNaming(claim: Claim, pods: Pod[]): Pod[] {
  return pods
    .filter((pod) => !hasFinished(pod))
    .filter((pod) => [...claimsNamedBy(pod), ...ephemeralClaimsOf(pod)].includes(claim.metadata.name))
    .toSorted((a, b) => Number(isTerminating(a)) - Number(isTerminating(b)));
}

export function isTerminating({ metadata }: Pod): boolean {
  return metadata.deletionTimestamp !== undefined;
}

export function isReady(pod: Pod): boolean {
  return !isTerminating(pod) && findCondition(pod.status?.conditions, 'Ready')?.status === 'True';
}

/** Ready, and for long enough to be relied on. */
export function isUp(pod: Pod | undefined, set: StatefulSet | undefined, now: number): boolean {
  if (!pod || !isReady(pod)) return false;
  const restarted = pod.status?.containerStatuses?.some(({ restartCount }) => restartCount > 0);
  const needed = Math.max((set?.spec?.minReadySeconds ?? 0) * SECOND, restarted ? STEADY_AFTER_RESTART : 0);
  const since = Date.parse(findCondition(pod.status?.conditions, 'Ready')?.lastTransitionTime ?? '');
  return needed === 0 || !(now - since < needed);
}

/** Replicas that are down go first, lowest first, as a StatefulSet brings them back. The rest go as in a rollout. */
export function inTurnOrder<T extends { claim: Claim; set?: StatefulSet }>(
  replicas: T[],
  pods: Pod[],
  now: number,
): T[] {
  const ascending = replicas.toSorted((a, b) => ordinalOf(a.claim.metadata.name) - ordinalOf(b.claim.metadata.name));
  const up = ascending.filter(({ claim, set }) => isUp(podsNaming(claim, pods)[0], set, now));
  return [...ascending.filter((replica) => !up.includes(replica)), ...up.toReversed()];
}

/** The names of the other replicas of the pod's owner. A StatefulSet's are known even while they do not exist. */
export function peersOf(pod: Pod, pods: Pod[], set: StatefulSet | undefined): string[] {
  const names = set
    ? ordinalsOf(set).map((ordinal) => `${set.metadata.name}-${ordinal}`)
    : pods
        .filter((other) => controllerOf(other)?.uid === controllerOf(pod)?.uid && !hasFinished(other))
        .map(({ metadata }) => metadata.name);
  return names.filter((name) => name !== pod.metadata.name);
}

/** The replicas that must be up before `pod` may be evicted, and are not. */
export function awaitedPeers(pod: Pod, pods: Pod[], set: StatefulSet | undefined, now: number): string[] {
  const byName = new Map(pods.map((each) => [each.metadata.name, each]));
  const down = peersOf(pod, pods, set).filter((name) => !isUp(byName.get(name), set, now));
  if (isReady(pod)) return down;
  // Evicting an unready pod costs nothing, unless its StatefulSet would not make it again until a lower one is ready.
  const ordered = set && set.spec?.podManagementPolicy !== 'Parallel';
  return ordered ? down.filter((name) => ordinalOf(name) < ordinalOf(pod.metadata.name)) : [];
}

/** A few words on why a pod is not up. */
export function describeTrouble(pod: Pod | undefined): string {
  if (!pod) return 'does not exist';
  if (isTerminating(pod)) return 'is terminating';
  if (isReady(pod)) return 'has only just become ready';
  if (!pod.spec?.nodeName) return pod.spec?.schedulingGates?.length ? 'is gated' : 'is not scheduled';
  const { initContainerStatuses = [], containerStatuses = [] } = pod.status ?? {};
  const reason = [...initContainerStatuses, ...containerStatuses].find(({ state }) => state?.waiting)?.state?.waiting
    ?.reason;
  return reason ? `is not ready (${reason})` : 'is not ready';
}

export function ordinalOf(name: string): number {
  return Number(name.slice(name.lastIndexOf('-') + 1));
}
