// What a rollout would do, for a person to agree to.
import { probeGuard, supportsMarks } from '../../volume/dry-runs.ts';
import { isGrowing, sizesOf } from '../../volume/progress.ts';
import type { Obstacle } from '../../api/rollout-reasons.ts';
import { controllerOf } from '../../volume/stateful-set.ts';
import { ephemeralClaimsOf } from '../../volume/use.ts';
import { ignoring, isForbidden } from '../../kube/errors.ts';
import type { Pod } from '../../kube/objects.ts';
import { command } from '../../util/text.ts';
import { describeHeldPodTrap, findStockResizer, RESIZER_FLAG } from '../../volume/driver/stock-resizer.ts';
import { formatBytes } from '../../util/quantity.ts';
import { inspectAll } from '../../volume/rollout/inspect.ts';
import { tryEviction, whyRequestsRefused, whyResizerIsDown } from '../../volume/rollout/preflight.ts';
import {
  hasSize,
  infoOf,
  type Approval,
  type Facts,
  type Replica,
  type Rollout,
  type RolloutClient,
} from '../../volume/rollout/rollout.ts';
import { whyNotEvict, whyResizerWontCall } from '../../volume/rollout/checks.ts';
import { failuresOf } from '../../volume/rollout/growth.ts';
import { decideMethod, roundingWarning, type Method } from '../../volume/rollout/method.ts';
import { whyOverQuota } from '../../volume/rollout/quota.ts';
import { changesRevision, inTurnOrder, isLeader, peersOf, upFrom } from '../../volume/rollout/workload.ts';
import { readTarget } from '../../volume/rollout/snapshot.ts';

export interface PlannedStep {
  replica: Replica;
  method: Exclude<Method, { kind: 'Refuse' }>;
  /** Its pod is evicted now, or if one is running by its turn. */
  mayEvict: boolean;
}

export interface Plan {
  /** It does no more than the plan shows. */
  rollout: AttendedRollout;
  /** In the order of their turns, as things stand. */
  steps: PlannedStep[];
  warnings: string[];
}

export type AttendedRollout = Rollout & Required<Pick<Rollout, 'size' | 'attended'>>;

interface Restart {
  replica: Replica;
  pod: Pod;
}

const SUSPICIOUS_FACTOR = 10n;

/** Changes nothing, and rejects if any step is bound to fail. */
export async function makePlan(cluster: RolloutClient, rollout: AttendedRollout): Promise<Plan> {
  const facts = await inspectAll(cluster, await readTarget(cluster, rollout));
  refuseFor(facts.problem);
  const open = facts.replicas.filter((replica) => !hasSize(replica));
  const steps = [...facts.replicas.filter(hasSize), ...inTurnOrder(open, facts)].map((each) => planStep(each, facts));
  refuseFor(whyOverQuota(facts) ?? (await whyRequestsRefused(cluster, open)));

  const restarts = steps.flatMap(({ replica, method }) => ('pod' in method ? { replica, pod: method.pod } : []));
  const evictions = steps.flatMap(({ replica, method }) =>
    method.kind === 'Evict' ? { replica, pod: method.pod } : [],
  );
  const resizer = await checkOwnResizer(cluster, restarts, facts);
  const warnings = [
    ...restarts.flatMap((restart) => restartWarnings(restart, facts)),
    ...(await tryEvictions(cluster, evictions, facts)),
    ...resizer.warnings,
    ...sizeWarnings(facts, rollout.size),
  ];
  const attended = { ...rollout.attended, approved: new Map(steps.map(approvalOf)), resizerRetries: resizer.retries };
  return { rollout: { ...rollout, attended }, steps, warnings: [...new Set(warnings)] };
}

function refuseFor(why: Obstacle | undefined): void {
  if (why) throw new Error(why.message);
}

function planStep(replica: Replica, facts: Facts): PlannedStep {
  const method = decideMethod(replica, facts);
  if (method.kind === 'Refuse') throw new Error(method.why.message);
  const mayReturn = replica.expectsPod || replica.pods.some(controllerOf);
  return { replica, method, mayEvict: method.kind === 'Evict' || (method.kind === 'Free' && mayReturn) };
}

function approvalOf({ replica: { claim }, mayEvict }: PlannedStep): [string, Approval] {
  const { name, uid } = claim.metadata;
  return [name, { uid, request: sizesOf(claim).request, mayEvict, failures: failuresOf(claim) }];
}

