import { markOf } from '../../../../lib/api/mark.ts';
import { GATE, WAITING_CONDITION } from '../../../../lib/api/names.ts';
import { PLUGINS } from '../../../../lib/api/plugin.ts';
import { waitingReasonOf, withCondition, withoutConditions } from '../../../../lib/api/records.ts';
import { withoutRecords, withRecord } from '../../../../lib/api/records.ts';
import { VOLUME_SIZES } from '../../../../lib/api/volume-size.ts';
import { ATTACHMENTS, CLAIMS, PODS, STATEFUL_SETS, VOLUMES } from '../../../../lib/kube/objects.ts';
import { MINUTE, SECOND, timestamp } from '../../../../lib/util/duration.ts';
import { awaitsNode, holdIsSpent, isGrowing, sizesOf, withHoldSpent } from '../../../../lib/volume/progress.ts';
import { isReady, isTerminating } from '../../../../lib/volume/rollout/workload.ts';
import { claimsNamedBy, hasGate } from '../../../../lib/volume/use.ts';
import { VirtualClock } from '../../virtual-clock.ts';
import { Api } from './api.ts';

export const NAMESPACE = 'shop';
const TICK = SECOND / 2;
const MAX_HOLD = 10 * MINUTE;

export interface Layout {
  replicas: number;
  /** What each VolumeSize names: a template of the set, one claim, or all claims by their label. */
  targets: 'Template' | 'Claim' | 'Selector';
  /** How each pod's second claim grows, if it has one. The first grows offline. */
  wal?: 'Offline' | 'Online';
  policy: 'OrderedReady' | 'Parallel';
  /** The percentage of ticks at which a volume that is due to detach does. */
  detaches: number;
}

const named = (name: string, rest = {}) => ({ name, namespace: NAMESPACE, ...rest });

/** StatefulSet "db", and all that acts on it but the engine. At each tick, each actor may take its next step. */
export class ModelCluster {
  readonly clock = new VirtualClock();
  readonly api = new Api(this.clock);
  readonly layout: Layout;
  readonly podNames: string[];
  /** The claims of each VolumeSize that the layout has, and its target. */
  readonly targets = new Map<string, { target: object; claims: string[] }>();
  /** Until when each of these is out of order: a pod by its name, "driver", "expander" or "webhook". */
  readonly outages = new Map<string, number>();
  /** How old a fresh read can be when it is acted on. Each delay that is injected adds to it. */
  staleness = 5 * SECOND;
  readonly #templates: string[];
  #seed: number;

  constructor(layout: Layout, seed: number) {
    this.layout = layout;
    this.#seed = seed + 1;
    this.podNames = Array.from({ length: layout.replicas }, (_, ordinal) => `db-${ordinal}`);
    this.#templates = layout.wal ? ['data', 'wal'] : ['data'];
    this.#install();
  }

  get now() {
    return this.clock.now();
  }

  /** From 0 to 1. Each request asks, and `Dice` is too slow for that. */
  random() {
    this.#seed = (this.#seed * 48_271) % 2_147_483_647;
    return this.#seed / 2_147_483_647;
  }

  isOut(name: string) {
    return (this.outages.get(name) ?? 0) > this.now;
  }

  modeOf(claim: string) {
    return claim.startsWith('wal') ? this.layout.wal : 'Offline';
  }

  podOf(claim: string) {
    return this.api.get(PODS, claim.replace(/^\w+-/, ''));
  }

  isInUse(claim: string) {
    return Boolean(this.podOf(claim)?.spec.nodeName ?? this.api.get(ATTACHMENTS, claim));
  }

  /** Whether the claim keeps a new pod behind the gate. */
  holds(name: string) {
    const claim = this.api.get(CLAIMS, name);
    if (!claim || this.modeOf(name) !== 'Offline' || holdIsSpent(claim)) return false;
    return isGrowing(claim) ? !awaitsNode(claim) : (markOf(claim, this.now)?.size ?? 0n) > sizesOf(claim).capacity;
  }

  /** Creates the VolumeSize if it is missing. */
  declare(name: string, spec: object) {
    if (this.api.get(VOLUME_SIZES, name)) return this.api.patch(VOLUME_SIZES, name, { spec });
    const { target } = this.targets.get(name)!;
    return this.api.create(VOLUME_SIZES, { metadata: named(name), spec: { target, size: '2Gi', ...spec } });
  }

