import { findCondition } from '../../kube/conditions.ts';
import { command } from '../../util/text.ts';
import { bridgeChangeOf, describeBridgeChange } from '../../volume/driver/bridge-change.ts';
import { describeStale, isHeartbeatLate } from '../../volume/driver/heartbeat.ts';
import { isGuardOnly, type Plugin } from '../../api/plugin.ts';
import { finding, type Finding } from './finding.ts';

/** What a plugin's status says, as far as it can still be believed. */
export function judgeHealth(plugin: Plugin, now: number): Finding {
  const { metadata, status = {} } = plugin;
  const about = `driver ${metadata.name}`;
  const change = bridgeChangeOf(plugin);
  if (change) return finding('failed', about, `Its CSIPlugin ${describeBridgeChange(metadata.name, change)}.`);
  const ready = findCondition(status.conditions, 'Ready');
  if (!ready)
    return finding(
      'failed',
      about,
      'Its CSIPlugin has no status: the health function has not checked it yet, or is not running.',
    );
  if (isHeartbeatLate(plugin, now)) {
    const what = isGuardOnly(plugin)
      ? `The health function last checked its CSIPlugin at ${status.lastProbeTime}, so other functions may be unreachable too.`
      : `It ${describeStale(status)}, and no pod is evicted or held for it.`;
    const message = `${what} The health function is down, gets no pings, or cannot write the status. Check its log.`;
    return finding('failed', about, message);
  }
  if (ready.status !== 'True') {
    const look = command`kubectl describe csiplugin ${metadata.name}`;
    return finding('failed', about, `Its CSIPlugin is ${status.phase}. ${ready.message} See: ${look}`);
  }
  if ((ready.observedGeneration ?? Infinity) < (metadata.generation ?? 0))
    return finding(
      'unproven',
      about,
      'Its CSIPlugin has changed since the health function last checked it. Run this again in a minute.',
    );
  return finding('ok', about, ready.message ?? 'It is healthy.');
}
