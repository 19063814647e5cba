import { shareFreshReads } from '../async/shared.ts';
import { HELD_LABEL } from '../claim/names.ts';
import { lockedUntil } from '../claim/records.ts';
import { CLAIM_SCHEMA } from '../claim/schema.ts';
import { claimsNamedBy, ephemeralClaimsOf } from '../claim/use.ts';
import { HttpError } from '../http/body.ts';
import type { Hint } from '../http/cloud-event.ts';
import { matcher, NAME, object } from '../http/schema.ts';
import type { Cluster } from '../kube/cluster.ts';
import {
  ATTACHMENTS,
  CLAIMS,
  keyOf,
  PODS,
  VOLUMES,
  type Claim,
  type NamespacedRef,
  type Ref,
} from '../kube/objects.ts';
import { PLUGINS } from '../plugin/plugin.ts';
import type { Expander } from './expander.ts';
import { listUnfinished, listUntidy, mayNeedTidying, mayNeedWork } from './unfinished.ts';

/** Where a hint points. It holds no event body, since the work may wait for minutes. */
export type Target =
  | { kind: 'Nothing' }
  | { kind: 'Everything' }
  | { kind: 'Claim'; ref: NamespacedRef }
  | { kind: 'Pod'; ref: NamespacedRef; deleted: boolean }
  | { kind: 'Attachment'; ref: Ref }
  | { kind: 'Volume'; ref: Ref };

const isClaim = matcher<Claim>(CLAIM_SCHEMA);
const namesVolume = matcher<{ spec: { source: { persistentVolumeName: string } } }>(
  object({ spec: object({ source: object({ persistentVolumeName: NAME }, ['persistentVolumeName']) }, ['source']) }, [
    'spec',
  ]),
);

/** A body may say where to look, or that there is nothing to do. It is never the ground for a write. */
export function targetOf(hint: Hint, now: number): Target {
  if (hint.about !== 'Object') return { kind: hint.about };
  const { kind, ref, deleted, body } = hint;
  switch (kind) {
    case CLAIMS.kind: {
      // The holder of a live lock has yet to write, and that will be another event.
      const idle =
        isClaim(body) &&
        (!(mayNeedWork(body) || mayNeedTidying(body)) || (!deleted && lockedUntil(body, now) !== undefined));
      return idle ? { kind: 'Nothing' } : { kind: 'Claim', ref: namespaced(kind, ref) };
    }
    case PODS.kind:
      return { kind: 'Pod', ref: namespaced(kind, ref), deleted };
    case ATTACHMENTS.kind:
      return namesVolume(body)
        ? { kind: 'Volume', ref: { name: body.spec.source.persistentVolumeName } }
        : { kind: 'Attachment', ref: { name: ref.name } };
    case PLUGINS.kind:
      return { kind: 'Everything' };
    default:
      return { kind: 'Nothing' };
  }
}

function namespaced(kind: string, { name, namespace }: Ref): NamespacedRef {
  if (!namespace) throw new HttpError(400, `an event about a ${kind} needs the namespace attribute`);
  return { name, namespace };
}

export interface FollowerOptions {
  cluster: Cluster;
  expander: Expander;
  /** Without a namespace, everywhere. */
  reviewHolds: (namespace?: string) => Promise<unknown>;
}

/** Returns a function that does the work that a target calls for, before `deadline`. */
export function targetFollower({
  cluster,
  expander,
  reviewHolds,
}: FollowerOptions): (target: Target, deadline: number) => Promise<void> {
  // However many events come at once, one list of each kind is under way.
  const unfinishedIn = shareFreshReads((namespace) => listUnfinished(cluster, namespace || undefined));
  const untidy = shareFreshReads(() => listUntidy(cluster));

  async function claimsOf(target: Target): Promise<NamespacedRef[]> {
    switch (target.kind) {
      case 'Nothing':
        return [];
      case 'Everything':
        return [...(await unfinishedIn('')), ...(await untidy('')), ...expander.waitingClaims];
      case 'Claim':
        return [target.ref];
      case 'Pod': {
        const { namespace } = target.ref;
        // A pod that has gone cannot say which claims it had, and a new one of its name may have others.
        const pod = target.deleted ? undefined : await cluster.get(PODS, target.ref);
        if (!pod) return unfinishedIn(namespace);
        if (pod.metadata.labels?.[HELD_LABEL]) await reviewHolds(namespace);
        return [...claimsNamedBy(pod), ...ephemeralClaimsOf(pod)].map((name) => ({ namespace, name }));
      }
      case 'Attachment': {
        const name = (await cluster.get(ATTACHMENTS, target.ref))?.spec.source.persistentVolumeName;
        return name ? claimsOf({ kind: 'Volume', ref: { name } }) : unfinishedIn('');
      }
      case 'Volume': {
        const { namespace, name } = (await cluster.get(VOLUMES, target.ref))?.spec?.claimRef ?? {};
        return namespace && name ? [{ namespace, name }] : [];
      }
    }
  }

  async function expand(target: Target, deadline: number): Promise<void> {
    const claims = new Map((await claimsOf(target)).map((ref) => [keyOf(ref), ref]));
    await allOrFirstFailure([...claims.values()].map((ref) => expander.handle(ref, { deadline })));
  }

  return (target, deadline) =>
    allOrFirstFailure([expand(target, deadline), ...(target.kind === 'Everything' ? [reviewHolds()] : [])]);
}

/** Work that goes on after the answer may be cut off, so one failure must not end the request early. */
async function allOrFirstFailure(work: Promise<unknown>[]): Promise<void> {
  const failure = (await Promise.allSettled(work)).find((result) => result.status === 'rejected');
  if (failure) throw failure.reason;
}
