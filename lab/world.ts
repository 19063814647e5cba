import { randomUUID } from 'node:crypto';
import type { V1CSIPersistentVolumeSource, V1PersistentVolumeClaimSpec, V1PodSpec } from '@kubernetes/client-node';
import type { Cluster } from '../lib/kube/cluster.ts';
import { ignoring, isConflict, isNotFound } from '../lib/kube/errors.ts';
import {
  ATTACHMENTS,
  ATTRIBUTES_CLASSES,
  BETA_ATTRIBUTES_CLASSES,
  CLAIMS,
  EVENTS,
  NAMESPACES,
  PODS,
  STORAGE_CLASSES,
  VOLUMES,
  type Claim,
  type KubeEvent,
  type Metadata,
  type PersistentVolume,
  type Pod,
  type Ref,
  type Resource,
  type StorageClass,
  type VolumeAttachment,
  type Wire,
} from '../lib/kube/objects.ts';
import { PLUGINS, type Plugin, type PluginSpec, type PluginStatus } from '../lib/api/plugin.ts';
import { parseBytes } from '../lib/util/quantity.ts';
import type { LabDriver } from './driver.ts';
import { eventually } from './eventually.ts';
import { NODE_NAME, type Behavior } from './node/context.ts';
import type { LabNode } from './node/node.ts';

type Labels = Record<string, string>;
type Named = { metadata: Ref };

export interface PluginOptions extends Partial<Omit<PluginSpec, 'expansion'>> {
  expansion?: Partial<PluginSpec['expansion']>;
  /** What `health` would have recorded. */
  status?: PluginStatus;
}

export interface ClaimOptions extends Pick<Partial<Metadata>, 'name' | 'labels' | 'annotations' | 'ownerReferences'> {
  /** 1Gi by default. */
  size?: string;
  /** Of the volume, if that is more than was requested. */
  capacity?: string;
  /** False leaves the claim Pending, with no volume. */
  bound?: boolean;
  spec?: Wire<V1PersistentVolumeClaimSpec>;
  csi?: Partial<V1CSIPersistentVolumeSource>;
  /** More of the volume's spec, such as `mountOptions`. */
  volumeSpec?: PersistentVolume['spec'];
}

export interface PodOptions extends Pick<Partial<Metadata>, 'name' | 'labels' | 'annotations'> {
  claims?: Named[];
  /** Null leaves it unscheduled, as a pod is when a webhook sees it. */
  node?: string | null;
  /** Running on a node, and else Pending. */
  phase?: 'Pending' | 'Running' | 'Succeeded' | 'Failed';
  terminating?: boolean;
  owner?: { kind: string; name: string; apiVersion?: string; uid?: string };
  spec?: Partial<Wire<V1PodSpec>>;
  status?: Pod['status'];
}

/**
 * One namespace and one driver's objects, made as controllers and kubelets would make them, where the lab has none.
 * Everything has a default, so a caller states only what differs.
 */
export class World {
  readonly cluster: Cluster;
  readonly namespace: string;
  readonly driver: LabDriver;
  readonly #node?: LabNode;
  #defaultClass?: Promise<unknown>;
  readonly #counts = new Map<string, number>();

  private constructor(cluster: Cluster, namespace: string, driver: LabDriver, node?: LabNode) {
    this.cluster = cluster;
    this.namespace = namespace;
    this.driver = driver;
    this.#node = node;
  }

  static async create(
    cluster: Cluster,
    namespace: string,
    driver: LabDriver,
    labels?: Labels,
    node?: LabNode,
  ): Promise<World> {
    await cluster.create(NAMESPACES, { metadata: { name: namespace, labels } }).catch(ignoring(isConflict));
    node?.addDriver(driver);
    return new World(cluster, namespace, driver, node);
  }

