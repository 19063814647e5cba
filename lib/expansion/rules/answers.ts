// What each answer of a driver means. Nothing else in the product looks at a gRPC code to decide what to do.
import { explain, type ClaimReason } from '../../volume/reasons.ts';
import type { Code } from '../../csi/errors.ts';
import type { ResponseOf } from '../../csi/protocol.ts';
import { formatBytes } from '../../util/quantity.ts';
import type { Call, Expand } from './facts.ts';

/** How soon to retry. Slow begins where Normal ends. */
export type Pace = 'Now' | 'Normal' | 'Slow' | 'Never';

export interface Meaning {
  /** How many of them in a row show that the driver is finished with the call. Until then only that call is repeated. */
  certainAfter: number;
  pace: Pace;
  /** How many of them a held pod waits for. */
  triesInHold: number;
  /** Of the Waiting condition. */
  reason: 'Backoff' | 'Infeasible' | 'Unsupported';
  /** A driver that lacks its credentials may answer so. */
  mayLackSecret: boolean;
}

/** A cloud may call a disk attached for some seconds after its attachment has gone, and with almost any code. */
const A_FEW = 4;

const FAILED: Meaning = { certainAfter: 1, pace: 'Normal', triesInHold: A_FEW, reason: 'Backoff', mayLackSecret: true };
const INFEASIBLE: Meaning = { ...FAILED, pace: 'Slow', reason: 'Infeasible' };
const CONNECTION_LOST: Meaning = { ...FAILED, certainAfter: Infinity, mayLackSecret: false };
const STILL_WORKING: Meaning = { ...CONNECTION_LOST, triesInHold: Infinity };

/** Any other code is `FAILED`. So is an OK with fewer bytes than were asked for. */
const ANSWERS: Partial<Record<Code, Meaning>> = {
  DEADLINE_EXCEEDED: STILL_WORKING,
  ABORTED: STILL_WORKING,
  UNAVAILABLE: CONNECTION_LOST,
  CANCELLED: CONNECTION_LOST,
  // gRPC itself may say this of a call that goes on. When it repeats, it is the driver reporting a quota.
  RESOURCE_EXHAUSTED: { ...CONNECTION_LOST, certainAfter: 3 },
  FAILED_PRECONDITION: { ...FAILED, mayLackSecret: false },
  INVALID_ARGUMENT: INFEASIBLE,
  NOT_FOUND: INFEASIBLE,
  // These two are about the request, which no wait changes.
  OUT_OF_RANGE: { ...INFEASIBLE, triesInHold: 1, mayLackSecret: false },
  UNIMPLEMENTED: { ...FAILED, pace: 'Never', triesInHold: 1, reason: 'Unsupported', mayLackSecret: false },
};

export const CALLS = {
  Expand: {
    retry: 'Retry',
    failureEvent: 'VolumeResizeFailed',
    answers: ANSWERS,
    fix: "Lower the request to a size that the driver accepts (above the claim's capacity)",
    work: 'expansion',
  },
  Modify: {
    retry: 'ModifyRetry',
    failureEvent: 'VolumeModifyFailed',
    answers: { ...ANSWERS, NOT_FOUND: FAILED, OUT_OF_RANGE: FAILED },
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

/** `cause` is a gRPC code, or the reason for a failure that is not the driver's. */
export function meaningOf(kind: Call['kind'], cause: string): Meaning {
  const answers: Partial<Record<string, Meaning>> = CALLS[kind].answers;
  const isCode = cause === cause.toUpperCase();
  return answers[cause] ?? (isCode ? FAILED : { ...CONNECTION_LOST, triesInHold: 1 });
}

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
