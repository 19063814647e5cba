// Turns a decided call into a CSI request, with its Secret, and the answer into an outcome.
import { fromBase64 } from '../util/text.ts';
import { annotatedSecret } from '../volume/migrated.ts';
import type { ManagedClaim } from '../volume/observer.ts';
import { explain, type ClaimReason } from '../volume/reasons.ts';
import { capabilityOf } from '../volume/volume.ts';
import { CsiError } from '../csi/errors.ts';
import { isForbidden } from '../kube/errors.ts';
import { SECRETS } from '../kube/objects.ts';
import type { Reconciliation } from './context.ts';
import { callFailed, expansionAnswered, type CallOutcome } from './rules/answers.ts';
import type { Call, ExpansionFacts } from './rules/facts.ts';

export type Secrets = Record<string, string>;

/** The secrets that the volume names for this call, or why they cannot be had. */
export async function readSecrets(
  { cluster, managed: { volume } }: Reconciliation,
  call: Call,
): Promise<{ secrets: Secrets } | { why: ClaimReason }> {
  const forModify =
    call.kind === 'Modify'
      ? annotatedSecret(volume.object, 'volume.kubernetes.io/controller-modify-secret')
      : undefined;
  const ref = forModify ?? volume.secret;
  if (!ref || (call.kind === 'Expand' && call.nodeOnly)) return { secrets: {} };
  try {
    const secret = await cluster.get(SECRETS, ref);
    if (!secret) return { why: explain('SecretMissing', { secret: ref }) };
    const entries = Object.entries(secret.data ?? {}).map(([key, value]) => [key, fromBase64(value)]);
    return { secrets: Object.fromEntries(entries) };
  } catch (error) {
    if (isForbidden(error)) return { why: explain('SecretForbidden', { secret: ref }) };
    throw error;
  }
}

/** A class's Secret is copied to a volume only when the volume is made. The call goes ahead: the driver may manage. */
export function lacksClassSecret({ volume, storageClass }: ManagedClaim, call: Call): boolean {
  const named = storageClass?.parameters?.['csi.storage.k8s.io/controller-expand-secret-name'] !== undefined;
  return named && !volume.secret && !volume.migrated && call.kind === 'Expand' && !call.nodeOnly;
}

/** Makes the call. The driver's failures are outcomes too. */
export async function callDriver(
  { driver, managed }: Reconciliation,
  facts: ExpansionFacts,
  call: Call,
  { secrets, timeout }: { secrets: Secrets; timeout: number },
): Promise<CallOutcome> {
  const { volume } = managed;
  const { migrated, handle: volumeId } = volume;
  try {
    if (call.kind === 'Modify') {
      const mutableParameters = { ...call.parameters, ...extraMetadata(managed) };
      await driver.call('ControllerModifyVolume', { volumeId, secrets, mutableParameters }, { timeout, migrated });
      return { kind: 'Modified', className: call.className };
    }
    if (call.nodeOnly) return { kind: 'Expanded', capacity: call.size, nodeExpansionRequired: true, assumed: false };

    const multiWriter = facts.driver?.kind === 'Connected' && facts.driver.singleNodeMultiWriter;
    const capacityRange = { requiredBytes: `${call.size}` };
    const request = { volumeId, capacityRange, secrets, volumeCapability: capabilityOf(volume, multiWriter) };
    return expansionAnswered(call, await driver.call('ControllerExpandVolume', request, { timeout, migrated }));
  } catch (error) {
    if (!(error instanceof CsiError)) throw error;
    const withoutSecret = lacksClassSecret(managed, call) ? volume.object.metadata.name : undefined;
    return callFailed(call, volume.driver, error, withoutSecret);
  }
}

function extraMetadata({ claim, volume, plugin }: ManagedClaim): Record<string, string> {
  if (!plugin.spec.expansion.extraModifyMetadata) return {};
  return {
    'csi.storage.k8s.io/pvc/name': claim.metadata.name,
    'csi.storage.k8s.io/pvc/namespace': claim.metadata.namespace,
    'csi.storage.k8s.io/pv/name': volume.object.metadata.name,
  };
}
