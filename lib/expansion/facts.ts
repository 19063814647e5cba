import { WAITING_CONDITION } from '../claim/names.ts';
import type { Policy } from '../claim/policy.ts';
import { explain, type Explanation } from '../claim/reasons.ts';
import { conditionOf } from '../claim/records.ts';
import type { Use } from '../claim/use.ts';
import type { Volume } from '../claim/volume.ts';
import type { Abilities, AdvertisedMode } from '../csi/identity.ts';
import type { Claim } from '../kube/objects.ts';
import { SECOND } from '../units/duration.ts';

export type Driver =
  | ({ kind: 'Connected' } & Abilities)
  | { kind: 'Unreachable'; cause: string; advertised?: AdvertisedMode }
  /** Another resizer makes the calls. */
  | { kind: 'Delegated'; advertised?: AdvertisedMode };

/** Facts that cost a request. A decision asks for one only when it depends on it. */
export interface Looks {
  driver: Driver;
  use: Use;
  attached: boolean;
  /** The parameters of the pending attributes class; null if there is no such class. */
  parameters: Record<string, string> | null;
}

export interface Facts extends Partial<Looks> {
  now: number;
  claim: Claim;
  volume: Volume;
  policy: Policy;
  leavesClassesAlone?: boolean;
}

export type Look = { kind: 'Look'; at: keyof Looks };

/** No call for now. */
export type Rest =
  | { kind: 'Done' }
  /** Without `until`, only a change in the cluster ends the wait. */
  | { kind: 'Wait'; why: Explanation; until?: number }
  /** Another resizer's business: nothing is written. */
  | { kind: 'Leave' };

export const DONE: Rest = { kind: 'Done' };
export const LEAVE: Rest = { kind: 'Leave' };
export const look = (at: keyof Looks): Look => ({ kind: 'Look', at });
export const wait = (why: Explanation): Rest => ({ kind: 'Wait', why });

const SHORTEST_POLL = SECOND;
const LONGEST_POLL = 30 * SECOND;

/** A wait for something that sends no event. Each gap is as long as the wait so far, so the gaps grow with no write. */
export function poll({ claim, now }: Facts, why: Explanation): Rest {
  const waiting = conditionOf(claim, WAITING_CONDITION);
  const waited = now - Date.parse(waiting?.lastTransitionTime ?? '') || 0;
  return { kind: 'Wait', why, until: now + Math.min(Math.max(waited, SHORTEST_POLL), LONGEST_POLL) };
}

export function pollDriver(facts: Facts, cause: string): Rest {
  return poll(facts, explain('PluginUnavailable', { driver: facts.volume.driver, cause }));
}
