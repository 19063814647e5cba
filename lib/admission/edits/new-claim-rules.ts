// The size of a replica's new claim. One that starts too small costs its pod a restart.
import { parseSize } from '../../api/annotations.ts';
import { DECLARED_SIZE_ANNOTATION, GROWN_BY_ANNOTATION } from '../../api/names.ts';
import type { Claim, LimitRange, ResourceQuota, StatefulSet } from '../../kube/objects.ts';
import { formatBytes, largest, parseBytes, smallest } from '../../util/quantity.ts';
import { whyTemplateWaits } from '../../volume/confirmation.ts';
import { wasGrown } from '../../volume/correction.ts';
import { isBound, sizesOf } from '../../volume/progress.ts';
import { limitsOf } from '../../volume/rollout/quota.ts';
import { claimsFrom, isScaledTo, storedSizeOf, templateOf } from '../../volume/stateful-set.ts';
import { declaredSizeOf, wantedSizesOf } from '../../volume/wanted-size.ts';
import { ADMITTED, annotate, setRequest, type Verdict } from '../review.ts';

export interface NewClaimFacts {
  claim: Claim;
  set: StatefulSet;
  /** All of the namespace. */
  claims: Claim[];
  /** Elsewhere, only growth of ours is passed on. */
  allowsEdits: boolean;
}

export interface Limits {
  quotas: ResourceQuota[];
  ranges: LimitRange[];
}

/** A claim that names where its data comes from must fit that. */
export function isBlank({ spec }: Claim): boolean {
  return !spec?.volumeName && !spec?.selector && !spec?.dataSource && !spec?.dataSourceRef;
}

/** The sizes above its own request that the claim could start at. */
export function startingSizesOf(facts: NewClaimFacts): bigint[] {
  const { claim, set, claims } = facts;
  const template = templateOf(set, claim.metadata.name);
  if (template === undefined || !isBlank(claim)) return [];
  const siblings = claimsFrom(set, template, claims).filter(({ metadata }) => !metadata.deletionTimestamp);
  const { request } = sizesOf(claim);
  const wanted = whyTemplateWaits(set, template, siblings) ? 0n : (wantedSizesOf(set).get(template) ?? 0n);
  const running = siblings.filter(({ metadata }) => isScaledTo(set, metadata.name));
  return [wanted, sharedSizeOf(running, template, facts)].filter((size) => size > request);
}

/** What all of them have. It is zero once the declared size has been lowered, so that a rebuild can shrink a replica. */
function sharedSizeOf(siblings: Claim[], template: string, { set, allowsEdits }: NewClaimFacts): bigint {
  const [stored, declared] = [storedSizeOf(set, template), declaredSizeOf(set, template)];
  const sizes = siblings.map((sibling) => {
    const { request, capacity } = sizesOf(sibling);
    // One that is older than the set was made from a template that nobody remembers.
    const isInherited = sibling.metadata.creationTimestamp < set.metadata.creationTimestamp;
    const declaredThen =
      parseSize(sibling.metadata.annotations?.[DECLARED_SIZE_ANNOTATION]) ?? (isInherited ? request : stored);
    if (declared < declaredThen || !(allowsEdits || wasGrown(sibling))) return 0n;
    return smallest([request, capacity]);
  });
  return smallest(sizes);
}

/** For an operator's replicas that share no StatefulSet. Its own raise is in the request, so only our growth is passed on. */
export function grownSizeOf(claim: Claim, siblings: Claim[]): bigint[] {
  const sizes = siblings
    .filter(isBound)
    .map((each) => (wasGrown(each) ? [sizesOf(each).request, sizesOf(each).capacity] : 0n));
  return [smallest(sizes.flat())].filter((size) => size > sizesOf(claim).request);
}

/** A claim that the API server refused would keep its pod from starting, so a size that does not fit is passed over. */
export function decideNewClaim(
  { claim, set }: { claim: Claim; set?: StatefulSet },
  sizes: bigint[],
  { quotas, ranges }: Limits,
): Verdict {
  const ceilings = [
    ...limitsOf(quotas).flatMap(({ counts, left }) => (counts(claim) ? left : [])),
    ...ranges
      .flatMap(({ spec }) => spec?.limits ?? [])
      .flatMap(({ type, max }) => (type === 'PersistentVolumeClaim' ? (parseBytes(max?.storage ?? '') ?? []) : [])),
  ];
  const size = largest(sizes.filter((each) => ceilings.every((ceiling) => each <= ceiling)));
  if (size === 0n) return ADMITTED;
  const annotations = {
    [GROWN_BY_ANNOTATION]: set ? `statefulset/${set.metadata.name}` : 'siblings',
    [DECLARED_SIZE_ANNOTATION]: set && formatBytes(declaredSizeOf(set, templateOf(set, claim.metadata.name) ?? '')),
  };
  return {
    kind: 'recorded',
    patch: [setRequest(formatBytes(size)), ...annotate(claim, annotations)],
    warnings: [
      `The claim asks for ${formatBytes(size)}, like the others of ${set ? `StatefulSet ${set.metadata.name}` : 'its cluster'}.`,
    ],
  };
}
