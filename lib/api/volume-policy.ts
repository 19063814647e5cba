import { resource } from '../kube/objects.ts';
import type { VolumePolicy } from './generated.ts';

export type { VolumePolicy };
export type VolumePolicyStatus = NonNullable<VolumePolicy['status']>;

export const VOLUME_POLICIES = resource<VolumePolicy>('csi-expander.dev/v1alpha1', 'VolumePolicy');
