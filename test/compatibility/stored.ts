// Catches a release's objects in the middle of its work, and puts them into another cluster later.
import { eventually } from '../../lab/eventually.ts';
import type { DriverOptions } from '../../lab/driver.ts';
import type { World } from '../../lab/world.ts';
import { ATTACHMENTS, CLAIMS, PODS, STORAGE_CLASSES, VOLUMES } from '../../lib/kube/objects.ts';
import { PLUGINS } from '../../lib/api/plugin.ts';
import { parseBytes } from '../../lib/util/quantity.ts';
import { byKey } from './records.ts';
import { conditionOf, deferredClaim, healthyPlugin, heldPod, isHeld, waitsFor, type Stage } from './stage.ts';

/** In the order in which they are restored. A situation has at most one of each. */
const KINDS = {
  plugin: PLUGINS,
  class: STORAGE_CLASSES,
  claim: CLAIMS,
  volume: VOLUMES,
  attachment: ATTACHMENTS,
  pod: PODS,
};
/** Stands for the namespace, in every name that is made from it. */
export const OWN_NAME = 'recorded';

/** Leaves a claim whose growth the driver has answered with this code. */
const failing = (code: string, size: string, reason: string) => async (world: World) => {
  world.driver.always('ControllerExpandVolume', { code });
  await healthyPlugin(world);
  await waitsFor(world, await world.raise(await world.claim(), size), reason);
};

/** `reach` may return objects to record `instead` of those that the cluster has by then. */
const SITUATIONS: Record<string, { driver?: DriverOptions; reach: (world: World, stage: Stage) => Promise<unknown> }> =
  {
    deferred: { reach: (world) => healthyPlugin(world).then(() => deferredClaim(world)) },
    'in a call': {
      async reach(world) {
        world.driver.always('ControllerExpandVolume', { hang: true });
        await healthyPlugin(world, { expansion: { timeout: '6s' } });
        await world.remove(ATTACHMENTS, (await heldPod(world)).attachment);
        await eventually('the call', () => world.driver.expansions.length);
      },
    },
    'uncertain outcome': { reach: failing('DEADLINE_EXCEEDED', '3Gi', 'Backoff') },
    backoff: { reach: failing('INTERNAL', '2Gi', 'Backoff') },
    infeasible: { reach: failing('OUT_OF_RANGE', '100Gi', 'Infeasible') },
    'refused in use': {
      driver: { advertises: ['ONLINE'] },
      async reach(world) {
        world.driver.always('ControllerExpandVolume', { code: 'FAILED_PRECONDITION' });
        await healthyPlugin(world);
        await deferredClaim(world);
      },
    },
    'waiting for the node': {
      driver: { nodeExpansionRequired: true },
      async reach(world) {
        await healthyPlugin(world);
        const claim = await world.raise(await world.claim(), '2Gi');
        await world.until(
          CLAIMS,
          claim,
          ({ status }) => status?.allocatedResourceStatuses?.storage === 'NodeResizePending',
        );
      },
    },
    held: { reach: (world) => healthyPlugin(world).then(() => heldPod(world)) },
    'held, guard-only': {
      reach: (world) =>
        healthyPlugin(world, { endpoints: undefined, expansion: { mode: 'Offline' } }).then(() => heldPod(world)),
    },
    'held briefly': {
      reach: (world) => healthyPlugin(world, { expansion: { maxHold: '10s' } }).then(() => heldPod(world)),
    },
    'hold expired': {
      async reach(world) {
        await healthyPlugin(world, { expansion: { maxHold: '2s' } });
        const { claim, pod } = await heldPod(world);
        await world.until(CLAIMS, claim, (latest) => conditionOf(latest, 'HoldSpent'));
        await world.remove(PODS, await world.until(PODS, pod, (latest) => !isHeld(latest)));
      },
    },
    'killed resize': {
      async reach(world, stage) {
        await healthyPlugin(world);
        const claim = await world.claim({ annotations: { 'csi-expander.dev/when-in-use': 'Deny' } });
        // An operator's pod is never evicted, so the request is raised while the volume is in use.
        const owner = { apiVersion: 'postgresql.cnpg.io/v1', kind: 'Cluster', name: 'db' };
        const pod = await world.pod({
          claims: [claim],
          owner,
          status: { conditions: [{ type: 'Ready', status: 'True' }] },
        });
        const changes = await world.cluster.changes(CLAIMS, claim.metadata.resourceVersion, {
          namespace: world.namespace,
        });
        const resize = stage.start(`resize pvc/${claim.metadata.name} 2Gi --yes -n ${world.namespace}`);
        // `resize` sets the annotation for one patch only, so no kill would be quick enough. The watch has that version.
        const { object } = (await changes.next()).value;
        await Promise.all([resize.kill(), changes.return()]);
        if (!object.metadata.annotations['csi-expander.dev/when-in-use-before']) throw new Error('it was not replaced');
        return { instead: { claim: object, pod } };
      },
    },
    'every setting': {
      async reach(world) {
        const selector = {
          matchLabels: { app: 'csi' },
          matchExpressions: [{ key: 'tier', operator: 'In', values: ['a'] }],
        };
        const plugin = await world.plugin({
          pods: { namespace: world.namespace, selector, port: 9811, container: 'driver' },
          insecure: true,
          expansion: {
            mode: 'AttachedOnly',
            offlineWhenCrossing: '0.5Ti',
            whenInUse: 'Defer',
            deferFor: ['system:serviceaccount:db:operator'],
            timeout: '4m',
            maxHold: '1h30m',
            extraModifyMetadata: true,
          },
          healthTimeout: '5m',
          onHealthTimeout: 'RestartPod',
        });
        await world.until(PLUGINS, plugin, ({ status }) => status?.phase);
      },
    },
  };

