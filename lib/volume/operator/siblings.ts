// The claims of an operator's other replicas, where no StatefulSet shows them.
import type { Reader } from '../../kube/cluster.ts';
import { CLAIMS, type Claim } from '../../kube/objects.ts';
import { collect } from '../../util/shared.ts';
import { slimClaim } from '../indexes.ts';
import { operatorOf, readOperators, type Operator } from './operators.ts';

export async function readSiblings(
  cluster: Reader,
  namespace: string,
  claim: Claim,
  signal: AbortSignal,
): Promise<Claim[]> {
  const { name, labels } = claim.metadata;
  const operator = labels && operatorOf(await readOperators(cluster, signal), claim);
  const pattern = operator && namePatternOf(operator, name);
  const { clusterLabel = '' } = operator ?? {};
  if (!pattern || !labels?.[clusterLabel]) return [];
  // The claim has yet to be validated, so its label is not put into a selector.
  return collect(cluster.each(CLAIMS, { namespace, labelSelector: clusterLabel, signal }), (each) => {
    const isAlike = namePatternOf(operator, each.metadata.name) === pattern && !each.metadata.deletionTimestamp;
    return isAlike && each.metadata.labels?.[clusterLabel] === labels[clusterLabel] ? slimClaim(each) : undefined;
  });
}

/** The name without the word that tells replicas apart, such as "db-*-wal". With no ending, that word is a number. */
export function namePatternOf({ claimSuffixes = [] }: Operator, name: string): string | undefined {
  const suffix = claimSuffixes.find((each) => (each ? name.endsWith(each) : /-\d+$/.test(name)));
  if (suffix === undefined) return undefined;
  const start = name.slice(0, name.length - suffix.length);
  return `${start.slice(0, start.lastIndexOf('-') + 1)}*${suffix}`;
}
