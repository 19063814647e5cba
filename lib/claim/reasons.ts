import { keyOf, type Claim, type NamespacedRef } from '../kube/objects.ts';
import { command, printable } from '../output/text.ts';
import { describeUse, howToFree } from './advice.ts';
import { RESIZER_ANNOTATION } from './names.ts';
import { holdIsSpent } from './progress.ts';
import type { InUse } from './use.ts';

export interface Blockage {
  /** From the mode rule. */
  because: string;
  use: InUse;
  claim: Claim;
  size: string;
}

interface Row<Details> {
  /** The reason of the Warning event when a claim starts to wait. A failure has its own event, and routine needs none. */
  event?: string;
  message(details: Details): string;
}

const row = <Details>(message: (details: Details) => string, event?: string): Row<Details> => ({ message, event });

function blocked({ because, use, claim, size }: Blockage): string {
  const { name, namespace } = claim.metadata;
  const again = command`kubectl expand resize ${`pvc/${name}`} ${size} -n ${namespace}`;
  const nextStep =
    use.kind === 'Pods' && holdIsSpent(claim)
      ? `An earlier hold ended without growth, so a restart alone would not be held. To try again: ${again}`
      : howToFree(use, namespace, size);
  return `The ${because}, and the volume is in use by ${describeUse(use)}. ${nextStep}`;
}

/** Every reason for which a claim waits, with the next step. docs/reasons.md has a row for each. */
const ROWS = {
  InUse: row(blocked, 'InUse'),
  Attached: row(blocked, 'Attached'),
  NotAttached: row(
    ({ driver }: { driver: string }) =>
      `The driver ${driver} expands a volume only while it is attached. It will grow as soon as a pod that uses the claim runs.`,
    'NotAttached',
  ),
  NodeExpansion: row(
    ({ size }: { size: string }) =>
      `The file system must first finish growing to ${size}, which needs a running pod that uses the claim. The larger request follows by itself.`,
  ),
  OtherResizer: row(
    ({ driver }: { driver: string }) =>
      `The volume is free, and the call is up to the resizer of ${driver}, whose backoff can last five minutes. Keep the volume unused until then.`,
  ),
  PluginUnavailable: row(
    ({ driver, cause }: { driver: string; cause: string }) =>
      `The driver ${driver} cannot be reached (${cause}). Work goes on by itself when it answers. See its pods, and its CSIPlugin if it has one.`,
    'PluginUnavailable',
  ),
  Backoff: row(
    ({ error }: { error: string }) => `The driver failed with ${error}. If that goes on, see the driver's log.`,
  ),
  Infeasible: row(
    ({ error, mend }: { error: string; mend: string }) =>
      `The driver cannot do this: ${error}. ${mend}, and it is tried at once.`,
  ),
  Unsupported: row(
    ({ driver, work }: { driver: string; work: string }) =>
      `The driver ${driver} does not support ${work}. Upgrade it and change the request, or move the data to a new claim.`,
    'Unsupported',
  ),
  InvalidVolume: row(
    ({ volume, problem }: { volume: string; problem: string }) =>
      `Volume ${volume} cannot be described to its CSI driver: ${problem}. Mend the PersistentVolume, or move the data to a new claim.`,
    'VolumeResizeFailed',
  ),
  NotMigrated: row(
    ({ driver }: { driver: string }) =>
      `This in-tree volume waits for kube-controller-manager to hand it over with the annotation ${RESIZER_ANNOTATION}=${driver}. If that does not come, see its log.`,
  ),
  SecretMissing: row(
    ({ secret }: { secret: NamespacedRef }) =>
      `Secret ${keyOf(secret)}, which the volume names, does not exist. Create it with the credentials that the driver needs.`,
  ),
  SecretForbidden: row(
    ({ secret }: { secret: NamespacedRef }) =>
      `We are forbidden to read Secret ${keyOf(secret)}, which the volume names. Grant "get" on it to the expander's service account, with a Role and RoleBinding in namespace ${secret.namespace}.`,
  ),
  SecretNotOnVolume: row(
    ({ volume, error }: { volume: string; error?: string }) =>
      `${error ? `The driver failed with ${error}. ` : ''}The StorageClass names an expand Secret, but volume ${volume} was made without it, so no credentials are sent. Add spec.csi.controllerExpandSecretRef (name and namespace) with: ${command`kubectl edit pv ${volume}`}`,
  ),
  AttributesClassMissing: row(
    ({ name }: { name: string }) =>
      `VolumeAttributesClass ${name} does not exist. Create it, or name another in the claim.`,
    'VolumeModifyFailed',
  ),
};

export type Reason = keyof typeof ROWS;
type DetailsOf<R extends Reason> = Parameters<(typeof ROWS)[R]['message']>[0];

export const REASONS: { [R in Reason]: Row<DetailsOf<R>> } = ROWS;

/** What the Waiting condition says. */
export interface Explanation {
  reason: Reason;
  message: string;
}

export function explain<R extends Reason>(reason: R, details: DetailsOf<R>): Explanation {
  return { reason, message: printable(REASONS[reason].message(details), 2000) };
}

export function explainBlockage(blockage: Blockage): Explanation {
  return explain(blockage.use.kind === 'Pods' ? 'InUse' : 'Attached', blockage);
}

export function isReason(text: string | undefined): text is Reason {
  return text !== undefined && Object.hasOwn(REASONS, text);
}
