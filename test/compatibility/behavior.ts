// Puts a checkout through fixed situations, and returns what a script or a dashboard would see. record.ts runs this on
// a release, and the test runs it on the present code. Add situations freely, but do not change one that is recorded.
import { deliver, objectEvent, pingEvent } from '../../lab/cloudevents.ts';
import { listeningPort } from '../../lab/cli.ts';
import { eventually } from '../../lab/eventually.ts';
import { LOOPBACK } from '../../lab/ports.ts';
import type { Outcome, Program } from '../../lab/program.ts';
import type { World } from '../../lab/world.ts';
import { repeat } from '../../lib/util/sleep.ts';
import { ATTACHMENTS, CLAIMS, LEASES, PODS, STATEFUL_SETS } from '../../lib/kube/objects.ts';
import { PLUGINS } from '../../lib/api/plugin.ts';
import { byKey } from './records.ts';
import { deferredClaim, healthyPlugin, heldPod, isHeld, type Stage } from './stage.ts';

const PROSE = new Set(['message', 'noHold', 'missingRight', 'warnings', 'whatIsLeft']);
const CLUSTER_WIDE = /^(check|prepare-uninstall)/;
/** Node's other metrics differ between its versions and between systems. */
const METRICS = /^(csi_|leader_|process_(cpu_seconds|resident|start)|nodejs_heap_size_used)/;

export async function observe(stage: Stage) {
  try {
    return {
      ...(await observeRun(stage)),
      ...(await observeFunctions(stage)),
      ...(await observeSidecar(stage)),
      ...(await observeIdleFunctions(stage)),
    };
  } finally {
    await stage.clear();
  }
}

/** `run`, with a bridge in front of its driver, and the commands for people. */
async function observeRun(stage: Stage) {
  const [run, world] = await Promise.all([stage.serve('run'), stage.world('shop')]);
  const addresses = `-bind-address ${LOOPBACK} -port=0 --http-endpoint=${LOOPBACK}:0`;
  const bridge = stage.start(`bridge -csi-address ${world.driver.endpoint} -insecure ${addresses}`);
  const endpoints = [`tcp://${LOOPBACK}:${await listeningPort(bridge, { server: 'grpc' })}`];
  await healthyPlugin(world, { endpoints, insecure: true });
  const story = await denyDeferAndHold(world);
  const commands = await observeCommands(stage, world);
  const processes = {
    run: await observeProcess(run, run.port, ['GET /healthz', 'GET /readyz', 'POST /validate', 'POST /mutate']),
    bridge: await observeProcess(bridge, await listeningPort(bridge, { server: 'health' }), [
      'GET /healthz',
      'GET /readyz',
    ]),
  };
  const objects = await story.objects();
  // The next processes are to see none of this.
  for (const plugin of await world.cluster.list(PLUGINS)) await world.remove(PLUGINS, plugin);
  return { commands, ...processes, 'objects under run': objects };
}

/** The three functions apart, with a ping in place of Knative. */
async function observeFunctions(stage: Stage) {
  const [admit, expand, health] = await Promise.all(
    ['admit', 'expand', 'health'].map((name) => stage.serve(`serve ${name}`)),
  );
  const world = await stage.world('functions');
  const done = new AbortController();
  const pings = [expand, health].map((to) => repeat(500, done.signal, () => deliver(to, pingEvent()).catch(() => {})));
  const story = await healthyPlugin(world)
    .then(() => denyDeferAndHold(world))
    .finally(() => done.abort());
  await Promise.all(pings);

  const plugin = { metadata: { name: world.driverName } };
  const answers = async (to, kind, object) => ({
    ping: (await deliver(to, pingEvent())).status,
    binary: (await deliver(to, objectEvent(kind, await world.read(kind, object)))).status,
    'structured reference': (await deliver(to, objectEvent(kind, object, { mode: 'Reference' }), 'structured')).status,
  });
  const events = { expand: await answers(expand, CLAIMS, story.claim), health: await answers(health, PLUGINS, plugin) };
  const probes = ['GET /healthz', 'GET /readyz'];
  return {
    'serve admit': await observeProcess(admit, admit.port, [...probes, 'POST /validate', 'POST /mutate']),
    'serve expand': { events: events.expand, ...(await observeProcess(expand, expand.port, [...probes, 'POST /'])) },
    'serve health': { events: events.health, ...(await observeProcess(health, health.port, [...probes, 'POST /'])) },
    'objects under the functions': await story.objects(),
  };
}

