import { resource } from '../kube/objects.ts';
import { parseDuration } from '../util/duration.ts';
import type { CSIPlugin } from './generated.ts';

export const MODES = ['Auto', 'Online', 'Offline', 'AttachedOnly'] as const;
export const WHEN_IN_USE = ['Deny', 'Defer', 'Restart'] as const;

export type Plugin = CSIPlugin;
export type PluginSpec = Plugin['spec'];
export type Expansion = PluginSpec['expansion'];
/** Another mode for the volumes whose parameter has one of `values`, or a value `otherThan` those. */
export type ModeException = NonNullable<Expansion['exceptions']>[number];
export type PluginStatus = NonNullable<Plugin['status']>;
export type InstanceStatus = NonNullable<PluginStatus['instances']>[number];
export type Phase = InstanceStatus['phase'];

export const PLUGINS = resource<Plugin>('csi-expander.dev/v1alpha1', 'CSIPlugin');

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
