import { resource, type Metadata, type NamespacedRef } from '../kube/objects.ts';
import type { VolumeSize } from './generated.ts';

export type { VolumeSize };
export type VolumeSizeSpec = VolumeSize['spec'];
export type NewVolumeSize = { metadata: Partial<Metadata> & NamespacedRef; spec: VolumeSizeSpec };
/** The claims that are meant. It has either a name or a selector. */
export type Target = VolumeSizeSpec['target'];
export type Restarts = NonNullable<VolumeSizeSpec['restarts']>;
export type WindowSpec = NonNullable<Restarts['window']>;
export type AutoSpec = NonNullable<VolumeSizeSpec['auto']>;
export type Approval = NonNullable<VolumeSizeSpec['approval']>;

export type VolumeSizeStatus = NonNullable<VolumeSize['status']>;
export type AutoStatus = NonNullable<VolumeSizeStatus['auto']>;
/** What `usage` remembers of one claim since it last grew. The samples come oldest first. */
export type ClaimHistory = NonNullable<AutoStatus['claims']>[number];
/** Why `usage` asked for its size, and how the volume was before. */
export type GrowthCause = NonNullable<AutoStatus['cause']>;

export const VOLUME_SIZES = resource<VolumeSize>('csi-expander.dev/v1alpha1', 'VolumeSize');
