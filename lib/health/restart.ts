import { isConflict, isForbidden, isNotFound } from '../kube/errors.ts';
import { messageOf, printable } from '../util/text.ts';
import { durationOf, type InstanceStatus, type Plugin } from '../api/plugin.ts';
import { warning, type NewEvent } from '../runtime/recorder.ts';
import { hasTimedOut } from './assess.ts';

/** Certificates are read afresh without one, and the fault may be ours. */
const NOT_FIXED_BY_RESTART: InstanceStatus['cause'][] = ['NoClientCertificate', 'BadCertificate'];

/** The instance whose pod is to be deleted now, if any: at most one for each plugin and timeout. */
export function dueForRestart(plugin: Plugin, instances: InstanceStatus[], now: number): InstanceStatus | undefined {
  const { metadata, spec, status } = plugin;
  if (spec.onHealthTimeout !== 'RestartPod') return undefined;
  // A pod that is older than its plugin may be serving well with no bridge yet, so it too gets the whole timeout.
  const since = Date.parse(status?.lastRestart?.at ?? metadata.creationTimestamp);
  if (now - since < durationOf(plugin, 'healthTimeout')) return undefined;

  return instances.find((instance) => {
    const failedBefore = status?.instances?.some(({ podUID, cause }) => podUID === instance.podUID && cause);
    return hasTimedOut(instance) && instance.podUID && failedBefore && !NOT_FIXED_BY_RESTART.includes(instance.cause);
  });
}

/** Tells how the pod's deletion went. There is nothing to tell if it had gone already. */
export function restartEvent({ spec }: Plugin, pod: string, error?: unknown): NewEvent | undefined {
  const namespace = spec.pods?.namespace;
  if (!error)
    return warning(
      'RestartedPod',
      `Deleted pod ${namespace}/${pod}, which missed its healthTimeout of ${spec.healthTimeout}.`,
    );
  if (isNotFound(error) || isConflict(error)) return undefined;
  const fix = isForbidden(error)
    ? `grant "delete" on pods to the health function's service account, with a Role and RoleBinding in namespace ${namespace}`
    : printable(messageOf(error));
  return warning('RestartFailed', `RestartPod could not delete the pod: ${fix}.`);
}
