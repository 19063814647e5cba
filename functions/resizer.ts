import { oncePerKey } from '../lib/util/shared.ts';
import { Observer } from '../lib/volume/observer.ts';
import { formatEndpoint } from '../lib/csi/endpoint.ts';
import type { CallObserver } from '../lib/csi/metrics.ts';
import type { Context } from '../lib/expansion/context.ts';
import { ExpansionController, WAITING_METRIC } from '../lib/expansion/controller.ts';
import { claimIndex } from '../lib/expansion/router.ts';
import { ATTACHMENTS } from '../lib/kube/objects.ts';
import type { Logger } from '../lib/util/log.ts';
import { findInstances } from '../lib/volume/driver/instances.ts';
import type { Plugin } from '../lib/api/plugin.ts';
import { Manager } from '../lib/runtime/manager.ts';
import { Queue } from '../lib/runtime/queue.ts';
import { Recorder } from '../lib/runtime/recorder.ts';
import { formatDuration } from '../lib/util/duration.ts';
import type { SidecarSettings } from '../lib/sidecar/settings.ts';
import type { Host } from '../lib/runtime/host.ts';
import { grpcDrivers } from '../lib/expansion/driver.ts';

/** Works on the driver's claims until `signal` aborts, and resolves once the outcome of every call is stored. */
export type Resizer = (signal: AbortSignal, isLeading: () => boolean) => Promise<void>;

/** The expansion controller of `run`, set up for one driver and for external-resizer's rights. */
export function resizerFor(
  driver: string,
  onCall: CallObserver,
  settings: SidecarSettings,
  { cluster, log, registry }: Pick<Host, 'cluster' | 'log' | 'registry'>,
): Resizer {
  const plugin = pluginFor(driver, settings);
  const observer = new Observer(cluster, {
    findPlugin: (name) => (name === driver ? plugin : undefined),
    onMissingRight: missingRightReporter(log),
  });
  const { clock } = cluster;
  const recorder = new Recorder(cluster, clock, log);
  const openDriver = grpcDrivers({
    log,
    onCall,
    findInstances: () => findInstances(cluster, plugin),
    // The election has settled that.
    findOtherResizer: async () => undefined,
  });
  return async (signal, isLeading) => {
    const context: Context = {
      cluster,
      clock,
      observer,
      recorder,
      backoff: settings.retry,
      openDriver,
      sidecar: { isLeading, retriesWhileInUse: settings.retriesWhileInUse, leavesClassesAlone: !settings.modifies },
    };
    const claims = claimIndex();
    const controller = new ExpansionController(context, registry, claims);
    const queue = new Queue(controller, { clock, log, signal, poolSize: settings.workers });
    const controllers = [{ queue, sweepInterval: settings.sweepInterval }];
    await new Manager({ cluster, log, controllers, indexes: [claims] }).run(signal);
    await recorder.flush();
    // A standby knows nothing of waiting claims, and its next term counts them afresh.
    registry.removeSingleMetric(WAITING_METRIC);
  };
}

/** What a CSIPlugin for this driver would say. The fields for admission, holds and health are never read here. */
function pluginFor(name: string, { endpoint, timeout, extraModifyMetadata }: SidecarSettings): Plugin {
  return {
    metadata: { name, uid: '', resourceVersion: '', creationTimestamp: '' },
    spec: {
      endpoints: [formatEndpoint(endpoint)],
      insecure: false,
      expansion: {
        mode: 'Auto',
        whenInUse: 'Defer',
        timeout: formatDuration(timeout),
        // Whoever holds pods knows the real limit, and records on the claim when it has passed.
        maxHold: '8760h',
        maxRestarts: 1,
        extraModifyMetadata,
      },
      healthTimeout: '0s',
      onHealthTimeout: 'Report',
    },
  };
}

function missingRightReporter(log: Logger): (resource: string) => void {
  return oncePerKey((resource) => {
    const [verbs, loss] =
      resource === ATTACHMENTS.plural
        ? ['get, list and watch', 'a volume counts as free as soon as its pods are gone']
        : ['get', "a StorageClass's csi-expander.dev annotations are not seen"];
    log.warn({ resource }, `working without permission to ${verbs} ${resource}: ${loss}`);
  });
}
