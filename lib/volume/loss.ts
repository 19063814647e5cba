// The claims that are deleted when a pod stops. All code that stops a pod, or advises stopping one, checks this first.
import type { Claim } from '../kube/objects.ts';

/** A claim that is deleted, with its data, once a pod has stopped. */
export interface Loss {
  claim: string;
  cause: 'Deleted' | 'OwnedByPod';
}

/** `claims` may include claims of other pods. Ephemeral volumes are meant to be deleted, so they do not count. */
export function lossesOf(pod: { uid: string; claims: string[] }, claims: Claim[]): Loss[] {
  return claims.flatMap(({ metadata: { name, deletionTimestamp, ownerReferences } }): Loss[] => {
    if (!pod.claims.includes(name)) return [];
    if (deletionTimestamp) return [{ claim: name, cause: 'Deleted' }];
    return ownerReferences?.some(({ uid }) => uid === pod.uid) ? [{ claim: name, cause: 'OwnedByPod' }] : [];
  });
}

/** Why the pod must keep running, and the way out, as sentences. */
export function describeLoss(pod: string, { claim, cause }: Loss): string {
  return cause === 'Deleted'
    ? `Do not stop pod ${pod}: claim ${claim} has been deleted, and only the pod keeps it, so its data would be lost. First copy the data, or set the reclaim policy of its volume to Retain and bind the volume to a new claim.`
    : `Do not stop pod ${pod}: it owns claim ${claim}, which would be deleted with it, and the data lost. First remove the pod from that claim's ownerReferences.`;
}