export async function captureSituations(stage: Stage) {
  // The first retry must still be due when the objects are read, and soon enough for a test to wait for it.
  await stage.serve('run --retry-interval-start=10s');
  let count = 0;
  return byKey(Object.keys(SITUATIONS), async (title) => {
    const { driver = {}, reach } = SITUATIONS[title];
    const world = await stage.world(`situation-${count++}-of`, driver);
    const reached = await reach(world, stage);
    return { at: new Date().toISOString(), driver, objects: await capture(world, reached?.instead) };
  }).finally(() => stage.clear());
}

async function capture(world: World, instead = {}) {
  const objects = {};
  for (const [name, kind] of Object.entries(KINDS)) {
    const found =
      instead[name] ?? (await world.cluster.list(kind)).find((each) => JSON.stringify(each).includes(world.namespace));
    if (found) objects[name] = essentials(name, found);
  }
  let text = JSON.stringify(objects).replaceAll(world.driver.endpoint, 'unix:///csi/csi.sock');
  text = text.replace(/\b(pvc|csi)-[\da-f-]{36}/g, `$1-${OWN_NAME}`).replaceAll(world.namespace, OWN_NAME);
  return JSON.parse(text);
}

/** Leaves out what the API server fills in by itself. */
function essentials(name: string, { metadata, ...object }) {
  if (name === 'pod') {
    const { nodeName, schedulingGates, volumes, containers } = object.spec;
    object.spec = {
      nodeName,
      schedulingGates,
      volumes,
      containers: containers.map(({ name, image }) => ({ name, image })),
    };
  }
  if (name === 'pod' || name === 'volume') object.status = { phase: object.status.phase };
  if (name === 'volume') delete object.spec.claimRef.uid;
  const { namespace, labels, annotations } = metadata;
  return { metadata: { name: metadata.name, namespace, labels, annotations }, ...object };
}

/**
 * Stores a situation in a new namespace, with every time moved so that it was captured just now. `recorded` is what was
 * sent, and `claim`, `pod` and so on are what the API server has kept.
 */
export async function restore(stage: Stage, namespace: string, situation) {
  const world = await stage.world(namespace, situation.driver);
  const recorded = thaw(situation, world);

  const objects = {};
  for (const [name, kind] of Object.entries(KINDS).filter(([each]) => recorded[each])) {
    const { status, ...body } = recorded[name];
    if (name === 'volume') {
      body.spec.claimRef.uid = objects.claim.metadata.uid;
      world.driver.volumes.grow(body.spec.csi.volumeHandle, parseBytes(body.spec.capacity.storage));
    }
    objects[name] = await world.cluster.create(kind, body);
    if (status) objects[name] = await world.cluster.patch(kind, body.metadata, { status }, { subresource: 'status' });
  }
  return { world, recorded, ...objects };
}

/** A situation's objects for this world, as if they were captured `age` milliseconds ago. */
export function thaw(situation, world: World, age = 0) {
  const shift = Math.ceil((Date.now() - age - Date.parse(situation.at)) / 1000) * 1000;
  const moved = (time: string, fraction?: string) =>
    new Date(Date.parse(time) + shift).toISOString().replace(/\.\d+/, fraction ?? '');
  return JSON.parse(
    JSON.stringify(situation.objects)
      .replaceAll(OWN_NAME, world.namespace)
      .replaceAll('unix:///csi/csi.sock', world.driver.endpoint)
      .replace(/\d{4}-\d\d-\d\dT[\d:]{8}(\.\d+)?Z/g, moved),
  );
}
