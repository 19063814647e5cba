import { command, printable } from '../output/text.ts';
import { HOLD_NAMESPACE_LABEL } from './names.ts';
import type { InUse, Owner, PodUser } from './use.ts';

const MOST_USERS_NAMED = 3;

/** "pod db-0 (StatefulSet db) on node a", or the attachments that remain. */
export function describeUse(use: InUse): string {
  const users =
    use.kind === 'Pods'
      ? use.pods.map(describePod)
      : use.attachments.map(({ name, node }) => `VolumeAttachment ${name} on node ${node}`);
  const others = users.length - MOST_USERS_NAMED;
  return users.slice(0, MOST_USERS_NAMED).join(', ') + (others > 0 ? ` and ${others} more` : '');
}

function describePod({ name, owner, node, terminating }: PodUser): string {
  const notes = [owner && printable(`${owner.kind} ${owner.name}`, 120), terminating && 'terminating'].filter(Boolean);
  return `pod ${name}${notes.length > 0 ? ` (${notes.join(', ')})` : ''} on node ${node}`;
}

/** The next step towards a free volume, as a sentence. It follows the pod's owner. */
export function howToFree(use: InUse, namespace: string, size: string): string {
  if (use.kind === 'Attachments') {
    const look = command`kubectl describe volumeattachment ${use.attachments[0].name}`;
    return `No pod uses it, so it should detach soon; if it does not, see: ${look}`;
  }
  const [pod, ...others] = use.pods.filter(({ terminating }) => !terminating);
  if (!pod) return 'Wait for the pod to end and the volume to detach.';
  if (others.length > 0)
    return 'Stop all of these pods at the same time: the volume is free only when the last has gone.';

  const { name, owner } = pod;
  const deletion = command`kubectl delete pod ${name} -n ${namespace}`;
  const withHolds = `With the namespace labelled ${HOLD_NAMESPACE_LABEL}=enabled`;
  const operatorRestart = operatorsOwnRestart(pod, namespace);
  if (operatorRestart) return `${withHolds}, the new pod waits for the volume to grow. ${operatorRestart}`;

  switch (owner?.kind) {
    case undefined:
      return `Stop the pod, and start it again once the volume has grown: ${deletion}`;
    case 'Job':
      return 'Wait for the Job to finish.';
    case 'StatefulSet':
      return `${withHolds}, grow it one replica at a time: ${command`kubectl expand resize ${`statefulset/${owner.name}`} ${size} -n ${namespace}`}`;
    case 'Deployment':
    case 'ReplicaSet':
      return `A rolling update starts the new pod before the old one stops, so it grows nothing. Scale the ${owner.kind} to zero; or, ${lowerFirst(withHolds)}, replace the pod: ${deletion}`;
    default:
      return `Have its owner stop the pod. ${withHolds}, a restart is enough: the new pod waits for the volume to grow.`;
  }
}

/** How to restart a pod whose operator must do that itself, as a sentence; undefined for any other pod. */
export function operatorsOwnRestart(
  { name, owner }: { name: string; owner?: Owner },
  namespace: string,
): string | undefined {
  if (owner?.kind === 'StrimziPodSet') {
    return `Have Strimzi restart it: ${command`kubectl annotate pod ${name} strimzi.io/manual-rolling-update=true -n ${namespace}`}`;
  }
  if (owner?.kind === 'Cluster' && owner.group === 'postgresql.cnpg.io') {
    // A primary is restarted in place, which keeps its pod and so its volume.
    return `Have CloudNativePG restart it (if it is the primary, promote another instance first): ${command`kubectl cnpg restart ${owner.name} ${name} -n ${namespace}`}`;
  }
  return undefined;
}

function lowerFirst(text: string): string {
  return text.charAt(0).toLowerCase() + text.slice(1);
}
