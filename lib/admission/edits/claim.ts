import { NEW_CLAIM_SCHEMA } from '../../api/schema.ts';
import { checker } from '../../http/schema.ts';
import { ownsRequest } from '../../kube/field-manager.ts';
import { CLAIMS, LIMIT_RANGES, RESOURCE_QUOTAS, STATEFUL_SETS } from '../../kube/objects.ts';
import type { Claim, StatefulSet } from '../../kube/objects.ts';
import type { ManagedClaim } from '../../volume/observer.ts';
import { readSiblings } from '../../volume/operator/siblings.ts';
import { sizesOf } from '../../volume/progress.ts';
import { templateOf } from '../../volume/stateful-set.ts';
import { allowsEdits } from '../../volume/wanted-size.ts';
import { readRaisingOperator } from '../operator-raise.ts';
import { ADMITTED, checkClaim, probeAnswer, probeOf, readNamespace, type Review, type Verdict } from '../review.ts';
import { withVolumePolicy } from '../when-in-use.ts';
import { decideRequest, isNewRaise, isRecordable, mayHaveToWait, mayRepeatAsOperator } from './claim-rules.ts';
import { readCrashingClaims } from './crashing.ts';
import { decideNewClaim, grownSizeOf, isBlank, startingSizesOf, type NewClaimFacts } from './new-claim-rules.ts';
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
  const facts = set && (await readNewClaimFacts(review, claim, set));
  const sizes = [...grownSizeOf(claim, siblings), ...(facts ? startingSizesOf(facts) : [])];
  if (sizes.length === 0) return ADMITTED;
  const [quotas, ranges] = await Promise.all([
    cluster.list(RESOURCE_QUOTAS, { namespace, signal }),
    cluster.list(LIMIT_RANGES, { namespace, signal }),
  ]);
  return decideNewClaim(facts ?? { claim, claims: siblings }, sizes, { quotas, ranges });
}

async function readNewClaimFacts(review: Review, claim: Claim, set: StatefulSet): Promise<NewClaimFacts> {
  const { namespace } = set.metadata;
  const [claims, labelled] = await Promise.all([
    review.observer.claims(namespace, undefined, review.signal),
    readNamespace(review, namespace),
  ]);
  return { claim, set, claims, allowsEdits: allowsEdits(labelled) };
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
  const { request, observer, now, signal } = review;
  const [claim, old] = [claimAsSent(checkClaim(request.object)), checkClaim(request.oldObject)];
  const { name, namespace } = claim.metadata;
  // managedFields is updated before admission, so it identifies a rollout's own raise, which must pass unchanged.
  const isOurs = sizesOf(claim).request !== sizesOf(old).request && ownsRequest(claim);
  if (isOurs || probeOf(request, claim) !== undefined) return ADMITTED;

  const edit = { claim, old, write: writeOf(claim, old, request.options?.fieldManager ?? '', now) };
  const readManaged = (): Promise<ManagedClaim | undefined> =>
    observer.managed({ ...claim, status: old.status }, signal);
  const repeater = mayRepeatAsOperator(edit) ? await readRaisingOperator(review, claim) : undefined;
  if (repeater) return decideRequest({ ...edit, operator: repeater, managed: await readManaged() });
  const found = isNewRaise(claim, old) ? await readManaged() : undefined;
  if (!found || !mayHaveToWait(found)) return decideRequest(edit);
  const [managed, operator] = await Promise.all([withVolumePolicy(review, found), readRaisingOperator(review, claim)]);
  if (!isRecordable(managed, operator)) return decideRequest(edit);
  const [use, labelled, crashing] = await Promise.all([
    observer.use(managed, signal),
    readNamespace(review, namespace),
    readCrashingClaims(review, namespace),
  ]);
  return decideRequest({ ...edit, managed, operator, use, namespace: labelled, wasCrashing: crashing.includes(name) });
}
