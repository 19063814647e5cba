import type { V1LabelSelector } from '@kubernetes/client-node';
import type { Condition } from '../kube/conditions.ts';
import { resource, type Metadata, type NamespacedRef } from '../kube/objects.ts';

/** The claims that are meant. It has either a name or a selector. */
export interface Target {
  kind: 'StatefulSet' | 'Deployment' | 'PersistentVolumeClaim';
  name?: string;
  template?: string;
  selector?: V1LabelSelector;
}

export interface WindowSpec {
  schedule: string;
  duration: string;
  timeZone?: string;
}

/** The API server fills in the defaults. */
export interface AutoSpec {
  limit: string;
  threshold: string;
  step: string;
  recommendOnly?: boolean;
}

/** What `usage` remembers of one claim since it last grew. The samples come oldest first. */
export interface ClaimHistory {
  name: string;
  capacity: string;
  fileSystemBytes: number;
  inodes?: number;
  samples: { time: string; usedBytes: number; usedInodes?: number }[];
}

/** Why `usage` asked for its size, and how the volume was before. */
export interface GrowthCause extends Pick<ClaimHistory, 'capacity' | 'fileSystemBytes' | 'inodes'> {
  time: string;
  message: string;
  streak: number;
  /** When growth was asked for in the day up to `time`, oldest first. Kept only where a plugin limits that. */
  recent?: string[];
}

export interface AutoStatus {
  size?: string;
  target?: string;
  used?: string;
  fullAt?: string;
  reason?: string;
  message?: string;
  cause?: GrowthCause;
  claims?: ClaimHistory[];
  observedGeneration?: number;
}

/** manifests/rollout/crd.yaml describes each field. */
export interface VolumeSizeSpec {
  target: Target;
  size?: string;
  auto?: AutoSpec;
  restarts?: { window?: WindowSpec; last?: V1LabelSelector; settle?: string };
  suspend?: boolean;
  approval?: Approval;
}

export interface Approval {
  user: string;
  claims: { name: string; uid: string; mayEvict?: boolean; podUID?: string; failures?: number }[];
  retries?: string[];
  resizerRetries?: boolean;
  timeout: string;
  readyTimeout: string;
}

export interface VolumeSizeStatus {
  observedGeneration?: number;
  target?: string;
  size?: string;
  auto?: AutoStatus;
  progress?: string;
  states?: Record<string, number>;
  claims?: { name: string; capacity?: string; state: string }[];
  conditions?: (Condition & { observedGeneration?: number })[];
}

export interface VolumeSize {
  metadata: Metadata & NamespacedRef;
  spec: VolumeSizeSpec;
  status?: VolumeSizeStatus;
}

export const VOLUME_SIZES = resource<VolumeSize>('csi-expander.dev/v1alpha1', 'VolumeSize', 'volumesizes');
