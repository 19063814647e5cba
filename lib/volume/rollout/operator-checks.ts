// What a replica's operator forbids, by its row in the table.
import type { Reason } from '../../api/reason.ts';
import { because } from '../../api/rollout-reasons.ts';
import type { Pod } from '../../kube/objects.ts';
import { formatBytes } from '../../util/quantity.ts';
import { howToConfirm, whySuspicious } from '../confirmation.ts';
import { fillIn } from '../operator/commands.ts';
import { onRaise } from '../operator/operators.ts';
import { isReady } from '../pod-state.ts';
import { sizesOf } from '../progress.ts';
import { controllerOf, templateOf, templatesOf } from '../stateful-set.ts';
import { wantedSizeOf } from '../wanted-size.ts';
import { isLeader, peersOf } from './application.ts';
import { isRaised, nameOf, type Replica, type Rollout } from './rollout.ts';

/** Why the claim must not outgrow what its operator has asked for. */
export function whyOperatorObjects(replica: Replica): Reason | undefined {
  const { claim, size, source, edit, operator } = replica;
  const isOperatorsOwn = size <= sizesOf(claim).request || edit?.isOperators;
  if (!operator || isOperatorsOwn) return undefined;
  const about = { claim: nameOf(replica), operator: operator.title, size: formatBytes(size) };
  if (operator.largerClaim === 'Breaks') return because('OperatorWouldBreak', about);
  // A larger claim does no harm there, so a person may still decide on one.
  return operator.growsItself && source !== 'Resize' ? because('OperatorGrows', about) : undefined;
}

/** It has raised the claim, and is about to restart the pod to give the template that size. Its new pod is held. */
export function whyOperatorRestartsNext({ claim, set, operator }: Replica, pod: Pod): Reason | undefined {
  if (!operator || !set || !onRaise(operator, 'RestartsPods')) return undefined;
  const template = templatesOf(set).find(({ name }) => name === templateOf(set, claim.metadata.name));
  const { request, capacity } = sizesOf(claim);
  const isDue = template && request > capacity && request > template.size && wantedSizeOf(claim) === request;
  return isDue ? because('OperatorBusy', { operator: operator.title, pod: pod.metadata.name }) : undefined;
}

/** Its request has gone through, but no pod stops for what looks like a typo. */
export function whyRaiseIsUnconfirmed(replica: Replica, { snapshot }: Rollout): Reason | undefined {
  const { claim, size, edit, operator, volumeSize } = replica;
  if (!operator || !volumeSize || edit?.of !== 'Claim' || !isRaised(replica)) return undefined;
  const confirming = [claim, replica.set, ...snapshot.covering(nameOf(replica))];
  const cause = whySuspicious(size, sizesOf(claim).capacity, confirming);
  if (!cause) return undefined;
  const fix = howToConfirm('volumesize', volumeSize.metadata, size);
  return because('Unconfirmed', { size: formatBytes(size), cause, fix });
}

/** The operator's command that makes a ready follower the leader. */
export function howToSwitchOver(replica: Replica, leader: Pod, rollout: Rollout): string | undefined {
  const { switchoverCommand, clusterLabel = '' } = replica.operator ?? {};
  const candidate = peersOf(replica, rollout).find(({ pod }) => pod && isReady(pod) && !isLeader(pod, rollout))?.pod;
  if (!switchoverCommand || !candidate) return undefined;
  const { name: pod, namespace, labels } = leader.metadata;
  const cluster = labels?.[clusterLabel] ?? controllerOf(replica.set ?? leader)?.name ?? pod;
  return fillIn(switchoverCommand, { namespace, pod, cluster, candidate: candidate.metadata.name });
}
