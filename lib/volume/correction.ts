// Whether a request that we have raised can still follow a corrected size.
import { parseSize } from '../api/annotations.ts';
import { GROWN_BY_ANNOTATION, RAISED_TO_ANNOTATION } from '../api/names.ts';
import { readRecord } from '../api/records.ts';
import type { Claim } from '../kube/objects.ts';
import { formatBytes, largest } from '../util/quantity.ts';
import { mayBeCalling } from './driver/other-resize.ts';
import { awaitsNode, expansionMayStillRun, isGrowing, sizesOf } from './progress.ts';

export function wasGrown({ metadata }: Claim): boolean {
  return metadata.annotations?.[GROWN_BY_ANNOTATION] !== undefined;
}

/** The API server never lets a request return to the capacity. */
export function mayLowerTo(claim: Claim, size: bigint): boolean {
  const { request, capacity } = sizesOf(claim);
  const isOurs = parseSize(claim.metadata.annotations?.[RAISED_TO_ANNOTATION]) === request;
  return isOurs && size > capacity && !isUnderWay(claim);
}

/** A csi-resizer also keeps to the size that it began with, until the driver calls that impossible. */
function isUnderWay(claim: Claim): boolean {
  return awaitsNode(claim) || expansionMayStillRun(claim) || mayBeCalling(claim) || Boolean(readRecord(claim, 'Lock'));
}

/** The larger size that a claim which we have raised may reach, although only `wanted` is asked for now. */
export function standingSizeOf(claim: Claim, wanted: bigint): bigint | undefined {
  if (!wasGrown(claim) || !isGrowing(claim)) return undefined;
  const { request, allocated = 0n } = sizesOf(claim);
  const size = largest([mayLowerTo(claim, wanted) ? 0n : request, isUnderWay(claim) ? allocated : 0n]);
  return size > wanted ? size : undefined;
}

export function describeStanding(claim: Claim, size: bigint): string {
  const cause = isUnderWay(claim)
    ? 'a call for it may be running, or its resizer keeps to it'
    : 'a request cannot return to the capacity, and only a person lowers one that a VolumeSize has not set';
  return `The earlier size of ${formatBytes(size)} stands for claim ${claim.metadata.name}: ${cause}.`;
}
