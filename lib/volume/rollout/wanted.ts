// Which size is wanted, and by whom.
import { FOR_WISH_LABEL } from '../../api/names.ts';
import type { Reason } from '../../api/reason.ts';
import type { AutoStatus, VolumeSize } from '../../api/volume-size.ts';
import type { Claim } from '../../kube/objects.ts';
import { largest, parseBytes } from '../../util/quantity.ts';
import { mayLowerTo } from '../correction.ts';
import { sizesOf } from '../progress.ts';
import { controllerOf, templateOf } from '../stateful-set.ts';
import { declaredSizeOf, editOf, editsOf, wantedSizesOf, wantedSizeOf } from '../wanted-size.ts';
import type { Snapshot } from './snapshot.ts';
import { fullTitleOf } from './target.ts';
import { whyUnconfirmed } from './unconfirmed.ts';

/** A size that someone has asked for. */
export interface Ask {
  size: bigint;
  /** Public: a VolumeOperation stores it. */
  source: 'VolumeSize' | 'Edit' | 'Usage' | 'Request' | 'Resize';
  /** Only for an edit that is not from format 2. */
  edit?: { time: number; of: 'Claim' | 'Template'; wasCrashing?: boolean };
}

export interface WantedSize extends Ask {
  /** A larger size is asked for, and waits for a person. */
  unconfirmed?: Reason;
}

/** The one rule for the size that a claim should reach. The largest that needs no person wins, and `resize` ignores edits. */
export function sizeWantedFor(claim: Claim, volumeSize: VolumeSize | undefined, snapshot: Snapshot): WantedSize {
  const { request, capacity } = sizesOf(claim);
  if (volumeSize?.spec.approval) {
    const size = askedSize(volumeSize) ?? 0n;
    return { size: request > size && capacity < size ? request : size, source: 'Resize' };
  }
  const asks = asksFor(claim, volumeSize, snapshot).sort((a, b) => Number(b.size - a.size));
  const reasons = asks.map((ask) => whyUnconfirmed(ask, claim, volumeSize, snapshot));
  const wanted = asks[reasons.indexOf(undefined)];
  const unconfirmed = reasons[0] && { unconfirmed: reasons[0] };
  if (wanted && wanted.size >= request) return { ...wanted, ...unconfirmed };

  // A corrected size wins, unless another VolumeSize would raise the request again.
  const isCorrection = wanted && !unconfirmed && mayLowerTo(claim, wanted.size);
  const wantsMore = (other: VolumeSize): boolean => (askedSize(other) ?? 0n) > (wanted?.size ?? 0n);
  if (isCorrection && !snapshot.covering(claim.metadata.name).some(wantsMore)) return wanted;
  return { size: request, source: 'Request', ...unconfirmed };
}

/** Of equal sizes an edit's comes first, since a chart that has both is rolled back as one. */
export function asksFor(claim: Claim, volumeSize: VolumeSize | undefined, snapshot: Snapshot): Ask[] {
  const { size = '', auto } = volumeSize?.spec ?? {};
  const asks: Ask[] = [
    editedAsk(wantedSizeOf(claim), editOf(claim), 'Claim'),
    templateAskOf(claim, snapshot),
    { size: parseBytes(size) ?? 0n, source: 'VolumeSize' },
    { size: (volumeSize && !auto?.recommendOnly && autoSize(volumeSize)) || 0n, source: 'Usage' },
  ];
  return asks.filter((ask) => ask.size > 0n);
}

function editedAsk(
  size = 0n,
  record: { time?: string; wasCrashing?: boolean } | undefined,
  of: 'Claim' | 'Template',
): Ask {
  const time = Date.parse(record?.time ?? '');
  return { size, source: 'Edit', ...(time && { edit: { time, of, wasCrashing: record?.wasCrashing } }) };
}

function templateAskOf({ metadata: { name } }: Claim, snapshot: Snapshot): Ask {
  const set = snapshot.makerOf(name);
  const template = (set && templateOf(set, name)) ?? '';
  if (!set) return editedAsk(0n, undefined, 'Template');
  const [size, record] = [wantedSizesOf(set).get(template), editsOf(set).get(template)];
  if (size ?? record) return editedAsk(size, record, 'Template');
  // An operator that gives its new set a size has raised the claims to that, if it means to.
  if (controllerOf(set)) return editedAsk(0n, undefined, 'Template');

  // The webhook fails open for a new set. One that has been replaced under a VolumeSize asks for its template all the same.
  const time = set.metadata.creationTimestamp;
  const hasOutlived = ({ metadata, spec }: VolumeSize): boolean =>
    metadata.creationTimestamp < time && !spec.auto?.recommendOnly;
  return editedAsk(
    snapshot.covering(name).some(hasOutlived) ? declaredSizeOf(set, template) : 0n,
    { time },
    'Template',
  );
}

/** What an edit of the claim or of its template has asked for; zero if none has. */
export function editedSizeOf(claim: Claim, snapshot: Snapshot): bigint {
  return largest([wantedSizeOf(claim) ?? 0n, templateSizeOf(claim, snapshot)]);
}

export function templateSizeOf(claim: Claim, snapshot: Snapshot): bigint {
  return templateAskOf(claim, snapshot).size;
}

/** The size of an edit that was taken back before the claim had it. */
export function cancelledSizeOf(claim: Claim, snapshot: Snapshot): bigint | undefined {
  const set = snapshot.makerOf(claim.metadata.name);
  const records = [editOf(claim), set && editsOf(set).get(templateOf(set, claim.metadata.name) ?? '')];
  const size = largest(records.map((record) => parseBytes(record?.size ?? '') ?? 0n));
  return size > largest([sizesOf(claim).capacity, editedSizeOf(claim, snapshot)]) ? size : undefined;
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
