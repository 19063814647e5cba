// How one claim can reach its size.
import { describeUse, howToFree } from '../advice.ts';
import { howOperatorRestarts } from '../operator/commands.ts';
import { describeLoss, lossesOf } from '../loss.ts';
import { sizesOf } from '../progress.ts';
import { explain } from '../reasons.ts';
import type { Reason } from '../../api/reason.ts';
import { because, SCALING_WARNING } from '../../api/rollout-reasons.ts';
import { controllerOf } from '../stateful-set.ts';
import { hasNeverRun, isTerminating, podStateOf } from '../pod-state.ts';
import { asUser, hasGate, ownerOf, usesClaim, type PodUser } from '../use.ts';
import { mayBeHeld, NO_HOLD } from '../holds.ts';
import type { Claim, Pod } from '../../kube/objects.ts';
import { describeBridgeChange } from '../driver/bridge-change.ts';
import { describeStale } from '../driver/heartbeat.ts';
import { formatBytes, GIBIBYTE } from '../../util/quantity.ts';
import { whyOperatorObjects } from './operator-checks.ts';
import { hasSize, infoOf, volumeHasGrown, type Rollout, type Replica } from './rollout.ts';
import type { Snapshot } from './snapshot.ts';

/** The kinds are public: `resize -o json` prints them. */
export type Method =
  | { kind: 'Done' }
  /** No pod has to stop. */
  | { kind: 'Online' }
  /** No pod has the volume, or the last one is on its way out. */
  | { kind: 'Free' }
  /** `others` are the pods of an update that is stuck on the same volume, which must stop too. */
  | { kind: 'Evict'; pod: Pod; others: Pod[] }
  /** A person must have the pod's operator restart it, as `advice` says. */
  | { kind: 'Operator'; pod: Pod; advice: string }
  | { kind: 'Refuse'; why: Reason };

const refuse = (why: Reason): Method => ({ kind: 'Refuse', why });

export function decideMethod(replica: Replica, rollout: Rollout): Method {
  const { claim, expansion, pods, expectsPod } = replica;
  const { name } = claim.metadata;
  if (hasSize(replica)) return { kind: 'Done' };
  if (volumeHasGrown(replica)) return { kind: 'Online' };
  if (claim.metadata.deletionTimestamp) return refuse(whyDeleted(replica, rollout));
  const objection = whyOperatorObjects(replica);
  if (objection) return refuse(objection);

  if (!expansion) throw new TypeError(`claim ${name} has not been inspected`);
  if ('reason' in expansion) return refuse(expansion);
  if (expansion.kind === 'Unmanaged') return refuse(because('Unmanaged', { claim: name }));
  if (expansion.kind === 'Unreadable') return refuse(expansion.why);
  const { driver, phase, bridgeChange } = expansion;
  const problem = expansion.problem ?? expansion.unsuitable;
  if (problem) return refuse(problem);
  // Online growth stops no pod, so it may simply be tried.
  if (bridgeChange && expansion.kind === 'Offline')
    return refuse(because('PluginNotReady', { driver, cause: describeBridgeChange(driver, bridgeChange) }));
  if (phase === 'Unknown' && expansion.kind === 'Offline')
    return refuse(because('HealthUnknown', { driver, cause: describeStale(expansion) }));
  if (phase === 'Starting' || phase === 'Unhealthy')
    return refuse(because('PluginNotReady', { driver, cause: `is ${phase}, so nothing would grow` }));
  if (expansion.kind === 'Unheard')
    return refuse(because('PluginNotReady', { driver, cause: 'has not said yet whether a volume in use can grow' }));

  if (expansion.kind === 'AttachedOnly' && pods.length === 0 && !expectsPod)
    return refuse(explain('NotAttached', { driver }));
  if (expansion.kind !== 'Offline') return { kind: 'Online' };
  if (expansion.noHold) return refuse(because('NoHold', { claim: name, cause: `${NO_HOLD[expansion.noHold]}.` }));
  return decideRestart(replica, rollout);
}

