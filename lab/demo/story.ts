import { GATE, WHEN_IN_USE_ANNOTATION } from '../../lib/api/names.ts';
import { hasGate } from '../../lib/volume/use.ts';
import { ATTACHMENTS, CLAIMS, PODS } from '../../lib/kube/objects.ts';
import { objectEvent, pingEvent } from '../cloudevents.ts';
import { eventually } from '../eventually.ts';
import type { World } from '../world.ts';
import { PLUGINS, type Phase, type Plugin } from '../../lib/api/plugin.ts';
import type { Stage } from './stage.ts';

/** Resolves with the world of the offline driver, which is left running. */
export async function tellStory(stage: Stage): Promise<World> {
  const world = await stage.world({ name: 'disks.example.com' });
  await denyThenGrow(stage, world);
  await missHealthTimeout(stage);
  await dieMidCall(stage);
  await holdReplacement(stage, world);
  return world;
}

async function denyThenGrow(stage: Stage, world: World): Promise<void> {
  const { narrator } = stage;
  narrator.chapter('Unsafe growth is denied');
  narrator.say('This driver can grow a volume only while no node has it. `health` learns that on a ping.');
  await pingUntil(stage, world, await world.plugin(), 'Healthy');
  await stage.kubectl('get', 'csiplugins');

  const claim = await world.claim({ name: 'reports' });
  const pod = await world.pod({ name: 'report-writer', claims: [claim] });
  const attachment = await world.attach(claim);
  narrator.say('A pod uses the claim "reports". We ask for 2Gi, and the API server asks `admit`.');
  await stage.raise(claim, '2Gi', 'is denied');
  stage.showFile(world, claim, '1Gi');

  narrator.chapter('A free volume grows');
  await world.remove(PODS, pod);
  await world.remove(ATTACHMENTS, attachment);
  narrator.say('The pod is gone, and the volume has detached. We ask again.');
  await stage.raise(claim, '2Gi');
  narrator.say("The claim's CloudEvent is delivered to `expand`, which calls the driver.");
  await stage.send('expand', objectEvent(CLAIMS, await world.read(CLAIMS, claim)));
  await stage.showClaim(claim);
  stage.showFile(world, claim, '2Gi');
}

async function missHealthTimeout(stage: Stage): Promise<void> {
  const { narrator } = stage;
  narrator.chapter('A plugin misses its health timeout, and recovers');
  narrator.say('This driver has a healthTimeout of 2s, and is not ready by then.');
  const world = await stage.world({ name: 'slow.example.com', ready: false });
  const plugin = await world.plugin({ healthTimeout: '2s' });
  await pingUntil(stage, world, plugin, 'Unhealthy');
  await stage.kubectl('get', 'csiplugin', world.driverName);

  narrator.say('Then it does get ready, and the next ping finds that out.');
  world.driver.settings.ready = true;
  await pingUntil(stage, world, plugin, 'Healthy');
  await stage.showEvents('csiplugin', world.driverName);
}

async function dieMidCall(stage: Stage): Promise<void> {
  const { narrator } = stage;
  narrator.chapter('A driver dies mid-call, and another endpoint finishes');
  narrator.say('This driver has two replicas, each behind a `bridge` with mutual TLS.');
  const world = await stage.world({ name: 'replicated.example.com' });
  const replicas = [world.driver, await stage.driver({ name: world.driverName, volumes: world.driver.volumes })];
  const endpoints = await Promise.all(replicas.map((replica) => stage.bridge(replica)));
  await pingUntil(stage, world, await world.plugin({ endpoints }), 'Healthy');
  await stage.kubectl('get', 'csiplugin', world.driverName);

  let oneHasDied = false;
  for (const [index, replica] of replicas.entries()) {
    replica.always('ControllerExpandVolume', () => {
      narrator.say(
        `${endpoints[index]} gets the call, and ${oneHasDied ? 'does the work' : 'is killed before it answers'}.`,
      );
      if (!oneHasDied) replica.kill();
      oneHasDied = true;
      return {};
    });
  }
  const claim = await world.claim({ name: 'archive' });
  await stage.raise(claim, '5Gi');
  await stage.send('expand', objectEvent(CLAIMS, await world.read(CLAIMS, claim)));
  await stage.showClaim(claim);
  stage.showFile(world, claim, '5Gi');
}

async function holdReplacement(stage: Stage, world: World): Promise<void> {
  const { narrator } = stage;
  narrator.chapter("A database's pod is held until its volume has grown");
  const claim = await world.claim({ name: 'data-db-0' });
  const replica = { name: 'db-0', claims: [claim], owner: { kind: 'StatefulSet', name: 'db' } };
  const pod = await world.pod(replica);
  const attachment = await world.attach(claim);
  narrator.say('A StatefulSet cannot simply stop, so this claim defers its growth.');
  await stage.kubectl('annotate', 'pvc', claim.metadata.name, `${WHEN_IN_USE_ANNOTATION}=Defer`);
  await stage.raise(claim, '10Gi');
  await stage.send('expand', objectEvent(CLAIMS, await world.read(CLAIMS, claim)));
  stage.showFile(world, claim, '1Gi');

  narrator.say('db-0 is restarted. Its replacement arrives before the volume has detached, so `admit` holds it.');
  await world.remove(PODS, pod);
  const replacement = await world.pod({ ...replica, node: null });
  if (!hasGate(replacement)) throw new Error(`the demo expects the gate ${GATE} on the new pod`);
  await stage.kubectl('get', 'pod', 'db-0');
  const told = (reason: string): Promise<unknown> =>
    eventually(`the event ${reason}`, async () =>
      (await world.eventsOf(replacement)).some((event) => event.reason === reason),
    );
  await told('HeldForExpansion');

  narrator.say('The volume detaches. That event reaches `expand`, which grows the volume and lifts the gate.');
  await world.remove(ATTACHMENTS, attachment);
  await stage.send('expand', objectEvent(ATTACHMENTS, attachment, { change: 'delete' }));
  await told('HoldLifted');
  await stage.showEvents('pod', 'db-0');
  stage.showFile(world, claim, '10Gi');
}

async function pingUntil(stage: Stage, world: World, plugin: Plugin, phase: Phase): Promise<void> {
  await eventually(`${world.driverName} to be ${phase}`, async () => {
    await stage.send('health', pingEvent());
    return (await world.read(PLUGINS, plugin)).status?.phase === phase;
  });
}
