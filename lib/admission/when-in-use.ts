import { listPolicies, policiesFor, policiesIn } from '../volume/volume-policy.ts';
import type { ManagedClaim } from '../volume/observer.ts';
import type { Review } from './review.ts';

/** Adds what the claim's VolumePolicy says of a raise in use. Only admission reads that setting. */
export async function withVolumePolicy({ cluster, signal }: Review, managed: ManagedClaim): Promise<ManagedClaim> {
  const { claim, policy } = managed;
  if (policy.isClaimsOwn) return managed;
  const policies = await policiesIn(cluster, claim.metadata.namespace, await listPolicies(cluster, signal), signal);
  const { whenInUse = policy.whenInUse } = policiesFor(claim, policies)[0]?.spec ?? {};
  return { ...managed, policy: { ...policy, whenInUse } };
}
