import type { CallObserver } from '../csi/metrics.ts';
import { findCondition } from '../kube/conditions.ts';
import { ignoring, isConflict, isNotFound } from '../kube/errors.ts';
import { resizerLeaseName } from '../kube/lease.ts';
import { mergePatch } from '../kube/merge-patch.ts';
import { LEASES, PODS, type Lease } from '../kube/objects.ts';
import type { Host } from '../runtime/host.ts';
import { errorFields } from '../util/errors.ts';
import { oncePerKey } from '../util/shared.ts';
import { messageOf } from '../util/text.ts';
import { isHeartbeatDue, newHeartbeat, type Heartbeat } from '../volume/driver/heartbeat.ts';
import { leaseNamespacesOf, listResizerLeases, otherResizerAmong } from '../volume/driver/other-resizer.ts';
import { isGuardOnly, PLUGINS, type InstanceStatus, type Plugin, type PluginStatus } from '../api/plugin.ts';
import type { Change, Controller, Key, Request, Result } from '../runtime/controller.ts';
import { SECOND } from '../util/duration.ts';
import { assessAll, type Probe } from './assess.ts';
import { HealthMetrics } from './metrics.ts';
import { dueForRestart, restartEvent } from './restart.ts';
import { changeEvents, guardOnlyStatus, probedStatus } from './status.ts';
import { probeInstances } from './probe.ts';

export interface HealthContext extends Host {
  onCall: CallObserver;
  clientTlsDir?: string;
  /** How often the time of a probe is stored. It is no shorter than the time between sweeps. */
  heartbeatInterval: number;
}

/** What a sweep has read for one plugin, so that a plugin at rest costs no request of its own. */
interface Tick {
  /** Dropped when a newer version is known to exist. */
  listed?: { plugin: Plugin; leases: Promise<Lease[] | Error> };
}

