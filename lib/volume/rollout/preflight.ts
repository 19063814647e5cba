// What only the API server knows: classes, limits, budgets, other webhooks and rights. Dry runs ask it.
import pLimit from 'p-limit';
import type { Reason } from '../../api/reason.ts';
import { because } from '../../api/rollout-reasons.ts';
import type { Client } from '../../kube/cluster.ts';
import { ApiError, ignoring, isForbidden } from '../../kube/errors.ts';
import { isLive } from '../../kube/lease.ts';
import { keyOf, type Pod } from '../../kube/objects.ts';
import { command } from '../../util/text.ts';
import { leaseNamespacesOf, listResizerLeases } from '../driver/other-resizer.ts';
import { PLUGINS } from '../../api/plugin.ts';
import { SECOND } from '../../util/duration.ts';
import { infoOf, isRaised, type Rollout, type Replica, type RolloutClient } from './rollout.ts';
import { isReady, podStateOf } from '../pod-state.ts';
import { isLeader, peersOf } from './application.ts';
import { restartAnnotationOf } from '../operator/operators.ts';
import { howToSwitchOver } from './operator-checks.ts';
import { askForRestart, changeClaim, deleteCrashed, evict, type EvictionOptions } from './writes.ts';

export const REQUESTS_AT_ONCE = 16;
const LONGEST_PAUSE = 10 * SECOND;
const OUR_WEBHOOK = 'validate.csi-expander.dev';

export async function whyRequestsRefused(cluster: Client, replicas: Replica[]): Promise<Reason | undefined> {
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
export function requestRefusal({ claim }: Pick<Replica, 'claim'>, error: unknown): Reason {
  if (!(error instanceof ApiError) || !isRefusal(error)) throw error;
  return because('RequestRefused', { claim: claim.metadata.name, cause: error.message });
}

/** Our own webhook's denial of a raise means that the volume is in use after all. */
export function whyNotRaised(replica: Replica, error: unknown): Reason {
  const refusal = requestRefusal(replica, error);
  return refusal.message.includes(OUR_WEBHOOK) ? because('Detaching', { claim: replica.claim.metadata.name }) : refusal;
}

/** Resolves with the refusal, if there is one. A 429 is not repeated here, because the checks must run again first. */
export async function tryEviction(
  cluster: Client,
  replica: Replica,
  pod: Pod,
  rollout: Rollout,
  options: EvictionOptions,
): Promise<(Reason & { detail?: string }) | undefined> {
  const annotation = restartAnnotationOf(replica.operator);
  try {
    if (annotation) return await askForRestart(cluster, pod, annotation, options).then(() => undefined);
    await evict(cluster, pod, options).catch((error: unknown) => {
      // It serves nobody, and its budget would wait for it for ever.
      if (!isBudgetRefusal(error) || podStateOf(pod, rollout.now) !== 'Crashed') throw error;
      return deleteCrashed(cluster, pod, options);
    });
    return undefined;
  } catch (error) {
    const { name, namespace } = pod.metadata;
    if (options.signal?.aborted) return because('EvictionDelayed', { pod: name, cause: 'it got no answer in time' });
    if (!(error instanceof ApiError)) throw error;
    const until = error.retryAfter ? rollout.now + Math.min(error.retryAfter, LONGEST_PAUSE) : undefined;
    const cause = budgetCauseOf(error);
    if (cause && isReady(pod) && isLeader(pod, rollout) && peersOf(replica, rollout).length > 0)
      return because('LeaderProtected', { pod: name, cause, fix: howToSwitchOver(replica, pod, rollout) }, until);
    if (cause) {
      const fix = isReady(pod)
        ? 'Loosen the budget'
        : 'Unless the pod crashes and so is rescued, set the unhealthyPodEvictionPolicy to AlwaysAllow';
      const detail = `${cause}. ${fix}; see: ${command`kubectl get pdb -n ${namespace}`}`;
      return { ...because('BudgetRefused', { pod: name, detail }, until), detail };
    }
    if (error.code === 429) return because('EvictionDelayed', { pod: name, cause: error.message }, until);
    if (!isRefusal(error) && !isBudgetRefusal(error)) throw error;
    return because('EvictionForbidden', { pod: name, cause: error.message });
  }
}

function budgetCauseOf({ status }: ApiError): string | undefined {
  return status.details?.causes?.find(({ reason }) => reason === 'DisruptionBudget')?.message;
}

/** The API server answers with a 500 for a pod under two budgets. */
export function isBudgetRefusal(error: unknown): boolean {
  if (!(error instanceof ApiError)) return false;
  return budgetCauseOf(error) !== undefined || error.message.includes('more than one PodDisruptionBudget');
}

/** Where the driver's own resizer makes the call, its Lease says whether it runs. One that has none cannot be seen. */
export async function whyResizerIsDown(cluster: RolloutClient, replicas: Replica[]): Promise<Reason | undefined> {
  const { guardOnly, driver = '' } = replicas.map(infoOf).find((info) => info?.guardOnly) ?? {};
  const plugin = guardOnly ? await cluster.get(PLUGINS, { name: driver }).catch(ignoring(isForbidden)) : undefined;
  if (!plugin) return undefined;
  const leases = await listResizerLeases(cluster, driver, leaseNamespacesOf(plugin.spec)).catch(ignoring(isForbidden));
  if (!leases?.[0] || leases.some((lease) => isLive(lease, cluster.clock.now()))) return undefined;
  return because('ResizerDown', { driver, lease: keyOf(leases[0].metadata) });
}

/** The answer of a policy or a webhook, as against a stale version, a missing object or an outage. */
function isRefusal({ code }: ApiError): boolean {
  return [400, 403, 422].includes(code);
}
