import type { AdvertisedMode } from '../csi/identity.ts';
import type { Claim } from '../kube/objects.ts';
import { formatBytes } from '../util/quantity.ts';
import { MODE_ANNOTATION } from '../api/names.ts';
import { refusalMeansInUse, type Policy } from './policy.ts';
import type { ClaimReason } from './reasons.ts';
import { readRecord } from '../api/records.ts';
import type { Volume } from './volume.ts';

export type Mode =
  | { kind: 'Online' }
  /** `because` is a clause about the driver, for messages. */
  | { kind: 'Offline'; because: string }
  | { kind: 'AttachedOnly' }
  /** The mode depends on the driver, which has not answered a probe yet. */
  | { kind: 'Unheard' }
  /** The StorageClass may set the mode, and it is missing or invalid. */
  | { kind: 'Unreadable'; why: ClaimReason };

/** The one mode rule: how this volume may grow to `size`. */
export function modeOf(
  { claim, volume, policy }: { claim: Claim; volume: Volume; policy: Policy },
  size: bigint,
  advertised: AdvertisedMode | undefined,
): Mode {
  if (policy.unreadable) return { kind: 'Unreadable', why: policy.unreadable };
  const mode = policy.mode === 'Auto' ? advertised : policy.mode;
  if (mode === 'AttachedOnly') return { kind: 'AttachedOnly' };

  const offline = (detail: string): Mode => ({
    kind: 'Offline',
    because: `driver ${volume.driver} only supports offline expansion${detail}`,
  });
  if (mode === 'Offline') return offline('');
  // After FAILED_PRECONDITION the caller must see that the volume is not published before it tries again:
  // https://github.com/container-storage-interface/spec/blob/master/spec.md#controllerexpandvolume-errors
  // Some drivers give that code for other causes, which the plugin or the StorageClass says.
  const refusal = refusalMeansInUse(policy) ? readRecord(claim, 'RefusedInUse') : undefined;
  if (refusal)
    return offline(
      ` of this volume (it refused while the volume was in use, with ${refusal.error}; if that has another cause, annotate the StorageClass with ${MODE_ANNOTATION}=Online)`,
    );

  const threshold = policy.offlineWhenCrossing;
  if (threshold !== undefined && volume.capacity <= threshold && size > threshold)
    return offline(` past ${formatBytes(threshold)}`);
  return mode === undefined ? { kind: 'Unheard' } : { kind: 'Online' };
}
