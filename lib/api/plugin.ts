import type { V1LabelSelector } from '@kubernetes/client-node';
import type { AdvertisedMode, Trouble } from '../csi/identity.ts';
import type { Condition } from '../kube/conditions.ts';
import { resource, type Metadata } from '../kube/objects.ts';
import { parseDuration } from '../util/duration.ts';

export const MODES = ['Auto', 'Online', 'Offline', 'AttachedOnly'] as const;
export const WHEN_IN_USE = ['Deny', 'Defer', 'Restart'] as const;

export type Phase = 'Starting' | 'Healthy' | 'Unhealthy';

/** manifests/crd.yaml describes each field. What has a default there is always present here. */
export interface PluginSpec {
  endpoints?: string[];
  pods?: { namespace: string; selector: V1LabelSelector; port: number; container?: string };
  leaseNamespace?: string;
  insecure: boolean;
  expansion: Expansion;
  healthTimeout: string;
  onHealthTimeout: 'Report' | 'RestartPod';
}

export interface Expansion {
  mode: (typeof MODES)[number];
  offlineWhenCrossing?: string;
  exceptions?: ModeException[];
  failedPrecondition?: 'InUse' | 'Transient';
  whenInUse: (typeof WHEN_IN_USE)[number];
  deferFor?: string[];
  sizeStep?: string;
  maxSize?: string;
  maxChangesPerDay?: number;
  timeout: string;
  maxHold: string;
  extraModifyMetadata?: boolean;
}

/** Another mode for the volumes whose parameter has one of `values`, or a value `otherThan` those. */
export interface ModeException {
  parameter: string;
  values?: string[];
  otherThan?: string[];
  mode: Exclude<Expansion['mode'], 'Auto'>;
}

export interface InstanceStatus {
  name: string;
  podUID?: string;
  phase: Phase;
  startedAt: string;
  firstHealthyAt?: string;
  failures?: number;
  bridgeVersion?: string;
  cause?: Trouble['cause'] | 'NoPods' | 'NoAddress';
  message?: string;
}

export interface PluginStatus {
  phase?: Phase;
  expansionMode?: AdvertisedMode;
  healthyInstances?: string;
  lastProbeTime?: string;
  staleTime?: string;
  conditions?: (Condition & { observedGeneration?: number })[];
  instances?: InstanceStatus[];
  lastRestart?: { pod: string; at: string; error?: string };
}

export interface Plugin {
  metadata: Metadata;
  spec: PluginSpec;
  status?: PluginStatus;
}

export const PLUGINS = resource<Plugin>('csi-expander.dev/v1alpha1', 'CSIPlugin', 'csiplugins');

/** A guard-only plugin leaves the calls to the driver's own resizer. */
export function isGuardOnly({ spec }: Plugin): boolean {
  return !spec.endpoints && !spec.pods;
}

/** In milliseconds. The CRD has checked these, so a bad one means that another CRD is installed. */
export function durationOf({ metadata, spec }: Plugin, field: 'timeout' | 'maxHold' | 'healthTimeout'): number {
  const milliseconds = parseDuration(field === 'healthTimeout' ? spec.healthTimeout : spec.expansion[field]);
  if (milliseconds === undefined)
    throw new Error(`CSIPlugin ${metadata.name} has a malformed ${field}: apply manifests/crd.yaml, and fix it`);
  return milliseconds;
}
