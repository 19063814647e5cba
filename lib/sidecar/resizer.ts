import { setMaxListeners } from 'node:events';
import type { Registry } from 'prom-client';
import { Observer } from '../claim/observer.ts';
import { formatEndpoint } from '../csi/endpoint.ts';
import { Links } from '../csi/links.ts';
import type { CallObserver } from '../csi/metrics.ts';
import { Expander, WAITING_METRIC } from '../expansion/expander.ts';
import { ExpansionLoop } from '../expansion/loop.ts';
import type { Cluster } from '../kube/cluster.ts';
import { ATTACHMENTS } from '../kube/objects.ts';
import type { Logger } from '../output/log.ts';
import { findInstances } from '../plugin/instances.ts';
import type { Plugin } from '../plugin/plugin.ts';
import { formatDuration } from '../units/duration.ts';
import type { Settings } from './settings.ts';

export interface Surroundings {
  cluster: Cluster;
  log: Logger;
  registry: Registry;
  settings: Settings;
}

/** Works on the driver's claims until `signal` aborts, and resolves once the outcome of every call is stored. */
export type Resizer = (signal: AbortSignal, mayCall: () => boolean) => Promise<void>;

/** The expansion loop of `run`, set up for one driver and for external-resizer's rights. */
export function resizerFor(
  driver: string,
  onCall: CallObserver,
  { cluster, log, registry, settings }: Surroundings,
): Resizer {
  const plugin = pluginFor(driver, settings);
  const observer = new Observer(cluster, {
    findPlugin: (name) => (name === driver ? plugin : undefined),
    onMissingRight: missingRightReporter(log),
  });
  return async (signal, mayCall) => {
    // Every claim that pauses after a failure listens to it.
    setMaxListeners(0, signal);
    const expander = new Expander(
      {
        cluster,
        observer,
        log,
        onCall,
        mayCall,
        links: new Links(),
        backoff: settings.retry,
        findInstances: () => findInstances(cluster, plugin),
        // The election has settled that.
        hasOtherResizer: async () => false,
        retriesWhileInUse: settings.retriesWhileInUse,
        leavesClassesAlone: !settings.modifies,
      },
      { workers: settings.workers, registry },
    );
    await new ExpansionLoop({ cluster, expander, log, sweepInterval: settings.sweepInterval }).run(signal);
    // A standby knows nothing of waiting claims, and its next term counts them afresh.
    registry.removeSingleMetric(WAITING_METRIC);
  };
}

/** What a CSIPlugin for this driver would say. The fields for admission, holds and health are never read here. */
function pluginFor(name: string, { endpoint, timeout, extraModifyMetadata }: Settings): Plugin {
  return {
    metadata: { name, uid: '', resourceVersion: '', creationTimestamp: '' },
    spec: {
      endpoints: [formatEndpoint(endpoint)],
      insecure: false,
      expansion: {
        mode: 'Auto',
        whenInUse: 'Defer',
        timeout: formatDuration(timeout),
        maxHold: '0s',
        extraModifyMetadata,
      },
      healthTimeout: '0s',
      onHealthTimeout: 'Report',
    },
  };
}

function missingRightReporter(log: Logger): (resource: string) => void {
  const reported = new Set<string>();
  return (resource) => {
    if (reported.has(resource)) return;
    reported.add(resource);
    const [verbs, loss] =
      resource === ATTACHMENTS.plural
        ? ['get, list and watch', 'a volume counts as free as soon as its pods are gone']
        : ['get', "a StorageClass's csi-expander.dev annotations are not seen"];
    log.warn({ resource }, `working without the right to ${verbs} ${resource}: ${loss}`);
  };
}
