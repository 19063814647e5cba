// An operator that raises its own claims cannot read our denial, and some have deleted their StatefulSet by then.
import { ownsRequest } from '../kube/field-manager.ts';
import { NAMESPACES, PODS, STATEFUL_SETS, type Claim, type StatefulSet } from '../kube/objects.ts';
import { onRaise, operatorOf, readOperators, type Operator } from '../volume/operator/operators.ts';
import { controllerOf, templateOf } from '../volume/stateful-set.ts';
import { allowsEdits } from '../volume/wanted-size.ts';
import type { Review, Verdict } from './review.ts';

export interface DeniedRaise {
  operator: Operator;
  denial: string;
  /** Otherwise the driver can never take the size. */
  isInUse: boolean;
  allowsEdits: boolean;
}

/** The claim's operator, if this raise may be its own. Nothing says which service account an operator runs as. */
export async function readRaisingOperator(review: Review, claim: Claim): Promise<Operator | undefined> {
  const { request, cluster, observer, signal } = review;
  if (!request.userInfo?.username?.startsWith('system:serviceaccount:') || ownsRequest(claim)) return undefined;
  const { name, namespace } = claim.metadata;
  const [operators, [user]] = await Promise.all([readOperators(cluster, signal), observer.pods(claim, signal)]);
  const pod = user && (await cluster.get(PODS, { namespace, name: user.name }, { signal }));
  let set: StatefulSet | undefined;
  for await (const each of cluster.each(STATEFUL_SETS, { namespace, signal }))
    if (templateOf(each, name) ?? (pod && controllerOf(pod)?.uid === each.metadata.uid)) set = each;
  const operator = operatorOf(operators, set, pod, claim);
  return onRaise(operator, 'RaisesClaims') ? operator : undefined;
}

/** The verdict that takes the place of a denial, if there is one. */
export async function overruleDenial(
  review: Review,
  claim: Claim,
  denied: Pick<DeniedRaise, 'denial' | 'isInUse'>,
): Promise<Verdict | undefined> {
  const operator = await readRaisingOperator(review, claim);
  if (!operator) return undefined;
  const namespace = await review.cluster.get(NAMESPACES, { name: claim.metadata.namespace }, { signal: review.signal });
  return decideDeniedRaise({ ...denied, operator, allowsEdits: allowsEdits(namespace) });
}

export function decideDeniedRaise({ operator, denial, isInUse, allowsEdits }: DeniedRaise): Verdict | undefined {
  if (allowsEdits && isInUse)
    return { kind: 'deferred', warnings: ['The volume grows when its pod restarts, or its VolumeSize says why not.'] };
  if (!onRaise(operator, 'BreaksIfDenied')) return undefined;
  const accepted = `The request is accepted, because a denial would stop ${operator.title}. It cannot be cancelled.`;
  return { kind: 'deferred', warnings: [accepted, denial] };
}
