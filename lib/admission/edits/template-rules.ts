// An edit of the sizes in a StatefulSet's claim templates, which the API server would refuse.
import { isDeepStrictEqual } from 'node:util';
import { modeOf } from '../../volume/mode.ts';
import { HOLD_NAMESPACE_LABEL, WANTED_SIZE_ANNOTATION } from '../../api/names.ts';
import type { ManagedClaim } from '../../volume/observer.ts';
import { whyUnsuitable, type SizeLimits } from '../../volume/size-limits.ts';
import { controllerOf, templatesOf, withSize, type ClaimTemplate } from '../../volume/stateful-set.ts';
import { allowsEdits, EDITS_ENABLED, formatWantedSizes, wantedSizesOf } from '../../volume/wanted-size.ts';
import { keyOf, type Metadata, type StatefulSet, type StorageClass } from '../../kube/objects.ts';
import { command, printable } from '../../util/text.ts';
import { formatBytes } from '../../util/quantity.ts';
import { annotate, setRequest, type Verdict } from '../review.ts';

export interface SizeEdit {
  index: number;
  name: string;
  /** As it is stored. */
  template: ClaimTemplate;
  stored: bigint;
  wanted: bigint;
  /** It differs from the wanted size that is recorded. */
  isNew: boolean;
}

/** What one StorageClass means for the claims of a template that have it, or will. */
export interface Storage {
  className?: string;
  storageClass?: StorageClass;
  /** Undefined if it has no plugin. */
  driver?: string;
  limits?: SizeLimits;
  /** One claim that has yet to grow, if any is bound. */
  sample?: ManagedClaim;
}

export interface TemplateFacts {
  set: StatefulSet;
  old: StatefulSet;
  edits: SizeEdit[];
  /** By the name of the template, for the edits that `needsStorage`. */
  storage: Map<string, Storage[]>;
  /** Absent if no wanted size is new. */
  namespace?: { metadata: Metadata };
}

/** None unless the templates differ in size alone, and no operator owns the set. */
export function sizeEditsOf(set: StatefulSet, old: StatefulSet): SizeEdit[] {
  const [after, before] = [templatesOf(set), templatesOf(old)];
  const sizeless = (all: typeof after): ClaimTemplate[] => all.map(({ template }) => withSize(template, ''));
  if (controllerOf(set) || !isDeepStrictEqual(sizeless(after), sizeless(before))) return [];
  if ([...after, ...before].some(({ size }) => size === 0n)) return [];
  const recorded = wantedSizesOf(old);
  return before.flatMap(({ name, size: stored, template }, index) => {
    const wanted = after[index]?.size ?? stored;
    return wanted === stored ? [] : { index, name, template, stored, wanted, isNew: wanted !== recorded.get(name) };
  });
}

/** A wanted size that was accepted once is accepted again, whatever has changed since. */
export function needsStorage({ isNew, stored, wanted }: SizeEdit): boolean {
  return isNew && wanted > stored;
}

export function decideTemplates(facts: TemplateFacts): Verdict {
  const { set, old, edits, storage } = facts;
  for (const { name, wanted } of edits) {
    const [cause] = (storage.get(name) ?? []).flatMap((each) => whyUnreachable(each, wanted) ?? []);
    const denial = `template ${name} of StatefulSet ${keyOf(set.metadata)} cannot grow to ${formatBytes(wanted)}: ${cause}`;
    if (cause) return { kind: 'denied', denial: printable(denial, 2000) };
  }
  const recorded = new Map([...wantedSizesOf(old), ...edits.map(({ name, wanted }) => [name, wanted] as const)]);
  const { name, namespace } = set.metadata;
  return {
    kind: 'recorded',
    patch: [
      ...edits.map(({ index, template }) =>
        setRequest(template.spec?.resources?.requests?.storage, `/spec/volumeClaimTemplates/${index}`),
      ),
      annotate(set, { [WANTED_SIZE_ANNOTATION]: formatWantedSizes(recorded) }),
    ],
    warnings: [
      ...edits.map((edit) => describeEdit(edit, facts)),
      ...namespaceWarnings(
        facts.namespace,
        edits.some((edit) => isOffline(edit, facts)),
      ),
      howToFollow(`statefulset/${name}`, namespace),
    ],
  };
}

export function howToFollow(target: string, namespace: string): string {
  const follow = command`kubectl expand status -n ${namespace}`;
  const cancel = command`kubectl expand cancel ${target} -n ${namespace}`;
  return `Follow it with: ${follow}. Setting the old size again does not cancel it. To cancel it: ${cancel}`;
}

/** What the namespace lacks for a wanted size to be carried out. */
export function namespaceWarnings(namespace: { metadata: Metadata } | undefined, restarts: boolean): string[] {
  if (!namespace) return [];
  const { name, labels } = namespace.metadata;
  const fix = (label: string): string => command`kubectl label namespace ${name} ${label} --overwrite`;
  const warnings: string[] = [];
  if (!allowsEdits(namespace))
    warnings.push(
      `Namespace ${name} no longer allows edits, so the claims grow only if they still have a VolumeSize. An administrator can run: ${fix(EDITS_ENABLED)}`,
    );
  if (restarts && labels?.[HOLD_NAMESPACE_LABEL] !== 'enabled')
    warnings.push(
      `No pod restarts, and no volume in use grows, until namespace ${name} allows holds. An administrator can run: ${fix(`${HOLD_NAMESPACE_LABEL}=enabled`)}`,
    );
  return warnings;
}

function whyUnreachable(
  { className, storageClass, driver, limits = {}, sample }: Storage,
  size: bigint,
): string | undefined {
  if (!className) return 'its claims have no StorageClass, and Kubernetes expands only claims that have one.';
  if (!storageClass) return `StorageClass ${className} does not exist. Have an administrator create it.`;
  if (!storageClass.allowVolumeExpansion)
    return `StorageClass ${className} does not allow volume expansion. If its driver can expand, have an administrator set allowVolumeExpansion.`;
  if (driver)
    return whyUnsuitable({ volume: sample?.volume ?? { driver, capacity: 0n }, policy: limits }, size)?.message;
  return `driver ${storageClass.provisioner} of StorageClass ${className} has no CSIPlugin, so csi-expander cannot tell how its volumes grow. Have an administrator add one.`;
}

function describeEdit(edit: SizeEdit, facts: TemplateFacts): string {
  const { name, stored, wanted, isNew } = edit;
  const recorded = `Template ${name} of StatefulSet ${facts.set.metadata.name} stays at ${formatBytes(stored)}, and csi-expander ${isNew ? 'records' : 'has already recorded'} that you want ${formatBytes(wanted)}.`;
  if (wanted < stored) return `${recorded} No volume shrinks, and new claims get ${formatBytes(stored)}.`;
  const how = isOffline(edit, facts)
    ? ', and their pods restart for that, one at a time'
    : ', with a restart only where a volume must be free';
  return `${recorded} Smaller claims grow to that size${how}. New claims start at it, and none shrinks.`;
}

function isOffline({ name, wanted }: SizeEdit, { storage }: TemplateFacts): boolean {
  return (storage.get(name) ?? []).some(
    ({ sample }) => sample && modeOf(sample, wanted, sample.plugin.status?.expansionMode).kind === 'Offline',
  );
}
