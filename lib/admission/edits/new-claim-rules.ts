// The size of a replica's new claim. One that starts too small costs its pod a restart.
import { parseSize } from '../../api/annotations.ts';
import { DECLARED_SIZE_ANNOTATION, GROWN_BY_ANNOTATION } from '../../api/names.ts';
import type { Claim, LimitRange, ResourceQuota, StatefulSet } from '../../kube/objects.ts';
import { formatBytes, largest, parseBytes } from '../../util/quantity.ts';
import { isConfirmed, isSuspicious } from '../../volume/confirmation.ts';
import { wasGrown } from '../../volume/correction.ts';
import { sizesOf } from '../../volume/progress.ts';
import { limitsOf } from '../../volume/rollout/quota.ts';
import { claimsFrom, isScaledTo, templateOf, templatesOf } from '../../volume/stateful-set.ts';
import { declaredSizeOf, editsOf, wantedSizesOf } from '../../volume/wanted-size.ts';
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
  const wanted = wantedSizesOf(set).get(template) ?? 0n;
  const capacity = largest([request, ...siblings.map((each) => sizesOf(each).capacity)]);
  const waits = editsOf(set).get(template)?.time && isSuspicious(wanted, capacity) && !isConfirmed(wanted, [set]);
  const running = siblings.filter(({ metadata }) => isScaledTo(set, metadata.name));
  return [waits ? 0n : wanted, sharedSizeOf(running, template, facts)].filter((size) => size > request);
}

/** What all of them have. It is zero once the declared size has been lowered, so that a rebuild can shrink a replica. */
function sharedSizeOf(siblings: Claim[], template: string, { set, allowsEdits }: NewClaimFacts): bigint {
  const stored = templatesOf(set).find(({ name }) => name === template)?.size ?? 0n;
  const declared = declaredSizeOf(set, template);
  const sizes = siblings.map((sibling) => {
    const { request, capacity } = sizesOf(sibling);
    // One that is older than the set was made from a template that nobody remembers.
    const isInherited = sibling.metadata.creationTimestamp < set.metadata.creationTimestamp;
    const declaredThen =
      parseSize(sibling.metadata.annotations?.[DECLARED_SIZE_ANNOTATION]) ?? (isInherited ? request : stored);
    if (declared < declaredThen || !(allowsEdits || wasGrown(sibling))) return 0n;
    return request < capacity ? request : capacity;
  });
  return sizes.reduce((a, b) => (a < b ? a : b), sizes[0] ?? 0n);
}

/** A claim that the API server refused would keep its pod from starting, so a size that does not fit is passed over. */
export function decideNewClaim({ claim, set }: NewClaimFacts, sizes: bigint[], { quotas, ranges }: Limits): Verdict {
  const ceilings = [
    ...limitsOf(quotas).flatMap(({ counts, left }) => (counts(claim) ? left : [])),
    ...ranges
      .flatMap(({ spec }) => spec?.limits ?? [])
      .flatMap(({ type, max }) => (type === 'PersistentVolumeClaim' ? (parseBytes(max?.storage ?? '') ?? []) : [])),
  ];
  const size = largest(sizes.filter((each) => ceilings.every((ceiling) => each <= ceiling)));
  if (size === 0n) return ADMITTED;
  const annotations = {
    [GROWN_BY_ANNOTATION]: `statefulset/${set.metadata.name}`,
    [DECLARED_SIZE_ANNOTATION]: formatBytes(declaredSizeOf(set, templateOf(set, claim.metadata.name) ?? '')),
  };
  return {
    kind: 'recorded',
    patch: [setRequest(formatBytes(size)), ...annotate(claim, annotations)],
    warnings: [`The claim asks for ${formatBytes(size)}, like the others of StatefulSet ${set.metadata.name}.`],
  };
}
