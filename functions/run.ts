import type { Command } from 'commander';
import { attachmentIndex, podIndex } from '../lib/volume/indexes.ts';
import { Observer } from '../lib/volume/observer.ts';
import { measureCalls } from '../lib/csi/metrics.ts';
import { claimIndex } from '../lib/expansion/router.ts';
import { durationOption } from '../lib/runtime/options.ts';
import { holdQueue } from '../lib/hold/controller.ts';
import { rolloutIndexes } from '../lib/volumesize/router.ts';
import { MINUTE } from '../lib/util/duration.ts';
import { addWebhookOptions, withWebhooks, type WebhookOptions } from './admit.ts';
import { addExpansionOptions, expansionQueue, type ExpansionOptions } from './expand.ts';
import { addAdoptionOption, adoptionControllers, healthQueue, type AdoptionOptions } from './health.ts';
import { rolloutQueues } from './rollout.ts';
import { addServingOptions, serve, type ServingOptions } from './serving.ts';
import { addUsageOptions, usageQueues, type UsageOptions } from './usage.ts';

interface RunOptions extends ServingOptions, WebhookOptions, ExpansionOptions, UsageOptions, AdoptionOptions {
  usageInterval: number;
  healthInterval: number;
  sweepInterval: number;
}

export function define(command: Command): void {
  addAdoptionOption(command);
  addUsageOptions(addExpansionOptions(addWebhookOptions(addServingOptions(command))))
    .addOption(durationOption('--health-interval <duration>', 'how often plugins are probed', '10s'))
    .addOption(durationOption('--sweep-interval <duration>', 'how often every claim is checked', '5m'))
    .addOption(durationOption('--usage-interval <duration>', 'how often kubelets are asked for usage', '1m'))
    .action((options: RunOptions) =>
      serve('run', options, (host) => {
        const { cluster } = host;
        const { sweepInterval } = options;
        const [claims, indexes] = [claimIndex(), rolloutIndexes()];
        const [pods, attachments] = [podIndex(), attachmentIndex()];
        const onCall = measureCalls(host.registry);
        const heartbeatInterval = Math.max(options.healthInterval, MINUTE);
        const controllers = [
          { queue: expansionQueue(host, options, { onCall, claims, observer: new Observer(cluster) }), sweepInterval },
          {
            queue: holdQueue({ ...host, observer: new Observer(cluster, { pods }) }, { watchesClaims: true }),
            sweepInterval,
          },
          { queue: healthQueue(host, options, onCall, heartbeatInterval), sweepInterval: options.healthInterval },
          ...rolloutQueues(host, { indexes }).map((queue) => ({ queue, sweepInterval, optional: true })),
          ...usageQueues(host, options).map((queue) => ({
            queue,
            sweepInterval: options.usageInterval,
            optional: true,
          })),
          ...adoptionControllers(host, options),
        ];
        return withWebhooks(host, options, controllers, { claims, pods, attachments, ...indexes });
      }),
    );
}
