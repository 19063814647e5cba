import { repeat } from '../async/sleep.ts';
import { HELD_LABEL } from '../claim/names.ts';
import type { Cluster } from '../kube/cluster.ts';
import { PODS } from '../kube/objects.ts';
import { watch } from '../kube/watch.ts';
import type { Logger } from '../output/log.ts';
import { messageOf } from '../output/text.ts';
import { SECOND } from '../units/duration.ts';
import type { Holds } from './holds.ts';

const REVIEW_INTERVAL = SECOND;

/**
 * Sees to it that every hold ends, with no help from events or from the expander. It runs beside the webhook that
 * places holds, and makes no requests while no pod is held.
 */
export async function keepHolds(
  cluster: Cluster,
  holds: Holds,
  control: { signal: AbortSignal; log: Logger },
): Promise<void> {
  const withHeldPods = new Set<string>();

  async function reviewAll(): Promise<void> {
    for (const namespace of Array.from(withHeldPods)) {
      // Removed first, so that a pod that is held during the review puts it back.
      withHeldPods.delete(namespace);
      const stillHeld = await holds.review(namespace).then(
        (namespaces) => namespaces.size > 0,
        (error: unknown) => {
          control.log.warn({ namespace, cause: messageOf(error) }, 'held pods could not be reviewed');
          return true;
        },
      );
      if (stillHeld) withHeldPods.add(namespace);
    }
  }

  await Promise.all([
    watch(
      cluster,
      PODS,
      {
        labelSelector: HELD_LABEL,
        metadataOnly: true,
        onChange: (_, { metadata }) => withHeldPods.add(metadata.namespace),
        onGap: async () => {
          for (const namespace of await holds.review()) withHeldPods.add(namespace);
        },
      },
      control,
    ),
    repeat(REVIEW_INTERVAL, control.signal, reviewAll),
  ]);
}
