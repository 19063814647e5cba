import { describeUse, howToFree } from '../volume/advice.ts';
import { modeOf } from '../volume/mode.ts';
import { WHEN_IN_USE_ANNOTATION } from '../api/names.ts';
import type { ManagedClaim } from '../volume/observer.ts';
import { sizesOf } from '../volume/progress.ts';
import { explain } from '../volume/reasons.ts';
import { whyUnsuitable } from '../volume/size-limits.ts';
import type { InUse, Use } from '../volume/use.ts';
import { EDITS_ENABLED } from '../volume/wanted-size.ts';
import { keyOf, type Claim } from '../kube/objects.ts';
import { command, printable } from '../util/text.ts';
import { formatBytes } from '../util/quantity.ts';
import type { Verdict } from './review.ts';

export interface Growth {
  /** Its claim carries the new request. */
  managed: ManagedClaim;
  /** The user's name and groups. */
  requester: string[];
  /** The claim before the edit. */
  stored: Claim;
  now: number;
  use?: Use;
}

/** The verdict on a raised request, or `look` if the caller must first read whether the volume is in use. */
export function decideGrowth({ managed, requester, stored, now, use }: Growth): Verdict | { kind: 'look' } {
  const { claim, volume, plugin, policy } = managed;
  const { request } = sizesOf(claim);
  const verdict = (kind: Verdict['kind'], ...warnings: string[]): Verdict => ({
    kind,
    warnings: [...warnings, ...policy.warnings],
  });
  if (request <= volume.capacity) return verdict('admitted');
  const [name, size] = [keyOf(claim.metadata), formatBytes(request)];
  const cannotGrow = `claim ${name} cannot grow from ${formatBytes(volume.capacity)} to ${size}`;
  // Deferring it would only put the failure off until a pod is down.
  const unsuitable = whyUnsuitable(managed, request);
  if (unsuitable) return { ...verdict('denied'), denial: `${cannotGrow}. ${unsuitable.message}` };
  if (volume.problem)
    return verdict(
      'admitted',
      explain('InvalidVolume', { volume: volume.object.metadata.name, problem: volume.problem }).message,
    );

  const mode = modeOf(managed, request, plugin.status?.expansionMode);
  if (mode.kind === 'Unheard') {
    const look = command`kubectl describe csiplugin ${volume.driver}`;
    return verdict(
      'unsure',
      `csi-expander could not tell whether this volume can grow while in use: its driver has not answered a probe yet. See: ${look}`,
    );
  }
  if (mode.kind !== 'Offline' && mode.kind !== 'Unreadable') return verdict('admitted');
  if (!use) return { kind: 'look' };
  if (use.kind === 'Free') return verdict('admitted', ...(mode.kind === 'Unreadable' ? [mode.why.message] : []));

  const defers = policy.whenInUse === 'Defer' || policy.deferFor.some((who) => requester.includes(who));
  const because = mode.kind === 'Offline' ? mode.because : 'its StorageClass cannot be read';
  const obstacle = `${because}, and the volume is in use by ${describeUse(use)}`;
  const nextStep =
    mode.kind === 'Offline' ? howToFree({ use, claim: defers ? claim : stored, size, now }) : mode.why.message;
  if (defers) {
    return verdict(
      'deferred',
      `Growth of ${name} to ${size} is deferred until the volume is free, and cannot be cancelled: ${obstacle}.`,
      nextStep,
    );
  }
  const denial = `${cannotGrow} now: ${obstacle}. ${howToRetry(use, managed)}${nextStep}`;
  return { ...verdict('denied'), denial: printable(denial, 2000) };
}

function howToRetry(use: InUse, { claim, policy }: ManagedClaim): string {
  // Freeing the volume would delete data, so no retry is suggested.
  if (use.kind === 'Pods' && use.losses.length > 0) return '';
  const retry = use.kind === 'Pods' ? 'Retry when the volume is free' : 'Retry when the volume has detached';
  const wait = `${retry}, or annotate the claim with ${WHEN_IN_USE_ANNOTATION}=Defer to have the request wait.`;
  if (policy.whenInUse !== 'Restart') {
    const [pod, ...others] = use.kind === 'Pods' ? use.pods : [];
    // Restart is offered only where it can work: a pod without an owner would not come back.
    if (!pod?.owner || others.length > 0) return `${wait} `;
    return `${wait} With ${WHEN_IN_USE_ANNOTATION}=Restart, in a namespace labelled ${EDITS_ENABLED}, this edit restarts the pod for you. `;
  }
  // Where Restart works, the mutating webhook has taken the raise out before it gets here.
  const label = command`kubectl label namespace ${claim.metadata.namespace} ${EDITS_ENABLED} --overwrite`;
  return `Restart acts as Deny unless the namespace allows edits (${label}) and the webhook for edits answers (kubectl expand check). ${wait} `;
}
