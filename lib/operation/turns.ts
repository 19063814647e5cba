// A turn is the restart of one replica: mark its claim, evict its pod, grow the volume, and wait for the new pod.
// Its state is an annotation on the claim, which both the function and a user with only `edit` rights can write.
import { parseFields, parseSize, parseTime } from '../api/annotations.ts';
import { TURN_ANNOTATION } from '../api/names.ts';
import { isRolloutReason, type Obstacle } from '../api/rollout-reasons.ts';
import type { Claim } from '../kube/objects.ts';
import { printable } from '../util/text.ts';
import { formatBytes } from '../util/quantity.ts';

const PHASES = ['Marked', 'Evicting', 'Withdrawing', 'Growing', 'Starting', 'Failed'] as const;

/** This is a stored format: only add to it. */
export interface Turn {
  owner: string;
  size: bigint;
  /**
   * - Marked waits for the expander to confirm the mark.
   * - Evicting is stored before the eviction, and lasts until the volume is free.
   * - Withdrawing cancels the turn. If an eviction in flight still stops the pod, it continues like Evicting.
   * - Growing waits for the driver.
   * - Starting waits for the file system and the new pod.
   * - Failed stays on the claim, so that no second pod is evicted.
   */
  phase: (typeof PHASES)[number];
  /** When the phase began. */
  since: number;
  /** The only pod that this turn may evict. */
  podUID: string;
  wasUp: boolean;
  /** False if the webhook does not know marks, so that the request was raised first. */
  marks: boolean;
  /** The driver's failures from before the turn. */
  failures: number;
  /** Why the turn failed. With `until`, no pod was evicted, and the turn may be retried at that time. */
  why?: Obstacle;
}

export function formatTurn({ size, since, why, ...rest }: Turn): string {
  const time = (milliseconds?: number): string | undefined =>
    milliseconds === undefined ? undefined : new Date(milliseconds).toISOString();
  return JSON.stringify({ ...rest, size: formatBytes(size), since: time(since), ...why, until: time(why?.until) });
}

/** Undefined if the claim has none that can be read. A tenant can write one, so every check is made again. */
export function turnOf({ metadata }: Claim): Turn | undefined {
  const fields = parseFields(metadata.annotations?.[TURN_ANNOTATION]);
  const { owner, podUID, reason, message } = fields;
  const phase = PHASES.find((each) => each === fields.phase);
  const size = parseSize(fields.size);
  const [since, until] = [parseTime(fields.since), parseTime(fields.until)];
  if (typeof owner !== 'string' || typeof podUID !== 'string' || !phase || !size || !since) return undefined;

  const turn: Turn = {
    owner,
    size,
    phase,
    since,
    podUID,
    wasUp: fields.wasUp === true,
    marks: fields.marks === true,
    failures: Number.isInteger(fields.failures) ? Number(fields.failures) : 0,
  };
  if (phase !== 'Failed') return turn;
  if (!isRolloutReason(reason) || typeof message !== 'string') return undefined;
  return { ...turn, why: { reason, message: printable(message, 2000), ...(until && { until }) } };
}

export function isUnderWay(turn: Turn | undefined): turn is Turn {
  return turn !== undefined && turn.phase !== 'Failed';
}