  stop(pod: string) {
    this.api.patch(PODS, pod, { metadata: { deletionTimestamp: timestamp(this.now + 30 * SECOND) } });
  }

  /** The StatefulSet's request, through the webhook, which fails open. */
  createPod(name: string) {
    const claims = this.#templates.map((template) => `${template}-${name}`);
    const { uid } = this.api.get(STATEFUL_SETS, 'db').metadata;
    const owner = { apiVersion: 'apps/v1', kind: 'StatefulSet', name: 'db', uid, controller: true };
    const isHeld = !this.isOut('webhook') && claims.some((claim) => this.holds(claim));
    this.api.create(PODS, {
      metadata: named(name, { ownerReferences: [owner] }),
      spec: {
        volumes: claims.map((claimName) => ({ name: claimName, persistentVolumeClaim: { claimName } })),
        schedulingGates: isHeld ? [{ name: GATE }] : undefined,
      },
      status: { phase: 'Pending' },
    });
  }

  /** The expander's call. */
  grow(name: string) {
    const claim = withoutConditions(withoutRecords(this.api.get(CLAIMS, name), 'Retry'), WAITING_CONDITION);
    const status = {
      conditions: claim.status.conditions,
      allocatedResources: claim.spec.resources.requests,
      allocatedResourceStatuses: { storage: 'NodeResizePending' },
    };
    this.api.patch(CLAIMS, name, { status });
  }

  /** The expander's last try. */
  failToGrow(name: string) {
    const claim = this.api.get(CLAIMS, name);
    const failures = this.api.version;
    const why = { cause: 'INTERNAL', reason: 'Backoff', message: 'The driver has failed.' };
    const retry = { ...why, goal: `${sizesOf(claim).request}`, failures, streak: 9, notBefore: timestamp(this.now) };
    const failed = withHoldSpent(withRecord(claim, 'Retry', 'Backoff', retry, this.now), 'DriverFailed', this.now);
    this.api.patch(CLAIMS, name, { status: failed.status });
  }

  /** Never ends. It ticks slowly while nothing changes and no actor has a step to take. */
  async run() {
    let changed = new AbortController();
    this.api.listeners.add(() => changed.abort('changed'));
    for (;;) {
      await this.clock.sleep(TICK);
      let isBusy = false;
      for (const next of this.#actors()) {
        const step = next();
        isBusy ||= step !== undefined;
        if (step && this.random() < 0.6) step();
      }
      changed = new AbortController();
      if (!isBusy) await this.clock.sleep(5 * SECOND, changed.signal);
    }
  }

  #actors() {
    const claims = this.api.list(CLAIMS).map(({ metadata }) => metadata.name);
    return [
      ...this.podNames.map((name) => () => this.#stepOfPod(name)),
      ...claims.flatMap((name) => [() => this.#stepOfNode(name), () => this.#stepOfExpander(name)]),
    ];
  }

  /** The StatefulSet's controller, the hold controller, the scheduler and the kubelet. */
  #stepOfPod(name: string) {
    const { api } = this;
    const pod = api.get(PODS, name);
    if (!pod) {
      const lower = this.podNames.slice(0, this.podNames.indexOf(name)).map((each) => api.get(PODS, each));
      const isNext = this.layout.policy === 'Parallel' || lower.every((each) => each && isReady(each));
      return isNext ? () => this.createPod(name) : undefined;
    }
    if (isTerminating(pod)) return () => api.delete(PODS, name);
    const claims = claimsNamedBy(pod);
    if (hasGate(pod)) {
      const isOverdue = this.now > Date.parse(pod.metadata.creationTimestamp) + MAX_HOLD;
      if (!isOverdue && claims.some((claim) => this.holds(claim))) return undefined;
      return () => api.patch(PODS, name, { spec: { schedulingGates: null } });
    }
    if (!pod.spec.nodeName) return () => api.patch(PODS, name, { spec: { nodeName: 'a' } });
    const ready = claims.every((claim) => api.get(ATTACHMENTS, claim)) && !this.isOut(name);
    return ready === isReady(pod) ? undefined : () => this.setReady(name, ready);
  }

  setReady(name: string, ready: boolean) {
    const conditions = [{ type: 'Ready', status: ready ? 'True' : 'False', lastTransitionTime: timestamp(this.now) }];
    this.api.patch(PODS, name, { status: { phase: 'Running', conditions } });
  }

  /** The attacher, and the kubelet's growth of the file system. */
  #stepOfNode(name: string) {
    const { api } = this;
    const [isWanted, claim] = [Boolean(this.podOf(name)?.spec.nodeName), api.get(CLAIMS, name)];
    if (!api.get(ATTACHMENTS, name)) return isWanted ? () => this.#attach(name) : undefined;
    if (!isWanted) return () => this.random() * 100 < this.layout.detaches && api.delete(ATTACHMENTS, name);
    const status = { capacity: claim.status.allocatedResources, allocatedResourceStatuses: null };
    return awaitsNode(claim) ? () => api.patch(CLAIMS, name, { status }) : undefined;
  }

