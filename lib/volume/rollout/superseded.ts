import { FOR_WISH_LABEL } from '../../api/names.ts';
import type { Reader } from '../../kube/cluster.ts';
import { CLAIMS } from '../../kube/objects.ts';
import { readSelection } from './snapshot.ts';
import { VOLUME_SIZES, type VolumeSize } from '../../api/volume-size.ts';

/**
 * The name of a person's VolumeSize that has the same claims as this automatic one. The person's wins, because it may
 * have a window. Both can exist because Helm applies a chart's VolumeSize after its StatefulSet.
 */
export async function findSuperseding(cluster: Reader, ours: VolumeSize): Promise<string | undefined> {
  if (!isAutomatic(ours)) return undefined;
  const { namespace } = ours.metadata;
  const { kind, name = '', template } = ours.spec.target;
  const others = (await cluster.list(VOLUME_SIZES, { namespace })).filter(
    (each) => !isAutomatic(each) && !each.metadata.deletionTimestamp,
  );
  const claim = others.length > 0 && kind === CLAIMS.kind ? await cluster.get(CLAIMS, { namespace, name }) : undefined;
  for (const { metadata, spec } of others) {
    if (!claim && (spec.target.kind !== kind || spec.target.name !== name)) continue;
    const { selection } = await readSelection(cluster, namespace, spec.target);
    const hasTemplate = selection.template !== undefined && selection.template === (template ?? selection.template);
    if (claim ? selection.includes(claim) : hasTemplate) return metadata.name;
  }
  return undefined;
}

/** Whether it was created after an edit, and nobody has changed its spec since. */
export function isAutomatic({ metadata }: VolumeSize): boolean {
  return metadata.labels?.[FOR_WISH_LABEL] !== undefined && metadata.generation === 1;
}
