import { InvalidArgumentError, Option, type Command } from 'commander';
import { Observer } from '../lib/volume/observer.ts';
import { WishRouter } from '../lib/volumesize/edits.ts';
import { claimIndex, ClaimRouter } from '../lib/expansion/router.ts';
import { durationOption } from '../lib/runtime/options.ts';
import { RolloutRouter, volumeSizeIndex } from '../lib/volumesize/router.ts';
import { Manager } from '../lib/runtime/manager.ts';
import { Queue } from '../lib/runtime/queue.ts';
import { forwardTo } from '../lib/runtime/source.ts';
import { addServingOptions, serve, type ServingOptions } from './serving.ts';

export function define(command: Command): void {
  addServingOptions(command)
    .addOption(new Option('--sink <url>', "the Broker's address").env('K_SINK').argParser(url).makeOptionMandatory())
    .addOption(
      durationOption('--sweep-interval <duration>', 'how often events are sent again for unfinished work', '5m'),
    )
    .action(({ sink, sweepInterval, ...options }: ServingOptions & { sink: URL; sweepInterval: number }) =>
      serve('source', options, (host) => {
        const [claims, volumeSizes] = [claimIndex(), volumeSizeIndex()];
        const router = new ClaimRouter({ ...host, observer: new Observer(host.cluster) }, claims);
        const controllers = [
          { queue: new Queue(forwardTo(sink, router), host), sweepInterval },
          {
            queue: new Queue(forwardTo(sink, new RolloutRouter(host.cluster, { volumeSizes, claims })), host),
            sweepInterval,
            optional: true,
          },
          { queue: new Queue(forwardTo(sink, new WishRouter(host.cluster)), host), sweepInterval, optional: true },
        ];
        return { routes: {}, manager: new Manager({ ...host, controllers, indexes: [claims, volumeSizes] }) };
      }),
    );
}

function url(text: string): URL {
  if (!/^https?:\/\//.test(text) || !URL.canParse(text))
    throw new InvalidArgumentError('Give an address such as http://broker.example.svc/csi-expander.');
  return new URL(text);
}