function decideRestart(replica: Replica, { snapshot, holdsAreOff, now }: Rollout): Method {
  const { claim, size, pods, pinned } = replica;
  const { name, namespace } = claim.metadata;
  const noHold = (cause: string): Method => refuse(because('NoHold', { claim: name, cause }));
  const users = usersOf(replica).filter(({ terminatingAt }) => terminatingAt === undefined);
  const stuck = stuckInUpdate(replica, now);
  const [user, ...others] = stuck.length > 0 ? users.filter(({ uid }) => uid === stuck[0]?.metadata.uid) : users;
  const pod = pods.find(({ metadata }) => metadata.uid === user?.uid);
  if (!user || !pod) return holdsAreOff && pods.some(controllerOf) ? noHold(holdsAreOff) : { kind: 'Free' };

  const loss = whyNotStop(users, snapshot);
  if (loss) return refuse(loss);
  const cannotRestart = (cause: string): Method => {
    const use = { kind: 'Pods' as const, pods: [user, ...others] as [PodUser, ...PodUser[]], losses: [] };
    const advice = howToFree({ use, claim, size: formatBytes(size), now });
    return refuse(because('CannotRestart', { claim: name, cause: `${describeUse(use)} ${cause}. ${advice}` }));
  };
  if (others.length > 0) return cannotRestart('share it');
  if (!user.claims.includes(name)) return cannotRestart('owns it');
  if (!controllerOf(pod)) return cannotRestart('has no controller to recreate it');
  if (!mayBeHeld({ metadata: pod.metadata })) return cannotRestart('is of a kind that is never held');
  if (pinned)
    return noHold(
      `its template sets nodeName, and such a pod cannot have a scheduling gate. Use a nodeSelector, or scale to zero. ${SCALING_WARNING}`,
    );
  if (holdsAreOff) return noHold(holdsAreOff);

  const advice = !replica.mayAskOperator && howOperatorRestarts(replica.operator, user, namespace);
  return advice ? { kind: 'Operator', pod, advice } : { kind: 'Evict', pod, others: stuck.slice(1) };
}

/** The pods of a Deployment, if one has crashed and each other has too, or could not start. A crashed one comes first. */
function stuckInUpdate({ deployment, pods }: Replica, now: number): Pod[] {
  const staying = pods.filter((pod) => !isTerminating(pod) && !hasGate(pod));
  const crashed = staying.filter((pod) => podStateOf(pod, now) === 'Crashed');
  const waiting = staying.filter((pod) => !crashed.includes(pod));
  const isOwn = (pod: Pod): boolean => ownerOf(pod)?.name === deployment?.metadata.name;
  return deployment && crashed.length > 0 && waiting.every(hasNeverRun) && staying.every(isOwn)
    ? [...crashed, ...waiting]
    : [];
}

/** The pods that have the volume on a node. */
export function usersOf({ claim, pods }: Pick<Replica, 'claim' | 'pods'>): PodUser[] {
  return pods.flatMap((pod) => asUser(pod) ?? []).filter((user) => usesClaim(user, claim));
}

/** Why stopping one of these pods would lose data. */
export function whyNotStop(users: PodUser[], snapshot: Snapshot): Reason | undefined {
  const claimsOf = (user: PodUser): Claim[] => user.claims.flatMap((name) => snapshot.claim(name) ?? []);
  const [cause] = users.flatMap((user) => lossesOf(user, claimsOf(user)).map((loss) => describeLoss(user.name, loss)));
  return cause === undefined ? undefined : because('WouldLoseData', { cause });
}

function whyDeleted(replica: Replica, { snapshot }: Rollout): Reason {
  return (
    whyNotStop(usersOf(replica), snapshot) ?? explain('ClaimDeleted', { volume: replica.claim.spec?.volumeName ?? '' })
  );
}

/** The next size up in whole GiB; undefined if `size` is one. */
function inWholeGibibytes(size: bigint): string | undefined {
  return size % GIBIBYTE === 0n ? undefined : formatBytes((size / GIBIBYTE + 1n) * GIBIBYTE);
}

/** For a plugin with no sizeStep. A volume that is not in whole GiB shows that the driver can do that. */
export function roundingWarning(replicas: Replica[]): string | undefined {
  const { size } =
    replicas.find(
      (replica) =>
        !hasSize(replica) &&
        !infoOf(replica)?.sizeStep &&
        inWholeGibibytes(replica.size) &&
        !inWholeGibibytes(sizesOf(replica.claim).capacity),
    ) ?? {};
  if (size === undefined) return undefined;
  return `${formatBytes(size)} is not a whole number of GiB. A driver that rounds down, or takes only whole GiB, never reaches it; ${inWholeGibibytes(size)} is safe.`;
}