  get node(): LabNode {
    if (!this.#node) throw new Error('this lab has no node: start it with the option `controllers`');
    return this.#node;
  }

  /** How the node treats this namespace's pods and volumes. Set its fields at any time. */
  get behavior(): Behavior {
    return this.node.behaviorIn(this.namespace);
  }

  /** Of the driver, its plugin and its default StorageClass. */
  get driverName(): string {
    return this.driver.settings.name;
  }

  /** It lists the driver's endpoint unless it has `pods`. `endpoints: undefined` makes it guard-only. */
  async plugin({ status, ...spec }: PluginOptions = {}): Promise<Plugin> {
    const reach = !spec.pods && { endpoints: [this.driver.endpoint], insecure: this.driver.address.kind === 'tcp' };
    const plugin = await this.cluster.create(PLUGINS, {
      metadata: { name: this.driverName },
      spec: { ...reach, ...spec },
    });
    return status ? this.#setStatus(PLUGINS, plugin, status) : plugin;
  }

  /** Call it before `claim` to change the default class, or give it another name. */
  storageClass(
    options: { name?: string; annotations?: Labels } & Partial<Omit<StorageClass, 'metadata'>> = {},
  ): Promise<StorageClass> {
    const { name = this.driverName, annotations, ...fields } = options;
    const body = { metadata: { name, annotations }, provisioner: this.driverName, allowVolumeExpansion: true };
    return this.cluster.create(STORAGE_CLASSES, { ...body, ...fields });
  }

  async attributesClass(name: string, parameters: Record<string, string>): Promise<void> {
    const body = { metadata: { name }, driverName: this.driverName, parameters };
    const created = await this.cluster.create(ATTRIBUTES_CLASSES, body).catch(ignoring(isNotFound));
    if (!created) await this.cluster.create(BETA_ATTRIBUTES_CLASSES, body);
  }

  /** Makes the default class, unless it is there. */
  async defaultClass(): Promise<void> {
    await (this.#defaultClass ??= this.storageClass().catch(ignoring(isConflict)));
  }

  /** A Bound claim, its PersistentVolume, and the driver's file. The volume's name is also its handle. */
  async claim(options: ClaimOptions = {}): Promise<Claim> {
    const { size = '1Gi', capacity = size, bound = true, spec, csi, volumeSpec, ...metadata } = options;
    if (!spec?.storageClassName) await this.defaultClass();
    const volumeName = `pvc-${randomUUID()}`;
    const claim = await this.cluster.create(CLAIMS, {
      metadata: this.#metadata('data', metadata),
      spec: {
        accessModes: ['ReadWriteOnce'],
        storageClassName: this.driverName,
        resources: { requests: { storage: size } },
        ...(bound && { volumeName }),
        ...spec,
      },
    });
    if (!bound) return claim;

    const { name, namespace, uid } = claim.metadata;
    const { accessModes, storageClassName, volumeMode, volumeAttributesClassName } = claim.spec ?? {};
    const source = { driver: this.driverName, volumeHandle: volumeName, ...csi };
    this.driver.volumes.grow(source.volumeHandle, parseBytes(capacity) ?? 0n);
    const volume = await this.cluster.create(VOLUMES, {
      metadata: { name: volumeName },
      spec: {
        accessModes,
        storageClassName,
        volumeMode,
        volumeAttributesClassName,
        capacity: { storage: capacity },
        claimRef: { apiVersion: 'v1', kind: 'PersistentVolumeClaim', name, namespace, uid },
        csi: source,
        ...volumeSpec,
      },
    });
    if (this.#node) return this.until(CLAIMS, claim, ({ status }) => status?.phase === 'Bound');
    await this.#setStatus(VOLUMES, volume, { phase: 'Bound' });
    return this.#setStatus(CLAIMS, claim, {
      phase: 'Bound',
      accessModes,
      capacity: { storage: capacity },
      currentVolumeAttributesClassName: volumeAttributesClassName,
    });
  }

  async pod(options: PodOptions = {}): Promise<Pod> {
    const { claims = [], node = NODE_NAME, phase, terminating, owner, spec, status, ...metadata } = options;
    const group = owner?.kind === 'Job' ? 'batch' : 'apps';
    const ownerReferences = owner && [{ apiVersion: `${group}/v1`, uid: randomUUID(), controller: true, ...owner }];
    let pod = await this.cluster.create(PODS, {
      metadata: this.#metadata('app', { ...metadata, ownerReferences }),
      spec: {
        nodeName: node ?? undefined,
        containers: [{ name: 'app', image: 'app' }],
        volumes: claims.map(({ metadata: { name } }, at) => ({
          name: `v${at}`,
          persistentVolumeClaim: { claimName: name },
        })),
        ...spec,
      },
    });
    const isPlayed = this.#node && node === NODE_NAME;
    if (isPlayed && !phase && !status) pod = await this.until(PODS, pod, (now) => now.status?.phase !== 'Pending');
    else if (node || phase || status)
      pod = await this.#setStatus(PODS, pod, { phase: phase ?? (node ? 'Running' : 'Pending'), ...status });
    if (!terminating) return pod;
    // Where no kubelet confirms the deletion, the pod stays until `remove`.
    await this.cluster.delete(PODS, pod.metadata, { gracePeriodSeconds: 3600 });
    return this.read(PODS, pod);
  }

  async attach(
    claim: Claim,
    { node = NODE_NAME, attached = true, terminating = false } = {},
  ): Promise<VolumeAttachment> {
    const created = await this.cluster.create(ATTACHMENTS, {
      metadata: { name: `csi-${randomUUID()}`, finalizers: terminating ? ['csi-expander.dev/lab'] : [] },
      spec: { attacher: this.driverName, nodeName: node, source: { persistentVolumeName: claim.spec?.volumeName } },
    });
    if (terminating) await this.cluster.delete(ATTACHMENTS, created.metadata);
    return this.#setStatus(ATTACHMENTS, created, { attached });
  }

  /** At once, whatever its finalizers and grace period. */
  async remove(resource: Resource<unknown>, { metadata }: { metadata: Metadata }): Promise<void> {
    if (metadata.finalizers) await this.cluster.patch(resource, metadata, { metadata: { finalizers: null } });
    const left = await this.cluster.get(resource, metadata);
    if (left) await this.cluster.delete(resource, metadata, { gracePeriodSeconds: 0 });
  }

  /** Sets the request, as the administrator or as another client. It rejects with a webhook's denial. */
  raise(claim: Named, size: string, as = this.cluster): Promise<Claim> {
    return as.patch(CLAIMS, claim.metadata, { spec: { resources: { requests: { storage: size } } } });
  }

  /** Does to the claim what the kubelet does when it has grown the file system. */
  async expandOnNode(claim: Claim): Promise<Claim> {
    const { spec } = await this.volumeOf(claim);
    const { status } = await this.read(CLAIMS, claim);
    const finished = ['Resizing', 'FileSystemResizePending', 'ControllerResizeError', 'NodeResizeError'];
    const conditions = status?.conditions?.filter(({ type }) => !finished.includes(type));
    return this.#setStatus(CLAIMS, claim, { capacity: spec?.capacity, allocatedResourceStatuses: null, conditions });
  }

  /** The object as it is now. It must exist. */
  async read<T>(resource: Resource<T>, { metadata }: Named): Promise<T> {
    const object = await this.cluster.get(resource, metadata);
    if (!object) throw new Error(`${resource.kind} ${metadata.name} is gone`);
    return object;
  }

  /** The object, once it passes the check. */
  until<T>(resource: Resource<T>, object: Named, check: (latest: T) => unknown): Promise<T> {
    return eventually(`${resource.kind} ${object.metadata.name} to pass ${check.toString()}`, async () => {
      const latest = await this.read(resource, object);
      if (check(latest)) return latest;
      throw new Error(`its status is ${JSON.stringify((latest as { status?: unknown }).status)}`);
    });
  }

  volumeOf(claim: Claim): Promise<PersistentVolume> {
    return this.read(VOLUMES, { metadata: { name: claim.spec?.volumeName ?? '' } });
  }

  /** The real size of the driver's file. */
  bytesOf(claim: Claim): bigint | undefined {
    return this.driver.volumes.sizeOf(claim.spec?.volumeName ?? '');
  }

  /** Oldest first. */
  async eventsOf({ metadata }: { metadata: Metadata }): Promise<KubeEvent[]> {
    const selection = {
      namespace: metadata.namespace ?? 'default',
      fieldSelector: `involvedObject.uid=${metadata.uid}`,
    };
    const events = await this.cluster.list(EVENTS, selection);
    // Their times are whole seconds, while etcd's revisions are exact.
    return events.sort((a, b) => Number(a.metadata.resourceVersion) - Number(b.metadata.resourceVersion));
  }

  #metadata(prefix: string, given: Partial<Metadata>): Partial<Metadata> {
    const count = this.#counts.get(prefix) ?? 0;
    this.#counts.set(prefix, count + 1);
    return { ...given, namespace: this.namespace, name: given.name ?? `${prefix}-${count}` };
  }

  #setStatus<T>(resource: Resource<T>, { metadata }: Named, status: object): Promise<T> {
    return this.cluster.patch(resource, metadata, { status }, { subresource: 'status' });
  }
}
