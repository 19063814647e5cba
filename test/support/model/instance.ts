import assert from 'node:assert/strict';
import { setImmediate } from 'node:timers/promises';
import { Registry } from 'prom-client';
import { mutate } from '../../../lib/admission/mutate.ts';
import { Observer } from '../../../lib/volume/observer.ts';
import { lockedUntil, readRecord } from '../../../lib/api/records.ts';
import { CsiError } from '../../../lib/csi/errors.ts';
import { ExpansionController } from '../../../lib/expansion/controller.ts';
import { HoldController } from '../../../lib/hold/controller.ts';
import { ApiError, ConnectionError } from '../../../lib/kube/errors.ts';
import { ATTACHMENTS, ATTRIBUTES_CLASSES, CLAIMS, PODS, VOLUMES } from '../../../lib/kube/objects.ts';
import { createLogger } from '../../../lib/util/log.ts';
import { PLUGINS } from '../../../lib/api/plugin.ts';
import type { Result } from '../../../lib/runtime/controller.ts';
import { merged } from './rollout/api.ts';
import type { Flight, ModelVolume } from './volume.ts';
import type { ModelWorld } from './world.ts';

const BACKOFF = { start: 5000, max: 60_000 };
/** The most by which an instance's clock is off. */
export const SKEW = 1000;

const log = createLogger('model', 'silent');
const REQUEST = { deadline: Infinity, signal: new AbortController().signal, enterPool: async () => true };

/**
 * A process that runs one real reconciliation against the model. Each of its requests waits for `step`, so anything
 * may happen in between, and one that is never stepped again has crashed there.
 */
export class Instance {
  readonly #world: ModelWorld;
  readonly #skew: number;
  readonly #began: number;
  readonly #editsBefore: number;
  readonly #waiting: (() => void)[] = [];
  /** It makes its requests without waiting, as if it were the only one. */
  #hurries = false;
  #lock?: { token: string; at: number; allocatedBefore?: string; flight?: Flight; called?: boolean };
  #outcome?: { result?: Result; error?: unknown };
  #failsOver = 1;
  #running?: Promise<void>;

  constructor(world: ModelWorld, skew = 0) {
    this.#world = world;
    this.#skew = skew;
    this.#began = world.changes;
    this.#editsBefore = world.edits;
  }

  get isDone() {
    return this.#outcome !== undefined;
  }

