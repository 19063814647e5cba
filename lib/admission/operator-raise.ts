// An operator that raises its own claims cannot read our denial, and some have deleted their StatefulSet by then.
import { ownsRequest } from '../kube/field-manager.ts';
import { PODS, STATEFUL_SETS, type Claim, type StatefulSet } from '../kube/objects.ts';
import { onRaise, operatorOf, readOperators, type Operator } from '../volume/operator/operators.ts';
import { sizesOf } from '../volume/progress.ts';
import { controllerOf, templateOf } from '../volume/stateful-set.ts';
import { wantedSizeOf } from '../volume/wanted-size.ts';
import type { Review, Verdict } from './review.ts';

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

/** The verdict in the place of `denial`, if the raise is to be accepted after all. */
export function decideDeniedRaise(operator: Operator, claim: Claim, denial: string): Verdict | undefined {
  // Where edits are allowed, their webhook has recorded it. If that has failed, the denial has the operator try again.
  if (wantedSizeOf(claim) === sizesOf(claim).request)
    return { kind: 'deferred', warnings: ['The volume grows when its pod restarts, or its VolumeSize says why not.'] };
  if (!onRaise(operator, 'BreaksIfDenied')) return undefined;
  const accepted = `The request is accepted, because a denial would stop ${operator.title}. It cannot be cancelled.`;
  return { kind: 'deferred', warnings: [accepted, denial] };
}
