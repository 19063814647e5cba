// What only the API server knows: classes, limits, budgets, other webhooks and rights. Dry runs ask it.
import pLimit from 'p-limit';
import { obstacle, type Obstacle } from '../../api/rollout-reasons.ts';
import type { Client } from '../../kube/cluster.ts';
import { ApiError, ignoring, isForbidden } from '../../kube/errors.ts';
import { isLive } from '../../kube/lease.ts';
import { keyOf, type Pod } from '../../kube/objects.ts';
import { command } from '../../util/text.ts';
import { leaseNamespacesOf, listResizerLeases } from '../driver/other-resizer.ts';
import { PLUGINS } from '../../api/plugin.ts';
import { SECOND } from '../../util/duration.ts';
import { infoOf, type Facts, type Replica, type RolloutClient } from './rollout.ts';
import { isRaised } from '../../volumesize/planner.ts';
import { isLeader, isReady, peersOf } from './workload.ts';
import { changeClaim, evict, type EvictionOptions } from './writes.ts';

export const REQUESTS_AT_ONCE = 16;
/** A longer pause would let the turn's mark and Lease run out. */
const LONGEST_PAUSE = 10 * SECOND;

export async function whyRequestsRefused(cluster: Client, replicas: Replica[]): Promise<Obstacle | undefined> {
  const refusals = await pLimit(REQUESTS_AT_ONCE).map(
    replicas.filter((replica) => !isRaised(replica)),
    (replica) =>
      changeClaim(cluster, replica.claim, { request: replica.size, defer: true }, { dryRun: true }).then(
        () => undefined,
        (error: unknown) => requestRefusal(replica, error),
      ),
  );
  return refusals.find(Boolean);
}

/** Any other error is thrown again. */
export function requestRefusal({ claim }: Pick<Replica, 'claim'>, error: unknown): Obstacle {
  if (!(error instanceof ApiError) || !isRefusal(error)) throw error;
  return obstacle('RequestRefused', { claim: claim.metadata.name, cause: error.message });
}

/** Resolves with the refusal, if there is one. A 429 is not repeated here: the next step looks again first. */
export async function tryEviction(
  cluster: Client,
  replica: Replica,
  pod: Pod,
  facts: Facts,
  options: EvictionOptions,
): Promise<Obstacle | undefined> {
  try {
    await evict(cluster, pod, options);
    return undefined;
  } catch (error) {
    const { name, namespace } = pod.metadata;
    if (options.signal?.aborted) return obstacle('EvictionDelayed', { pod: name, cause: 'it got no answer in time' });
    if (!(error instanceof ApiError)) throw error;
    const until = error.retryAfter ? facts.now + Math.min(error.retryAfter, LONGEST_PAUSE) : undefined;
    const cause = error.status.details?.causes?.find(({ reason }) => reason === 'DisruptionBudget')?.message;
    if (cause && isReady(pod) && isLeader(pod, facts.rollout.last) && peersOf(replica, facts).length > 0)
      return obstacle('LeaderProtected', { pod: name, cause }, until);
    if (cause) {
      const fix = isReady(pod) ? 'Loosen the budget' : 'Set its unhealthyPodEvictionPolicy to AlwaysAllow';
      const look = command`kubectl get pdb -n ${namespace}`;
      return obstacle('BudgetRefused', { pod: name, cause, fix: `${fix}; see: ${look}` }, until);
    }
    if (error.code === 429) return obstacle('EvictionDelayed', { pod: name, cause: error.message }, until);
    // The API server answers with a 500 for a pod under two budgets.
    if (!isRefusal(error) && !error.message.includes('more than one PodDisruptionBudget')) throw error;
    return obstacle('EvictionForbidden', { pod: name, cause: error.message });
  }
}

/** Where the driver's own resizer makes the call, its Lease says whether it runs. One that has none cannot be seen. */
export async function whyResizerIsDown(cluster: RolloutClient, replica: Replica): Promise<Obstacle | undefined> {
  const { guardOnly, driver = '' } = infoOf(replica) ?? {};
  const plugin = guardOnly ? await cluster.get(PLUGINS, { name: driver }).catch(ignoring(isForbidden)) : undefined;
  if (!plugin) return undefined;
  const leases = await listResizerLeases(cluster, driver, leaseNamespacesOf(plugin.spec)).catch(ignoring(isForbidden));
  if (!leases?.[0] || leases.some((lease) => isLive(lease, cluster.clock.now()))) return undefined;
  return obstacle('ResizerDown', { driver, lease: keyOf(leases[0].metadata) });
}

/** The answer of a policy or a webhook, as against a stale version, a missing object or an outage. */
function isRefusal({ code }: ApiError): boolean {
  return [400, 403, 422].includes(code);
}
