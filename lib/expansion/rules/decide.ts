import { isGrowing, isModifying, markedSize, pendingClass } from '../../volume/progress.ts';
import { explain } from '../../volume/reasons.ts';
import { lockedUntil } from '../../api/records.ts';
import { decideExpansion } from './decide-expansion.ts';
import {
  DONE,
  isExplainedBySidecar,
  LEAVE,
  look,
  poll,
  wait,
  waitForDriver,
  type Call,
  type Facts,
  type Look,
  type Modify,
  type Rest,
} from './facts.ts';
import { pendingRetry } from './retry.ts';

export type Resting = { kind: 'Rest'; expansion: Rest; modification: Rest };
export type Step = Look | { kind: 'Locked'; until: number } | Call | Resting;

/** The next step for a claim. Size and class share one lock; size goes first, but its wait never holds up the class. */
export function decide(facts: Facts): Step {
  const { claim, driver, now } = facts;
  const until = lockedUntil(claim, now);
  if (until !== undefined) return { kind: 'Locked', until };

  // A sidecar may see another mode than the plugin has, and the two would undo each other's writes for ever.
  if (!facts.isSidecar && isExplainedBySidecar(claim) && (isGrowing(claim) || markedSize(claim, now))) {
    if (!driver) return look('driver');
    if (driver.kind === 'Delegated') return { kind: 'Rest', expansion: LEAVE, modification: LEAVE };
  }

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

function decideModification(facts: Facts): Look | Rest | Modify {
  const { claim, volume, driver, parameters } = facts;
  if (!isModifying(claim)) return DONE;
  if (facts.leavesClassesAlone) return LEAVE;

  if (!driver) return look('driver');
  if (driver.kind === 'Delegated') return LEAVE;

  const className = pendingClass(claim);
  if (className === undefined) return DONE;
  if (claim.metadata.deletionTimestamp) return wait(explain('ClaimDeleted', { volume: volume.object.metadata.name }));
  if (volume.migrated || (driver.kind === 'Connected' && !driver.modifies)) {
    const work = `VolumeAttributesClasses${volume.migrated ? ' for in-tree volumes' : ''}`;
    return wait(explain('Unsupported', { driver: volume.driver, work }));
  }

  const retry = pendingRetry(facts, 'ModifyRetry');
  if (retry) return retry.wait;

  if (parameters === undefined) return look('parameters');
  if (parameters === null) return poll(facts, explain('AttributesClassMissing', { name: className }));
  if (driver.kind !== 'Connected') return waitForDriver(facts, driver);
  return { kind: 'Modify', className, parameters };
}
