import { sizesOf } from '../../volume/progress.ts';
import { findResizes, whyNoHoldHelps } from '../explain/inspect.ts';
import type { Cluster } from '../../kube/cluster.ts';
import { keyOf } from '../../kube/objects.ts';
import { finding, type Finding } from './finding.ts';

/** Finds deferred resizes that would wait for ever, because restarting the pod does not complete them. */
export async function checkClaims(cluster: Cluster): Promise<Finding[]> {
  const findings: Finding[] = [];
  for (const { facts, diagnosis } of await findResizes(cluster)) {
    const { claim, missingRight } = facts;
    const about = `claim ${keyOf(claim.metadata)}`;
    if (missingRight) return [finding('unproven', 'claims', `You lack the right to ${missingRight}.`)];
    const why = diagnosis.reason === 'InUse' ? await whyNoHoldHelps(cluster, claim, sizesOf(claim).request) : undefined;
    if (why)
      findings.push(
        finding('warning', about, `Its resize is deferred, and restarting its pod will not complete it: ${why}`),
      );
  }
  return findings.length > 0 ? findings : [finding('ok', 'claims', 'No deferred resize is stuck.')];
}
