import { listVolumeSizes } from '../explain/inspect.ts';
import type { Cluster } from '../../kube/cluster.ts';
import { keyOf } from '../../kube/objects.ts';
import { summaryOf } from '../../volumesize/status.ts';
import { needsAttention } from '../../usage/rules/reasons.ts';
import { finding, type Finding } from './finding.ts';

/** VolumeSizes whose claims may fill in spite of `auto`. It says nothing if none has that. */
export async function checkUsage(cluster: Cluster): Promise<Finding[]> {
  const watched = ((await listVolumeSizes(cluster)) ?? []).map(summaryOf).filter(({ auto }) => auto);
  const findings = watched.flatMap(({ auto, ...ref }) =>
    needsAttention(auto?.reason) ? finding('warning', `volumesize ${keyOf(ref)}`, auto?.message ?? '') : [],
  );
  if (findings.length > 0 || watched.length === 0) return findings;
  return [finding('ok', 'usage', 'No VolumeSize with spec.auto reports a problem.')];
}
