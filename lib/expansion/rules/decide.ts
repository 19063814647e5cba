import { isGrowing, isModifying, markedSize, pendingClass } from '../../volume/progress.ts';
import { explain } from '../../volume/reasons.ts';
import { lockedUntil } from '../../api/records.ts';
import { decideExpansion } from './decide-expansion.ts';
import {
  DONE,
  isExplainedBySidecar,
  LEAVE,
  read,
  poll,
  waitOn,
  waitForDriver,
  type Call,
  type ExpansionFacts,
  type ReadAction,
  type Modify,
  type WorkResult,
} from './facts.ts';
import { pendingRetry } from './retry.ts';

export type ClaimResult = { kind: 'Result'; expansion: WorkResult; modification: WorkResult };
export type ClaimAction = ReadAction | { kind: 'Locked'; until: number } | Call | ClaimResult;

/** The next step for a claim. Size and class share one lock; size goes first, but its wait never holds up the class. */
export function decideClaim(facts: ExpansionFacts): ClaimAction {
  const { claim, driver, now } = facts;
  const until = lockedUntil(claim, now);
  if (until !== undefined) return { kind: 'Locked', until };

  // A sidecar may see another mode than the plugin has, and the two would undo each other's writes for ever.
  if (!facts.isSidecar && isExplainedBySidecar(claim) && (isGrowing(claim) || markedSize(claim, now))) {
    if (!driver) return read('driver');
    if (driver.kind === 'Delegated') return { kind: 'Result', expansion: LEAVE, modification: LEAVE };
  }

  const expansion = decideExpansion(facts);
  if (expansion.kind === 'Read' || expansion.kind === 'Expand') return expansion;
  const modification = decideModification(facts);
  if (modification.kind === 'Read' || modification.kind === 'Modify') return modification;
  return { kind: 'Result', expansion, modification };
}

/** When to look again, if time alone can change the answer. */
export function dueAt({ expansion, modification }: ClaimResult): number | undefined {
  const times = [expansion, modification].flatMap((rest) => (rest.kind === 'Wait' ? (rest.until ?? []) : []));
  return times.length > 0 ? Math.min(...times) : undefined;
}

function decideModification(facts: ExpansionFacts): ReadAction | WorkResult | Modify {
  const { claim, volume, driver, parameters } = facts;
  if (!isModifying(claim)) return DONE;
  if (facts.leavesClassesAlone) return LEAVE;

  if (!driver) return read('driver');
  if (driver.kind === 'Delegated') return LEAVE;

  const className = pendingClass(claim);
  if (className === undefined) return DONE;
  if (claim.metadata.deletionTimestamp) return waitOn(explain('ClaimDeleted', { volume: volume.object.metadata.name }));
  if (volume.migrated || (driver.kind === 'Connected' && !driver.modifies)) {
    const work = `VolumeAttributesClasses${volume.migrated ? ' for in-tree volumes' : ''}`;
    return waitOn(explain('Unsupported', { driver: volume.driver, work }));
  }

  const retry = pendingRetry(facts, 'ModifyRetry');
  if (retry) return retry.wait;

  if (parameters === undefined) return read('parameters');
  if (parameters === null) return poll(facts, explain('AttributesClassMissing', { name: className }));
  if (driver.kind !== 'Connected') return waitForDriver(facts, driver);
  return { kind: 'Modify', className, parameters };
}