/** The first eviction must be allowed. A leader's is tried too, since some budgets never let it go. */
async function tryEvictions(cluster: RolloutClient, evictions: Restart[], facts: Facts): Promise<string[]> {
  const warnings: string[] = [];
  for (const [at, { replica, pod }] of evictions.entries()) {
    if (at > 0 && !isLeader(pod, facts.rollout.last)) continue;
    const refusal = await tryEviction(cluster, replica, pod, facts, { dryRun: true });
    if (refusal?.reason === 'EvictionForbidden') refuseFor(refusal);
    // While a replica is on its way back, a budget refuses only for now.
    if (!refusal || whyNotEvict(replica, pod, facts)) continue;
    const { name } = pod.metadata;
    const cause = refusal.message.slice(refusal.message.indexOf('. ') + 2);
    if (refusal.reason === 'BudgetRefused') throw new Error(`pod ${name} cannot be evicted. ${cause}`);
    warnings.push(
      refusal.reason === 'LeaderProtected'
        ? `Pod ${name} is the leader, and a PodDisruptionBudget forbids its eviction. It is not restarted until you have made another replica the leader.`
        : refusal.message,
    );
  }
  return warnings;
}

function restartWarnings({ replica, pod }: Restart, facts: Facts): string[] {
  const { name } = pod.metadata;
  const { set } = replica;
  const peers = peersOf(replica, facts);
  const ephemeral = ephemeralClaimsOf(pod);
  return [
    peers.length === 0 &&
      `Pod ${name} is the only replica, so this means downtime until its volume has grown and it is ready again.`,
    ...peers
      .filter((peer) => upFrom(peer) > facts.now)
      .map(
        ({ title }) =>
          `${title.replace(/^./, (letter) => letter.toUpperCase())} is down, and no ready replica is evicted until it is back.`,
      ),
    set &&
      changesRevision(pod, set) &&
      `The pod template of StatefulSet ${set.metadata.name} has changed, and an evicted pod may come back with the change.`,
    ephemeral.length > 0 && `The ephemeral volumes of pod ${name} are deleted with it: ${ephemeral.join(', ')}.`,
  ].filter((warning) => typeof warning === 'string');
}

/** The driver's own resizer gets stuck only after the driver has refused it, which needs a request raised in use. */
async function checkOwnResizer(
  cluster: RolloutClient,
  restarts: Restart[],
  facts: Facts,
): Promise<{ warnings: string[]; retries?: boolean }> {
  const [first] = restarts;
  const info = first && infoOf(first.replica);
  if (!first || !info?.guardOnly) return { warnings: [] };
  refuseFor(await whyResizerIsDown(cluster, first.replica));

  const marks = supportsMarks(await probeGuard(cluster, first.replica.claim, first.replica.size));
  const raisedInUse = ({ replica }: Restart): boolean =>
    isGrowing(replica.claim) || decideMethod(replica, facts).kind === 'Operator';
  if (marks && !restarts.some(raisedInUse)) return { warnings: [] };

  const resizer = await findStockResizer(cluster, info.driver).catch(ignoring(isForbidden));
  const retries = resizer ? !resizer.countsHeldPods : !marks;
  if (!retries) for (const { replica, pod } of restarts) refuseFor(whyResizerWontCall(replica, pod, facts));
  const slow =
    "The driver's own resizer makes the calls, and its first call will find the volume in use, so a pod may stay down until its next retry: up to five minutes.";
  if (!resizer)
    return {
      retries,
      warnings: [`${slow} It may never call unless it runs with ${RESIZER_FLAG}, which could not be checked.`],
    };
  const trap = `This may not work: ${describeHeldPodTrap(resizer)}`;
  return { retries, warnings: retries ? [slow] : [slow, trap] };
}

function sizeWarnings({ replicas, scaledDown, unbound }: Facts, size: bigint): string[] {
  const quantity = formatBytes(size);
  const warnings = [roundingWarning(replicas) ?? []].flat();
  if (replicas.some(({ claim }) => size > sizesOf(claim).capacity * SUSPICIOUS_FACTOR))
    warnings.push(`${quantity} is more than ${SUSPICIOUS_FACTOR} times the present size, and a volume never shrinks.`);
  for (const { claim } of replicas.filter((replica) => hasSize(replica) && isGrowing(replica.claim))) {
    const asked = formatBytes(sizesOf(claim).request);
    warnings.push(
      `Claim ${claim.metadata.name} still asks for ${asked}. A request can be lowered, but never back to the capacity.`,
    );
  }
  for (const claim of scaledDown.filter((each) => sizesOf(each).capacity < size)) {
    const { name, namespace } = claim.metadata;
    const fix = command`kubectl expand resize ${`pvc/${name}`} ${quantity} -n ${namespace}`;
    warnings.push(`Claim ${name} belongs to a scaled-down replica, and is left as it is. To grow it: ${fix}`);
  }
  for (const name of unbound)
    warnings.push(`Claim ${name} is not bound yet, and is left out. Run this again once it is.`);
  return warnings;
}