  expand({ claim }: ModelVolume) {
    if (lockedUntil(claim, this.#world.now)) this.#world.tally.add('found locked');
    const context = { ...this.#context(), backoff: BACKOFF, openDriver: () => this.#driver() };
    return this.#start(new ExpansionController(context, new Registry()).reconcile(claim.metadata, REQUEST));
  }

  reviewHold() {
    const controller = new HoldController({ ...this.#context(), log, registry: new Registry() });
    return this.#start(controller.reconcile({ namespace: 'app', name: 'app' }));
  }

  /** Creates the pod, through the real webhook. */
  async admitPod() {
    const world = this.#world;
    this.#hurries = true;
    const pod = world.newPod;
    const request = { kind: { kind: 'Pod' }, operation: 'CREATE', namespace: 'app', object: pod };
    const { patch = [] } = await mutate({ request, observer: this.#context().observer, now: world.now });
    for (const { path, value } of patch) pod[path.split('/')[1]][path.split('/')[2]] = value;
    world.setPod(pod);
  }

  async step() {
    this.#waiting.shift()?.();
    await setImmediate();
    this.#rethrowFaults();
  }

  /** Runs it to its end, with a driver that answers well. Undefined if it failed, and so wants a retry. */
  async finish() {
    this.#hurries = true;
    for (const resume of this.#waiting.splice(0)) resume();
    await this.#running;
    this.#rethrowFaults();
    return this.#outcome!.result;
  }

  #start(work: Promise<Result>) {
    this.#running = work
      .then(
        (result) => ({ result }),
        (error) => ({ error }),
      )
      .then((outcome) => {
        this.#outcome = outcome;
        if (this.#lock) this.#world.tally.add('lock lost');
      });
    return this;
  }

  #rethrowFaults() {
    const { error } = this.#outcome ?? {};
    if (error && !(error instanceof ApiError || error instanceof ConnectionError)) throw error;
  }

  async #turn() {
    if (!this.#hurries) await new Promise<void>((resume) => this.#waiting.push(resume));
  }

  #context() {
    const world = this.#world;
    const turn = () => this.#turn();
    const cluster = {
      get: async (resource, { name }) => (await turn(), this.#find(resource, name)),
      patch: async (resource, { name }, patch) => (await turn(), this.#patch(resource, name, patch)),
      async *each(resource) {
        await turn();
        if (resource === PODS && world.pod) yield world.pod;
      },
      async *rows() {
        await turn();
        const names = world.volumes.filter(({ attached }) => attached).map(({ claim }) => claim.metadata.name);
        yield* names.map((name) => [name, 'model', name]);
      },
    };
    const clock = { now: () => world.now + this.#skew, sleep: turn };
    return { cluster, clock, observer: new Observer(cluster), recorder: { record() {} } };
  }

  #named(name: string) {
    return this.#world.volumes.find(({ claim }) => claim.metadata.name === name)!;
  }

  #find(resource, name: string) {
    const world = this.#world;
    if (resource === CLAIMS) return this.#named(name).claim;
    if (resource === VOLUMES) return this.#named(name).volume;
    if (resource === PODS) return world.pod;
    if (resource === PLUGINS) return world.hasPlugin ? world.plugin : undefined;
    if (resource.kind === ATTRIBUTES_CLASSES.kind)
      return world.classes.has(name) ? { parameters: { name } } : undefined;
    assert.equal(resource, ATTACHMENTS);
    const spec = { nodeName: 'a', source: { persistentVolumeName: name } };
    return this.#named(name).attached ? { metadata: { name }, spec, status: { attached: true } } : undefined;
  }

  #patch(resource, name: string, patch) {
    const world = this.#world;
    const current = this.#find(resource, name);
    if (current?.metadata.resourceVersion !== patch.metadata.resourceVersion) {
      world.tally.add('conflicts');
      throw new ApiError(409, {});
    }
    if (world.refuses === resource.plural) {
      world.tally.add('refused writes');
      throw new ApiError(403, { message: 'a policy refuses it' });
    }
    const next = merged(current, patch);
    if (resource === PODS) world.setPod(next, this.#began);
    else if (resource === VOLUMES) this.#named(name).storeVolume(next);
    else this.#storeClaim(this.#named(name), next);
    if (!world.losesAnswer) return this.#find(resource, name);
    world.losesAnswer = false;
    throw new ConnectionError('the answer was lost');
  }

  #storeClaim(volume: ModelVolume, next) {
    const world = this.#world;
    const before = volume.claim;
    const [was, is] = [before, next].map((claim) => readRecord(claim, 'Lock')?.token);
    volume.storeClaim(next);
    const allocatedBefore = before.status?.allocatedResources?.storage;
    if (is && is !== was) {
      if (world.attachesBeforeLock) volume.setAttached(true);
      world.attachesBeforeLock = false;
      this.#lock = { token: is, at: world.noteLock(), allocatedBefore };
    }
    if (is || !was || was !== this.#lock?.token) return;

    const { flight, called, allocatedBefore: allocated } = this.#lock;
    this.#lock = undefined;
    // A resize that leaves all to the kubelet makes no call either, but stores an outcome.
    const stored =
      next.status.allocatedResourceStatuses?.storage === 'NodeResizePending' ||
      readRecord(next, 'Retry')?.cause === 'VolumeUpdateRefused';
    if (!called && !stored) {
      world.tally.add('withdrawn');
      assert.equal(next.status.allocatedResources?.storage, allocated, 'a size that was never asked is allocated');
    }
    if (typeof flight?.goal !== 'bigint') return;
    // From here on no crash is an excuse for forgetting the outcome.
    const code = flight.answer && 'code' in flight.answer ? flight.answer.code : undefined;
    volume.refusedIn = code === 'FAILED_PRECONDITION' ? flight.refusedIn : undefined;
    if (volume.refusedIn) world.tally.add('refusal stored');
    const until = world.now + BACKOFF.start - 2 * SKEW;
    volume.backingOff = code && code !== 'FAILED_PRECONDITION' ? { until, edits: this.#editsBefore } : undefined;
  }

  #driver() {
    const world = this.#world;
    return {
      connect: async () => {
        await this.#turn();
        const advertised = world.plugin.status.expansionMode;
        if (!world.reachable) return { kind: 'Unreachable', cause: 'no socket', advertised };
        const expands = world.profile.kind === 'NodeOnly' ? 'Node' : 'Controller';
        return { kind: 'Connected', advertised, expands, modifies: true };
      },
      call: (_, request, { timeout }) => this.#call(request, world.now + timeout),
      failOver: async () => this.#failsOver-- > 0,
      close() {},
    };
  }

  async #call({ volumeId, capacityRange, mutableParameters }, deadline: number) {
    const world = this.#world;
    const [volume, lock] = [this.#named(volumeId), this.#lock!];
    lock.called = true;
    await this.#turn();
    const goal = capacityRange ? BigInt(capacityRange.requiredBytes) : mutableParameters.name;
    const flight =
      deadline > world.now ? volume.receive(goal, deadline, { began: this.#began, locked: lock.at }) : undefined;
    lock.flight = flight;
    while (flight && !flight.answer && world.now < deadline) {
      if (this.#hurries) volume.reply({ reports: 'Exact' });
      else await this.#turn();
    }
    const answer = flight?.answer ?? { code: 'DEADLINE_EXCEEDED' };
    if ('code' in answer) throw new CsiError(answer.code, '');
    return { capacityBytes: `${answer.bytes}`, nodeExpansionRequired: world.profile.needsNode };
  }
}
