// The requests of claims in a namespace that allows edits.
import { describeUse } from '../../volume/advice.ts';
import { modeOf } from '../../volume/mode.ts';
import { GROWN_BY_ANNOTATION, WANTED_SIZE_ANNOTATION } from '../../api/names.ts';
import type { ManagedClaim } from '../../volume/observer.ts';
import { sizesOf } from '../../volume/progress.ts';
import { whyUnsuitable } from '../../volume/size-limits.ts';
import { templateOf } from '../../volume/stateful-set.ts';
import type { Use } from '../../volume/use.ts';
import { wantedSizesOf, wantedSizeOf } from '../../volume/wanted-size.ts';
import type { Claim, Metadata, StatefulSet } from '../../kube/objects.ts';
import { formatBytes } from '../../util/quantity.ts';
import { annotate, setRequest, type Verdict } from '../review.ts';
import { howToFollow, namespaceWarnings } from './template-rules.ts';

export interface RequestEdit {
  claim: Claim;
  old: Claim;
  /** Read only for a raise. */
  managed?: ManagedClaim;
  /** These two are read only if the raise `mayRestart`. */
  use?: Use;
  namespace?: { metadata: Metadata };
}

/** A claim that names where its data comes from must fit that. */
export function isBlank({ spec }: Claim): boolean {
  return !spec?.volumeName && !spec?.selector && !spec?.dataSource && !spec?.dataSourceRef;
}

/** Gives a replica's new claim the size that its StatefulSet wants. */
export function decideNewClaim(claim: Claim, set: StatefulSet): Verdict | undefined {
  const template = templateOf(set, claim.metadata.name);
  const wanted = template === undefined ? undefined : wantedSizesOf(set).get(template);
  if (!wanted || wanted <= sizesOf(claim).request || !isBlank(claim)) return undefined;
  return {
    kind: 'recorded',
    patch: [setRequest(formatBytes(wanted))],
    warnings: [`The claim asks for ${formatBytes(wanted)}, which StatefulSet ${set.metadata.name} wants for it.`],
  };
}

/** Whether the raise becomes a wanted size if the volume is in use. What can never grow is left for others to refuse. */
export function mayRestart(managed: ManagedClaim): boolean {
  const { claim, volume, plugin, policy, storageClass } = managed;
  const { request } = sizesOf(claim);
  if (policy.whenInUse !== 'Restart' || !storageClass?.allowVolumeExpansion || volume.problem) return false;
  if (whyUnsuitable(managed, request)) return false;
  return request > volume.capacity && modeOf(managed, request, plugin.status?.expansionMode).kind === 'Offline';
}

export function decideRequest({ claim, old, managed, use, namespace: labelled }: RequestEdit): Verdict {
  const { name, namespace } = claim.metadata;
  const [asked, { request, capacity }] = [sizesOf(claim).request, sizesOf(old)];
  const keep = setRequest(old.spec?.resources?.requests?.storage);
  const record = annotate(claim, { [WANTED_SIZE_ANNOTATION]: formatBytes(asked) });

  // The validating webhook's denial says what a restart would lose.
  const isRestartable = use && use.kind !== 'Free' && (use.kind !== 'Pods' || use.losses.length === 0);
  if (asked > request && managed && mayRestart(managed) && isRestartable) {
    return {
      kind: 'recorded',
      patch: [keep, record],
      warnings: [
        `Claim ${name} keeps its request of ${formatBytes(request)} for now, and csi-expander records that you want ${formatBytes(asked)}. The pod restarts and the volume grows in between, or its VolumeSize says why not. The volume must be free, and is in use by ${describeUse(use)}.`,
        ...namespaceWarnings(labelled, true),
        howToFollow(`pvc/${name}`, namespace),
      ],
    };
  }

  // An earlier wanted size must not outlive the edit that replaces it.
  const replace = wantedSizeOf(old) === undefined ? [] : [record];
  const wasGrown = replace.length > 0 || old.metadata.annotations?.[GROWN_BY_ANNOTATION] !== undefined;
  // The API server also refuses to lower a request to the very capacity.
  if (asked >= request || asked > capacity || !wasGrown) return { kind: 'admitted', patch: replace };
  return {
    kind: 'recorded',
    patch: [keep, ...replace],
    warnings: [
      `Claim ${name} keeps its request of ${formatBytes(request)}: a VolumeSize has grown it, and a volume cannot shrink to ${formatBytes(asked)}. To stop this warning, set ${formatBytes(request)} in your manifest.`,
    ],
  };
}
