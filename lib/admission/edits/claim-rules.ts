// A write to a claim that may become a wanted size, that has one, or that we have grown.
import { EDIT_ANNOTATION, WANTED_SIZE_ANNOTATION } from '../../api/names.ts';
import { isGuardOnly } from '../../api/plugin.ts';
import { isDeclarative, sendsOnlyDifferences } from '../../kube/field-manager.ts';
import type { Claim, Metadata } from '../../kube/objects.ts';
import { formatBytes } from '../../util/quantity.ts';
import { describeUse } from '../../volume/advice.ts';
import { whySizeWaits } from '../../volume/confirmation.ts';
import { GROWTH_ANNOTATIONS, wasGrown } from '../../volume/correction.ts';
import { modeOf } from '../../volume/mode.ts';
import type { ManagedClaim } from '../../volume/observer.ts';
import { onRaise, type Operator } from '../../volume/operator/operators.ts';
import { isBound, sizesOf } from '../../volume/progress.ts';
import { whyUnsuitable } from '../../volume/size-limits.ts';
import type { Use } from '../../volume/use.ts';
import { allowsEdits, editOf, wantedSizeOf } from '../../volume/wanted-size.ts';
import { annotate, setRequest, type Verdict } from '../review.ts';
import { noteSent } from './sent.ts';
import { afterOtherSize, afterStoredSize, type Wanted, type Write } from './wanted-rules.ts';
import { howToFollow, namespaceWarnings, standingWarnings } from './warnings.ts';

export interface RequestEdit {
  /** As it was sent. */
  claim: Claim;
  old: Claim;
  write: Write;
  /** The rest is read only for a raise that may become a wanted size, or that an operator repeats. */
  managed?: ManagedClaim;
  /** Only if it has sent that raise. */
  operator?: Operator;
  use?: Use;
  namespace?: { metadata: Metadata };
  wasCrashing?: boolean;
}

/** A wanted size that was accepted once is accepted again, whatever has changed since. */
export function isNewRaise(claim: Claim, old: Claim): boolean {
  const { request } = sizesOf(claim);
  return request > sizesOf(old).request && request !== wantedSizeOf(old);
}

/** A person may have asked for the size first. It becomes the operator's own once the operator asks too. */
export function mayRepeatAsOperator({ claim, old, write }: RequestEdit): boolean {
  const isRepeat = sizesOf(claim).request > sizesOf(old).request && !isNewRaise(claim, old);
  return isRepeat && !editOf(old)?.isOperators && !isDeclarative(write.manager);
}

/** For a restart or a confirmation. What can never grow is left for others to refuse. */
export function mayHaveToWait(managed: ManagedClaim): boolean {
  const { claim, volume, storageClass } = managed;
  const { request } = sizesOf(claim);
  if (!storageClass?.allowVolumeExpansion || volume.problem) return false;
  if (request <= volume.capacity || whyUnsuitable(managed, request)) return false;
  return isOffline(managed) || whySizeWaits('pvc', claim, request, volume.capacity) !== undefined;
}

/** Whether a raise that has to wait becomes a wanted size. */
export function isRecordable({ policy }: ManagedClaim, operator?: Operator): boolean {
  return operator !== undefined || policy.whenInUse === 'Restart';
}

function isOffline(managed: ManagedClaim): boolean {
  return modeOf(managed, sizesOf(managed.claim).request, managed.plugin.status?.expansionMode).kind === 'Offline';
}

