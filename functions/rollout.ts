import type { Command } from 'commander';
import { WishController } from '../lib/volumesize/edits.ts';
import { RolloutController } from '../lib/volumesize/controller.ts';
import { cloudEventHandler } from '../lib/runtime/cloud-events.ts';
import { Queue } from '../lib/runtime/queue.ts';
import { MINUTE } from '../lib/util/duration.ts';
import { addRequestTimeoutOption, addServingOptions, serve, type ServingOptions } from './serving.ts';

/** Events come every five minutes and requests last ten, so some open request always has this much time left. */
const TURN_RESERVE = 4 * MINUTE;

export function define(command: Command): void {
  addRequestTimeoutOption(addServingOptions(command)).action(
    ({ requestTimeout: timeout, ...options }: ServingOptions & { requestTimeout: number }) =>
      serve('rollout', options, (host) => {
        const controller = new RolloutController({ ...host, turnReserve: Math.min(TURN_RESERVE, timeout / 2) });
        // A replica is grown within one request, so that its outage never waits for an event or a cold start.
        const queue = new Queue(controller, { ...host, longestWait: timeout * 0.95 });
        const wishes = new Queue(new WishController(host.cluster), host);
        return { routes: { post: { '/': cloudEventHandler([queue, wishes], { ...host, timeout }) } } };
      }),
  );
}
