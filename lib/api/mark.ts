import { NUMBER, object, required, STRING } from '../http/schema.ts';
import type { Claim } from '../kube/objects.ts';
import { MINUTE, SECOND } from '../util/duration.ts';
import { parseSize, parseTime } from './annotations.ts';
import { NEXT_ANNOTATION } from './names.ts';
import { storedJson } from './stored.ts';

/** Says that a claim grows next: its pod is about to stop, and its request will be raised once the volume is free. */
export interface Mark {
  size: bigint;
  expires: number;
  /** All of the claim's pods are about to stop, so one that is left does not keep the next from being held. */
  allPods?: boolean;
}

/** How an operation has another resizer try again. The times are in milliseconds. */
export interface Wake {
  at: number;
  /** How many earlier wakes it has answered with a try. */
  count: number;
  /** The time of the try that has failed. */
  triedAt: number;
  /** Until then, or until the next try has begun, new pods of the claim are refused. */
  refuseUntil: number;
  isSent: boolean;
}

/** So that a hold ends soon after the mark's writer has died. */
const LONGEST_MARK = MINUTE;
const CLOCK_TOLERANCE = 3 * SECOND;

const readMark = storedJson<{ size?: string; expires?: string; allPods?: boolean }>(
  object({ size: STRING, expires: STRING, allPods: { type: 'boolean' } }),
);

/** Undefined unless the claim has a mark that can be read, has not expired, and will soon. A tenant can write one. */
export function markOf({ metadata }: Claim, now: number): Mark | undefined {
  const fields = readMark(metadata.annotations?.[NEXT_ANNOTATION]);
  const [size, expires = 0] = [parseSize(fields?.size), parseTime(fields?.expires)];
  const isLive = expires > now && expires <= now + LONGEST_MARK + CLOCK_TOLERANCE;
  return size && isLive ? { size, expires, ...(fields?.allPods && { allPods: true }) } : undefined;
}

const AMOUNT = required(NUMBER);
const readWake = storedJson<{ wake?: Wake }>(
  object({
    wake: object({
      at: AMOUNT,
      count: AMOUNT,
      triedAt: AMOUNT,
      refuseUntil: AMOUNT,
      isSent: required({ type: 'boolean' }),
    }),
  }),
);

/** That of the claim's mark, even if the mark has expired. */
export function wakeOf({ metadata }: Claim): Wake | undefined {
  return readWake(metadata.annotations?.[NEXT_ANNOTATION])?.wake;
}
