import { resource } from '../kube/objects.ts';
import type { OperatorProfile } from './generated.ts';

export type { OperatorProfile };
export type OperatorProfileSpec = OperatorProfile['spec'];

export const OPERATOR_PROFILES = resource<OperatorProfile>('csi-expander.dev/v1alpha1', 'OperatorProfile');
