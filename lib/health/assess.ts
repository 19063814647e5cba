import type { Reason } from '../api/reason.ts';
import type { AdvertisedMode, DriverReason } from '../csi/identity.ts';
import { durationOf, type InstanceStatus, type Phase, type Plugin } from '../api/plugin.ts';
import { timestamp } from '../util/duration.ts';

/** What one probe of an instance found. */
export interface Probe {
  name: string;
  pod?: { uid: string; driverStartedAt: string };
  /** Absent if the probe was healthy. */
  failure?: Reason<DriverReason['reason'] | 'NotReady' | 'NoPods' | 'NoAddress'>;
  /** Known once the right driver has answered, ready or not. */
  advertised?: AdvertisedMode;
  /** Known once a bridge has shown a certificate that we trust. */
  certificateExpiry?: number;
  /** Known once a bridge has passed a call on. */
  bridgeVersion?: string;
}

export interface ProbeContext {
  now: number;
  /** A sweep. Events for a plugin include the echo of our own write, which must not count a failure twice. */
  isTick: boolean;
}

export const FAILURES_TO_TURN_UNHEALTHY = 3;

export function assessAll(plugin: Plugin, probes: Probe[], context: ProbeContext): InstanceStatus[] {
  const healthTimeout = durationOf(plugin, 'healthTimeout');
  return probes.map((probe) => {
    const stored = plugin.status?.instances?.find(({ name }) => name === probe.name);
    return assess(stored, probe, { ...context, healthTimeout });
  });
}

/** An instance's new status, from its stored one and a probe. Whatever has not changed stays exactly as it was. */
export function assess(
  stored: InstanceStatus | undefined,
  { name, pod, failure, advertised, bridgeVersion }: Probe,
  { now, healthTimeout, isTick }: ProbeContext & { healthTimeout: number },
): InstanceStatus {
  const restarted = pod !== undefined && (stored?.podUID !== pod.uid || stored.startedAt !== pod.driverStartedAt);
  const previous = restarted ? undefined : stored;
  // Milliseconds are kept, or a short timeout would lose up to a second.
  const identity = {
    name,
    podUID: pod?.uid,
    startedAt: pod?.driverStartedAt ?? previous?.startedAt ?? new Date(now).toISOString(),
    bridgeVersion: advertised ? bridgeVersion : previous?.bridgeVersion,
  };
  const firstHealthyAt = previous?.firstHealthyAt;

  if (!failure) return { ...identity, phase: 'Healthy', firstHealthyAt: firstHealthyAt ?? timestamp(now) };

  const failing = (phase: Phase): InstanceStatus => {
    // A driver's own words may differ each time. Storing them would cause an event, a probe and another write, for ever.
    const sameFault = previous?.phase === phase && previous.cause === 'Failed' && failure.reason === 'Failed';
    return { ...identity, phase, cause: failure.reason, message: sameFault ? previous.message : failure.message };
  };
  if (!firstHealthyAt) return failing(now - Date.parse(identity.startedAt) >= healthTimeout ? 'Unhealthy' : 'Starting');
  if (!isTick && !previous.failures) return previous;
  const failures = Math.min((previous.failures ?? 0) + (isTick ? 1 : 0), FAILURES_TO_TURN_UNHEALTHY);
  return { ...failing(failures < FAILURES_TO_TURN_UNHEALTHY ? 'Healthy' : 'Unhealthy'), firstHealthyAt, failures };
}

/** It has never been healthy since its start, and its time is up. */
export function hasTimedOut({ phase, firstHealthyAt }: InstanceStatus): boolean {
  return phase === 'Unhealthy' && !firstHealthyAt;
}
