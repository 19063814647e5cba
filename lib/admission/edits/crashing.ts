import { PODS, UNFINISHED_PODS } from '../../kube/objects.ts';
import { collect } from '../../util/shared.ts';
import { hasCrashedLately } from '../../volume/pod-state.ts';
import { claimsNamedBy } from '../../volume/use.ts';
import type { Review } from '../review.ts';

/** An edit notes this, because the same upgrade may replace those pods, and the new ones would show no earlier crash. */
export async function readCrashingClaims({ cluster, now, signal }: Review, namespace: string): Promise<string[]> {
  const pods = cluster.each(PODS, { namespace, fieldSelector: UNFINISHED_PODS, signal });
  return (await collect(pods, (pod) => (hasCrashedLately(pod, now) ? claimsNamedBy(pod) : undefined))).flat();
}
