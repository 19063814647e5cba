import type { V1PodSpec } from '@kubernetes/client-node';
import { CLAIMS, DEPLOYMENTS, PODS, resource, STATEFUL_SETS } from '../lib/kube/objects.ts';
import type { Claim, NamespacedRef, Pod, Wire } from '../lib/kube/objects.ts';
import { eventually } from './eventually.ts';
import { isReady, stateOf } from './node/pod-status.ts';
import type { World } from './world.ts';

export interface WorkloadOptions {
  /** "db" by default. Its pods and claims have the label `app` with this value. */
  name?: string;
  replicas?: number;
  /** Of each claim; 1Gi by default. */
  size?: string;
  /** More labels for its pods and claims. */
  labels?: Record<string, string>;
  /** More of the pod template's spec. */
  podSpec?: Partial<Wire<V1PodSpec>>;
  /** More of the workload's spec, such as `podManagementPolicy` or `strategy`. */
  spec?: object;
  /** How many pods to wait for, where not all will get ready. */
  ready?: number;
}

/** Without a probe, each replica would be waited for 30 seconds. */
export const APP = { name: 'app', image: 'app', readinessProbe: { exec: { command: ['true'] } } };

const BUDGETS = resource<{ metadata: { generation: number }; status?: { observedGeneration?: number } }>(
  'policy/v1',
  'PodDisruptionBudget',
  'poddisruptionbudgets',
);

/** Pods that the real controllers keep, and what a watch has seen of them. */
export class LabWorkload {
  readonly ref: NamespacedRef;
  /** The names of the pods that were deleted, in order. */
  readonly stopped: string[] = [];
  /** The fewest pods that were ready at one moment, since the workload was first up. */
  fewestReady = Infinity;
  readonly #world: World;
  readonly #labels: Record<string, string>;
  readonly #pods = new Map<string, Pod>();

  /** Follows the pods that have these labels, whoever makes them. */
  constructor(world: World, name: string, labels: Record<string, string> = { app: name }) {
    this.#world = world;
    this.#labels = labels;
    this.ref = { namespace: world.namespace, name };
    for (const pod of world.node.pods.all()) this.#onChange(pod, false);
    this.fewestReady = this.readyCount;
    world.node.pods.listeners.add((pod, deleted) => this.#onChange(pod, deleted));
  }

  /** Three replicas by default, each with a claim from every template. It resolves when they are ready. */
  static async statefulSet(
    world: World,
    options: WorkloadOptions & { templates?: string[] } = {},
  ): Promise<LabWorkload> {
    const { name = 'db', replicas = 3, templates = ['data'], size = '1Gi' } = options;
    await world.defaultClass();
    const workload = new LabWorkload(world, name);
    const volumeClaimTemplates = templates.map((template) => ({
      metadata: { name: template },
      spec: {
        accessModes: ['ReadWriteOnce'],
        storageClassName: world.driverName,
        resources: { requests: { storage: size } },
      },
    }));
    const spec = { volumeClaimTemplates, ...specOf(name, replicas, options) };
    await world.cluster.create(STATEFUL_SETS, { metadata: workload.ref, spec });
    await workload.untilReady(options.ready ?? replicas);
    workload.forget();
    return workload;
  }

  /** One replica by default, with the claim NAME-data. It resolves when that is ready. */
  static async deployment(world: World, options: WorkloadOptions = {}): Promise<LabWorkload> {
    const { name = 'db', replicas = 1, size, labels, podSpec } = options;
    const workload = new LabWorkload(world, name);
    const claim = await world.claim({ name: `${name}-data`, size, labels: { app: name, ...labels } });
    const volumes = [{ name: 'data', persistentVolumeClaim: { claimName: claim.metadata.name } }];
    const spec = specOf(name, replicas, { ...options, podSpec: { volumes, ...podSpec } });
    await world.cluster.create(DEPLOYMENTS, { metadata: workload.ref, spec });
    await workload.untilReady(options.ready ?? replicas);
    workload.forget();
    return workload;
  }

  get readyCount(): number {
    return [...this.#pods.values()].filter(isReady).length;
  }

  /** Starts `stopped` and `fewestReady` anew. */
  forget(): void {
    this.stopped.length = 0;
    this.fewestReady = this.readyCount;
  }

  async untilReady(count: number): Promise<void> {
    await eventually(`${count} pods of ${this.ref.name} to be ready`, () => {
      if (this.readyCount >= count) return true;
      const states = [...this.#pods.values()].map((pod) => `${pod.metadata.name} is ${stateOf(pod) ?? 'Pending'}`);
      throw new Error(states.join(', ') || 'it has no pods');
    });
  }

  /** A StatefulSet's pod, read afresh. */
  pod(ordinal: number): Promise<Pod | undefined> {
    return this.#world.cluster.get(PODS, { ...this.ref, name: `${this.ref.name}-${ordinal}` });
  }

  async untilHeld(ordinal: number): Promise<void> {
    await eventually('the pod to be held', async () => (await this.pod(ordinal))?.spec?.schedulingGates?.length);
  }

  /** A StatefulSet's claim, read afresh. */
  claim(ordinal: number, template = 'data'): Promise<Claim> {
    return this.#world.read(CLAIMS, { metadata: { ...this.ref, name: `${template}-${this.ref.name}-${ordinal}` } });
  }

  /** Of its claims in the order of their names, as "request/capacity". With a template, only that one's. */
  async sizes(template?: string): Promise<string[]> {
    const labelSelector = Object.entries(this.#labels).map((label) => label.join('='));
    const selection = { namespace: this.ref.namespace, labelSelector: labelSelector.join() };
    return (await this.#world.cluster.list(CLAIMS, selection))
      .filter(({ metadata }) => !template || metadata.name.startsWith(`${template}-`))
      .map(({ spec, status }) => `${spec?.resources?.requests?.storage}/${status?.capacity?.storage}`);
  }

  /** Makes or changes the budget NAME-budget, and waits until its controller has counted. */
  async budget(limit: { minAvailable: number } | { maxUnavailable: number }): Promise<void> {
    const { cluster } = this.#world;
    const metadata = { ...this.ref, name: `${this.ref.name}-budget` };
    const spec = { selector: { matchLabels: this.#labels }, ...limit };
    if (await cluster.get(BUDGETS, metadata)) await cluster.patch(BUDGETS, metadata, { spec });
    else await cluster.create(BUDGETS, { metadata, spec });
    await this.#world.until(BUDGETS, { metadata }, (now) => now.status?.observedGeneration === now.metadata.generation);
  }

  #onChange(pod: Pod, deleted: boolean): void {
    const { name, namespace, uid, labels, deletionTimestamp } = pod.metadata;
    if (namespace !== this.ref.namespace) return;
    if (!Object.entries(this.#labels).every(([key, value]) => labels?.[key] === value)) return;
    const before = this.#pods.get(uid);
    if ((deleted || deletionTimestamp) && before && !before.metadata.deletionTimestamp) this.stopped.push(name);
    if (deleted) this.#pods.delete(uid);
    else this.#pods.set(uid, pod);
    this.fewestReady = Math.min(this.fewestReady, this.readyCount);
  }
}

function specOf(name: string, replicas: number, { labels, podSpec, spec }: WorkloadOptions): object {
  const matchLabels = { app: name, ...labels };
  const template = { metadata: { labels: matchLabels }, spec: { containers: [APP], ...podSpec } };
  return { replicas, selector: { matchLabels }, template, ...spec };
}
