// A webhook that fails open looks the same whether it admits or is down. A probe is a dry run that tells them apart.
import { PROBE_ANNOTATION } from '../api/names.ts';
import type { AdmissionRequest, Verdict } from '../admission/review.ts';

/** The process that answered a probe. */
export interface Server {
  version: string;
  /** By name, whether each works. */
  controllers: Record<string, boolean>;
}

const PREFIX = 'csi-expander answers the probe: ';
const SERVER_PREFIX = 'csi-expander runs: ';
const MAX_PROBE_LENGTH = 32;

/** What the probe asks; undefined if the request is not a probe. Only a dry run can be one. */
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

/** A probe also learns who answered it. That is a warning of its own, because a long one is cut. */
export function withServer(verdict: Verdict, server: () => Server): Verdict {
  const { warnings = [] } = verdict;
  if (!warnings[0]?.startsWith(PREFIX)) return verdict;
  return { ...verdict, warnings: [...warnings, SERVER_PREFIX + JSON.stringify(server())] };
}

/** The answer among a dry run's warnings, if there is one. An older webhook does not say who it is. */
export function findProbeAnswer<T>(warnings: string[]): { answer: T; server?: Server } | undefined {
  const answer = jsonAfter<T>(PREFIX, warnings);
  return answer === undefined ? undefined : { answer, server: jsonAfter<Server>(SERVER_PREFIX, warnings) };
}

function jsonAfter<T>(prefix: string, warnings: string[]): T | undefined {
  const found = warnings.find((warning) => warning.startsWith(prefix));
  return found === undefined ? undefined : JSON.parse(found.slice(prefix.length));
}
