// The outcome of a call.
import { explain, type ClaimReason } from '../../volume/reasons.ts';
import { FAILED, meaningOf, type Meaning } from '../../volume/retries.ts';
import type { Code } from '../../csi/errors.ts';
import type { ResponseOf } from '../../csi/protocol.ts';
import { formatBytes } from '../../util/quantity.ts';
import type { Call, Expand } from './facts.ts';

export const CALLS = {
  Expand: {
    retry: 'Retry',
    failureEvent: 'VolumeResizeFailed',
    fix: "Lower the request to a size that the driver accepts (above the claim's capacity)",
    work: 'expansion',
  },
  Modify: {
    retry: 'ModifyRetry',
    failureEvent: 'VolumeModifyFailed',
    fix: 'Name another VolumeAttributesClass, or the previous one',
    work: 'VolumeAttributesClasses',
  },
} as const;

export interface DriverError {
  code: Code;
  details: string;
  message: string;
}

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
  called: boolean;
  /** Absent if the failure is not the driver's. */
  error?: DriverError;
  meaning: Meaning;
  why: ClaimReason;
  inUse?: boolean;
}

export type CallOutcome = Expanded | { kind: 'Modified'; className: string } | Failed;

export function causeOf({ error, why }: Failed): string {
  return error?.code ?? why.reason;
}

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
  return { kind: 'Failed', call, called: true, error, meaning: FAILED, why: explain('Backoff', { error: message }) };
}

/** `volumeWithoutSecret` names the volume if its class has a Secret that it lacks. */
export function callFailed(call: Call, driver: string, error: DriverError, volumeWithoutSecret?: string): Failed {
  const { fix, work } = CALLS[call.kind];
  const meaning = meaningOf(call.kind, error.code);
  const failed = { kind: 'Failed', call, called: true, error, meaning } as const;
  if (volumeWithoutSecret && meaning.mayLackSecret) {
    // Fixing the volume sends no event, so this must not wait as long as an infeasible size does.
    const why = explain('SecretNotOnVolume', { volume: volumeWithoutSecret, error: error.message });
    return { ...failed, meaning: { ...meaning, pace: 'Normal' }, why };
  }
  return { ...failed, why: explain(meaning.reason, { error: error.message, fix, driver, work }) };
}

/** A failure before the call, or of storing its result. */
export function failedFor(call: Call, why: ClaimReason, { called }: { called: boolean }): Failed {
  return { kind: 'Failed', call, called, meaning: meaningOf(call.kind, why.reason), why };
}
