import { reasonsOf, rowOf, rowsWith, type Columns, type Reason } from '../api/reason.ts';
import { keyOf, type NamespacedRef } from '../kube/objects.ts';
import { command } from '../util/text.ts';
import { describeUse, howToFree, type Blocked } from './advice.ts';
import { RESIZER_ANNOTATION } from '../api/names.ts';

export interface Blockage extends Blocked {
  /** From the mode rule. */
  because: string;
}

/** A claim's event is for the start of its wait. A failure has its own event, and routine needs none. */
interface ClaimColumns extends Columns {
  /** The event's reason, where external-resizer has a name for it. */
  eventReason?: string;
  /** It ends with a change in who has the volume, after which the call comes at once. */
  awaitsUse?: boolean;
  /** We also give it while another resizer makes the calls, and so must clear it then. */
  alsoDelegated?: boolean;
}

const progressing = rowsWith<ClaimColumns>({ kind: 'Progressing', retry: 'OnChange' });
const waiting = rowsWith<ClaimColumns>({ kind: 'Waiting', retry: 'OnChange' });
const stalled = rowsWith<ClaimColumns>({ kind: 'Stalled', retry: 'OnChange' });

function blocked(blockage: Blockage): string {
  return `The ${blockage.because}, and the volume is in use by ${describeUse(blockage.use)}. ${howToFree(blockage)}`;
}

