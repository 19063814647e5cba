import { classNameOf } from '../policy.ts';
import { sizesOf } from '../progress.ts';
import type { Reason } from '../../api/reason.ts';
import { because } from '../../api/rollout-reasons.ts';
import { formatBytes, parseBytes } from '../../util/quantity.ts';
import type { Rollout, Replica } from './rollout.ts';

const TOTAL = 'requests.storage';
const OF_CLASS = `.storageclass.storage.k8s.io/${TOTAL}`;

/** A dry run shows only that one claim fits, so the sum is worked out here. A quota with scopes is left to the dry runs. */
export function whyOverQuota(replicas: Replica[], { quotas = [] }: Pick<Rollout, 'quotas'>): Reason | undefined {
  for (const { metadata, spec, status } of quotas) {
    if (spec?.scopes?.length || spec?.scopeSelector) continue;
    for (const [limit, hard] of Object.entries(status?.hard ?? {})) {
      const counted = replicas.filter(({ claim }) => limit === TOTAL || limit === classNameOf(claim) + OF_CLASS);
      const needed = counted.reduce((sum, replica) => sum + increaseOf(replica), 0n);
      const left = (parseBytes(hard) ?? 0n) - (parseBytes(status?.used?.[limit] ?? '') ?? 0n);
      if (needed === 0n || needed <= left) continue;
      const sizes = { needed: formatBytes(needed), left: formatBytes(left > 0n ? left : 0n) };
      return because('QuotaExceeded', { quota: metadata.name, limit, ...sizes });
    }
  }
  return undefined;
}

/** A quota counts the larger of the request and what has been allocated. */
export function increaseOf({ claim, size }: Replica): bigint {
  const { request, capacity, allocated = 0n } = sizesOf(claim);
  const counted = request > allocated ? request : allocated;
  return capacity < size && counted < size ? size - counted : 0n;
}
