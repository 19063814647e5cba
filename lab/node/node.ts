import { setMaxListeners } from 'node:events';
import { sleep } from '../../lib/util/sleep.ts';
import type { Cluster } from '../../lib/kube/cluster.ts';
import { isConflict, isNotFound, isOutage } from '../../lib/kube/errors.ts';
import { CSI_DRIVERS, ATTACHMENTS, CLAIMS, NODES, PODS, STORAGE_CLASSES, VOLUMES } from '../../lib/kube/objects.ts';
import type { Claim, Metadata, Pod, Resource } from '../../lib/kube/objects.ts';
import { messageOf } from '../../lib/util/text.ts';
import { SECOND } from '../../lib/util/duration.ts';
import type { LabDriver } from '../driver.ts';
import { syncAttacher } from './attacher.ts';
import { type Behavior, type NodeContext } from './context.ts';
import { Informer } from './informer.ts';
import { Kubelet, registerNode } from './kubelet.ts';
import { syncProvisioner } from './provisioner.ts';

/** Changes that come together share one sync. */
const SYNC_DELAY = 20;
/** A behavior can change with no news from the API server. A sync that finds nothing to do makes no request. */
const RESYNC_PERIOD = 200;

/** The lab's one node: its kubelet, and the provisioner and attacher of every driver that it was given. */
export class LabNode {
  readonly #stopping = new AbortController();
  readonly #behaviors = new Map<string | undefined, Behavior>();
  readonly #busy = new Set<string>();
  readonly #context: NodeContext;
  readonly #kubelet: Kubelet;
  readonly #resync = setInterval(() => this.#syncSoon(), RESYNC_PERIOD).unref();
  #isSyncDue = false;

  private constructor(cluster: Cluster) {
    setMaxListeners(0, this.#stopping.signal);
    const inform = <T extends { metadata: Metadata }>(resource: Resource<T>): Informer<T> => {
      const informer = new Informer(cluster, resource, this.#stopping.signal);
      informer.listeners.add(() => this.#syncSoon());
      return informer;
    };
    this.#context = {
      cluster,
      pods: inform(PODS),
      claims: inform(CLAIMS),
      volumes: inform(VOLUMES),
      attachments: inform(ATTACHMENTS),
      classes: inform(STORAGE_CLASSES),
      nodes: inform(NODES),
      csiDrivers: inform(CSI_DRIVERS),
      storage: new Map(),
      behaviorIn: (namespace) => this.behaviorIn(namespace),
      act: ({ metadata }, work) => void this.#act(metadata.uid, work),
    };
    this.#kubelet = new Kubelet(this.#context);
  }

  static async start(cluster: Cluster): Promise<LabNode> {
    await registerNode(cluster);
    return new LabNode(cluster);
  }

  get claims(): Informer<Claim> {
    return this.#context.claims;
  }

  get pods(): Informer<Pod> {
    return this.#context.pods;
  }

  /** From now on this driver's volumes are provisioned and attached. */
  addDriver({ settings, volumes }: LabDriver): void {
    this.#context.storage.set(settings.name, volumes);
  }

  removeDriver({ settings }: LabDriver): void {
    this.#context.storage.delete(settings.name);
  }

  /** Set its fields at any time. */
  behaviorIn(namespace: string | undefined): Behavior {
    const behavior = this.#behaviors.get(namespace) ?? {};
    this.#behaviors.set(namespace, behavior);
    return behavior;
  }

  stop(): void {
    clearInterval(this.#resync);
    this.#stopping.abort();
  }

  #syncSoon(): void {
    if (this.#isSyncDue) return;
    this.#isSyncDue = true;
    setTimeout(() => {
      this.#isSyncDue = false;
      if (this.#stopping.signal.aborted) return;
      syncProvisioner(this.#context);
      syncAttacher(this.#context);
      this.#kubelet.sync();
    }, SYNC_DELAY);
  }

  async #act(uid: string, work: () => Promise<unknown>): Promise<void> {
    if (this.#busy.has(uid)) return;
    this.#busy.add(uid);
    const { signal } = this.#stopping;
    try {
      await work();
    } catch (error) {
      const wasStale = isConflict(error) || isNotFound(error);
      if (!wasStale && !isOutage(error) && !signal.aborted) console.error(`the lab's node: ${messageOf(error)}`);
      if (!wasStale) await sleep(SECOND, signal);
    }
    this.#busy.delete(uid);
    this.#syncSoon();
  }
}
