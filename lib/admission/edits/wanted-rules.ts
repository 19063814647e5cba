// What one write makes of a wanted size. Templates and claims share this, and manifests/mutating-policy repeats it.
import { parseSize } from '../../api/annotations.ts';
import { EDIT_ANNOTATION, WANTED_SIZE_ANNOTATION } from '../../api/names.ts';
import { isDeclarative } from '../../kube/field-manager.ts';
import type { Metadata } from '../../kube/objects.ts';
import { formatBytes } from '../../util/quantity.ts';
import type { Edit } from '../../volume/wanted-size.ts';

export interface Wanted {
  size?: bigint;
  edit?: Edit;
}

export interface Write {
  manager: string;
  now: number;
  /** It lacks both of our annotations, as when a tool sends its whole manifest. `cancel` removes only the wanted size. */
  isWhole: boolean;
  /** It changes the wanted size itself, which is then left to it. */
  isByHand: boolean;
}

type Written = { metadata: Metadata };

export function writeOf(object: Written, old: Written, manager: string, now: number): Write {
  const [after = {}, before = {}] = [object.metadata.annotations, old.metadata.annotations];
  const isWhole = EDIT_ANNOTATION in before && !(EDIT_ANNOTATION in after) && !(WANTED_SIZE_ANNOTATION in after);
  const isByHand = !isWhole && after[WANTED_SIZE_ANNOTATION] !== before[WANTED_SIZE_ANNOTATION];
  return { manager, now, isWhole, isByHand };
}

/** After a write of the stored size. Only the one who asked can take a size back like that. */
export function afterStoredSize(wanted: Wanted, stored: bigint, { manager, isWhole }: Write): Wanted {
  const { size, edit } = wanted;
  const isRollback = size !== stored && edit?.manager === manager && (edit.declarative || isWhole);
  return isRollback ? { edit } : wanted;
}

/** After a write of any other size. */
export function afterOtherSize(wanted: Wanted, sent: bigint, { manager, now }: Write): Wanted {
  const { size, edit } = wanted;
  const asker = { declarative: isDeclarative(manager), manager, size: formatBytes(sent) };
  if (sent === size) {
    // A size that was tried by hand and then put in Git can be rolled back there.
    const isTakenOver = !edit || (asker.declarative && !edit.declarative);
    return isTakenOver ? { size, edit: { ...asker, time: edit?.time, wasCrashing: edit?.wasCrashing } } : wanted;
  }
  const isAnother = size !== undefined && edit !== undefined && edit.manager !== manager;
  if (isAnother && sent < size && sent === parseSize(edit.replaced)) return wanted;
  const replaced = isAnother ? formatBytes(size) : size === undefined ? undefined : edit?.replaced;
  return { size: sent, edit: { ...asker, time: new Date(now).toISOString(), replaced } };
}
