import type { Command } from 'commander';
import { adoptionController } from '../lib/health/adoption/controller.ts';
import { measureCalls, type CallObserver } from '../lib/csi/metrics.ts';
import type { Host } from '../lib/runtime/host.ts';
import { durationOption } from '../lib/runtime/options.ts';
import { healthController } from '../lib/health/controller.ts';
import { cloudEventHandler } from '../lib/runtime/cloud-events.ts';
import { Manager, type Managed } from '../lib/runtime/manager.ts';
import { Queue } from '../lib/runtime/queue.ts';
import { MINUTE } from '../lib/util/duration.ts';
import {
  addClientTlsOption,
  addServingOptions,
  DEFAULT_REQUEST_TIMEOUT,
  serve,
  type ServingOptions,
} from './serving.ts';

const ADOPTION_SWEEP_INTERVAL = 5 * MINUTE;

export interface AdoptionOptions {
  adoptDrivers?: boolean;
}

export function define(command: Command): void {
  addAdoptionOption(addClientTlsOption(addServingOptions(command)))
    .addOption(
      durationOption(
        '--heartbeat-interval <duration>',
        "how often a plugin's lastProbeTime is written; set it to at least the time between pings",
        '1m',
      ),
    )
    .action((options: ServingOptions & AdoptionOptions & { heartbeatInterval: number }) =>
      serve('health', options, (host) => {
        const plugins = healthQueue(host, options, measureCalls(host.registry), options.heartbeatInterval);
        return {
          routes: { post: { '/': cloudEventHandler([plugins], { ...host, timeout: DEFAULT_REQUEST_TIMEOUT }) } },
          // This function never scales to zero, so adoption can watch, and adds no request to a ping.
          manager: new Manager({ ...host, controllers: adoptionControllers(host, options) }),
        };
      }),
    );
}

export function addAdoptionOption(command: Command): Command {
  return command.option('--adopt-drivers', 'make a guard-only CSIPlugin for each known driver in the cluster');
}

export function adoptionControllers(host: Host, { adoptDrivers }: AdoptionOptions): Managed[] {
  if (!adoptDrivers) return [];
  return [{ queue: new Queue(adoptionController(host), host), sweepInterval: ADOPTION_SWEEP_INTERVAL, optional: true }];
}

export function healthQueue(
  host: Host,
  { clientTlsDir }: ServingOptions,
  onCall: CallObserver,
  heartbeatInterval: number,
): Queue {
  return new Queue(healthController({ ...host, onCall, clientTlsDir, heartbeatInterval }), host);
}
