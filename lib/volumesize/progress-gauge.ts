import { Gauge, type Registry } from 'prom-client';
import { columnsOf } from '../api/rollout-reasons.ts';
import type { VolumeSizeStatus } from '../api/volume-size.ts';
import { keyOf, type NamespacedRef } from '../kube/objects.ts';

/** A tenant chooses how many VolumeSizes wait, and must neither flood Prometheus nor crowd out another's. */
const MOST_IN_NAMESPACE = 20;

/**
 * Names the VolumeSizes that should be moving, each with its progress. Prometheus tells how long that has stood still,
 * because a function that scales to zero cannot. The reason is no label, since one that is stuck may cycle through several.
 */
export class ProgressGauge {
  readonly #grown = new Map<string, NamespacedRef & { grown: number }>();

  constructor(registry: Registry) {
    const all = this.#grown;
    new Gauge({
      name: 'csi_expander_waiting_volume_size_progress',
      help: 'The claims that have grown, for each VolumeSize whose wait should not last.',
      // Prometheus gives `namespace` to the pod that it scrapes.
      labelNames: ['volumesize_namespace', 'volumesize'],
      registers: [registry],
      collect() {
        this.reset();
        const counts = new Map<string, number>();
        for (const { namespace, name, grown } of all.values()) {
          const count = (counts.get(namespace) ?? 0) + 1;
          counts.set(namespace, count);
          if (count <= MOST_IN_NAMESPACE) this.set({ volumesize_namespace: namespace, volumesize: name }, grown);
        }
      },
    });
  }

  /** With no reason, it waits no longer. */
  set({ namespace, name }: NamespacedRef, reason: string | undefined, status?: VolumeSizeStatus): void {
    const key = keyOf({ namespace, name });
    if (!reason || columnsOf(reason).mayLast) this.#grown.delete(key);
    else this.#grown.set(key, { namespace, name, grown: status?.states?.Grown ?? 0 });
  }
}
