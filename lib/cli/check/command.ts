import type { Command } from 'commander';
import type { Cluster } from '../../kube/cluster.ts';
import { missingRight } from '../../kube/errors.ts';
import { SECOND } from '../../util/duration.ts';
import { checkCertificates } from './certificates.ts';
import { checkClaims, checkUsage } from './claims.ts';
import { checkClasses, checkDrivers } from './drivers.ts';
import { about, type Finding } from './finding.ts';
import { addSessionOptions, inSession, type SessionOptions } from '../session.ts';
import type { Terminal, Tone } from '../terminal.ts';
import { checkFunctions } from './functions.ts';
import { checkPolicies } from './policies.ts';
import { checkStatefulSets } from './stateful-sets.ts';
import { checkEdits, checkGuard, checkHolds } from './webhooks.ts';

const CHECKS: Record<string, (cluster: Cluster) => Promise<Finding[]>> = {
  'validating webhook': checkGuard,
  'hold webhook': checkHolds,
  'edit webhooks': checkEdits,
  functions: checkFunctions,
  'admission policies': checkPolicies,
  drivers: checkDrivers,
  'storage classes': checkClasses,
  certificates: checkCertificates,
  claims: checkClaims,
  StatefulSets: checkStatefulSets,
  usage: checkUsage,
};

/** Examines an install. It writes nothing. */
async function checkInstall(cluster: Cluster): Promise<Finding[]> {
  const sections = Object.entries(CHECKS).map(([title, run]) =>
    run(cluster).catch((error: unknown) => [
      about(title).failed(`You lack the right to ${missingRight(error)}. Have a cluster administrator run this.`),
    ]),
  );
  const findings = (await Promise.all(sections)).flat();
  // The API server's time is known only from its answers, so this comes last.
  return [...findings, ...checkClock(cluster)];
}

function checkClock({ clock }: Cluster): Finding[] {
  const seconds = Math.round((Date.now() - clock.now()) / SECOND);
  if (seconds === 0) return [];
  const message = `This machine's clock is ${Math.abs(seconds)} s ${seconds > 0 ? 'ahead of' : 'behind'} the API server's. Check time synchronization on both.`;
  return [about('clock').warning(message)];
}

const TONES: Record<Finding['result'], Tone> = { ok: 'good', warning: 'warning', unproven: 'warning', failed: 'bad' };
const LABEL_WIDTH = 10;

export function define(command: Command): void {
  addSessionOptions(command)
    .option('--strict', 'also fail if a check is unproven, which means that it could not be run')
    .action((options: SessionOptions & { strict?: boolean }) =>
      inSession(options, async ({ cluster, terminal }) => {
        const findings = await checkInstall(cluster);
        const passed = passes(findings, options);
        terminal.result({ passed, findings }, () => print(terminal, findings));
        if (!passed) process.exitCode = 1;
      }),
    );
}

function print(terminal: Terminal, findings: Finding[]): void {
  const count = (result: Finding['result']): number => findings.filter((each) => each.result === result).length;
  for (const { result, about: title, message, manifest } of findings) {
    terminal.labelled(result, TONES[result], `${title}: ${message}`, LABEL_WIDTH);
    for (const line of manifest?.split('\n') ?? []) terminal.say(line && ' '.repeat(LABEL_WIDTH) + line);
  }
  terminal.say();
  terminal.say(
    `${count('ok')} ok, ${count('warning')} with a warning, ${count('unproven')} unproven, ${count('failed')} failed`,
  );
}

function passes(findings: Finding[], { strict = false }: { strict?: boolean }): boolean {
  return !findings.some(({ result }) => result === 'failed' || (strict && result === 'unproven'));
}
