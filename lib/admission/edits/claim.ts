import { sizesOf } from '../../volume/progress.ts';
import { NEW_CLAIM_SCHEMA } from '../../api/schema.ts';
import { checker } from '../../http/schema.ts';
import { ownsRequest } from '../../kube/field-manager.ts';
import { CLAIMS, NAMESPACES, STATEFUL_SETS, type Claim } from '../../kube/objects.ts';
import { ADMITTED, checkClaim, probeAnswer, probeOf, type Review, type Verdict } from '../review.ts';
import { decideNewClaim, decideRequest, isBlank, mayRestart } from './claim-rules.ts';

const checkNewClaim = checker<Claim>('claim', NEW_CLAIM_SCHEMA);

/** Rewrites a claim's request. It only reads, so a dry run is the same. The webhooks' selectors pick the namespaces. */
export async function editClaim(review: Review): Promise<Verdict> {
  const { kind, operation, subResource } = review.request;
  if (kind.kind !== CLAIMS.kind || subResource) return ADMITTED;
  if (operation === 'CREATE') return sizeNewClaim(review);
  return operation === 'UPDATE' ? changeRequest(review) : ADMITTED;
}

async function sizeNewClaim({ request, cluster, signal }: Review): Promise<Verdict> {
  const claim = checkNewClaim(request.object);
  if (probeOf(request, claim) !== undefined) return probeAnswer({});
  if (!request.namespace || !isBlank(claim)) return ADMITTED;
  for await (const set of cluster.each(STATEFUL_SETS, { namespace: request.namespace, signal })) {
    const verdict = decideNewClaim(claim, set);
    if (verdict) return verdict;
  }
  return ADMITTED;
}

async function changeRequest({ request, observer, cluster, signal }: Review): Promise<Verdict> {
  const [claim, old] = [checkClaim(request.object), checkClaim(request.oldObject)];
  const [asked, stored] = [sizesOf(claim).request, sizesOf(old).request];
  // managedFields is updated before admission, so it identifies a rollout's own raise, which must pass unchanged.
  if (asked === stored || ownsRequest(claim) || probeOf(request, claim) !== undefined) return ADMITTED;

  const managed = asked > stored ? await observer.managed({ ...claim, status: old.status }, signal) : undefined;
  if (!managed || !mayRestart(managed)) return decideRequest({ claim, old });
  const [use, namespace] = await Promise.all([
    observer.use(managed, signal),
    cluster.get(NAMESPACES, { name: claim.metadata.namespace }, { signal }),
  ]);
  return decideRequest({ claim, old, managed, use, namespace });
}
