import { shareFreshReads } from '../async/shared.ts';
import { HELD_LABEL } from '../claim/names.ts';
import { claimsNamedBy, ephemeralClaimsOf } from '../claim/use.ts';
import type { Cluster } from '../kube/cluster.ts';
import { ATTACHMENTS, keyOf, PODS, VOLUMES, type NamespacedRef } from '../kube/objects.ts';
import type { Expander, Stay } from './expander.ts';
import type { Target } from './targets.ts';
import { listUnfinished, listUntidy } from './unfinished.ts';

export interface FollowerOptions {
  cluster: Cluster;
  expander: Expander;
  /** Without a namespace, everywhere. */
  reviewHolds: (namespace?: string) => Promise<unknown>;
}

/** Returns a function that does the work that a target calls for. */
export function targetFollower({
  cluster,
  expander,
  reviewHolds,
}: FollowerOptions): (target: Target, stay: Stay) => Promise<void> {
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

  async function expand(target: Target, stay: Stay): Promise<void> {
    const claims = new Map((await claimsOf(target)).map((ref) => [keyOf(ref), ref]));
    await allOrFirstFailure([...claims.values()].map((ref) => expander.handle(ref, stay)));
  }

  return (target, stay) =>
    allOrFirstFailure([expand(target, stay), ...(target.kind === 'Everything' ? [reviewHolds()] : [])]);
}

/** Work that goes on after the answer may be cut off, so one failure must not end the request early. */
async function allOrFirstFailure(work: Promise<unknown>[]): Promise<void> {
  const failure = (await Promise.allSettled(work)).find((result) => result.status === 'rejected');
  if (failure) throw failure.reason;
}
