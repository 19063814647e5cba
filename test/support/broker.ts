import { request } from 'node:http';
import { repeat, sleep } from '../../lib/util/sleep.ts';
import { ATTACHMENTS, CLAIMS, PODS, type Metadata, type Resource } from '../../lib/kube/objects.ts';
import { encodeEvent, objectEvent, pingEvent, type CloudEvent } from '../../lab/cloudevents.ts';
import type { World } from '../../lab/world.ts';
import type { Dice, Tally } from './dice.ts';
import { follow } from './workload.ts';

const CHANGES = { ADDED: 'add', MODIFIED: 'update', DELETED: 'delete' } as const;
const PING_INTERVAL = 3000;
const TRIES = 3;

/** Knative's sources and Broker on a bad day: events are dropped, repeated and delayed out of order. */
export function startBroker(
  world: World,
  urls: () => string[],
  dice: Dice,
  tally: Tally,
  signal: AbortSignal,
  kinds: Resource<{ metadata: Metadata }>[] = [CLAIMS, ATTACHMENTS, PODS],
) {
  async function send(event: CloudEvent) {
    if (dice.percent(30)) {
      tally.add('events delayed');
      await sleep(dice.below(2000), signal);
    }
    for (let tries = 0; tries < TRIES && !signal.aborted; tries++) {
      if ((await post(dice.pick(urls()), event)) < 300) return;
      await sleep(200 * 2 ** tries, signal);
    }
  }

  function publish(event: CloudEvent) {
    tally.add('events');
    if (dice.percent(20)) return tally.add('events dropped');
    void send(event);
    if (!dice.percent(25)) return;
    tally.add('events repeated');
    void send(event);
    void send(event);
  }

  const source = (resource: Resource<{ metadata: Metadata }>, mode: 'Resource' | 'Reference') =>
    follow(world, resource, signal, (change, object) =>
      publish(objectEvent(resource, object, { change: CHANGES[change as keyof typeof CHANGES], mode })),
    );
  for (const kind of kinds) source(kind, kind === PODS ? 'Reference' : 'Resource');
  void repeat(PING_INTERVAL, signal, async () => publish(pingEvent()));
}

/** On a connection of its own, so that none stays open in a function whose descriptors are being counted. */
function post(url: string, event: CloudEvent) {
  const { headers, body } = encodeEvent(event);
  return new Promise<number>((resolve) => {
    request(url, { method: 'POST', headers, agent: false }, (response) => resolve(response.resume().statusCode!))
      .on('error', () => resolve(502))
      .end(body);
  });
}
