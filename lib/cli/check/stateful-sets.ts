// Templates that lag, and whether their deploys need csi-expander to be up.
import type { Cluster } from '../../kube/cluster.ts';
import { keyOf, NAMESPACES } from '../../kube/objects.ts';
import { EDITS_ENABLED } from '../../volume/wanted-size.ts';
import {
  KEEPS_TEMPLATES,
  MUTATING_POLICIES,
  readMutatingPolicies,
  type MutatingPolicies,
} from '../mutating-policies.ts';
import { findLags, lagsBehindEdit, type Lag } from '../sync-template/lag.ts';
import { about, type Finding } from './finding.ts';

export async function checkStatefulSets(cluster: Cluster): Promise<Finding[]> {
  const [lags, policies, namespaces] = await Promise.all([
    findLags(cluster),
    readMutatingPolicies(cluster),
    cluster.list(NAMESPACES, { labelSelector: EDITS_ENABLED }),
  ]);
  return judgeStatefulSets(lags, policies, namespaces.length > 0);
}

export function judgeStatefulSets(lags: Lag[], policies: MutatingPolicies, allowsEdits: boolean): Finding[] {
  const isKept = policies.bound.includes(KEEPS_TEMPLATES);
  const usesEdits = allowsEdits || lags.some(lagsBehindEdit);
  return [...(usesEdits ? judgePolicies(policies) : []), ...lags.flatMap((lag) => judgeLag(lag, isKept))];
}

function judgePolicies({ apiVersion, bound }: MutatingPolicies): Finding[] {
  if (!apiVersion) return [];
  const subject = about('mutating policies');
  const missing = MUTATING_POLICIES.filter((name) => !bound.includes(name));
  if (missing.length === 0)
    return [subject.ok('They are bound, so a deploy after an edit does not need csi-expander.')];
  const message = `This cluster serves MutatingAdmissionPolicies, but these are missing or not bound: ${missing.join(', ')}. So a deploy after an edit needs csi-expander to be up. Upgrade the chart, or add them as docs/install.md#the-mutating-policies says.`;
  return [subject.warning(message)];
}

function judgeLag(lag: Lag, isKept: boolean): Finding[] {
  const subject = about(`StatefulSet ${keyOf(lag)}`);
  // The stored size is all that differs, which is how every edit ends.
  const isRoutine = lag.edited === lag.wanted && lag.laggingClaims.length === 0;
  const dependence = `Its deploys fail while csi-expander is down, because template ${lag.template} says ${lag.stored} and an edit asked for ${lag.edited}. To end that for every StatefulSet: kubectl expand sync-template --all -A`;
  return [
    ...(isRoutine ? [] : [subject.warning(lag.message)]),
    ...(lagsBehindEdit(lag) && !isKept ? [subject.warning(dependence)] : []),
  ];
}
