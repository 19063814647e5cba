import type { Command } from 'commander';
import { operationRunner } from '../lib/operation/runner.ts';
import { cloudEventHandler } from '../lib/runtime/cloud-events.ts';
import type { Host } from '../lib/runtime/host.ts';
import { Queue } from '../lib/runtime/queue.ts';
import { MINUTE } from '../lib/util/duration.ts';
import { shareSnapshots } from '../lib/volume/rollout/snapshot.ts';
import { RolloutController } from '../lib/volumesize/controller.ts';
import { EditController } from '../lib/volumesize/edits.ts';
import { RolloutRouter, type RolloutIndexes } from '../lib/volumesize/router.ts';
import { addRequestTimeoutOption, addServingOptions, serve, type ServingOptions } from './serving.ts';

/** Events come every five minutes and requests last ten, so some open request always has this much time left. */
const RESTART_RESERVE = 4 * MINUTE;
/** An operation that waits for a place cannot renew its marks. Most of these only wait for a slot of their driver. */
const MOST_RESTARTS = 4096;

export function define(command: Command): void {
  addRequestTimeoutOption(addServingOptions(command)).action(
    ({ requestTimeout: timeout, ...options }: ServingOptions & { requestTimeout: number }) =>
      serve('rollout', options, (host) => {
        const queues = rolloutQueues(host, { timeout });
        return { routes: { post: { '/': cloudEventHandler(queues, { ...host, timeout }) } } };
      }),
  );
}

/** One queue carries out VolumeSizes and their operations, and the other creates a VolumeSize for each edit. */
export function rolloutQueues(
  host: Host,
  { indexes, timeout }: { indexes?: RolloutIndexes; timeout?: number },
): Queue[] {
  const { cluster, registry } = host;
  const snapshots = shareSnapshots(cluster);
  const controller = new RolloutController({
    ...host,
    snapshots,
    router: new RolloutRouter(cluster, snapshots, indexes),
    runner: operationRunner(cluster, snapshots, registry),
    // A replica is grown within one request, so that its outage never waits for an event or a cold start.
    restartReserve: timeout && Math.min(RESTART_RESERVE, timeout / 2),
  });
  return [
    new Queue(controller, { ...host, poolSize: MOST_RESTARTS, longestWait: timeout && timeout * 0.95 }),
    new Queue(new EditController(cluster, snapshots), host),
  ];
}
