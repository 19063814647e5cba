// When a pod may go, as far as that can be told without asking the API server.
import { awaitsNode, isGrowing } from '../progress.ts';
import { conditionOf } from '../../api/records.ts';
import { obstacle, type Obstacle } from '../../api/rollout-reasons.ts';
import { ordinalOf } from '../stateful-set.ts';
import type { Pod, StatefulSet } from '../../kube/objects.ts';
import { command, printable } from '../../util/text.ts';
import { timestamp } from '../../util/duration.ts';
import { formatBytes } from '../../util/quantity.ts';
import { awaitedStep } from './growth.ts';
import { busyLease } from './lease.ts';
import { infoOf, type Facts, type Replica } from './rollout.ts';
import { changesRevision, describeTrouble, isReady, peersOf, updatingWorkload, upFrom, type Peer } from './workload.ts';

export function whyNotEvict(replica: Replica, pod: Pod, facts: Facts): Obstacle | undefined {
  const { rollout, now } = facts;
  const { claim, set, size } = replica;
  const { name, namespace } = pod.metadata;

  const trap = whyResizerWontCall(replica, pod, facts);
  if (trap) return trap;
  if (awaitsNode(claim)) return awaitedStep(replica, facts, true);
  const holder = busyLease(replica, facts);
  if (holder) return obstacle('AnotherTurn', { holder });

  const why = isReady(pod) ? whyKeepReady(replica, pod, facts) : whyKeepUnready(replica, pod, facts);
  if (why) return why;
  if (!rollout.attended && set && changesRevision(pod, set)) {
    const fix = command`kubectl expand resize ${`pvc/${claim.metadata.name}`} ${formatBytes(size)} -n ${namespace}`;
    return obstacle('RevisionWouldChange', { pod: name, set: set.metadata.name, fix });
  }
  const opens = (isReady(pod) && rollout.window?.opensAt(now)) || now;
  return opens > now ? obstacle('WindowClosed', { opens: timestamp(opens) }, opens) : undefined;
}

function whyKeepReady(replica: Replica, pod: Pod, facts: Facts): Obstacle | undefined {
  const { rollout, replicas, pods, now } = facts;
  const members = rollout.target.selector ? replicas : [replica];
  const distinct = new Map(members.map((member) => [(member.set ?? member.deployment)?.metadata.uid, member]));
  const [workload] = [...distinct.values()].flatMap((member) => updatingWorkload(member, pods) ?? []);
  if (workload) return obstacle('UpdateInProgress', { workload, namespace: rollout.namespace });

  const peers = peersOf(replica, facts);
  const down = peers.find((peer) => upFrom(peer) > now);
  if (down) return obstacle('PeerDown', { pod: pod.metadata.name, ...describePeer(down) }, finite(upFrom(down)));
  const fresh = peers.find((peer) => upFrom(peer, rollout.settle) > now);
  if (!fresh) return undefined;
  const until = upFrom(fresh, rollout.settle);
  return obstacle('Settling', { peer: fresh.title, until: timestamp(until) }, until);
}

/** Evicting an unready pod costs nothing, unless its StatefulSet would not make it again until a lower one is ready. */
function whyKeepUnready(replica: Replica, pod: Pod, facts: Facts): Obstacle | undefined {
  const { set } = replica;
  if (!set || set.spec?.podManagementPolicy === 'Parallel') return undefined;
  const { name } = pod.metadata;
  const lower = peersOf(replica, facts).find(
    (peer) => peer.set === set && (peer.ordinal ?? Infinity) < ordinalOf(name) && upFrom(peer) > facts.now,
  );
  if (!lower) return undefined;
  if (upFrom(lower) < Infinity) return obstacle('PeerDown', { pod: name, ...describePeer(lower) }, upFrom(lower));
  return obstacle('OrderedReady', { pod: name, ...describePeer(lower), fix: howToMakeParallel(set) });
}

/** The policy cannot be edited, so the StatefulSet alone is replaced. */
function howToMakeParallel({ metadata: { name, namespace } }: StatefulSet): string {
  const patch = '{"spec":{"podManagementPolicy":"Parallel"}}';
  return command`kubectl get statefulset ${name} -n ${namespace} -o json | kubectl patch --local -f - -p ${patch} -o json | kubectl replace --force --cascade=orphan -f -`;
}

/** After FAILED_PRECONDITION, csi-resizer by default takes every pod that names the claim for a user. */
export function whyResizerWontCall(replica: Replica, pod: Pod, { rollout }: Facts): Obstacle | undefined {
  const { claim, size } = replica;
  const { name, namespace } = claim.metadata;
  const error = isGrowing(claim) ? conditionOf(claim, 'ControllerResizeError')?.message : undefined;
  if (!infoOf(replica)?.guardOnly || error === undefined || rollout.attended?.resizerRetries) return undefined;
  if (error.includes('FailedPrecondition')) return obstacle('ResizerRefused', { claim: name, pod: pod.metadata.name });
  // After any other failure it backs off for minutes. The plan warns a person of that.
  if (rollout.attended) return undefined;
  const fix = command`kubectl expand resize ${`pvc/${name}`} ${formatBytes(size)} -n ${namespace}`;
  return obstacle('ResizerFailed', { claim: name, pod: pod.metadata.name, cause: printable(error, 500), fix });
}

function describePeer({ title, pod }: Peer): { peer: string; trouble: string } {
  return { peer: title, trouble: describeTrouble(pod) };
}

function finite(time: number): number | undefined {
  return time < Infinity ? time : undefined;
}
