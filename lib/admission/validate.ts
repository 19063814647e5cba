import { sizesOf } from '../volume/progress.ts';
import { ignoring, isForbidden, isOutage } from '../kube/errors.ts';
import { CLAIMS, NAMESPACES, type Claim } from '../kube/objects.ts';
import { parseBytes } from '../util/quantity.ts';
import { decideGrowth, type Growth } from './decide.ts';
import { expansionInfoOf } from '../volume/expansion-info.ts';
import { decideDeniedRaise, readRaisingOperator } from './operator-raise.ts';
import { ADMITTED, checkClaim, probeAnswer, probeOf, type Review, type Verdict } from './review.ts';

/** Judges a change to a claim. It only reads, so a dry run is the same. */
export async function validate(review: Review): Promise<Verdict> {
  const { request, cluster, observer, now, signal } = review;
  if (request.kind.kind !== CLAIMS.kind || request.operation !== 'UPDATE' || request.subResource) return ADMITTED;
  const [claim, old] = [checkClaim(request.object), checkClaim(request.oldObject)];
  if (sizesOf(claim).request <= sizesOf(old).request) return ADMITTED;

  const managed = await observer.managed({ ...claim, status: old.status }, signal);
  const probe = probeOf(request, claim);
  if (probe !== undefined) {
    const info = expansionInfoOf(managed, parseBytes(probe) ?? sizesOf(claim).request, now);
    const use = managed && info.kind === 'Offline' ? await observer.use(managed, signal) : undefined;
    return probeAnswer({ ...info, inUse: use && use.kind !== 'Free' });
  }
  if (!managed) return ADMITTED;
  const { username = '', groups = [] } = request.userInfo ?? {};
  const growth: Growth = { managed, requester: [username, ...groups], now };
  for (;;) {
    const verdict = decideGrowth(growth);
    if (verdict.kind !== 'look') return unlessOperatorsRaise(review, claim, verdict);
    growth.use = await observer.use(managed, signal);
    if (growth.use.kind === 'Pods')
      growth.namespace = await cluster
        .get(NAMESPACES, { name: claim.metadata.namespace }, { signal })
        .catch(ignoring(isForbidden, isOutage));
  }
}

async function unlessOperatorsRaise(review: Review, claim: Claim, verdict: Verdict): Promise<Verdict> {
  if (verdict.denial === undefined) return verdict;
  const operator = await readRaisingOperator(review, claim);
  return (operator && decideDeniedRaise(operator, claim, verdict.denial)) ?? verdict;
}
