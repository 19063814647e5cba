import { explain, type Explanation } from '../claim/reasons.ts';
import { isUncertain, type Code, type CsiError } from '../csi/errors.ts';
import type { ResponseOf } from '../csi/protocol.ts';
import { formatBytes } from '../units/quantity.ts';
import type { Call } from './decide.ts';
import type { Expand } from './decide-expansion.ts';
import type { Modify } from './decide-modification.ts';
import type { Pace } from './retry.ts';

export interface Expanded {
  kind: 'Expanded';
  capacity: bigint;
  nodeExpansionRequired: boolean;
  /** The driver reported no capacity, so this is the size that was asked. */
  assumed: boolean;
}

export interface Failed {
  kind: 'Failed';
  call: Call;
  /** Absent if no call was made. */
  error?: { code: Code; details: string; message: string };
  /** Whether the driver is known to be finished with the call. */
  certainty: 'NotCalled' | 'Ended' | 'MayStillRun';
  infeasible: boolean;
  why: Explanation;
  pace: Pace;
  inUse?: boolean;
}

export type Outcome = Expanded | { kind: 'Modified'; className: Modify['className'] } | Failed;

const INFEASIBLE: Record<Call['kind'], { codes: Code[]; mend: string; work: string }> = {
  Expand: {
    codes: ['INVALID_ARGUMENT', 'OUT_OF_RANGE', 'NOT_FOUND'],
    mend: "Lower the request to a size that it can do (above the claim's capacity)",
    work: 'expansion',
  },
  Modify: {
    codes: ['INVALID_ARGUMENT'],
    mend: 'Name another VolumeAttributesClass, or the previous one',
    work: 'VolumeAttributesClasses',
  },
};

export function expansionAnswered(
  call: Expand,
  { capacityBytes, nodeExpansionRequired }: ResponseOf<'ControllerExpandVolume'>,
): Expanded | Failed {
  const reported = BigInt(capacityBytes);
  if (reported === 0n) return { kind: 'Expanded', capacity: call.size, nodeExpansionRequired, assumed: true };
  if (reported >= call.size) return { kind: 'Expanded', capacity: reported, nodeExpansionRequired, assumed: false };

  // Believing it would record a volume as grown that has not, or even as shrunk.
  const message = `an answer of OK with ${reported} bytes, less than the ${formatBytes(call.size)} asked for`;
  const error = { code: 'OK' as const, details: message, message };
  return {
    kind: 'Failed',
    call,
    error,
    certainty: 'Ended',
    infeasible: false,
    why: explain('Backoff', { error: message }),
    pace: 'Normal',
  };
}

export function callFailed(call: Call, driver: string, error: CsiError): Failed {
  const { codes, mend, work } = INFEASIBLE[call.kind];
  const infeasible = codes.includes(error.code);
  const failed = {
    kind: 'Failed',
    call,
    error,
    infeasible,
    certainty: isUncertain(error.code) ? 'MayStillRun' : 'Ended',
  } as const;
  if (error.code === 'UNIMPLEMENTED')
    return { ...failed, why: explain('Unsupported', { driver, work }), pace: 'Never' };
  if (infeasible) return { ...failed, why: explain('Infeasible', { error: error.message, mend }), pace: 'Slow' };
  return { ...failed, why: explain('Backoff', { error: error.message }), pace: 'Normal' };
}

export function notCalled(call: Call, why: Explanation): Failed {
  return { kind: 'Failed', call, certainty: 'NotCalled', infeasible: false, why, pace: 'Normal' };
}