/** Every reason for which a claim waits, with the next step. docs/why-is-it-waiting.md has a row for each. */
export const REASONS = {
  InUse: waiting(blocked, { event: 'Warning', awaitsUse: true, alsoDelegated: true }),
  Attached: waiting(blocked, { event: 'Warning', awaitsUse: true, alsoDelegated: true }),
  NotAttached: waiting(
    ({ driver }: { driver: string }) =>
      `The driver ${driver} expands a volume only while it is attached. It will grow as soon as a pod that uses the claim runs.`,
    { event: 'Warning', awaitsUse: true, alsoDelegated: true },
  ),
  NodeExpansion: progressing(
    ({ size }: { size: string }) =>
      `The file system must first finish growing to ${size}, which needs a running pod that uses the claim. The volume then grows to the larger request.`,
    { alsoDelegated: true },
  ),
  Marked: progressing(
    ({ size }: { size: string }) =>
      `This claim is the next to grow to ${size}. Its next pod is held, and the driver is called as soon as the volume is free and the request is raised.`,
    { awaitsUse: true, alsoDelegated: true },
  ),
  Queued: progressing(
    ({ driver }: { driver: string }) =>
      `The driver ${driver} is busy with other volumes, and this one is queued. The flag --workers sets how many grow at once.`,
  ),
  HoldEnding: waiting(
    ({ pod }: { pod: string }) =>
      `The hold has ended and ${pod} is about to use the volume, so the driver is not called. The request waits until the volume is free again.`,
    { retry: 'Poll' },
  ),
  OtherResizer: progressing(
    ({ driver, lease }: { driver: string; lease?: string }) =>
      lease
        ? `Another resizer holds Lease ${lease}, so the calls to ${driver} are left to it. If nothing happens, check its log.`
        : `The volume is free, and the call is up to the resizer of ${driver}, whose backoff can last five minutes. Keep the volume unused until then.`,
    { alsoDelegated: true },
  ),
  PluginUnavailable: waiting(
    ({ driver, cause }: { driver: string; cause: string }) =>
      `The driver ${driver} cannot be reached (${cause}). Growth resumes when it answers. Check its pods, and its CSIPlugin if it has one.`,
    { event: 'Warning', retry: 'Poll' },
  ),
  Backoff: waiting(
    ({ error, refusedFree }: { error: string; refusedFree?: boolean }) =>
      `The driver failed with ${error}. ${refusedFree ? 'It also refused while the volume was free, so a restart does not help. ' : ''}The call is retried. If it keeps failing, check the driver's log.`,
  ),
  Infeasible: stalled(
    ({ error, fix }: { error: string; fix: string }) =>
      `The driver cannot do this: ${error}. ${fix}, and it is retried at once.`,
  ),
  UnsuitableSize: stalled(
    ({ driver, rule, size, better }: { driver: string; rule: string; size: string; better?: string }) =>
      `The driver ${driver} ${rule}, so ${better ? `it would never reach ${size}. Use ${better}` : 'the volume cannot grow any further'}.`,
    { event: 'Warning', alsoDelegated: true },
  ),
  Unsupported: stalled(
    ({ driver, work }: { driver: string; work: string }) =>
      `The driver ${driver} does not support ${work}. Upgrade it and change the request, or move the data to a new claim.`,
    { event: 'Warning' },
  ),
  InvalidVolume: stalled(
    ({ volume, problem }: { volume: string; problem: string }) =>
      `Volume ${volume} cannot be described to its CSI driver: ${problem}. Fix the PersistentVolume, or move the data to a new claim.`,
    { event: 'Warning', eventReason: 'VolumeResizeFailed' },
  ),
  VolumeUpdateRefused: stalled(
    ({ volume, error }: { volume: string; error: string }) =>
      `The driver has changed the volume, but the API server refused to record that on volume ${volume}: ${error}. Allow csi-expander to patch the volume.`,
  ),
  StorageClassMissing: stalled(
    ({ name }: { name: string }) =>
      `StorageClass ${name} does not exist, so whether the volume may grow while in use is unknown. Create the class again.`,
    { event: 'Warning', retry: 'Poll' },
  ),
  InvalidStorageClass: stalled(
    ({ name, problem }: { name: string; problem: string }) =>
      `Whether the volume may grow while in use is unknown, because ${problem}. Fix it with: ${command`kubectl edit storageclass ${name}`}`,
    { event: 'Warning', retry: 'Poll' },
  ),
  ClaimDeleted: stalled(
    ({ volume }: { volume: string }) =>
      `The claim has been deleted, so volume ${volume} is left as it is. Its data is deleted when its last pod stops, unless its reclaim policy is Retain.`,
    { event: 'Warning' },
  ),
  NotMigrated: waiting(
    ({ driver }: { driver: string }) =>
      `This in-tree volume waits for kube-controller-manager to hand it over with the annotation ${RESIZER_ANNOTATION}=${driver}. If the annotation does not appear, check that controller's log.`,
    { alsoDelegated: true },
  ),
  SecretMissing: stalled(
    ({ secret }: { secret: NamespacedRef }) =>
      `Secret ${keyOf(secret)}, which the volume names, does not exist. Create it with the credentials that the driver needs.`,
  ),
  SecretForbidden: stalled(
    ({ secret }: { secret: NamespacedRef }) =>
      `csi-expander is forbidden to read Secret ${keyOf(secret)}, which the volume names. Grant "get" on it to the expander's service account, with a Role and RoleBinding in namespace ${secret.namespace}.`,
  ),
  SecretNotOnVolume: stalled(
    ({ volume, error }: { volume: string; error?: string }) =>
      `${error ? `The driver failed with ${error}. ` : ''}The StorageClass names an expand Secret, but volume ${volume} was created without it, so no credentials are sent. Add spec.csi.controllerExpandSecretRef (name and namespace) with: ${command`kubectl edit pv ${volume}`}`,
  ),
  AttributesClassMissing: stalled(
    ({ name }: { name: string }) =>
      `VolumeAttributesClass ${name} does not exist. Create it, or name another in the claim.`,
    { event: 'Warning', eventReason: 'VolumeModifyFailed', retry: 'Poll' },
  ),
};

/** What the Waiting condition says. */
export type ClaimReason = Reason<keyof typeof REASONS>;

export const explain = reasonsOf(REASONS);

export function explainBlockage(blockage: Blockage): ClaimReason {
  return explain(blockage.use.kind === 'Pods' ? 'InUse' : 'Attached', blockage);
}

export function isReason(text: string | undefined): text is ClaimReason['reason'] {
  return rowOf(REASONS, text) !== undefined;
}
