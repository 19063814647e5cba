import { keyOf, type NamespacedRef } from '../kube/objects.ts';
import { command, printable } from '../util/text.ts';
import { describeUse, howToFree, type Blocked } from './advice.ts';
import { RESIZER_ANNOTATION } from '../api/names.ts';

export interface Blockage extends Blocked {
  /** From the mode rule. */
  because: string;
}

interface Row<Details> {
  /** The reason of the Warning event when a claim starts to wait. A failure has its own event, and routine needs none. */
  event?: string;
  message(details: Details): string;
}

const row = <Details>(message: (details: Details) => string, event?: string): Row<Details> => ({ message, event });

function blocked(blockage: Blockage): string {
  return `The ${blockage.because}, and the volume is in use by ${describeUse(blockage.use)}. ${howToFree(blockage)}`;
}

/** Every reason for which a claim waits, with the next step. docs/why-is-it-waiting.md has a row for each. */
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
      `The file system must first finish growing to ${size}, which needs a running pod that uses the claim. The volume then grows to the larger request.`,
  ),
  Marked: row(
    ({ size }: { size: string }) =>
      `This claim is the next to grow to ${size}. Its next pod is held, and the driver is called as soon as the volume is free and the request is raised.`,
  ),
  Queued: row(
    ({ driver }: { driver: string }) =>
      `The driver ${driver} is busy with other volumes, and this one is queued. The flag --workers sets how many grow at once.`,
  ),
  HoldEnding: row(
    ({ pod }: { pod: string }) =>
      `The hold has ended and ${pod} is about to use the volume, so the driver is not called. The request waits until the volume is free again.`,
  ),
  OtherResizer: row(({ driver, lease }: { driver: string; lease?: string }) =>
    lease
      ? `Another resizer holds Lease ${lease}, so the calls to ${driver} are left to it. If nothing happens, check its log.`
      : `The volume is free, and the call is up to the resizer of ${driver}, whose backoff can last five minutes. Keep the volume unused until then.`,
  ),
  PluginUnavailable: row(
    ({ driver, cause }: { driver: string; cause: string }) =>
      `The driver ${driver} cannot be reached (${cause}). Growth resumes when it answers. Check its pods, and its CSIPlugin if it has one.`,
    'PluginUnavailable',
  ),
  Backoff: row(
    ({ error, refusedFree }: { error: string; refusedFree?: boolean }) =>
      `The driver failed with ${error}. ${refusedFree ? 'It also refused while the volume was free, so a restart does not help. ' : ''}The call is retried. If it keeps failing, check the driver's log.`,
  ),
  Infeasible: row(
    ({ error, fix }: { error: string; fix: string }) =>
      `The driver cannot do this: ${error}. ${fix}, and it is retried at once.`,
  ),
  UnsuitableSize: row(
    ({ driver, rule, size, better }: { driver: string; rule: string; size: string; better?: string }) =>
      `The driver ${driver} ${rule}, so it would never reach ${size}. ${better ? `Use ${better}.` : 'The volume cannot grow any further.'}`,
    'UnsuitableSize',
  ),
  Unsupported: row(
    ({ driver, work }: { driver: string; work: string }) =>
      `The driver ${driver} does not support ${work}. Upgrade it and change the request, or move the data to a new claim.`,
    'Unsupported',
  ),
  InvalidVolume: row(
    ({ volume, problem }: { volume: string; problem: string }) =>
      `Volume ${volume} cannot be described to its CSI driver: ${problem}. Fix the PersistentVolume, or move the data to a new claim.`,
    'VolumeResizeFailed',
  ),
  VolumeUpdateRefused: row(
    ({ volume, error }: { volume: string; error: string }) =>
      `The driver has changed the volume, but the API server refused to record that on volume ${volume}: ${error}. Allow csi-expander to patch the volume.`,
  ),
  StorageClassMissing: row(
    ({ name }: { name: string }) =>
      `StorageClass ${name} does not exist, so whether the volume may grow while in use is unknown. Create the class again.`,
    'StorageClassMissing',
  ),
  InvalidStorageClass: row(
    ({ name, problem }: { name: string; problem: string }) =>
      `Whether the volume may grow while in use is unknown, because ${problem}. Fix it with: ${command`kubectl edit storageclass ${name}`}`,
    'InvalidStorageClass',
  ),
  ClaimDeleted: row(
    ({ volume }: { volume: string }) =>
      `The claim has been deleted, so volume ${volume} is left as it is. Its data is deleted when its last pod stops, unless its reclaim policy is Retain.`,
    'ClaimDeleted',
  ),
  NotMigrated: row(
    ({ driver }: { driver: string }) =>
      `This in-tree volume waits for kube-controller-manager to hand it over with the annotation ${RESIZER_ANNOTATION}=${driver}. If the annotation does not appear, check that controller's log.`,
  ),
  SecretMissing: row(
    ({ secret }: { secret: NamespacedRef }) =>
      `Secret ${keyOf(secret)}, which the volume names, does not exist. Create it with the credentials that the driver needs.`,
  ),
  SecretForbidden: row(
    ({ secret }: { secret: NamespacedRef }) =>
      `csi-expander is forbidden to read Secret ${keyOf(secret)}, which the volume names. Grant "get" on it to the expander's service account, with a Role and RoleBinding in namespace ${secret.namespace}.`,
  ),
  SecretNotOnVolume: row(
    ({ volume, error }: { volume: string; error?: string }) =>
      `${error ? `The driver failed with ${error}. ` : ''}The StorageClass names an expand Secret, but volume ${volume} was created without it, so no credentials are sent. Add spec.csi.controllerExpandSecretRef (name and namespace) with: ${command`kubectl edit pv ${volume}`}`,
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
