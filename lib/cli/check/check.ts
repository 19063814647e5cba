import type { Cluster } from '../../kube/cluster.ts';
import { missingRight, type Session } from '../session.ts';
import type { Tone } from '../terminal.ts';
import { checkCertificates } from './certificates.ts';
import { checkClaims } from './claims.ts';
import { checkDrivers } from './drivers.ts';
import { finding, type Finding } from './finding.ts';
import { checkGuard, checkHolds } from './webhooks.ts';

const CHECKS: Record<string, (cluster: Cluster) => Promise<Finding[]>> = {
  'validating webhook': checkGuard,
  'hold webhook': checkHolds,
  drivers: checkDrivers,
  certificates: checkCertificates,
  claims: checkClaims,
};

const TONES: Record<Finding['result'], Tone> = { ok: 'good', warning: 'warning', unproven: 'warning', failed: 'bad' };
const LABEL_WIDTH = 10;

/** Resolves with whether nothing failed. It writes nothing. */
export async function check({ cluster, terminal }: Session): Promise<boolean> {
  const sections = Object.entries(CHECKS).map(([about, run]) =>
    run(cluster).catch((error: unknown) => [
      finding('failed', about, `You lack the right to ${missingRight(error)}. Have a cluster administrator run this.`),
    ]),
  );
  const findings = (await Promise.all(sections)).flat();
  const count = (result: Finding['result']): number => findings.filter((each) => each.result === result).length;
  const passed = count('failed') === 0;

  terminal.result({ passed, findings }, () => {
    for (const { result, about, message } of findings)
      terminal.labelled(result, TONES[result], `${about}: ${message}`, LABEL_WIDTH);
    terminal.say();
    terminal.say(
      `${count('ok')} ok, ${count('warning')} with a warning, ${count('unproven')} unproven, ${count('failed')} failed`,
    );
  });
  return passed;
}
