// The record of an authority's replacement, in the file "rotation" of the new authority's Secret.
import type { TlsSecret } from './stores.ts';

const PHASES = ['Trusted', 'Issued'] as const;

/** Everything trusts the new authority; or every certificate comes from it. */
export type Phase = (typeof PHASES)[number];

export interface Rotation {
  reached?: { phase: Phase; at: number };
  /** The --propagation of the run that started the rotation. A controller waits at least as long. */
  propagation?: number;
}

/** What cannot be read counts as not recorded, so its wait begins again. */
export function rotationOf(authority: TlsSecret): Rotation {
  try {
    const { phase, at, propagationMs } = JSON.parse(authority.file('rotation')) as Record<string, unknown>;
    const [known, time] = [PHASES.find((each) => each === phase), Date.parse(String(at))];
    return {
      ...(known && time && { reached: { phase: known, at: time } }),
      ...(typeof propagationMs === 'number' && { propagation: propagationMs }),
    };
  } catch {
    return {};
  }
}

/** Null if there is nothing to record. */
export function formatRotation({ reached, propagation }: Rotation): string | null {
  if (!reached && !propagation) return null;
  const at = reached && new Date(reached.at).toISOString();
  return JSON.stringify({ phase: reached?.phase, at, propagationMs: propagation });
}
