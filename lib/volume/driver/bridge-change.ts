// While a command swaps a driver's resizer and bridge, a Healthy plugin may have neither.
import { BRIDGE_CHANGE_ANNOTATION } from '../../api/names.ts';
import { command } from '../../util/text.ts';
import type { Plugin } from '../../api/plugin.ts';

export function bridgeChangeOf({ metadata }: Plugin): string | undefined {
  return metadata.annotations?.[BRIDGE_CHANGE_ANNOTATION];
}

/** Follows the name of a plugin. */
export function describeBridgeChange(driver: string, action: string): string {
  return `is paused while its bridge is changed, so no pod is evicted. If that command was interrupted, run it again (${command`csi-expander bridge ${action} ${driver}`})`;
}
