import { markOf } from '../../../../lib/api/mark.ts';
import { GATE, WAITING_CONDITION } from '../../../../lib/api/names.ts';
import { PLUGINS } from '../../../../lib/api/plugin.ts';
import { waitingReasonOf, withCondition, withoutConditions } from '../../../../lib/api/records.ts';
import { withoutRecords, withRecord } from '../../../../lib/api/records.ts';
import { VOLUME_SIZES } from '../../../../lib/api/volume-size.ts';
import { ATTACHMENTS, CLAIMS, PODS, STATEFUL_SETS, VOLUMES } from '../../../../lib/kube/objects.ts';
import { HOUR, MINUTE, SECOND, timestamp } from '../../../../lib/util/duration.ts';
import { awaitsNode, holdIsSpent, isGrowing, sizesOf, withHoldSpent } from '../../../../lib/volume/progress.ts';
import { claimsNamedBy, hasGate } from '../../../../lib/volume/use.ts';
import { VirtualClock } from '../../virtual-clock.ts';
import { Api } from './api.ts';
import { containersFor, lifeAfter, statusOf, type Doing, type Life } from './kubelet.ts';

export const NAMESPACE = 'shop';
const TICK = SECOND / 2;
export const MAX_HOLD = 10 * MINUTE;
/** A container that has crashed runs again after this long, if only for a moment. */
const BACK_OFF = 40 * SECOND;

export interface Layout {
  replicas: number;
  /** What each VolumeSize names: a template of the set, one claim, or all claims by their label. */
  targets: 'Template' | 'Claim' | 'Selector';
  /** How each pod's second claim grows, if it has one. The first grows offline. */
  wal?: 'Offline' | 'Online';
  policy: 'OrderedReady' | 'Parallel';
  /** The percentage of ticks at which a volume that is due to detach does. */
  detaches: number;
  /** The leader of "db" is its last pod, which an update would restart first, or has the StatefulSet "chief". */
  leader?: 'Pod' | 'Set';
  /** The application also has the StatefulSet "cache", which runs another program. */
  hasCache?: boolean;
  /** The namespace of each unrelated StatefulSet of one replica. */
  loners?: string[];
  maxRestarts?: number;
  /** Each application has a budget with `maxUnavailable: 1`. */
  hasBudget?: boolean;
}

interface ModelSet {
  name: string;
  namespace: string;
  application: string;
  templates: string[];
  pods: string[];
}

const programOf = ({ name }: ModelSet) => (name === 'cache' ? name : 'db');

/** The application "db", its neighbours, and all that acts on them but the engine. At each tick, each actor may step. */
export class ModelCluster {
  readonly clock = new VirtualClock();
  readonly api = new Api(this.clock);
  readonly layout: Layout;
  readonly sets: ModelSet[];
  readonly podNames: string[];
  readonly leader?: string;
  /** The claims of each VolumeSize that the layout has, and its target. */
  readonly targets = new Map<string, { namespace: string; target: object; claims: string[] }>();
  /** The VolumeSizes that the first apply has yet to reach. */
  readonly unapplied = new Set<string>();
  /** Until when each of these lasts: "driver", "expander", "webhook", "admission", or a state and a pod: "Unready db-0". */
  readonly outages = new Map<string, number>();
  /** The capacity at which each pod's first claim is full. */
  readonly full = new Map<string, bigint>();
  /** How old a fresh read can be when it is acted on. Each delay that is injected adds to it. */
  staleness = 5 * SECOND;
  readonly #lives = new Map<string, Life>();
  #seed: number;

