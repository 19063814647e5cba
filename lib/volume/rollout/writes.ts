// Every change that a rollout makes to a claim or a pod. Each is conditional on the version that the decision saw.
import {
  DECLARED_SIZE_ANNOTATION,
  GROWN_BY_ANNOTATION,
  HOLD_AGAIN_ANNOTATION,
  HOLD_SPENT_ANNOTATION,
  NEXT_ANNOTATION,
  RAISED_TO_ANNOTATION,
  RESIZER_ANNOTATION,
  SPARED_ANNOTATION,
  WHEN_IN_USE_ANNOTATION,
  WHEN_IN_USE_BEFORE_ANNOTATION,
} from '../../api/names.ts';
import type { Wake } from '../../api/mark.ts';
import { sizesOf } from '../progress.ts';
import { readRecord } from '../../api/records.ts';
import type { Client, WriteOptions } from '../../kube/cluster.ts';
import { FIELD_MANAGER, isOurRequest, ownsRequest } from '../../kube/field-manager.ts';
import { CLAIMS, PODS, type Claim, type Pod } from '../../kube/objects.ts';
import { formatBytes } from '../../util/quantity.ts';
import { storedJson } from '../../api/stored.ts';
import type { VolumeOperation } from '../../api/volume-operation.ts';
import { object, STRING } from '../../http/schema.ts';
import { templateOf } from '../stateful-set.ts';
import { declaredSizeOf } from '../wanted-size.ts';
import type { Replica } from './rollout.ts';
import type { Snapshot } from './snapshot.ts';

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

/** Lets a mark name its operation, so that one which has ended removes no later one's. */
const readMarker = storedJson<{ operation?: string }>(object({ operation: STRING }));

/** Announces that the claim grows next, and so has its next pod held. */
export function marking(size: bigint, expires: number, { metadata, spec }: VolumeOperation, wake?: Wake): Annotations {
  const allPods = spec.pod?.hasOthers;
  const mark = {
    size: formatBytes(size),
    expires: new Date(expires).toISOString(),
    operation: metadata.uid,
    allPods,
    wake,
  };
  return { [NEXT_ANNOTATION]: JSON.stringify(mark) };
}

/** Whether the claim has this operation's mark, live or not. A mark from a turn belongs to whoever finishes that. */
export function isMarkedBy(claim: Claim, { metadata: { uid } }: VolumeOperation): boolean {
  const marker = readMarker(claim.metadata.annotations?.[NEXT_ANNOTATION]);
  return marker !== undefined && (marker.operation ?? uid) === uid;
}

/** Allows another hold, if an earlier one ended without growth. */
export function holdAgain(claim: Claim, now: number): Annotations {
  const wasSpent = readRecord(claim, 'HoldSpent') ?? claim.metadata.annotations?.[HOLD_SPENT_ANNOTATION];
  return wasSpent ? { [HOLD_AGAIN_ANNOTATION]: new Date(now).toISOString() } : {};
}

/** csi-resizer looks at a claim again when this annotation changes. Only for an in-tree volume does its value matter. */
export function waking({ metadata }: Claim): Annotations {
  return { [RESIZER_ANNOTATION]: metadata.annotations?.[RESIZER_ANNOTATION] ? null : FIELD_MANAGER };
}

export function afterWaking({ metadata }: Claim): Annotations {
  return metadata.annotations?.[RESIZER_ANNOTATION] === FIELD_MANAGER ? { [RESIZER_ANNOTATION]: null } : {};
}

/** What goes with a raise. Admission learns from it that a manifest with a smaller request is only out of date. */
export function raising({ claim, size, volumeSize, source }: Replica, snapshot: Snapshot): Annotations {
  const set = snapshot.makerOf(claim.metadata.name);
  const declared = set && declaredSizeOf(set, templateOf(set, claim.metadata.name) ?? '');
  const asker = volumeSize?.spec.approval ? undefined : volumeSize;
  return {
    [GROWN_BY_ANNOTATION]: asker ? `volumesize/${asker.metadata.name}` : source.toLowerCase(),
    [RAISED_TO_ANNOTATION]: source === 'Resize' ? null : formatBytes(size),
    ...(declared && { [DECLARED_SIZE_ANNOTATION]: formatBytes(declared) }),
  };
}

export async function changeClaim(
  cluster: Client,
  claim: Claim,
  { annotations, request, defer, disown }: ClaimChange,
  { dryRun = false } = {},
): Promise<Claim> {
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
  if (!overridesPolicy || dryRun) return changed;
  return cluster.patch(CLAIMS, claim.metadata, { metadata: { uid, annotations: restoredPolicy(changed) } });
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

/** Passes a budget. The version is that at which the pod was seen to have crashed, and it keeps its grace period. */
export async function deleteCrashed(cluster: Client, { metadata }: Pod, options: EvictionOptions): Promise<void> {
  const { uid, resourceVersion } = metadata;
  await cluster.delete(PODS, metadata, { preconditions: { uid, resourceVersion } }, { ...options, once: true });
}

/** Has the pod's operator restart it. Like an eviction, it fails with a conflict if the pod has changed. */
export function askForRestart(
  cluster: Client,
  { metadata }: Pod,
  [key, value]: [string, string],
  options: EvictionOptions,
): Promise<Pod> {
  const { uid, resourceVersion } = metadata;
  const patch = { metadata: { ...(options.dryRun ? { uid } : { resourceVersion }), annotations: { [key]: value } } };
  return cluster.patch(PODS, metadata, patch, options);
}

/** The operator may have seen the request already. It then restarts the pod under its own rules, and nothing grows. */
export function withdrawRestart(cluster: Client, { metadata }: Pod, [key]: [string, string]): Promise<Pod> {
  return cluster.patch(PODS, metadata, { metadata: { uid: metadata.uid, annotations: { [key]: null } } });
}

/** After this, no eviction that was sent for `version` of the pod, or an earlier one, can succeed. */
export function spare(cluster: Client, { metadata }: Pod, version: string): Promise<Pod> {
  const annotations = { [SPARED_ANNOTATION]: version };
  return cluster.patch(PODS, metadata, { metadata: { resourceVersion: metadata.resourceVersion, annotations } });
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
