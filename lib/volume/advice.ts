// How to free a volume, for denials, Waiting conditions and the command line. Every command here must run as printed.
import type { Claim } from '../kube/objects.ts';
import { command, firstFew, printable } from '../util/text.ts';
import { SECOND } from '../util/duration.ts';
import { describeLoss } from './loss.ts';
import { HOLD_NAMESPACE_LABEL } from '../api/names.ts';
import { howOperatorRestarts } from './operator/commands.ts';
import { BUILT_IN_OPERATORS, isOwner } from './operator/operators.ts';
import { holdIsSpent, isGrowing } from './progress.ts';
import type { InUse, PodUser } from './use.ts';

/** A claim that must be free to grow, and is not. */
export interface Blocked {
  use: InUse;
  /** As it is stored, so without a request that is being denied. */
  claim: Claim;
  size: string;
  now: number;
}

/** How long after its grace period a pod may still be ending in the ordinary way. */
const TERMINATION_SLACK = 30 * SECOND;
const MAY_NEVER_END = 'may never end if its node is down or a finalizer keeps it';
const WITH_HOLDS = `With the namespace labelled ${HOLD_NAMESPACE_LABEL}=enabled`;

/** "pod db-0 (StatefulSet db) on node a", or the attachments that remain. */
export function describeUse(use: InUse): string {
  const users =
    use.kind === 'Pods'
      ? use.pods.map(describePod)
      : use.attachments.map(({ name, node }) => `VolumeAttachment ${name} on node ${node}`);
  return firstFew(users);
}

function describePod({ name, owner, node, terminatingAt }: PodUser): string {
  const notes = [owner && printable(`${owner.kind} ${owner.name}`, 120), terminatingAt && 'terminating'].filter(
    Boolean,
  );
  return `pod ${name}${notes.length > 0 ? ` (${notes.join(', ')})` : ''} on node ${node}`;
}

/** The next step towards a free volume, as sentences. */
export function howToFree({ use, claim, size, now }: Blocked): string {
  if (use.kind === 'Attachments') {
    const look = command`kubectl describe volumeattachment ${use.attachments[0].name}`;
    const error = use.attachments.find(({ detachError }) => detachError)?.detachError;
    if (error) return `No pod uses it, but its detach has failed (${error}). See: ${look}`;
    return `No pod uses it, so it should detach soon; if it does not, see: ${look}`;
  }
  const [loss] = use.losses;
  if (loss) return describeLoss(loss.pod, loss);

  const stuck = use.pods.find(({ terminatingAt = Infinity }) => terminatingAt + TERMINATION_SLACK < now);
  const look = command`kubectl describe node ${(stuck ?? use.pods[0]).node}`;
  if (stuck) return `Pod ${stuck.name} is long past its grace period, and ${MAY_NEVER_END}. See: ${look}`;
  const [pod, ...others] = use.pods.filter(({ terminatingAt }) => terminatingAt === undefined);
  if (!pod)
    return `The pod is terminating, and the volume should then detach. It ${MAY_NEVER_END}; if it stays, see: ${look}`;
  if (others.length > 0)
    return 'Stop all of these pods at the same time: the volume is free only when the last one has stopped.';
  return howToRestart(pod, claim, size);
}

function howToRestart(pod: PodUser, claim: Claim, size: string): string {
  const { name, namespace } = claim.metadata;
  if (!pod.claims.includes(name))
    return `It is an ephemeral volume, which is deleted with its pod: raise the size in the pod's template.`;
  if (pod.owner?.kind === 'Job') return 'Wait for the Job to finish.';
  if (!pod.owner)
    return `Stop the pod, and start it again once the volume has grown: ${command`kubectl delete pod ${pod.name} -n ${namespace}`}`;

  const resizeClaim = command`kubectl expand resize ${`pvc/${name}`} ${size} -n ${namespace}`;
  if (holdIsSpent(claim))
    return `An earlier hold ended before the volume grew, so the next pod would not wait for it. To retry: ${resizeClaim}`;
  // Only the built-in rows are at hand here. The plan of `resize` has the administrator's too.
  const { owner } = pod;
  const operator = BUILT_IN_OPERATORS.find((each) => isOwner(each, owner));
  const operatorRestart = howOperatorRestarts(operator, pod, namespace);
  if (operatorRestart) {
    return isGrowing(claim)
      ? `${WITH_HOLDS}, the new pod waits for the volume to grow. ${operatorRestart}`
      : `${WITH_HOLDS}, this raises the request, and says how to have the pod's operator restart it: ${resizeClaim}`;
  }

  const { kind, group, name: ownerName } = owner;
  const templates = pod.claims.filter((each) => each.endsWith(`-${pod.name}`));
  if (kind === 'StatefulSet' && group === 'apps' && templates.includes(name)) {
    const resizeSet = command`kubectl expand resize ${`statefulset/${ownerName}`} ${size} -n ${namespace}`;
    const template = templates.length > 1 ? command` --template ${name.slice(0, -pod.name.length - 1)}` : '';
    return `${WITH_HOLDS}, grow it one replica at a time: ${resizeSet}${template}`;
  }
  const surge = kind === 'Deployment' ? 'A rolling update starts the new pod too early, so it grows nothing. ' : '';
  return `${surge}${WITH_HOLDS}, this replaces the pod and grows the volume in between: ${resizeClaim}`;
}
