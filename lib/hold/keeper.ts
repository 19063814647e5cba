import { repeat } from '../async/sleep.ts';
import { HELD_LABEL } from '../claim/names.ts';
import type { Cluster } from '../kube/cluster.ts';
import { PODS } from '../kube/objects.ts';
import { watch } from '../kube/watch.ts';
import type { Logger } from '../output/log.ts';
import { messageOf } from '../output/text.ts';
import { SECOND } from '../units/duration.ts';
import type { Holds } from './holds.ts';

const SHORTEST_GAP = SECOND;
/** A review lists the namespace's pods, and a guard-only hold can last minutes. */
const LONGEST_GAP = 5 * SECOND;

/**
 * Sees to it that every hold ends, with no help from events or from the expander. It runs beside the webhook that
 * places holds, and makes no requests while no pod is held.
 */
export async function keepHolds(
  cluster: Cluster,
  holds: Holds,
  control: { signal: AbortSignal; log: Logger },
): Promise<void> {
  /** The namespaces with held pods: when one last changed, and when they are next reviewed. */
  const schedule = new Map<string, { changed: number; due: number }>();
  const reviewSoon = (namespace: string): unknown => schedule.set(namespace, { changed: Date.now(), due: 0 });

  async function reviewDue(): Promise<void> {
    for (const [namespace, entry] of Array.from(schedule)) {
      if (entry.due > Date.now()) continue;
      entry.due = Date.now() + Math.min((Date.now() - entry.changed) / 10, LONGEST_GAP);
      try {
        // A pod that was held during the review has replaced the entry.
        if ((await holds.review(namespace)).size === 0 && schedule.get(namespace) === entry) schedule.delete(namespace);
      } catch (error) {
        control.log.warn({ namespace, cause: messageOf(error) }, 'held pods could not be reviewed');
      }
    }
  }

  await Promise.all([
    watch(
      cluster,
      PODS,
      {
        labelSelector: HELD_LABEL,
        metadataOnly: true,
        onChange: (_, { metadata }) => reviewSoon(metadata.namespace),
        onGap: async () => {
          for (const namespace of await holds.review()) reviewSoon(namespace);
        },
      },
      control,
    ),
    repeat(SHORTEST_GAP, control.signal, reviewDue),
  ]);
}
