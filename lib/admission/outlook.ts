import { modeOf, type Mode } from '../claim/mode.ts';
import type { Subject } from '../claim/observer.ts';
import { withoutConditions, withoutRecords, withStatus } from '../claim/records.ts';
import { whyNoHold, type NoHold } from '../hold/decide.ts';
import { isGuardOnly, type Phase } from '../plugin/plugin.ts';

/** How a claim would grow. The webhook tells it to users who may not read volumes and plugins, so keep it short. */
export type Outlook =
  | { mode: 'Unmanaged' }
  | { mode: Mode['kind']; driver: string; phase?: Phase; guardOnly: boolean; maxHold: string; noHold?: NoHold };

/** If `size` were asked for anew, once any step under way has ended. */
export function outlookOf(subject: Subject | undefined, size: bigint): Outlook {
  if (!subject) return { mode: 'Unmanaged' };
  const { claim, volume, plugin } = subject;
  const atRest = withStatus(withoutConditions(withoutRecords(claim, 'HoldSpent'), 'FileSystemResizePending'), {
    allocatedResourceStatuses: undefined,
  });
  const asked = { ...atRest, spec: { ...claim.spec, resources: { requests: { storage: `${size}` } } } };
  return {
    mode: modeOf(subject, size, plugin.status?.expansionMode).kind,
    driver: volume.driver,
    phase: plugin.status?.phase,
    guardOnly: isGuardOnly(plugin),
    maxHold: plugin.spec.expansion.maxHold,
    noHold: whyNoHold({ ...subject, claim: asked }),
  };
}