/** Probes each plugin's driver, and stores what it finds. A sweep is a tick, and only a tick counts a failure. */
export function healthController(context: HealthContext): Controller {
  const { cluster, clock, recorder, log, heartbeatInterval } = context;
  const ticks = new Map<string, Tick>();
  const metrics = new HealthMetrics(context.registry, clock);

  function keysFor({ ref: { name }, deleted, object, watched }: Change): Key[] {
    dropListed(name);
    // A watch also brings each write of a status, which calls for no probe.
    return watched && !deleted && isObserved(object as Plugin) ? [] : [{ name }];
  }

  async function sweep(): Promise<Key[]> {
    const plugins = await cluster.list(PLUGINS);
    const leasesOf = listLeases(plugins.filter((plugin) => !isGuardOnly(plugin)));
    for (const plugin of plugins) ticks.set(plugin.metadata.name, { listed: { plugin, leases: leasesOf(plugin) } });

    const names = plugins.map(({ metadata }) => metadata.name);
    const { staleTime } = newHeartbeat(clock.now(), heartbeatInterval);
    metrics.noteSweep(names, Date.parse(staleTime));
    // One whose deletion we missed still has metrics.
    return metrics.drivers.map((name) => ({ name }));
  }

  async function reconcile({ name }: Key, request: Request): Promise<Result> {
    const tick = ticks.get(name);
    ticks.delete(name);
    try {
      await check(name, tick, request);
    } catch (error) {
      // The next tick is the retry. A ping that was sent again would count every other plugin's failure twice.
      if (!tick) throw error;
      if (!request.signal.aborted) log.warn({ driver: name, ...errorFields(error) }, 'a health check failed');
    }
    return 'Done';
  }

  async function check(name: string, tick: Tick | undefined, request: Request): Promise<void> {
    const plugin = tick?.listed?.plugin ?? (await cluster.get(PLUGINS, { name }));
    if (!plugin) return metrics.remove(name);

    // A pool of its own, so that drivers which hang keep no worker from the others.
    await request.enterPool(name, { patient: true });
    const status: PluginStatus = isGuardOnly(plugin)
      ? { ...guardOnlyStatus(plugin, clock.now()), ...heartbeat(plugin, true) }
      : await probe(plugin, tick);
    if (isGuardOnly(plugin) || plugin.spec.insecure) metrics.expiry.remove({ driver: name });

    // The restart is stored before it is made, so that no crash and no second instance can double it.
    const now = clock.now();
    const late = request.signal.aborted ? undefined : dueForRestart(plugin, status.instances ?? [], now);
    if (late) status.lastRestart = { ...status.lastRestart, pod: late.name, at: new Date(now).toISOString() };
    const stored = await store(plugin, status);
    const staleAt = isGuardOnly(plugin) ? Infinity : Date.parse(status.staleTime ?? '') || Infinity;
    metrics.set(name, status.phase === 'Healthy', staleAt);
    if (!stored) return;
    for (const event of changeEvents(plugin, status)) recorder.record(PLUGINS, plugin.metadata, event);
    if (late) await restart(stored, late);
  }

  async function probe(plugin: Plugin, tick: Tick | undefined): Promise<PluginStatus> {
    const [probes, leases] = await Promise.all([
      probeInstances(context, plugin),
      tick?.listed?.leases ?? orError(listResizerLeases(cluster, plugin.metadata.name, leaseNamespacesOf(plugin.spec))),
    ]);
    noteExpiry(plugin, probes);
    const now = clock.now();
    const findings = {
      instances: assessAll(plugin, probes, { now, isTick: tick !== undefined }),
      advertised: probes.flatMap(({ advertised }) => advertised ?? []),
      otherResizer: leases instanceof Error ? leases : otherResizerAmong(leases, plugin, now),
    };
    const status = probedStatus(plugin, findings, now);
    // Healthy outlasts a failed probe or two, and those confirm nothing.
    const isConfirmed = status.phase !== 'Healthy' || probes.some(({ failure }) => !failure);
    return { ...status, ...heartbeat(plugin, isConfirmed) };
  }

  function heartbeat(plugin: Plugin, isConfirmed: boolean): Heartbeat {
    const now = clock.now();
    const { lastProbeTime, staleTime } = plugin.status ?? {};
    const isDue = isConfirmed && isHeartbeatDue({ lastProbeTime, staleTime }, now, heartbeatInterval);
    return isDue ? newHeartbeat(now, heartbeatInterval) : { lastProbeTime, staleTime };
  }

  /** One list for each namespace that counts. A list of all would hold every node's Lease, and any that tenants make. */
  function listLeases(plugins: Plugin[]): (plugin: Plugin) => Promise<Lease[] | Error> {
    const names = new Set(plugins.map(({ metadata }) => resizerLeaseName(metadata.name)));
    const list = oncePerKey(async (namespace) => {
      const leases = await cluster.list(LEASES, { namespace });
      return leases.filter(({ metadata }) => names.has(metadata.name));
    });
    const listAll = async ({ spec }: Plugin): Promise<Lease[]> =>
      (await Promise.all(leaseNamespacesOf(spec).map(list))).flat();
    return async (plugin) => (isGuardOnly(plugin) ? [] : orError(listAll(plugin)));
  }

  /** An expired certificate ends the handshake before we see it, so the last known time stays. */
  function noteExpiry({ metadata }: Plugin, probes: Probe[]): void {
    const expiries = probes.flatMap(({ certificateExpiry }) => certificateExpiry ?? []);
    if (expiries.length > 0) metrics.expiry.set({ driver: metadata.name }, Math.min(...expiries) / SECOND);
  }

  /** Deletes exactly that pod. */
  async function restart(plugin: Plugin, { name, podUID: uid }: InstanceStatus): Promise<void> {
    const event = await cluster.delete(PODS, { namespace: plugin.spec.pods?.namespace, name, uid }).then(
      () => restartEvent(plugin, name),
      (error: unknown) => restartEvent(plugin, name, error),
    );
    const { lastRestart } = plugin.status ?? {};
    const error = event?.reason === 'RestartFailed' ? event.message : undefined;
    if (lastRestart) await store(plugin, { ...plugin.status, lastRestart: { ...lastRestart, error } });
    if (event && event.message !== lastRestart?.error) recorder.record(PLUGINS, plugin.metadata, event);
  }

  /** Writes only a change. Undefined after a conflict: another check has got there first, or a new spec brings its own. */
  async function store(plugin: Plugin, status: PluginStatus): Promise<Plugin | undefined> {
    const patch = mergePatch(plugin.status ?? {}, status);
    if (!patch) return plugin;
    const body = { metadata: { resourceVersion: plugin.metadata.resourceVersion }, status: patch };
    const stored = await cluster
      .patch(PLUGINS, plugin.metadata, body, { subresource: 'status' })
      .catch(ignoring(isConflict, isNotFound));
    dropListed(plugin.metadata.name);
    return stored;
  }

  function dropListed(name: string): void {
    if (ticks.has(name)) ticks.set(name, {});
  }

  return { name: 'health', watches: [PLUGINS], keysFor, sweep, reconcile };
}

function isObserved({ metadata, status }: Plugin): boolean {
  return findCondition(status?.conditions, 'Ready')?.observedGeneration === metadata.generation;
}

/** Leases that cannot be read make one condition Unknown, and are no reason to lose a probe. */
function orError(leases: Promise<Lease[]>): Promise<Lease[] | Error> {
  return leases.catch((error: unknown) => new Error(messageOf(error)));
}
