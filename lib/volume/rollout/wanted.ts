// Which size is wanted, and by whom.
import { FOR_WISH_LABEL } from '../../api/names.ts';
import type { AutoStatus, VolumeSize } from '../../api/volume-size.ts';
import type { Claim } from '../../kube/objects.ts';
import { parseBytes } from '../../util/quantity.ts';
import { sizesOf } from '../progress.ts';
import { templateOf } from '../stateful-set.ts';
import { wantedSizesOf, wantedSizeOf } from '../wanted-size.ts';
import type { Snapshot } from './snapshot.ts';
import { fullTitleOf } from './target.ts';

export interface WantedSize {
  size: bigint;
  /** Public: a VolumeOperation stores it. */
  source: 'VolumeSize' | 'Edit' | 'Usage' | 'Request' | 'Resize';
}

/** The one rule for the size that a claim should reach. The largest wins, and `resize` ignores edits. */
export function sizeWantedFor(claim: Claim, volumeSize: VolumeSize | undefined, snapshot: Snapshot): WantedSize {
  const { request, capacity } = sizesOf(claim);
  const declared = parseBytes(volumeSize?.spec.size ?? '') ?? 0n;
  if (volumeSize?.spec.approval)
    return { size: request > declared && capacity < declared ? request : declared, source: 'Resize' };
  const wanted: WantedSize[] = [
    { size: declared, source: 'VolumeSize' },
    { size: editedSizeOf(claim, snapshot), source: 'Edit' },
    { size: (volumeSize && askedSize(volumeSize)) ?? 0n, source: 'Usage' },
    { size: request, source: 'Request' },
  ];
  return wanted.reduce((a, b) => (b.size > a.size ? b : a));
}

/** What an edit of the claim or of its template has asked for; zero if none has. */
export function editedSizeOf(claim: Claim, snapshot: Snapshot): bigint {
  return largest([wantedSizeOf(claim) ?? 0n, templateSizeOf(claim, snapshot)]);
}

export function templateSizeOf({ metadata: { name } }: Claim, snapshot: Snapshot): bigint {
  const set = snapshot.makerOf(name);
  return (set && wantedSizesOf(set).get(templateOf(set, name) ?? '')) ?? 0n;
}

/** What the VolumeSize itself asks for, in its spec or by usage. */
export function askedSize(volumeSize: VolumeSize): bigint | undefined {
  const [declared, auto] = [parseBytes(volumeSize.spec.size ?? ''), autoSize(volumeSize)];
  return volumeSize.spec.auto?.recommendOnly || (auto ?? 0n) <= (declared ?? 0n) ? declared : auto;
}

/** What usage asks for or recommends, within the present limit. */
export function autoSize(volumeSize: VolumeSize): bigint | undefined {
  const size = parseBytes(autoStatusOf(volumeSize)?.size ?? '');
  const limit = parseBytes(volumeSize.spec.auto?.limit ?? '');
  if (size === undefined || limit === undefined) return undefined;
  return size < limit ? size : limit;
}

/** Undefined if it is left from an earlier spec, with no `auto` or another target. */
export function autoStatusOf({ spec, status }: VolumeSize): AutoStatus | undefined {
  const target = fullTitleOf(spec.target);
  return spec.auto && (status?.auto?.target ?? target) === target ? status?.auto : undefined;
}

/** Whether it was created after an edit, and nobody has changed its spec since. Any other is a person's. */
export function isGenerated({ metadata }: VolumeSize): boolean {
  return metadata.labels?.[FOR_WISH_LABEL] !== undefined && metadata.generation === 1;
}

/** It is neither being deleted, nor the temporary one of a `resize`. */
export function isLasting({ metadata, spec }: VolumeSize): boolean {
  return !metadata.deletionTimestamp && !spec.approval;
}

export function largest(sizes: bigint[]): bigint {
  return sizes.reduce((a, b) => (a > b ? a : b), 0n);
}
