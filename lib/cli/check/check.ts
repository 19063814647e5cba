import type { Cluster } from '../../kube/cluster.ts';
import { missingRight } from '../../kube/errors.ts';
import { SECOND } from '../../util/duration.ts';
import { checkCertificates } from './certificates.ts';
import { checkClaims } from './claims.ts';
import { checkClasses } from './classes.ts';
import { checkDrivers } from './drivers.ts';
import { checkEdits, checkStatefulSets } from './edits.ts';
import { finding, type Finding } from './finding.ts';
import { checkFunctions } from './functions.ts';
import { checkPolicies } from './policies.ts';
import { checkUsage } from './usage.ts';
import { checkGuard, checkHolds } from './webhooks.ts';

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
export async function checkInstall(cluster: Cluster): Promise<Finding[]> {
  const sections = Object.entries(CHECKS).map(([about, run]) =>
    run(cluster).catch((error: unknown) => [
      finding('failed', about, `You lack the right to ${missingRight(error)}. Have a cluster administrator run this.`),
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
  return [finding('warning', 'clock', message)];
}
