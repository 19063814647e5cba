import { repeat } from '../async/sleep.ts';
import type { Cluster } from '../kube/cluster.ts';
import { findCondition } from '../kube/conditions.ts';
import { watch } from '../kube/watch.ts';
import type { Logger } from '../output/log.ts';
import { messageOf } from '../output/text.ts';
import { PLUGINS } from '../plugin/plugin.ts';
import type { HealthChecks } from './checks.ts';

export interface HealthLoop {
  cluster: Cluster;
  checks: HealthChecks;
  interval: number;
  /** Told when a plugin may have changed in any way. */
  onPluginChange: () => void;
}

/** Feeds the health checks from a timer and a watch, where there is no Knative to do it. */
export async function runHealthLoop(
  { cluster, checks, interval, onPluginChange }: HealthLoop,
  control: { signal: AbortSignal; log: Logger },
): Promise<void> {
  const logFailure = (error: unknown): void => control.log.warn({ cause: messageOf(error) }, 'a health check failed');
  await Promise.all([
    repeat(interval, control.signal, () => checks.checkAll().catch(logFailure)),
    watch(
      cluster,
      PLUGINS,
      {
        onChange: (_, { metadata, status }) => {
          const isNewSpec = findCondition(status?.conditions, 'Ready')?.observedGeneration !== metadata.generation;
          if (isNewSpec) checks.check(metadata.name).catch(logFailure);
          onPluginChange();
        },
        onGap: onPluginChange,
      },
      control,
    ),
  ]);
}
