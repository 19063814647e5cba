import { isModifying, pendingClass } from '../claim/progress.ts';
import { explain } from '../claim/reasons.ts';
import { DONE, LEAVE, look, poll, pollDriver, wait, type Facts, type Look, type Rest } from './facts.ts';
import { pendingRetry } from './retry.ts';

export interface Modify {
  kind: 'Modify';
  className: string;
  parameters: Record<string, string>;
}

/** What to do about a claim's VolumeAttributesClass, when no lock is live. */
export function decideModification(facts: Facts): Look | Rest | Modify {
  const { claim, volume, driver, parameters } = facts;
  if (!isModifying(claim)) return DONE;
  if (facts.leavesClassesAlone) return LEAVE;

  if (!driver) return look('driver');
  if (driver.kind === 'Delegated') return LEAVE;

  const className = pendingClass(claim);
  if (className === undefined) return DONE;
  if (volume.migrated || (driver.kind === 'Connected' && !driver.modifies)) {
    const work = `VolumeAttributesClasses${volume.migrated ? ' for in-tree volumes' : ''}`;
    return wait(explain('Unsupported', { driver: volume.driver, work }));
  }

  const retry = pendingRetry(facts, 'ModifyRetry');
  if (retry) return retry.wait;

  if (parameters === undefined) return look('parameters');
  if (parameters === null) return poll(facts, explain('AttributesClassMissing', { name: className }));
  if (driver.kind === 'Unreachable') return pollDriver(facts, driver.cause);
  return { kind: 'Modify', className, parameters };
}
