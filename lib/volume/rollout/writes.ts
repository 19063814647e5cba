// Every change that a rollout makes to a claim or a pod. Each is conditional on the version that the decision saw.
import {
  GROWN_BY_ANNOTATION,
  HOLD_AGAIN_ANNOTATION,
  NEXT_ANNOTATION,
  TURN_ANNOTATION,
  WHEN_IN_USE_ANNOTATION,
  WHEN_IN_USE_BEFORE_ANNOTATION,
} from '../../api/names.ts';
import { sizesOf } from '../progress.ts';
import { readRecord } from '../../api/records.ts';
import type { Client, WriteOptions } from '../../kube/cluster.ts';
import { isOurRequest, ownsRequest } from '../../kube/field-manager.ts';
import { CLAIMS, PODS, type Claim, type Pod } from '../../kube/objects.ts';
import { formatBytes } from '../../util/quantity.ts';
import type { Rollout } from './rollout.ts';
import { formatTurn, type Turn } from '../../operation/turns.ts';

type Annotations = Record<string, string | null>;

export interface ClaimChange {
  annotations?: Annotations;
  request?: bigint;
  /** Gets a raise past the webhook although the volume is in use. */
  defer?: boolean;
  /** Gives up our field manager's hold on the request, or the next server-side apply would conflict with it. */
  disown?: boolean;
}

export type EvictionOptions = Pick<WriteOptions, 'dryRun' | 'signal'>;

export const NO_TURN: Annotations = { [TURN_ANNOTATION]: null, [NEXT_ANNOTATION]: null };

/** The turn, and with `markUntil` the mark. */
export function turnAnnotations(turn: Turn, markUntil?: number): Annotations {
  const mark = markUntil && { size: formatBytes(turn.size), expires: new Date(markUntil).toISOString() };
  return { [TURN_ANNOTATION]: formatTurn(turn), [NEXT_ANNOTATION]: mark ? JSON.stringify(mark) : null };
}

/** Allows another hold, if an earlier one ended without growth. */
export function holdAgain(claim: Claim, now: number): Annotations {
  return readRecord(claim, 'HoldSpent') ? { [HOLD_AGAIN_ANNOTATION]: new Date(now).toISOString() } : {};
}

/** Tells admission that a manifest with a smaller request is only out of date. */
export function grownBy({ owner, attended }: Rollout): Annotations {
  return attended ? {} : { [GROWN_BY_ANNOTATION]: owner };
}

export async function changeClaim(
  cluster: Client,
  claim: Claim,
  { annotations, request, defer, disown }: ClaimChange,
  { dryRun = false } = {},
): Promise<void> {
  const { uid, resourceVersion } = claim.metadata;
  // The snapshot drops managedFields, so they are read here. The resourceVersion below catches any change since.
  const whole = disown && ownsRequest(claim) ? await cluster.get(CLAIMS, claim.metadata) : undefined;
  const asked = sizesOf(claim).request;
  const policy = { ...claim.metadata.annotations, ...restoredPolicy(claim) }[WHEN_IN_USE_ANNOTATION];
  const overridesPolicy = defer && request !== undefined && request > asked && policy !== 'Defer';
  const metadata = {
    // A dry run only asks whether the change is allowed.
    ...(dryRun ? { uid } : { resourceVersion }),
    ...(whole && { managedFields: whole.metadata.managedFields?.filter((entry) => !isOurRequest(entry)) }),
    annotations: {
      ...restoredPolicy(claim),
      ...annotations,
      // If we are killed before the next patch, the next run finds here what to put back.
      ...(overridesPolicy && { [WHEN_IN_USE_ANNOTATION]: 'Defer', [WHEN_IN_USE_BEFORE_ANNOTATION]: policy ?? '' }),
    },
  };
  const changes = request !== undefined && request !== asked;
  const spec = changes ? { resources: { requests: { storage: formatBytes(request) } } } : undefined;
  const changed = await cluster.patch(CLAIMS, claim.metadata, { metadata, spec }, { dryRun, once: changes && !dryRun });
  if (overridesPolicy && !dryRun)
    await cluster.patch(CLAIMS, claim.metadata, { metadata: { uid, annotations: restoredPolicy(changed) } });
}

/** It fails with a conflict if the pod has changed, as when it has become ready, or the leader. */
export async function evict(cluster: Client, pod: Pod, { dryRun, signal }: EvictionOptions): Promise<void> {
  const { name, namespace, uid, resourceVersion } = pod.metadata;
  const eviction = {
    apiVersion: 'policy/v1',
    kind: 'Eviction',
    metadata: { name, namespace },
    deleteOptions: { preconditions: dryRun ? { uid } : { uid, resourceVersion } },
  };
  await cluster.create(PODS, eviction, { subresource: 'eviction', dryRun, signal, once: true });
}

/** Puts back the when-in-use annotation that a deferred raise replaced, unless someone has changed it since. */
function restoredPolicy({ metadata: { annotations = {} } }: Claim): Annotations {
  const { [WHEN_IN_USE_BEFORE_ANNOTATION]: before, [WHEN_IN_USE_ANNOTATION]: policy } = annotations;
  if (before === undefined) return {};
  return {
    [WHEN_IN_USE_BEFORE_ANNOTATION]: null,
    ...(policy === 'Defer' && { [WHEN_IN_USE_ANNOTATION]: before || null }),
  };
}