/** The functions for VolumeSizes, with none to work on. */
function observeIdleFunctions(stage: Stage) {
  return byKey(['serve rollout', 'serve usage'], async (line) => {
    const served = await stage.serve(line);
    const events = { ping: (await deliver(served, pingEvent())).status };
    return { events, ...(await observeProcess(served, served.port, ['GET /healthz', 'GET /readyz', 'POST /'])) };
  });
}

/** Started as csi-resizer is: with Go's flags, and with no command. */
async function observeSidecar(stage: Stage) {
  const world = await stage.world('sidecar');
  const line = `-csi-address ${world.driver.endpoint} -leader-election --v=2 -http-endpoint=${LOOPBACK}:0`;
  const sidecar = stage.start(line, { env: { POD_NAMESPACE: world.namespace } });
  const claim = await world.raise(await world.claim(), '2Gi');
  await world.until(CLAIMS, claim, ({ status }) => status?.capacity?.storage === '2Gi');
  const leases = (await world.cluster.list(LEASES, { namespace: world.namespace })).map(
    ({ metadata }) => metadata.name,
  );
  const port = await listeningPort(sidecar, {});
  return { sidecar: { leases, ...(await observeProcess(sidecar, port, ['GET /healthz/leader-election'])) } };
}

/** One edit is denied, one stays deferred, and one holds a pod until its volume has grown. */
async function denyDeferAndHold(world: World) {
  const busy = await world.claim({ name: 'busy' });
  await world.pod({ name: 'busy', claims: [busy] });
  const denial = await world.raise(busy, '2Gi').catch(({ code }) => code);
  const deferred = await deferredClaim(world, { name: 'deferred' });
  const { claim, attachment, pod } = await heldPod(world, { name: 'grown' });
  await eventually('the hold to be reported', async () => (await world.eventsOf(pod)).length);
  await world.remove(ATTACHMENTS, attachment);
  const lifted = await world.until(PODS, pod, (latest) => !isHeld(latest));

  const reasonsOf = async (object) =>
    [...new Set((await world.eventsOf(object)).map(({ type, reason }) => `${type} ${reason}`))].sort();
  const conditionsOf = ({ status }) =>
    status.conditions.map(({ type, status: value, reason }) => `${type}=${value} ${reason}`).sort();
  const gatesOf = ({ metadata, spec }) =>
    `${JSON.stringify(metadata.labels)} ${spec.schedulingGates.map(({ name }) => name)}`;
  /** Call it after the processes have stopped, and so have stored their events. */
  const objects = async () => {
    const plugin = await world.read(PLUGINS, { metadata: { name: world.driverName } });
    const { phase, expansionMode, healthyInstances } = plugin.status;
    return {
      denial,
      plugin: { phase, expansionMode, healthyInstances, conditions: conditionsOf(plugin) },
      'deferred claim': {
        conditions: conditionsOf(await world.read(CLAIMS, deferred.claim)),
        events: await reasonsOf(deferred.claim),
      },
      'grown claim': { capacity: (await world.read(CLAIMS, claim)).status.capacity, events: await reasonsOf(claim) },
      pod: { held: gatesOf(pod), lifted: gatesOf(lifted), events: await reasonsOf(pod) },
    };
  };
  return { claim, objects };
}

async function observeCommands(stage: Stage, world: World) {
  const withClass = async (name: string, annotations = {}, fields = {}) => {
    await world.storageClass({ name, annotations, ...fields });
    await world.pod({ name, claims: [await world.claim({ name, spec: { storageClassName: name } })] });
  };
  await Promise.all([
    world.claim({ name: 'free' }),
    world.claim({ name: 'unbound', bound: false }),
    world.claim({ name: 'unmanaged', csi: { driver: 'other.csi.test' } }),
    withClass('fixed', {}, { allowVolumeExpansion: false }),
    withClass('crossing', { 'csi-expander.dev/mode': 'Online', 'csi-expander.dev/offline-when-crossing': '4Gi' }),
    heldPod(world, { name: 'held' }),
    statefulSet(world),
  ]);

  const run = async (line: string) =>
    jsonOf(await stage.cli(CLUSTER_WIDE.test(line) ? `${line} -o json` : `${line} -n ${world.namespace} -o json`));
  const reading = await byKey(
    [
      ...['free', 'busy', 'deferred', 'unbound', 'unmanaged', 'fixed', 'missing'].map((name) => `explain ${name}`),
      'explain pvc/crossing 2Gi',
      'explain pvc/crossing 5Gi',
      'status -A',
      'check',
      'prepare-uninstall --dry-run',
      'release --all --dry-run',
      'resize statefulset/db 2Gi --dry-run',
      'resize pvc/crossing +1G --dry-run',
      'resize pvc/busy 2Gi --yes',
    ],
    run,
  );
  const writing = await byKey(['release held busy', 'resize pvc/free 2Gi --yes'], run);
  const interrupted = await byKey(['SIGINT', 'SIGTERM'], (signal) => interruptResize(stage, signal));
  return { ...reading, ...writing, 'resize, interrupted': interrupted };
}

