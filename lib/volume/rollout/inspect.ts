// Reads the facts of a rollout. Nothing is kept from one step to the next.
import pLimit from 'p-limit';
import { probeGuard, whyHoldsAreOff } from '../dry-runs.ts';
import { expansionInfoOf, type ExpansionInfo } from '../expansion-info.ts';
import { Observer } from '../observer.ts';
import { obstacle, type Obstacle } from '../../api/rollout-reasons.ts';
import { ignoring, isForbidden, missingRight } from '../../kube/errors.ts';
import { RESOURCE_QUOTAS } from '../../kube/objects.ts';
import { REQUESTS_AT_ONCE, requestRefusal } from './preflight.ts';
import {
  hasSize,
  infoOf,
  volumeHasGrown,
  type Facts,
  type Replica,
  type Rollout,
  type RolloutClient,
} from './rollout.ts';
import { currentTurn } from './decide.ts';
import { usersOf } from './method.ts';
import { increaseOf } from './quota.ts';
import { podToEvict } from '../../operation/steps.ts';
import { readTarget } from './snapshot.ts';

export async function observe(cluster: RolloutClient, rollout: Rollout): Promise<Facts> {
  const facts = await readTarget(cluster, rollout, { ownPodsInTurn: true });
  const observer = new Observer(cluster);
  const { replica, turn } = currentTurn(facts) ?? {};
  const isOwn = replica && turn?.owner === rollout.owner;

  // While a pod is down, nothing is read that its turn does not need.
  if (isOwn && !podToEvict(replica, turn)) {
    if (['Evicting', 'Withdrawing'].includes(turn.phase) && usersOf(replica).length === 0)
      replica.expansion = await inspect(cluster, observer, replica);
    return facts;
  }

  const inspected = await inspectAll(cluster, facts);
  if (!isOwn) return inspected;
  // The dry runs may have taken seconds, and an eviction needs fresh facts, so the target is read again.
  const fresh = await readTarget(cluster, rollout);
  const known = new Map(inspected.replicas.map((each) => [each.claim.metadata.uid, each]));
  for (const each of fresh.replicas) {
    const { size, expansion } = known.get(each.claim.metadata.uid) ?? {};
    each.expansion =
      (size === each.size && expansion) || (isOpen(each) ? await inspect(cluster, observer, each) : undefined);
  }
  return { ...fresh, quotas: inspected.quotas, holdsAreOff: inspected.holdsAreOff };
}

/** Adds how each unfinished claim would grow, and what that depends on. */
export async function inspectAll(cluster: RolloutClient, facts: Facts): Promise<Facts> {
  const { namespace } = facts.rollout;
  const observer = new Observer(cluster);
  const replicas = await pLimit(REQUESTS_AT_ONCE).map(facts.replicas, async (replica) =>
    isOpen(replica) ? { ...replica, expansion: await inspect(cluster, observer, replica) } : replica,
  );
  const needsHolds = replicas.some((replica) => infoOf(replica)?.kind === 'Offline' && replica.pods.length > 0);
  const [holdsAreOff, quotas] = await Promise.all([
    needsHolds ? whyHoldsAreOff(cluster, namespace) : undefined,
    replicas.some((replica) => increaseOf(replica) > 0n)
      ? cluster.list(RESOURCE_QUOTAS, { namespace }).catch(ignoring(isForbidden))
      : [],
  ]);
  return { ...facts, replicas, holdsAreOff, quotas: quotas ?? [] };
}

function isOpen(replica: Replica): boolean {
  return !hasSize(replica) && !volumeHasGrown(replica);
}

/** A namespace's editor may not read volumes or plugins, and so asks the webhook, which may. */
async function inspect(
  cluster: RolloutClient,
  observer: Observer,
  replica: Replica,
): Promise<ExpansionInfo | Obstacle> {
  const { claim, size } = replica;
  try {
    const managed = await observer.managed(claim);
    const info = expansionInfoOf(managed, size, cluster.clock.now());
    if (!managed || info.kind !== 'Offline') return info;
    return { ...info, inUse: usersOf(replica).length > 0 || (await observer.attachments(managed.volume)).length > 0 };
  } catch (error) {
    const right = missingRight(error);
    const probed = await probeGuard(cluster, claim, size);
    if (probed.kind === 'Answered') return probed.answer;
    if (probed.kind === 'Refused') return requestRefusal(replica, probed.error);
    const silence = probed.excuse ? `answered "${probed.excuse}"` : 'did not answer';
    const cause = `csi-expander cannot tell how claim ${claim.metadata.name} would grow: you lack the right to ${right}, and the webhook, which was asked instead, ${silence}`;
    return obstacle('WebhookUnavailable', { cause });
  }
}
