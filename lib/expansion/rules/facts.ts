import type { Failure } from '../../volume/driver/other-resize.ts';
import type { Mode } from '../../volume/mode.ts';
import { WAITING_CONDITION } from '../../api/names.ts';
import type { Policy } from '../../volume/policy.ts';
import { explain, type ClaimReason } from '../../volume/reasons.ts';
import { conditionOf } from '../../api/records.ts';
import type { Use } from '../../volume/use.ts';
import type { Volume } from '../../volume/volume.ts';
import type { Capabilities, AdvertisedMode } from '../../csi/identity.ts';
import type { Claim } from '../../kube/objects.ts';
import { SECOND } from '../../util/duration.ts';

export type Driver =
  | ({ kind: 'Connected' } & Capabilities)
  | { kind: 'Unreachable'; cause: string; advertised?: AdvertisedMode }
  /** It has as many calls as it may have at once. */
  | { kind: 'Busy'; advertised?: AdvertisedMode }
  /** Another resizer makes the calls: because the plugin is guard-only, or because that resizer holds `lease`. */
  | { kind: 'Delegated'; advertised?: AdvertisedMode; lease?: string };

/** Facts that cost a request. A decision asks for one only when it depends on it. */
export interface CostlyFacts {
  driver: Driver;
  use: Use;
  attached: boolean;
  /** What another resizer's events say. */
  failures: Failure[];
  /** The parameters of the pending attributes class; null if there is no such class. */
  parameters: Record<string, string> | null;
}

export interface ExpansionFacts extends Partial<CostlyFacts> {
  now: number;
  claim: Claim;
  volume: Volume;
  policy: Policy;
  maxHold: number;
  isGuardOnly?: boolean;
  isSidecar?: boolean;
  leavesClassesAlone?: boolean;
}

export interface Expand {
  kind: 'Expand';
  size: bigint;
  /** Offline means that the volume must be seen free once more, under the lock. */
  mode: Mode['kind'];
  /** No call is needed: only the kubelet has work left. */
  nodeOnly: boolean;
}

export interface Modify {
  kind: 'Modify';
  className: string;
  parameters: Record<string, string>;
}

export type Call = Expand | Modify;

export type ReadAction = { kind: 'Read'; at: keyof CostlyFacts };

/** No call for now. */
export type WorkResult =
  | { kind: 'Done' }
  /** Without `until`, only a change in the cluster ends the wait. */
  | { kind: 'Wait'; why: ClaimReason; until?: number }
  /** Another resizer's business. */
  | { kind: 'Leave' };

export const DONE: WorkResult = { kind: 'Done' };
export const LEAVE: WorkResult = { kind: 'Leave' };
export const read = (at: keyof CostlyFacts): ReadAction => ({ kind: 'Read', at });
export const waitOn = (why: ClaimReason, until?: number): WorkResult => ({ kind: 'Wait', why, until });

const SHORTEST_POLL = SECOND;
export const LONGEST_POLL = 30 * SECOND;
/** Ends each Waiting message that a sidecar writes. */
export const SIDECAR_SIGNATURE = ' (Reported by the sidecar.)';

/** A wait for something that sends no event. Each gap is as long as the wait so far, so the gaps grow with no write. */
export function poll({ claim, now }: ExpansionFacts, why: ClaimReason): WorkResult {
  const waiting = conditionOf(claim, WAITING_CONDITION);
  const waited = now - Date.parse(waiting?.lastTransitionTime ?? '') || 0;
  return { kind: 'Wait', why, until: now + Math.min(Math.max(waited, SHORTEST_POLL), LONGEST_POLL) };
}

export function waitForDriver(facts: ExpansionFacts, driver: Driver & { kind: 'Unreachable' | 'Busy' }): WorkResult {
  const { driver: name } = facts.volume;
  if (driver.kind === 'Busy') return waitOn(explain('Queued', { driver: name }), facts.now);
  return poll(facts, explain('PluginUnavailable', { driver: name, cause: driver.cause }));
}

export function isExplainedBySidecar(claim: Claim): boolean {
  return conditionOf(claim, WAITING_CONDITION)?.message?.endsWith(SIDECAR_SIGNATURE) ?? false;
}
