import type { AdvertisedMode } from '../csi/identity.ts';
import type { Claim } from '../kube/objects.ts';
import { formatBytes } from '../units/quantity.ts';
import type { Policy } from './policy.ts';
import { readRecord } from './records.ts';
import type { Volume } from './volume.ts';

export type Mode =
  | { kind: 'Online' }
  /** `because` is a clause about the driver, for messages. */
  | { kind: 'Offline'; because: string }
  | { kind: 'AttachedOnly' }
  /** It is the driver's to say, and the driver has not been heard. */
  | { kind: 'Unheard' };

/** The one mode rule: how this volume may grow to `size`. */
export function modeOf(
  { claim, volume, policy }: { claim: Claim; volume: Volume; policy: Policy },
  size: bigint,
  advertised: AdvertisedMode | undefined,
): Mode {
  const mode = policy.mode === 'Auto' ? advertised : policy.mode;
  if (mode === 'AttachedOnly') return { kind: 'AttachedOnly' };

  const offline = (detail: string): Mode => ({
    kind: 'Offline',
    because: `driver ${volume.driver} only supports offline expansion${detail}`,
  });
  // After FAILED_PRECONDITION the caller must see that the volume is not published before it tries again:
  // https://github.com/container-storage-interface/spec/blob/master/spec.md#controllerexpandvolume-errors
  if (readRecord(claim, 'RefusedInUse')) return offline(' of this volume (it refused while the volume was in use)');
  if (mode === 'Offline') return offline('');

  const threshold = policy.offlineWhenCrossing;
  if (threshold !== undefined && volume.capacity <= threshold && size > threshold)
    return offline(` past ${formatBytes(threshold)}`);
  return mode === undefined ? { kind: 'Unheard' } : { kind: 'Online' };
}