export function decideRequest(edit: RequestEdit): Verdict {
  const { claim, old, write } = edit;
  const { name } = claim.metadata;
  const [sent, { request, capacity }] = [sizesOf(claim).request, sizesOf(old)];
  const before = { size: wantedSizeOf(old), edit: editOf(old) };
  const stored = old.spec?.resources?.requests?.storage;
  const keep = (spelling = stored): object[] => [setRequest(spelling), noteSent([formatBytes(sent)])];

  if (sent === request) {
    const after = write.isByHand ? { ...before, size: wantedSizeOf(claim) } : afterStoredSize(before, request, write);
    const isCancelled = after.size === undefined && (before.size ?? 0n) > request;
    const cancelled = `The edit of claim ${name} to ${formatBytes(before.size ?? 0n)} is cancelled.`;
    return { kind: 'admitted', patch: record(edit, after), warnings: isCancelled ? [cancelled] : [] };
  }

  const after = afterOtherSize(before, sent, write);
  const why = sent > request ? whyKept(edit) : undefined;
  if (why && needsItsRequest(edit)) {
    // The mutating policy puts the stored request back in a repeat.
    const restore = isNewRaise(claim, old) ? [] : [setRequest(claim.spec?.resources?.requests?.storage)];
    // Its wait begins now, also if a person has asked for that size before.
    const time = new Date(write.now).toISOString();
    return {
      kind: 'recorded',
      patch: [...restore, ...record(edit, { ...after, edit: after.edit && { ...after.edit, time } })],
    };
  }
  if (why) {
    // The same size in other digits, so that a rollback differs from it, and is sent.
    const spelling = sendsOnlyDifferences(write.manager, claim) ? `${request}e0` : stored;
    const crashing = edit.wasCrashing ? [0] : after.edit?.crashing;
    const isOperators = edit.operator ? true : after.edit?.isOperators;
    const kept = `Claim ${name} keeps its request of ${formatBytes(request)} for now, and csi-expander records that you want ${formatBytes(sent)}.`;
    return {
      kind: 'recorded',
      patch: [
        ...keep(spelling),
        ...record(edit, { ...after, edit: after.edit && { ...after.edit, crashing, isOperators } }),
      ],
      warnings: [kept, ...why, howToFollow('pvc', claim.metadata, after.edit)],
    };
  }

  // An earlier wanted size must not outlive the edit that replaces it. Another writer's old manifest is no such edit.
  const isBehind = sent < request && (sent <= capacity || !isBound(old));
  const isOthers = isBehind && before.edit !== undefined && before.edit.manager !== write.manager;
  const replaced = record(edit, before.size === undefined || isOthers ? before : after);
  // The API server also refuses to lower a request to the very capacity, or to change one before the claim is bound.
  if (!isBehind || (before.size === undefined && !wasGrown(old))) {
    const warnings = sent < request ? standingWarnings([{ ...old, spec: claim.spec }], sent) : [];
    return { kind: 'admitted', patch: replaced, warnings };
  }
  return {
    kind: 'recorded',
    patch: [...keep(), ...replaced],
    warnings: [
      `Claim ${name} keeps its request of ${formatBytes(request)}: csi-expander has grown it, and a volume cannot shrink to ${formatBytes(sent)}. To stop this warning, set ${formatBytes(request)} in your manifest.`,
    ],
  };
}

/** What the writer is told of a raise that becomes a wanted size. Undefined if the raise goes through. */
function whyKept({ claim, old, managed, operator, use, namespace }: RequestEdit): string[] | undefined {
  if (!isNewRaise(claim, old)) return [];
  if (!managed || !use || !allowsEdits(namespace) || !mayHaveToWait(managed) || !isRecordable(managed, operator))
    return undefined;
  // The validating webhook's denial says what a restart would lose.
  const restarts = isOffline(managed) && use.kind !== 'Free';
  if (restarts && use.kind === 'Pods' && use.losses.length > 0) return undefined;
  const unconfirmed = whySizeWaits('pvc', claim, sizesOf(claim).request, managed.volume.capacity);
  const warnings = unconfirmed ? [unconfirmed] : [];
  if (restarts)
    warnings.push(
      `The pod restarts and the volume grows in between, or its VolumeSize says why not. The volume must be free, and is in use by ${describeUse(use)}.`,
      ...namespaceWarnings(namespace, true),
    );
  return warnings.length > 0 ? warnings : undefined;
}

/** Some operators start over until the request is theirs. One that does not can spare the driver's own resizer a refusal. */
function needsItsRequest({ operator, managed }: RequestEdit): boolean {
  return operator !== undefined && !(onRaise(operator, 'KeepsAsking') && managed && isGuardOnly(managed.plugin));
}

/** It also puts back what a write of the whole claim has dropped. */
function record({ claim, old }: RequestEdit, { size, edit }: Wanted): object[] {
  return annotate(claim, {
    ...(size !== wantedSizeOf(claim) && { [WANTED_SIZE_ANNOTATION]: size ? formatBytes(size) : undefined }),
    ...(edit && { [EDIT_ANNOTATION]: JSON.stringify(edit) }),
    ...(!wasGrown(claim) &&
      Object.fromEntries(GROWTH_ANNOTATIONS.map((key) => [key, old.metadata.annotations?.[key]]))),
  });
}
