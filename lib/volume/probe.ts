// A webhook that fails open looks the same whether it admits or is down. A probe is a dry run that tells them apart.
import { storedJson } from '../api/stored.ts';
import { object } from '../http/schema.ts';
import { printable } from '../util/text.ts';

/** The process that answered a probe. */
export interface Server {
  version: string;
  /** By name, whether each works. */
  controllers: Record<string, boolean>;
}

export const ANSWER_PREFIX = 'csi-expander answers the probe: ';
export const SERVER_PREFIX = 'csi-expander runs: ';

const readAnswer = storedJson<object>(object());

/** The answer among a dry run's warnings, if there is one. */
export function findProbeAnswer<T>(warnings: string[]): { answer: T; server?: Server } | undefined {
  const answer = jsonAfter<T>(ANSWER_PREFIX, warnings);
  return answer === undefined ? undefined : { answer, server: jsonAfter<Server>(SERVER_PREFIX, warnings) };
}

function jsonAfter<T>(prefix: string, warnings: string[]): T | undefined {
  const found = warnings.find((warning) => warning.startsWith(prefix));
  if (found === undefined) return undefined;
  const answer = readAnswer(found.slice(prefix.length));
  if (!answer) throw new Error(`the webhook's answer to a probe cannot be read: ${printable(found)}`);
  return answer as T;
}
