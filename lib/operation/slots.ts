// A driver has at most `maxRestarts` pods down at once, so that its resizer's queue cannot outlast their holds.
// An operation claims a slot in its own status, and keeps it only if a list that shows the claim leaves room for it.
// Of any that claim at once, the last therefore sees all the others.
import { OPERATIONS, type VolumeOperation } from '../api/volume-operation.ts';
import type { Reader } from '../kube/cluster.ts';
import { MINUTE, parseDuration } from '../util/duration.ts';
import { collect, shareFreshReads } from '../util/shared.ts';
import { hasEnded, startOf } from '../volume/rollout/operations.ts';
import { trimOperation } from '../volume/rollout/trim.ts';

type Limits = NonNullable<VolumeOperation['spec']['drivers']>[number];

/** An operation that has not evicted its pod this long after it got its slot is cancelled. It is enough for a cold start. */
export const TIME_TO_EVICT = MINUTE;

/** Reads the restarts of all namespaces that have or want a slot. Those who ask at the same time share one list. */
export function shareRestarts(cluster: Reader): () => Promise<VolumeOperation[]> {
  const read = shareFreshReads(() =>
    collect(cluster.each(OPERATIONS, { fieldSelector: 'status.phase=Running' }), (operation) =>
      operation.spec.drivers && !hasEnded(operation) ? trimOperation(operation) : undefined,
    ),
  );
  return () => read('');
}

/** The first of the operation's drivers that has no slot for it, among the `restarts` of the whole cluster. */
export function busyDriverOf(operation: VolumeOperation, restarts: VolumeOperation[], now: number): string | undefined {
  const others = restarts.filter(({ metadata }) => metadata.uid !== operation.metadata.uid);
  return operation.spec.drivers?.find(({ name }) => !isAdmitted(operation, others, name, now))?.name;
}

function isAdmitted(operation: VolumeOperation, others: VolumeOperation[], driver: string, now: number): boolean {
  const limitsOf = ({ spec }: VolumeOperation): Limits | undefined => spec.drivers?.find(({ name }) => name === driver);
  const all = [operation, ...others]
    .filter((each) => limitsOf(each) && !each.status?.growthTime)
    .sort((a, b) => startOf(a) - startOf(b) || (a.metadata.uid < b.metadata.uid ? -1 : 1));
  // The newest knows best what the plugin says now.
  const { maxRestarts = 1, maxHold = '' } = limitsOf(all.at(-1) ?? operation) ?? {};

  const holders = all.filter((each) => each !== operation && now < slotEndOf(each, parseDuration(maxHold) ?? 0));
  const line = all
    .filter((each) => each === operation || !each.status?.slotTime)
    .sort((a, b) => Number(Boolean(b.spec.pod?.was)) - Number(Boolean(a.spec.pod?.was)));
  const share = Math.max(1, Math.floor(maxRestarts / 2));
  while (holders.length < maxRestarts) {
    const isContested = new Set(line.map(namespaceOf)).size > 1;
    const hasShareLeft = (each: VolumeOperation): boolean =>
      holders.filter((holder) => namespaceOf(holder) === namespaceOf(each)).length < share;
    const next = line.find((each) => !isContested || hasShareLeft(each));
    if (!next || next === operation) return next === operation;
    holders.push(...line.splice(line.indexOf(next), 1));
  }
  return false;
}

/** Zero for one that has no slot. A slot lasts until the growth, but no longer than a hold. */
function slotEndOf({ status }: VolumeOperation, maxHold: number): number {
  const [claimed, evicted] = [Date.parse(status?.slotTime ?? ''), Date.parse(status?.evictionTime ?? '')];
  const isEvicted = status?.step !== 'Hold' && status?.step !== 'Evict';
  return (isEvicted ? evicted + maxHold : claimed + TIME_TO_EVICT + maxHold) || 0;
}

function namespaceOf({ metadata }: VolumeOperation): string {
  return metadata.namespace;
}
