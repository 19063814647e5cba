import { InvalidArgumentError, Option, type Command } from 'commander';
import { Observer } from '../lib/volume/observer.ts';
import { EditRouter } from '../lib/volumesize/edits.ts';
import { claimIndex, ClaimRouter } from '../lib/expansion/router.ts';
import { durationOption } from '../lib/runtime/options.ts';
import { RolloutRouter, rolloutIndexes } from '../lib/volumesize/router.ts';
import { Manager, type Managed } from '../lib/runtime/manager.ts';
import { Queue } from '../lib/runtime/queue.ts';
import { forwardTo, type SourceRouter } from '../lib/runtime/source.ts';
import { shareSnapshots } from '../lib/volume/rollout/snapshot.ts';
import { addServingOptions, serve, type ServingOptions } from './serving.ts';

export function define(command: Command): void {
  addServingOptions(command)
    .addOption(new Option('--sink <url>', "the Broker's address").env('K_SINK').argParser(url).makeOptionMandatory())
    .addOption(
      durationOption('--sweep-interval <duration>', 'how often events are sent again for unfinished work', '5m'),
    )
    .action(({ sink, sweepInterval, ...options }: ServingOptions & { sink: URL; sweepInterval: number }) =>
      serve('source', options, (host) => {
        const { cluster, clock } = host;
        const [claims, indexes, snapshots] = [claimIndex(), rolloutIndexes(), shareSnapshots(cluster)];
        const forwarding = (router: SourceRouter, optional: boolean): Managed => ({
          queue: new Queue(forwardTo(sink, router, clock), host),
          sweepInterval,
          optional,
        });
        const controllers = [
          forwarding(new ClaimRouter({ ...host, observer: new Observer(cluster) }, claims), false),
          forwarding(new RolloutRouter(cluster, snapshots, indexes), true),
          forwarding(new EditRouter(cluster, snapshots), true),
        ];
        return {
          routes: {},
          manager: new Manager({ ...host, controllers, indexes: [claims, ...Object.values(indexes)] }),
        };
      }),
    );
}

function url(text: string): URL {
  if (!/^https?:\/\//.test(text) || !URL.canParse(text))
    throw new InvalidArgumentError('Give an address such as http://broker.example.svc/csi-expander.');
  return new URL(text);
}
