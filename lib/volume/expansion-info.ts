import { modeOf, type Mode } from './mode.ts';
import type { ManagedClaim } from './observer.ts';
import { explain, type ClaimReason } from './reasons.ts';
import { withoutConditions, withoutRecords, withStatus } from '../api/records.ts';
import { whyUnsuitable } from './size-limits.ts';
import { whyNoHold, type NoHold } from './holds.ts';
import { findCondition } from '../kube/conditions.ts';
import { bridgeChangeOf } from './driver/bridge-change.ts';
import { isStale, phaseOf } from './driver/heartbeat.ts';
import { OTHER_RESIZER_CONDITION } from './driver/other-resizer.ts';
import { isGuardOnly, type Phase } from '../api/plugin.ts';

/** How a claim would grow. The webhook tells it to users who may not read volumes and plugins. */
export type ExpansionInfo =
  | { kind: 'Unmanaged' }
  | (Mode & {
      driver: string;
      phase?: Phase | 'Unknown';
      /** Only where the phase is Unknown. */
      lastProbeTime?: string;
      /** The `bridge` command that has begun on the driver, and has not finished. */
      bridgeChange?: string;
      guardOnly: boolean;
      maxHold: string;
      maxRestarts: number;
      /** Its PersistentVolume is being deleted, so no new pod could attach it. */
      isDeleted?: boolean;
      noHold?: NoHold;
      /** Why the volume cannot grow in any mode. */
      problem?: ClaimReason;
      /** Why the driver cannot take this size. */
      unsuitable?: ClaimReason;
      sizeStep?: string;
      /** Whether a node has the volume. It is set only for an offline volume. */
      inUse?: boolean;
      /** Without it, a 0.1.0 instance that outlives the webhook's upgrade would raise a request while its volume is in use. */
      marks: true;
    });

/** How the claim would grow to `size`, once any expansion in progress has finished. */
export function expansionInfoOf(managed: ManagedClaim | undefined, size: bigint, now: number): ExpansionInfo {
  if (!managed) return { kind: 'Unmanaged' };
  const { claim, volume, plugin } = managed;
  const atRest = withStatus(withoutConditions(withoutRecords(claim, 'HoldSpent'), 'FileSystemResizePending'), {
    allocatedResourceStatuses: undefined,
  });
  const asked = { ...atRest, spec: { ...claim.spec, resources: { requests: { storage: `${size}` } } } };
  return {
    ...modeOf(managed, size, plugin.status?.expansionMode),
    driver: volume.driver,
    phase: phaseOf(plugin, now),
    lastProbeTime: isStale(plugin, now) ? plugin.status?.lastProbeTime : undefined,
    bridgeChange: bridgeChangeOf(plugin),
    guardOnly:
      isGuardOnly(plugin) || findCondition(plugin.status?.conditions, OTHER_RESIZER_CONDITION)?.status === 'True',
    maxHold: plugin.spec.expansion.maxHold,
    maxRestarts: plugin.spec.expansion.maxRestarts,
    isDeleted: volume.object.metadata.deletionTimestamp ? true : undefined,
    noHold: whyNoHold({ ...managed, claim: asked }, 0),
    problem: volume.problem
      ? explain('InvalidVolume', { volume: volume.object.metadata.name, problem: volume.problem })
      : undefined,
    unsuitable: whyUnsuitable(managed, size),
    sizeStep: plugin.spec.expansion.sizeStep,
    marks: true,
  };
}
