// The age of a plugin's health. A status that nobody writes any more must not go on saying Healthy.
import { MINUTE, SECOND, timestamp } from '../../util/duration.ts';
import { isGuardOnly, type Phase, type Plugin, type PluginStatus } from '../../api/plugin.ts';

export type Heartbeat = Pick<PluginStatus, 'lastProbeTime' | 'staleTime'>;

/** How late a heartbeat may be, which is time enough for the health function to restart. */
const GRACE = 90 * SECOND;

/** A status that was stored without a heartbeat never expires. */
export function isHeartbeatLate({ status }: Plugin, now: number): boolean {
  return now >= Date.parse(status?.staleTime ?? '');
}

/** A guard-only plugin has no health to go stale. Its heartbeat only tells `check` that the health function runs. */
export function isStale(plugin: Plugin, now: number): boolean {
  return !isGuardOnly(plugin) && isHeartbeatLate(plugin, now);
}

export function phaseOf(plugin: Plugin, now: number): Phase | 'Unknown' | undefined {
  return isStale(plugin, now) ? 'Unknown' : plugin.status?.phase;
}

export function newHeartbeat(now: number, interval: number): Required<Heartbeat> {
  return { lastProbeTime: timestamp(now), staleTime: timestamp(now + interval + GRACE) };
}

/** Once in each interval by the clock, so that the event of a write comes when a sweep wakes the functions anyway. */
export function isHeartbeatDue(
  { lastProbeTime = '', staleTime = '' }: Heartbeat,
  now: number,
  interval: number,
): boolean {
  const last = Date.parse(lastProbeTime);
  // One that was written for a shorter interval would run out before its turn.
  if (Number.isNaN(last) || now >= Date.parse(staleTime) - GRACE) return true;
  return (
    Math.floor(now / interval) !== Math.floor(last / interval) && Math.abs(now - last) >= Math.min(interval, MINUTE)
  );
}

/** Equal for two versions of a plugin between which only a heartbeat was written. */
export function withoutHeartbeat({ metadata: { uid, generation }, status }: Plugin): string {
  return JSON.stringify([uid, generation, { ...status, lastProbeTime: undefined, staleTime: undefined }]);
}

/** Follows the name of a plugin or its driver. */
export function describeStale({ lastProbeTime }: Heartbeat): string {
  return `was last probed at ${lastProbeTime}, so its health is unknown`;
}