export const jsonOf = ({ code, stdout }: Outcome) => ({ code, json: stdout ? JSON.parse(stdout, withoutProse) : null });

function withoutProse(key: string, value: unknown) {
  if (!PROSE.has(key)) return value;
  return Array.isArray(value) ? [...new Set(value.map((each) => typeof each))] : typeof value;
}

/** Two ready replicas, as the controllers and a kubelet would leave them. */
async function statefulSet(world: World) {
  const labels = { app: 'replica' };
  const template = { metadata: { labels }, spec: { containers: [{ name: 'app', image: 'app' }] } };
  const claimSpec = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
  const volumeClaimTemplates = [{ metadata: { name: 'data' }, spec: claimSpec }];
  const { metadata } = await world.cluster.create(STATEFUL_SETS, {
    metadata: { namespace: world.namespace, name: 'db' },
    spec: { replicas: 2, serviceName: 'db', selector: { matchLabels: labels }, template, volumeClaimTemplates },
  });
  const status = { observedGeneration: 1, replicas: 2, readyReplicas: 2, availableReplicas: 2, updatedReplicas: 2 };
  await world.cluster.patch(STATEFUL_SETS, metadata, { status }, { subresource: 'status' });
  for (const name of ['db-0', 'db-1']) {
    await world.pod({
      name,
      labels,
      claims: [await world.claim({ name: `data-${name}`, labels })],
      owner: { kind: 'StatefulSet', name: 'db', uid: metadata.uid },
      status: { conditions: [{ type: 'Ready', status: 'True', lastTransitionTime: '2020-01-01T00:00:00Z' }] },
    });
  }
}

/** The exit code of a `resize` that gets this signal while the driver is at work. */
async function interruptResize(stage: Stage, signal) {
  const world = await stage.world(signal.toLowerCase());
  const [claim] = await Promise.all([world.claim(), healthyPlugin(world)]);
  const resize = stage.start(`resize pvc/${claim.metadata.name} 2Gi --yes -n ${world.namespace}`);
  world.driver.next('ControllerExpandVolume', () => ({ until: resize.kill(signal) }));
  return (await resize.ended).code;
}

/** Its answers to requests with no useful body, its metrics, and its exit code after SIGTERM. */
async function observeProcess(program: Program, port: number, requests: string[]) {
  const send = (request: string) => {
    const [method, path] = request.split(' ');
    const content = method === 'POST' && { headers: { 'content-type': 'application/json' }, body: '{}' };
    return fetch(`http://${LOOPBACK}:${port}${path}`, { method, ...content });
  };
  const routes = await byKey(requests, async (request) => (await send(request)).status);
  const metrics = parseMetrics(await (await send('GET /metrics')).text());
  return { routes, metrics, exitCode: (await program.stop()).code };
}

/** Each metric's type, buckets and series, without the values. */
function parseMetrics(text: string) {
  const metrics = {};
  for (const [, name, type] of text.matchAll(/^# TYPE (\S+) (\S+)$/gm)) {
    if (!METRICS.test(name)) continue;
    const samples = [...text.matchAll(new RegExp(`^${name}(?:_count)?(?:{(.*)})? `, 'gm'))];
    const series = samples.map(([, labels = '']) =>
      labels
        .replace(/\w+\.csi\.test/, 'DRIVER')
        .replaceAll('"', '')
        .split(',')
        .sort()
        .join(' '),
    );
    const bounds = text.match(new RegExp(`(?<=^${name}_bucket.*le=")[^"]+`, 'gm'));
    metrics[name] = { type, buckets: bounds ? [...new Set(bounds)] : undefined, series: [...new Set(series)].sort() };
  }
  return metrics;
}
