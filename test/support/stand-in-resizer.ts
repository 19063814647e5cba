// Does to one namespace's claims what a csi-resizer does on its default flags. docs/tried.md says how that was checked.
import { randomUUID } from 'node:crypto';
import type { ExecutionContext } from 'ava';
import { Informer } from '../../lab/node/informer.ts';
import type { World } from '../../lab/world.ts';
import { RESIZER_ANNOTATION } from '../../lib/api/names.ts';
import { Connection } from '../../lib/csi/connection.ts';
import { goCodeName } from '../../lib/csi/errors.ts';
import { CLAIMS, EVENTS, VOLUMES } from '../../lib/kube/objects.ts';
import { timestamp } from '../../lib/util/duration.ts';
import { sleep } from '../../lib/util/sleep.ts';
import { awaitsNode, isGrowing, sizesOf } from '../../lib/volume/progress.ts';
import { claimsNamedBy } from '../../lib/volume/use.ts';

/** How the releases differ. */
export const GENERATIONS = {
  'up to 1.11': { dropsConditions: true },
  '1.12': {},
  'from 1.13': { reportsInStatus: true },
};

const OWN_CONDITIONS = ['Resizing', 'FileSystemResizePending', 'ControllerResizeError'];

export function startStandIn(t: ExecutionContext, world: World, { dropsConditions = false, reportsInStatus = false }) {
  const { cluster, namespace, node } = world;
  const ending = new AbortController();
  const connection = new Connection({ endpoint: world.driver.address });
  const claims = new Informer(cluster, CLAIMS, ending.signal);
  t.teardown(() => (ending.abort(), connection.close()));
  const states = new Map();

  function report(claim, type, { message, keeps = [], conditional = true, status = {} }) {
    const isKept = (each) => keeps.includes(each.type) || !(dropsConditions || OWN_CONDITIONS.includes(each.type));
    const own = { type, status: 'True', message, lastTransitionTime: timestamp(Date.now()) };
    const conditions = [...(claim.status.conditions ?? []).filter(isKept), own];
    const metadata = conditional ? { resourceVersion: claim.metadata.resourceVersion } : {};
    const patch = { metadata, status: { conditions, ...(reportsInStatus && status) } };
    return cluster.patch(CLAIMS, claim.metadata, patch, { subresource: 'status' });
  }

  async function fail({ metadata: { name, uid } }, state, message) {
    if (state.eventsLeft-- <= 0) throw new Error(message);
    const lastTimestamp = timestamp(Date.now());
    const known = state.events.get(message);
    const event = {
      metadata: { namespace, name: randomUUID() },
      involvedObject: { kind: CLAIMS.kind, namespace, name, uid },
      reason: 'VolumeResizeFailed',
      message,
      count: 1,
      firstTimestamp: lastTimestamp,
      lastTimestamp,
    };
    state.events.set(
      message,
      await (known
        ? cluster.patch(EVENTS, known.metadata, { lastTimestamp, count: known.count + 1 })
        : cluster.create(EVENTS, event)),
    );
    throw new Error(message);
  }

  async function resize(name, state) {
    const seen = claims.get({ namespace, name });
    if (!seen || !isGrowing(seen) || awaitsNode(seen)) return;
    const { requests } = seen.spec.resources;
    const status = {
      allocatedResources: requests,
      allocatedResourceStatuses: { storage: 'ControllerResizeInProgress' },
    };
    const claim = await report(seen, 'Resizing', { keeps: ['ControllerResizeError'], status });
    const isNamed = (pod) =>
      pod.metadata.namespace === namespace && pod.status?.phase !== 'Succeeded' && claimsNamedBy(pod).includes(name);
    if (state.wasRefused && [...node.pods.all()].some(isNamed))
      await fail(claim, state, `Unable to expand ${name} because volume is currently in-use`);

    // It announces each call in an event.
    state.eventsLeft--;
    const volume = await world.volumeOf(claim);
    const request = {
      volumeId: volume.spec.csi.volumeHandle,
      secrets: {},
      capacityRange: { requiredBytes: `${sizesOf(claim).request}` },
    };
    const error = await connection.call('ControllerExpandVolume', request, Date.now() + 10_000).then(
      () => undefined,
      (failure) => failure,
    );
    state.wasRefused = error?.code === 'FAILED_PRECONDITION';
    if (error) {
      const message = `rpc error: code = ${goCodeName(error.code)} desc = ${error.details}`;
      const latest = await world.read(CLAIMS, claim);
      if (reportsInStatus)
        await report(latest, 'ControllerResizeError', { message, keeps: ['Resizing'], conditional: false });
      await fail(claim, state, message);
    }
    await cluster.patch(VOLUMES, volume.metadata, { spec: { capacity: requests } });
    await report(claim, 'FileSystemResizePending', {
      status: { allocatedResourceStatuses: { storage: 'NodeResizePending' } },
    });
  }

  /** As in its work queue: one try at a time, another if it was asked for meanwhile, and a backoff after a failure. */
  function enqueue(name, state) {
    if (state.isQueued || ending.signal.aborted) return;
    state.isQueued = true;
    state.running = state.running.then(async () => {
      state.isQueued = false;
      try {
        await resize(name, state);
        state.failures = 0;
      } catch {
        void sleep(1000 * 2 ** state.failures++, ending.signal).then(() => enqueue(name, state));
      }
    });
  }

  claims.listeners.add(({ metadata, spec }) => {
    if (metadata.namespace !== namespace) return;
    const state = states.get(metadata.name) ?? {
      running: Promise.resolve(),
      failures: 0,
      eventsLeft: 25,
      events: new Map(),
    };
    const asked = `${spec.resources.requests.storage} ${metadata.annotations?.[RESIZER_ANNOTATION]}`;
    states.set(metadata.name, state);
    if (state.asked !== asked) enqueue(metadata.name, state);
    state.asked = asked;
  });
}
