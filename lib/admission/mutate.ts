import { POD_SCHEMA } from '../api/schema.ts';
import { claimsNamedBy, hasGate } from '../volume/use.ts';
import { gatingPatch, type NewPod } from '../volume/gate.ts';
import { decideHold, refusesPods, type ClaimVerdict } from '../volume/holds.ts';
import { judgeClaims } from '../volume/hold-verdicts.ts';
import { checker } from '../http/schema.ts';
import { PODS } from '../kube/objects.ts';
import { ADMITTED, probeAnswer, probeOf, type Review, type Verdict } from './review.ts';

const checkPod = checker<NewPod>('pod', POD_SCHEMA);

/** Holds a new pod if one of its claims waits to grow offline. The webhook's selector picks the namespaces. */
export async function mutate({ request, observer, now, signal }: Review): Promise<Verdict> {
  const { kind, operation, subResource, namespace } = request;
  if (kind.kind !== PODS.kind || operation !== 'CREATE' || subResource || !namespace) return ADMITTED;
  const pod = checkPod(request.object);
  const judge = (): Promise<ClaimVerdict[]> =>
    judgeClaims(observer, { namespace, names: claimsNamedBy(pod), now, signal });
  // A probe asks about the next pod. The present pod will have stopped by then, so it does not count as sharing.
  if (probeOf(request, pod) !== undefined)
    return probeAnswer({ holds: (await judge()).some(({ noHold }) => !noHold || noHold === 'Shared') });
  // A copy of a held pod may bring the gate along. Without the label, that gate would never be lifted.
  if (hasGate(pod)) return { kind: 'held', patch: gatingPatch(pod) };
  // The API server refuses a gate beside a node's name.
  if (pod.spec?.nodeName) return ADMITTED;

  const decision = decideHold(pod, now, await judge(), now);
  if (decision.kind === 'Lift') return ADMITTED;
  const waking = request.dryRun ? undefined : decision.claims.find((claim) => refusesPods(claim, now));
  if (waking) {
    const denial = `The resizer of claim ${waking.metadata.name} grows it only while no pod names it. Try again in a second.`;
    return { kind: 'denied', denial };
  }
  const names = decision.claims.map(({ metadata }) => metadata.name).join(', ');
  return {
    kind: 'held',
    patch: gatingPatch(pod),
    warnings: [`The pod is held until the volume of claim ${names} has grown.`],
  };
}
