import type { Cluster } from '../kube/cluster.ts';
import { isConflict, isForbidden, isNotFound } from '../kube/errors.ts';
import type { Notice } from '../kube/events.ts';
import { PODS } from '../kube/objects.ts';
import { messageOf, printable } from '../output/text.ts';
import { durationOf, type InstanceStatus, type Plugin } from '../plugin/plugin.ts';
import { hasTimedOut } from './assess.ts';

/** The instance whose pod is to be deleted now, if any: at most one for each plugin and timeout. */
export function dueForRestart(plugin: Plugin, instances: InstanceStatus[], now: number): InstanceStatus | undefined {
  const { spec, status } = plugin;
  if (spec.onHealthTimeout !== 'RestartPod') return undefined;
  if (now - Date.parse(status?.lastRestart?.at ?? '') < durationOf(plugin, 'healthTimeout')) return undefined;

  return instances.find((instance) => {
    // A pod that started long before we first looked may have been healthy all along, so one probe is not enough.
    const failedBefore = status?.instances?.some(({ podUID, cause }) => podUID === instance.podUID && cause);
    // A fault on our side is no reason to restart a driver.
    return hasTimedOut(instance) && instance.podUID && failedBefore && instance.cause !== 'NoClientCertificate';
  });
}

/** Deletes exactly that pod. The result tells how it went, and is a Warning with the mend if it could not be done. */
export async function restart(
  cluster: Cluster,
  { spec }: Plugin,
  { name, podUID: uid }: InstanceStatus,
): Promise<Notice | undefined> {
  const namespace = spec.pods?.namespace;
  try {
    await cluster.delete(PODS, { namespace, name, uid });
    return {
      type: 'Warning',
      reason: 'RestartedPod',
      message: `Deleted pod ${namespace}/${name}, which missed its healthTimeout of ${spec.healthTimeout}.`,
    };
  } catch (error) {
    if (isNotFound(error) || isConflict(error)) return undefined;
    const mend = isForbidden(error)
      ? `grant "delete" on pods to the health function's service account, with a Role and RoleBinding in namespace ${namespace}`
      : printable(messageOf(error));
    return { type: 'Warning', reason: 'RestartFailed', message: `RestartPod could not delete the pod: ${mend}.` };
  }
}
