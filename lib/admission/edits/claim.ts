import { NEW_CLAIM_SCHEMA } from '../../api/schema.ts';
import { checker } from '../../http/schema.ts';
import { ownsRequest } from '../../kube/field-manager.ts';
import { CLAIMS, LIMIT_RANGES, NAMESPACES, RESOURCE_QUOTAS, STATEFUL_SETS } from '../../kube/objects.ts';
import type { Claim, StatefulSet } from '../../kube/objects.ts';
import { readSiblings } from '../../volume/operator/siblings.ts';
import { sizesOf } from '../../volume/progress.ts';
import { templateOf } from '../../volume/stateful-set.ts';
import { allowsEdits } from '../../volume/wanted-size.ts';
import { readRaisingOperator } from '../operator-raise.ts';
import { ADMITTED, checkClaim, probeAnswer, probeOf, type Review, type Verdict } from '../review.ts';
import { decideRequest, isNewRaise, mayBecomeWanted } from './claim-rules.ts';
import { readCrashingClaims } from './crashing.ts';
import { decideNewClaim, grownSizeOf, isBlank, startingSizesOf } from './new-claim-rules.ts';
import { claimAsSent } from './sent.ts';
import { writeOf } from './wanted-rules.ts';

const checkNewClaim = checker<Claim>('claim', NEW_CLAIM_SCHEMA);

/** Rewrites a claim's request. It only reads, so a dry run is the same. */
export async function editClaim(review: Review): Promise<Verdict> {
  const { kind, operation, subResource } = review.request;
  if (kind.kind !== CLAIMS.kind || subResource) return ADMITTED;
  if (operation === 'CREATE') return sizeNewClaim(review);
  return operation === 'UPDATE' ? changeRequest(review) : ADMITTED;
}

async function sizeNewClaim(review: Review): Promise<Verdict> {
  const { request, cluster, signal } = review;
  const [claim, { namespace }] = [checkNewClaim(request.object), request];
  if (probeOf(request, claim) !== undefined) return probeAnswer({});
  if (!namespace || !isBlank(claim)) return ADMITTED;
  const [set, siblings] = await Promise.all([
    findMaker(review, namespace, claim),
    readSiblings(cluster, namespace, claim, signal),
  ]);
  const sizes = [...grownSizeOf(claim, siblings), ...(set ? await readStartingSizes(review, claim, set) : [])];
  if (sizes.length === 0) return ADMITTED;
  const [quotas, ranges] = await Promise.all([
    cluster.list(RESOURCE_QUOTAS, { namespace, signal }),
    cluster.list(LIMIT_RANGES, { namespace, signal }),
  ]);
  return decideNewClaim({ claim, set }, sizes, { quotas, ranges });
}

async function readStartingSizes(
  { cluster, observer, signal }: Review,
  claim: Claim,
  set: StatefulSet,
): Promise<bigint[]> {
  const { namespace } = set.metadata;
  const [claims, labelled] = await Promise.all([
    observer.claims(namespace, undefined, signal),
    cluster.get(NAMESPACES, { name: namespace }, { signal }),
  ]);
  return startingSizesOf({ claim, set, claims, allowsEdits: allowsEdits(labelled) });
}

async function findMaker(
  { cluster, signal }: Review,
  namespace: string,
  claim: Claim,
): Promise<StatefulSet | undefined> {
  for await (const set of cluster.each(STATEFUL_SETS, { namespace, signal }))
    if (templateOf(set, claim.metadata.name) !== undefined) return set;
  return undefined;
}

async function changeRequest(review: Review): Promise<Verdict> {
  const { request, observer, cluster, now, signal } = review;
  const [claim, old] = [claimAsSent(checkClaim(request.object)), checkClaim(request.oldObject)];
  const { name, namespace } = claim.metadata;
  // managedFields is updated before admission, so it identifies a rollout's own raise, which must pass unchanged.
  const isOurs = sizesOf(claim).request !== sizesOf(old).request && ownsRequest(claim);
  if (isOurs || probeOf(request, claim) !== undefined) return ADMITTED;

  const edit = { claim, old, write: writeOf(claim, old, request.options?.fieldManager ?? '', now) };
  const managed = isNewRaise(claim, old) ? await observer.managed({ ...claim, status: old.status }, signal) : undefined;
  const operator = managed && (await readRaisingOperator(review, claim));
  if (!managed || !mayBecomeWanted(managed, operator)) return decideRequest(edit);
  const [use, labelled, crashing] = await Promise.all([
    observer.use(managed, signal),
    cluster.get(NAMESPACES, { name: namespace }, { signal }),
    readCrashingClaims(review, namespace),
  ]);
  return decideRequest({ ...edit, managed, operator, use, namespace: labelled, wasCrashing: crashing.includes(name) });
}
