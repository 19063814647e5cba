import { lockedUntil } from '../claim/records.ts';
import { decideExpansion, type Expand } from './decide-expansion.ts';
import { decideModification, type Modify } from './decide-modification.ts';
import type { Facts, Look, Rest } from './facts.ts';

export type Call = Expand | Modify;
export type Resting = { kind: 'Rest'; expansion: Rest; modification: Rest };
export type Step = Look | { kind: 'Locked'; until: number } | Call | Resting;

/** The next step for a claim. Size and class share one lock; size goes first, but its wait never holds up the class. */
export function decide(facts: Facts): Step {
  const until = lockedUntil(facts.claim, facts.now);
  if (until !== undefined) return { kind: 'Locked', until };

  const expansion = decideExpansion(facts);
  if (expansion.kind === 'Look' || expansion.kind === 'Expand') return expansion;
  const modification = decideModification(facts);
  if (modification.kind === 'Look' || modification.kind === 'Modify') return modification;
  return { kind: 'Rest', expansion, modification };
}

/** When to look again, if time alone can change the answer. */
export function dueAt({ expansion, modification }: Resting): number | undefined {
  const times = [expansion, modification].flatMap((rest) => (rest.kind === 'Wait' ? (rest.until ?? []) : []));
  return times.length > 0 ? Math.min(...times) : undefined;
}
