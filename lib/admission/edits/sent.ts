// Once a stored size has been put back, by manifests/mutating-policy or by a webhook, the write looks like a rollback to
// whoever comes next. So each notes in a condition what was sent. The API server drops the status of such a write.
import { SENT_CONDITION } from '../../api/names.ts';
import { findCondition } from '../../kube/conditions.ts';
import type { Claim, StatefulSet } from '../../kube/objects.ts';
import { templatesOf, withSize } from '../../volume/stateful-set.ts';

export function noteSent(sizes: (string | undefined)[]): object {
  return {
    op: 'add',
    path: '/status/conditions',
    value: [{ type: SENT_CONDITION, status: 'True', message: sizes.join() }],
  };
}

export function setAsSent(set: StatefulSet): StatefulSet {
  const sizes = findCondition(set.status?.conditions, SENT_CONDITION)?.message?.split(',');
  if (!sizes || !set.spec) return set;
  const volumeClaimTemplates = templatesOf(set).map(({ template }, at) => withSize(template, sizes[at] ?? ''));
  return { ...set, spec: { ...set.spec, volumeClaimTemplates } };
}

export function claimAsSent(claim: Claim): Claim {
  const size = findCondition(claim.status?.conditions, SENT_CONDITION)?.message;
  return size ? { ...claim, spec: withSize(claim, size).spec } : claim;
}
