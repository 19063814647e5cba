// A webhook that fails open looks the same whether it admits or is down. A probe is a dry run that tells them apart.
import { PROBE_ANNOTATION } from '../claim/names.ts';
import type { AdmissionRequest, Verdict } from './review.ts';

const PREFIX = 'csi-expander answers the probe: ';
const MAX_PROBE_LENGTH = 32;

/** What the probe asks; undefined if the request is none. A real write never is one, whatever it carries. */
export function probeOf(
  { dryRun }: AdmissionRequest,
  { metadata }: { metadata?: { annotations?: Record<string, unknown> } },
): string | undefined {
  const asked = metadata?.annotations?.[PROBE_ANNOTATION];
  return dryRun === true && typeof asked === 'string' ? asked.slice(0, MAX_PROBE_LENGTH) : undefined;
}

export function probeAnswer(answer: object): Verdict {
  return { kind: 'admitted', warnings: [PREFIX + JSON.stringify(answer)] };
}

/** The answer among a dry run's warnings, if there is one. */
export function findProbeAnswer<T>(warnings: string[]): T | undefined {
  const answer = warnings.find((warning) => warning.startsWith(PREFIX));
  return answer === undefined ? undefined : JSON.parse(answer.slice(PREFIX.length));
}
