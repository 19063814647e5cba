import { readClassSettings } from '../../volume/policy.ts';
import type { Cluster } from '../../kube/cluster.ts';
import { STORAGE_CLASSES } from '../../kube/objects.ts';
import { command } from '../../util/text.ts';
import { finding, type Finding } from './finding.ts';

/** Names each StorageClass with an annotation of ours that makes no sense. */
export async function checkClasses(cluster: Cluster): Promise<Finding[]> {
  return (await cluster.list(STORAGE_CLASSES)).flatMap((storageClass) => {
    const { name } = storageClass.metadata;
    const { problems, modeProblem } = readClassSettings(storageClass);
    if (problems.length === 0) return [];
    const effect = modeProblem ? ' Its claims may wait to grow until that is fixed.' : '';
    const message = `${problems.join('. ')}.${effect} To fix it: ${command`kubectl edit storageclass ${name}`}`;
    return finding(modeProblem ? 'failed' : 'warning', `StorageClass ${name}`, message);
  });
}
