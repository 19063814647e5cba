import { timestamp } from '../util/duration.ts';

export interface Condition {
  type: string;
  status: string;
  reason?: string;
  message?: string;
  lastTransitionTime?: string;
  observedGeneration?: number;
}

export function findCondition<C extends Condition>(conditions: C[] | undefined, type: string): C | undefined {
  return conditions?.find((condition) => condition.type === type);
}

/** Adds or replaces a condition in place. It keeps its time while its status and reason stay the same. */
export function setCondition<C extends Condition>(conditions: C[] | undefined, next: C, now: number): C[] {
  const old = findCondition(conditions, next.type);
  const unchanged = old?.status === next.status && old.reason === next.reason;
  const stamped = { ...next, lastTransitionTime: (unchanged && old.lastTransitionTime) || timestamp(now) };
  const all = conditions ?? [];
  return old ? all.map((condition) => (condition === old ? stamped : condition)) : [...all, stamped];
}
