// The record of an authority's replacement, in the file "rotation" of the new authority's Secret.
import { parseTime } from '../api/annotations.ts';
import { storedJson } from '../api/stored.ts';
import { NUMBER, object, required, STRING } from '../http/schema.ts';
import type { TlsSecret } from './stores.ts';

const PHASES = ['Trusted', 'Issued'] as const;

/** Everything trusts the new authority; or every certificate comes from it. */
export type RotationPhase = (typeof PHASES)[number];

export interface Rotation {
  reached?: { phase: RotationPhase; at: number };
  /** The --propagation of the run that started the rotation. A controller waits at least as long. */
  propagation?: number;
}

const readReached = storedJson<{ phase: RotationPhase; at: string }>(
  object({ phase: required({ enum: PHASES }), at: required(STRING) }),
);
const readPropagation = storedJson<{ propagationMs: number }>(object({ propagationMs: required(NUMBER) }));

/** A part that cannot be read counts as not recorded, so its wait begins again. */
export function rotationOf(authority: TlsSecret): Rotation {
  const text = authority.file('rotation');
  const [reached, wait] = [readReached(text), readPropagation(text)];
  const at = parseTime(reached?.at);
  return {
    ...(reached && at && { reached: { phase: reached.phase, at } }),
    ...(wait && { propagation: wait.propagationMs }),
  };
}

/** Null if there is nothing to record. */
export function formatRotation({ reached, propagation }: Rotation): string | null {
  if (!reached && !propagation) return null;
  const at = reached && new Date(reached.at).toISOString();
  return JSON.stringify({ phase: reached?.phase, at, propagationMs: propagation });
}