  constructor(layout: Layout, seed: number) {
    this.layout = layout;
    this.#seed = seed + 1;
    const set = (name: string, replicas: number, application = name, namespace = NAMESPACE) => ({
      name,
      namespace,
      application,
      templates: application === 'db' && layout.wal ? ['data', 'wal'] : ['data'],
      pods: Array.from({ length: replicas }, (_, ordinal) => `${name}-${ordinal}`),
    });
    this.sets = [
      set('db', layout.replicas),
      ...(layout.leader === 'Set' ? [set('chief', 1, 'db')] : []),
      ...(layout.hasCache ? [set('cache', 1, 'db')] : []),
      ...(layout.loners ?? []).map((namespace, at) => set(`solo${at}`, 1, undefined, namespace)),
    ];
    this.podNames = this.sets.flatMap(({ pods }) => pods);
    this.leader = { Pod: `db-${layout.replicas - 1}`, Set: 'chief-0' }[layout.leader];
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

  setOf(pod: string) {
    return this.sets.find(({ pods }) => pods.includes(pod))!;
  }

  claimsOf(pod: string) {
    return this.setOf(pod).templates.map((template) => `${template}-${pod}`);
  }

  /** The other pods of its application. */
  fellowsOf(pod: string) {
    const { application } = this.setOf(pod);
    return this.podNames.filter((each) => each !== pod && this.setOf(each).application === application);
  }

  /** Those of them that hold the same data. */
  peersOf(pod: string) {
    return this.fellowsOf(pod).filter((each) => programOf(this.setOf(each)) === programOf(this.setOf(pod)));
  }

  /** Of the last pod that had this name. */
  lifeOf(pod: string) {
    return this.#lives.get(pod)!;
  }

  /** It exists, and is not being deleted. */
  stays(pod: string) {
    const { metadata } = this.api.get(PODS, pod) ?? {};
    return metadata !== undefined && !metadata.deletionTimestamp;
  }

  serves(pod: string) {
    return this.stays(pod) && this.lifeOf(pod).doing === 'Ready';
  }

  isFull(pod: string) {
    return this.full.has(pod) && sizesOf(this.api.get(CLAIMS, `data-${pod}`)).capacity <= this.full.get(pod)!;
  }

  /** As in Kubernetes, a budget lets a pending pod go, and never the only replica if that runs and is not ready. */
  isProtected(pod: string) {
    if (!this.layout.hasBudget || ['Pending', 'Restoring'].includes(this.lifeOf(pod).doing)) return false;
    const peers = this.peersOf(pod);
    return peers.length === 0 ? !this.serves(pod) : !peers.every((peer) => this.serves(peer));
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
    this.unapplied.delete(name);
    if (this.api.get(VOLUME_SIZES, name)) return this.api.patch(VOLUME_SIZES, name, { spec });
    const { namespace, target } = this.targets.get(name)!;
    return this.api.create(VOLUME_SIZES, { metadata: { name, namespace }, spec: { target, size: '2Gi', ...spec } });
  }

  /** Declares every VolumeSize: the primary's first, and its standbys' after `gap`. */
  apply(spec: object, gap: number) {
    for (const [name, { claims }] of this.targets) {
      if (gap === 0 || !claims.every((claim) => claim.includes('-db-'))) this.declare(name, spec);
      else this.unapplied.add(name);
    }
    void this.clock.sleep(gap).then(() => this.unapplied.forEach((name) => this.declare(name, spec)));
  }

  /** Its disk is full from now until it has grown. */
  fill(pod: string) {
    this.full.set(pod, sizesOf(this.api.get(CLAIMS, `data-${pod}`)).capacity);
    this.#stepOfKubelet(pod)?.();
  }

  /** Only a new pod restores, so for that someone replaces the one that runs. */
  trouble(pod: string, doing: 'Unready' | 'Crashed' | 'Restoring', duration: number) {
    this.outages.set(`${doing} ${pod}`, this.now + duration);
    if (doing !== 'Restoring') this.#stepOfKubelet(pod)?.();
    else if (this.serves(pod)) this.stop(pod);
  }

  stop(pod: string) {
    this.api.patch(PODS, pod, { metadata: { deletionTimestamp: timestamp(this.now + 30 * SECOND) } });
  }

  /** The StatefulSet's request, through the webhook, which fails open. */
  createPod(name: string) {
    const [set, claims] = [this.setOf(name), this.claimsOf(name)];
    const { metadata, spec } = this.api.get(STATEFUL_SETS, set.name);
    const owner = { apiVersion: 'apps/v1', kind: 'StatefulSet', name: set.name, uid: metadata.uid, controller: true };
    const isHeld = !this.isOut('webhook') && claims.some((claim) => this.holds(claim));
    const role = this.layout.leader === 'Pod' && name === this.leader ? 'primary' : undefined;
    const labels = { ...spec.template.metadata.labels, role };
    this.#lives.set(name, { doing: 'Pending', since: this.now, unreadySince: this.now, crashes: 0 });
    this.api.create(PODS, {
      metadata: { name, namespace: set.namespace, labels, ownerReferences: [owner] },
      spec: {
        ...spec.template.spec,
        volumes: claims.map((claimName, at) => ({ name: set.templates[at], persistentVolumeClaim: { claimName } })),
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
      const { pods } = this.setOf(name);
      const lower = this.layout.policy === 'Parallel' ? [] : pods.slice(0, pods.indexOf(name));
      return lower.every((each) => this.serves(each)) && !this.isOut('admission')
        ? () => this.createPod(name)
        : undefined;
    }
    if (!this.stays(name)) return () => api.delete(PODS, name);
    const claims = claimsNamedBy(pod);
    if (hasGate(pod)) {
      const isOverdue = this.now > Date.parse(pod.metadata.creationTimestamp) + MAX_HOLD;
      if (!isOverdue && claims.some((claim) => this.holds(claim))) return undefined;
      return () => api.patch(PODS, name, { spec: { schedulingGates: null } });
    }
    if (!pod.spec.nodeName) return () => api.patch(PODS, name, { spec: { nodeName: 'a' } });
    return this.#stepOfKubelet(name);
  }

  #stepOfKubelet(name: string) {
    const life = this.lifeOf(name);
    const doing = this.stays(name) ? this.#nextOf(name, life) : life.doing;
    return doing === life.doing ? undefined : () => this.#report(name, doing);
  }

  #nextOf(name: string, { doing, since }: Life): Doing {
    const { api } = this;
    const isMounted = (claim: string) => api.get(ATTACHMENTS, claim) && !awaitsNode(api.get(CLAIMS, claim));
    if (doing === 'Pending' && !(api.get(PODS, name).spec.nodeName && this.claimsOf(name).every(isMounted)))
      return doing;
    if (doing === 'Pending' || doing === 'Restoring') return this.isOut(`Restoring ${name}`) ? 'Restoring' : 'Starting';
    if (this.isFull(name) || this.isOut(`Crashed ${name}`))
      return doing === 'Crashed' && this.now >= since + BACK_OFF ? 'Unready' : 'Crashed';
    if (!this.isOut(`Unready ${name}`)) return 'Ready';
    return doing === 'Starting' ? doing : 'Unready';
  }

  #report(name: string, doing: Doing, at = this.now) {
    this.#lives.set(name, lifeAfter(this.lifeOf(name), doing, at));
    this.api.patch(PODS, name, { status: statusOf(this.lifeOf(name)) });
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
      const expansion = { mode: 'Auto', timeout: '2m', maxHold: `${MAX_HOLD}ms`, maxRestarts: layout.maxRestarts ?? 5 };
      const spec = { endpoints: ['model'], expansion };
      const status = { phase: 'Healthy', expansionMode: mode };
      api.create(PLUGINS, { metadata: { name: mode.toLowerCase() }, spec, status });
    }
    for (const set of this.sets) this.#addSet(set);
  }

  #addSet(set: ModelSet) {
    const { api, layout } = this;
    const { name, namespace, application, templates, pods } = set;
    const component = name === 'chief' ? 'primary' : undefined;
    const labels = { 'app.kubernetes.io/instance': application, 'app.kubernetes.io/component': component };
    api.create(STATEFUL_SETS, {
      metadata: { name, namespace },
      spec: {
        replicas: pods.length,
        podManagementPolicy: layout.policy,
        template: { metadata: { labels }, spec: containersFor(programOf(set)) },
        volumeClaimTemplates: templates.map((template) => ({ metadata: { name: template } })),
      },
      status: { observedGeneration: 1 },
    });
    for (const pod of pods) {
      for (const template of templates) this.#addClaim(`${template}-${pod}`, template, set);
      this.createPod(pod);
      api.patch(PODS, pod, { spec: { nodeName: 'a' } });
      this.#report(pod, 'Ready', this.now - HOUR);
    }
  }

  #addClaim(name: string, template: string, { name: set, namespace, application }: ModelSet) {
    const [size, labels] = [{ storage: '1Gi' }, { app: application }];
    const { metadata } = this.api.create(CLAIMS, {
      metadata: { name, namespace, labels },
      spec: { volumeName: name, resources: { requests: size } },
      status: { phase: 'Bound', capacity: size },
    });
    const csi = { driver: this.#driverOf(name), volumeHandle: name };
    const spec = { capacity: size, accessModes: ['ReadWriteOnce'], claimRef: metadata, csi };
    this.api.create(VOLUMES, { metadata: { name }, spec });
    this.#attach(name);

    const [volumeSize, target] = {
      Template: [set === 'db' ? template : `${set}-${template}`, { kind: 'StatefulSet', name: set, template }],
      Claim: [name, { kind: 'PersistentVolumeClaim', name }],
      Selector: ['all', { kind: 'PersistentVolumeClaim', selector: { matchLabels: labels } }],
    }[application === 'db' ? this.layout.targets : 'Template'];
    this.targets.set(volumeSize, {
      namespace,
      target,
      claims: [...(this.targets.get(volumeSize)?.claims ?? []), name],
    });
  }
}
