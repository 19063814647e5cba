import { resource } from '../kube/objects.ts';
import type { VolumeOperation } from './generated.ts';

export type { VolumeOperation };
export type VolumeOperationSpec = VolumeOperation['spec'];
export type VolumeOperationStatus = NonNullable<VolumeOperation['status']>;

export const OPERATIONS = resource<VolumeOperation>('csi-expander.dev/v1alpha1', 'VolumeOperation');