  #stepOfExpander(name: string) {
    if (this.isOut('expander')) return undefined;
    const claim = this.api.get(CLAIMS, name);
    const isPending = isGrowing(claim) && !awaitsNode(claim);
    const pod = this.podOf(name);
    // A pod whose hold has ended is about to take the volume.
    const isTaken = this.modeOf(name) === 'Offline' && (this.isInUse(name) || (pod && holdIsSpent(claim)));
    if (isPending && !isTaken) {
      if (!this.isOut('driver')) return () => this.grow(name);
      return holdIsSpent(claim) ? undefined : () => this.failToGrow(name);
    }
    const isMarked = markOf(claim, this.now) && !awaitsNode(claim) && this.holds(name);
    const reason = isMarked ? 'Marked' : isPending ? 'InUse' : undefined;
    if (reason === waitingReasonOf(claim)) return undefined;
    const { status } = reason
      ? withCondition(claim, { type: WAITING_CONDITION, reason, message: reason }, this.now)
      : withoutConditions(claim, WAITING_CONDITION);
    return () => this.api.patch(CLAIMS, name, { status });
  }

  #attach(name: string) {
    const spec = { attacher: this.#driverOf(name), nodeName: 'a', source: { persistentVolumeName: name } };
    this.api.create(ATTACHMENTS, { metadata: { name }, spec, status: { attached: true } });
  }

  #driverOf(claim: string) {
    return this.modeOf(claim)!.toLowerCase();
  }

  #install() {
    const { api, layout } = this;
    for (const mode of ['Offline', 'Online']) {
      const spec = { endpoints: ['model'], expansion: { mode: 'Auto', timeout: '2m', maxHold: `${MAX_HOLD}ms` } };
      const status = { phase: 'Healthy', expansionMode: mode };
      api.create(PLUGINS, { metadata: { name: mode.toLowerCase() }, spec, status });
    }
    const volumeClaimTemplates = this.#templates.map((name) => ({ metadata: { name } }));
    api.create(STATEFUL_SETS, {
      metadata: named('db'),
      spec: { replicas: layout.replicas, podManagementPolicy: layout.policy, template: {}, volumeClaimTemplates },
      status: { observedGeneration: 1 },
    });
    for (const pod of this.podNames) {
      for (const template of this.#templates) this.#addClaim(`${template}-${pod}`, template);
      this.createPod(pod);
      api.patch(PODS, pod, { spec: { nodeName: 'a' } });
      this.setReady(pod, true);
    }
  }

  #addClaim(name: string, template: string) {
    const [size, labels] = [{ storage: '1Gi' }, { app: 'db' }];
    const { metadata } = this.api.create(CLAIMS, {
      metadata: named(name, { labels }),
      spec: { volumeName: name, resources: { requests: size } },
      status: { phase: 'Bound', capacity: size },
    });
    const csi = { driver: this.#driverOf(name), volumeHandle: name };
    const spec = { capacity: size, accessModes: ['ReadWriteOnce'], claimRef: metadata, csi };
    this.api.create(VOLUMES, { metadata: { name }, spec });
    this.#attach(name);

    const [volumeSize, target] = {
      Template: [template, { kind: 'StatefulSet', name: 'db', template }],
      Claim: [name, { kind: 'PersistentVolumeClaim', name }],
      Selector: ['all', { kind: 'PersistentVolumeClaim', selector: { matchLabels: labels } }],
    }[this.layout.targets];
    this.targets.set(volumeSize, { target, claims: [...(this.targets.get(volumeSize)?.claims ?? []), name] });
  }
}
