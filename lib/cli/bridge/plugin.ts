// The change to a driver's plugin, and its reverse.
import { ADOPTED_LABEL } from '../../api/names.ts';
import { LONGEST_CALL } from '../../api/records.ts';
import { SWITCH } from '../../util/go-flags.ts';
import { pluginFor, type NewPlugin } from '../../volume/driver/known-drivers.ts';
import type { Plugin, PluginSpec } from '../../api/plugin.ts';
import { formatDuration, MINUTE, parseDuration } from '../../util/duration.ts';
import { flagOf } from './command-line.ts';
import type { SavedPlugin } from './record.ts';
import type { Container } from './workload.ts';

/** All of a plugin that these commands write. */
export interface PluginSettings {
  adopted?: string;
  spec: NewPlugin['spec'];
}

export interface ResizerSettings {
  /** Milliseconds. */
  timeout?: number;
  leaseNamespace?: string;
  extraModifyMetadata?: boolean;
}

const DEFAULT_TIMEOUT = 2 * MINUTE;

export function savePlugin({ metadata, spec }: Plugin): SavedPlugin {
  const adopted = metadata.labels?.[ADOPTED_LABEL];
  return { ...(adopted !== undefined && { adopted }), spec };
}

export function settingsOf(resizer: Container, namespace: string): ResizerSettings {
  const read = (name: string): string => flagOf(resizer, name, namespace) ?? '';
  const leaseNamespace = read('leader-election-namespace');
  return {
    // Before version 1.0 the flag was csiTimeout.
    timeout: parseDuration(read('timeout') || read('csiTimeout')),
    leaseNamespace: /^[a-z0-9-]+$/.test(leaseNamespace) && leaseNamespace !== namespace ? leaseNamespace : undefined,
    extraModifyMetadata: SWITCH.read(read('extra-modify-metadata')) || undefined,
  };
}

/** It is no longer adopted, since adoption only keeps guard-only plugins. */
export function bridgedPlugin(
  driver: string,
  present: Plugin | undefined,
  pods: NonNullable<PluginSpec['pods']>,
  resizer: ResizerSettings,
): PluginSettings {
  const { endpoints: _, ...spec }: NewPlugin['spec'] = present?.spec ?? pluginFor(driver)?.spec ?? { expansion: {} };
  const expansion = { ...spec.expansion };
  // A shorter timeout is not copied: it only makes the outcome of a slow call uncertain.
  const timeout = Math.min(resizer.timeout ?? 0, LONGEST_CALL);
  if (timeout > (parseDuration(expansion.timeout ?? '') ?? DEFAULT_TIMEOUT))
    expansion.timeout = formatDuration(timeout);
  if (resizer.extraModifyMetadata) expansion.extraModifyMetadata ??= true;
  const leaseNamespace = resizer.leaseNamespace ?? spec.leaseNamespace;
  return {
    spec: {
      ...spec,
      pods,
      ...(leaseNamespace && { leaseNamespace }),
      ...(spec.insecure && { insecure: false }),
      expansion,
    },
  };
}

/** Restores the fields that `bridgedPlugin` sets or that need a bridge. Later edits to other fields are kept. */
export function restoredPlugin({ spec }: Plugin, { adopted, spec: old }: SavedPlugin): PluginSettings {
  const { pods, endpoints, insecure, leaseNamespace, onHealthTimeout } = old;
  const { timeout, extraModifyMetadata } = old.expansion;
  const mode = spec.expansion.mode === 'Auto' ? old.expansion.mode : spec.expansion.mode;
  const expansion = { ...spec.expansion, mode, timeout, extraModifyMetadata };
  return { adopted, spec: { ...spec, pods, endpoints, insecure, leaseNamespace, onHealthTimeout, expansion } };
}

/** Makes a plugin with no record guard-only. Undefined if its mode, which guard-only requires, is unknown. */
export function unbridgedPlugin({ metadata, spec, status }: Plugin): PluginSettings | undefined {
  const advertised = status?.expansionMode === 'Unknown' ? 'Online' : status?.expansionMode;
  const mode =
    spec.expansion.mode === 'Auto'
      ? (pluginFor(metadata.name)?.spec.expansion.mode ?? advertised)
      : spec.expansion.mode;
  const { pods, endpoints: _, ...rest } = spec;
  const leaseNamespace = spec.leaseNamespace ?? pods?.namespace;
  return (
    mode && { spec: { ...rest, leaseNamespace, onHealthTimeout: 'Report', expansion: { ...spec.expansion, mode } } }
  );
}
