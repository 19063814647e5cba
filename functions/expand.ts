import type { Command } from 'commander';
import type { Host } from '../lib/runtime/host.ts';
import { Observer } from '../lib/volume/observer.ts';
import { LOCK_MARGIN } from '../lib/api/records.ts';
import { measureCalls, type CallObserver } from '../lib/csi/metrics.ts';
import type { Context } from '../lib/expansion/context.ts';
import { ExpansionController } from '../lib/expansion/controller.ts';
import type { ClaimIndex } from '../lib/expansion/router.ts';
import { count, durationOption } from '../lib/runtime/options.ts';
import { holdQueue } from '../lib/hold/controller.ts';
import { errorFields } from '../lib/util/errors.ts';
import { CLAIMS, type NamespacedRef } from '../lib/kube/objects.ts';
import { findInstances } from '../lib/volume/driver/instances.ts';
import { findOtherResizer } from '../lib/volume/driver/other-resizer.ts';
import { cloudEventHandler } from '../lib/runtime/cloud-events.ts';
import { Queue } from '../lib/runtime/queue.ts';
import { formatDuration } from '../lib/util/duration.ts';
import { grpcDrivers } from '../lib/expansion/driver.ts';
import {
  addClientTlsOption,
  addRequestTimeoutOption,
  addServingOptions,
  serve,
  type ServingOptions,
} from './serving.ts';

export interface ExpansionOptions {
  clientTlsDir?: string;
  workers: number;
  retryIntervalStart: number;
  retryIntervalMax: number;
  requestTimeout?: number;
}

export function define(command: Command): void {
  addRequestTimeoutOption(addExpansionOptions(addServingOptions(command))).action(
    (options: ServingOptions & ExpansionOptions & { requestTimeout: number }) =>
      serve('expand', options, (host) => {
        if (options.requestTimeout <= LOCK_MARGIN)
          host.log.warn(`--request-timeout leaves no time for a call: give more than ${formatDuration(LOCK_MARGIN)}`);
        const observer = new Observer(host.cluster);
        const holds = holdQueue({ ...host, observer });
        // With no watch, the hold controller hears of a claim's progress from the expansion controller.
        const reviewHolds = async (ref: NamespacedRef): Promise<void> => {
          try {
            const pods = await holds.controller.keysFor({ kind: CLAIMS.kind, ref, deleted: false });
            await holds.process(pods, host.clock.now() + options.requestTimeout);
          } catch (error) {
            host.log.warn(
              { namespace: ref.namespace, ...errorFields(error) },
              'could not check whether held pods may start',
            );
          }
        };
        const claims = expansionQueue(host, options, { onCall: measureCalls(host.registry), observer, reviewHolds });
        const handler = cloudEventHandler([claims, holds], { ...host, timeout: options.requestTimeout });
        return { routes: { post: { '/': handler } } };
      }),
  );
}

export function addExpansionOptions(command: Command): Command {
  return addClientTlsOption(command)
    .option('--workers <count>', 'how many claims of one driver are worked on at once', count, 32)
    .addOption(
      durationOption(
        '--retry-interval-start <duration>',
        'the delay before the first retry; it doubles with each failure',
        '1s',
      ),
    )
    .addOption(
      durationOption(
        '--retry-interval-max <duration>',
        'the longest delay between retries; an infeasible request starts with it',
        '5m',
      ),
    );
}

export function expansionQueue(
  host: Host,
  options: ExpansionOptions,
  {
    onCall,
    claims,
    ...parts
  }: Pick<Context, 'observer' | 'reviewHolds'> & { onCall: CallObserver; claims?: ClaimIndex },
): Queue {
  const { cluster, log, registry } = host;
  const openDriver = grpcDrivers({
    log,
    onCall,
    findInstances: (plugin) => findInstances(cluster, plugin, options.clientTlsDir),
    findOtherResizer: (plugin) => findOtherResizer(cluster, plugin),
  });
  const context: Context = {
    ...host,
    ...parts,
    backoff: { start: options.retryIntervalStart, max: options.retryIntervalMax },
    requestTimeout: options.requestTimeout,
    openDriver,
  };
  return new Queue(new ExpansionController(context, registry, claims), { ...host, poolSize: options.workers });
}
