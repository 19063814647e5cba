import { Counter, type Registry } from 'prom-client';
import { REASONS } from '../volume/reasons.ts';
import { isStep, obstacle, ROLLOUT_REASONS, rowOf } from '../api/rollout-reasons.ts';
import { setCondition } from '../kube/conditions.ts';
import { ApiError, ignoring, isConflict, isNotFound, isOutage } from '../kube/errors.ts';
import { mergePatch } from '../kube/merge-patch.ts';
import { keyOf } from '../kube/objects.ts';
import { requeueAt, type Controller, type Key, type Request, type Result } from '../runtime/controller.ts';
import { normal, warning, type NewEvent, type Recorder } from '../runtime/recorder.ts';
import { WaitingGauge } from '../runtime/waiting.ts';
import { MINUTE, SECOND } from '../util/duration.ts';
import type { Facts, RolloutClient } from '../volume/rollout/rollout.ts';
import { RolloutRouter, type RolloutIndexes } from './router.ts';
import { roundingWarning } from '../volume/rollout/method.ts';
import type { Rest } from '../volume/rollout/move.ts';
import { ownerOfVolumeSize, readyConditionOf, rolloutOf, statusOf, type ReadyCondition } from './status.ts';
import { abandon, nextStepAt, step } from '../operation/runner.ts';
import { findSuperseding } from '../volume/rollout/superseded.ts';
import { VOLUME_SIZES, type VolumeSize } from '../api/volume-size.ts';

export interface RolloutContext {
  cluster: RolloutClient;
  recorder: Pick<Recorder, 'record'>;
  registry: Registry;
  /** A turn begins only if its CloudEvent's request has this long left. */
  turnReserve?: number;
}

/** Polling slows down as a wait lasts. Past this interval it stops, so that the function can scale to zero. */
const LONGEST_POLL = MINUTE;
/** No rollout takes this many steps with no wait, unless someone keeps undoing them. */
const LONGEST_STREAK = 12;
const STREAK_PAUSE = 3 * SECOND;

/** Carries out VolumeSizes, which are its keys. It keeps nothing that the next instance would need. */
export class RolloutController extends RolloutRouter implements Controller {
  readonly #context: RolloutContext;
  readonly #waiting: WaitingGauge;
  readonly #streaks = new Map<string, number>();
  readonly #evictions: Counter;

  constructor(context: RolloutContext, indexes?: RolloutIndexes) {
    super(context.cluster, indexes);
    this.#context = context;
    this.#evictions = new Counter({
      name: 'csi_expander_evictions_total',
      help: 'Pods that were evicted so that a volume could grow.',
      registers: [context.registry],
    });
    const waiting = {
      name: 'csi_expander_waiting_volume_sizes',
      help: 'VolumeSizes that this instance last saw not ready, by reason.',
    };
    this.#waiting = new WaitingGauge(context.registry, waiting, Object.keys({ ...REASONS, ...ROLLOUT_REASONS }));
  }

  override async sweep(): Promise<Key[]> {
    return [...(await super.sweep()), ...this.#waiting.refs()];
  }

  async reconcile({ namespace = '', name }: Key, request: Request): Promise<Result> {
    const { cluster } = this.#context;
    let volumeSize: VolumeSize | undefined;
    try {
      volumeSize = await cluster.get(VOLUME_SIZES, { namespace, name });
      if (volumeSize && !volumeSize.metadata.deletionTimestamp) return await this.#step(volumeSize, request);
      this.#waiting.set({ namespace, name }, undefined);
      this.#streaks.delete(keyOf({ namespace, name }));
      await abandon(cluster, { namespace, owner: ownerOfVolumeSize(name) });
      return 'Done';
    } catch (error) {
      if (isConflict(error) || isNotFound(error)) return requeueAt(cluster.clock.now());
      // A failed request would leave a turn to the Broker's retry, and the Broker may be down.
      if (isOutage(error) && isStep(this.#waiting.get({ namespace, name })))
        return requeueAt(cluster.clock.now() + SECOND);
      if (volumeSize && error instanceof ApiError && error.code !== 429)
        await this.#reportFailure(volumeSize, error).catch(ignoring(isConflict, isNotFound));
      throw error;
    }
  }

  async #reportFailure(volumeSize: VolumeSize, error: ApiError): Promise<void> {
    const { cluster } = this.#context;
    const { namespace, name, resourceVersion, generation: observedGeneration } = volumeSize.metadata;
    const { reason, message } = obstacle('RequestFailed', { cause: error.message });
    this.#waiting.set({ namespace, name }, reason);
    const stored = readyConditionOf(volumeSize);
    // The message may differ each time, and each write triggers another reconcile.
    if (stored?.reason === reason && stored.observedGeneration === observedGeneration) return;
    const ready = { type: 'Ready', status: 'False', reason, message, observedGeneration };
    const conditions = setCondition<ReadyCondition>(volumeSize.status?.conditions, ready, cluster.clock.now());
    const patch = { metadata: { resourceVersion }, status: { conditions } };
    await cluster.patch(VOLUME_SIZES, { namespace, name }, patch, { subresource: 'status' });
    this.#record(volumeSize, warning(reason, message));
  }

  async #step(volumeSize: VolumeSize, { deadline, signal }: Request): Promise<Result> {
    const { cluster, turnReserve = 0 } = this.#context;
    const { clock } = cluster;
    const supersededBy = await findSuperseding(cluster, volumeSize);
    const rollout = { ...rolloutOf(volumeSize, clock.now()), supersededBy };
    const { outcome, facts } = await step(cluster, rollout, {
      mayDisrupt: (move) => !signal.aborted && (move === 'Evict' || deadline - clock.now() > turnReserve),
      onEvent: (_, event) => {
        if (event.reason === 'Evicted') this.#evictions.inc();
        this.#record(volumeSize, event);
      },
    });
    const key = keyOf(volumeSize.metadata);
    const streak = (this.#streaks.get(key) ?? 0) + 1;
    this.#streaks.delete(key);
    if (outcome.kind === 'Again') {
      if (streak === LONGEST_STREAK) return requeueAt(clock.now() + STREAK_PAUSE);
      this.#streaks.set(key, streak);
      return requeueAt(clock.now());
    }
    // The next event or ping brings a request with enough time left.
    if (outcome.kind === 'Postponed') return 'Done';

    const reported = await this.#report(volumeSize, outcome, facts);
    if (outcome.kind === 'Done' || outcome.why.reason === 'Suspended') return 'Done';
    const waited = facts.now - (Date.parse(readyConditionOf(reported)?.lastTransitionTime ?? '') || facts.now);
    const interval = Math.max(waited / 4, SECOND);
    return requeueAt(nextStepAt(outcome, facts, interval > LONGEST_POLL ? Infinity : interval));
  }

  async #report(volumeSize: VolumeSize, rest: Rest, facts: Facts): Promise<VolumeSize> {
    const { metadata, status } = volumeSize;
    const ref = { namespace: metadata.namespace, name: metadata.name };
    this.#waiting.set(ref, rest.kind === 'Wait' ? rest.why.reason : undefined);

    const patch = mergePatch({ status }, { status: statusOf(volumeSize, rest, facts) });
    if (!patch) return volumeSize;
    const conditional = { metadata: { resourceVersion: metadata.resourceVersion }, ...patch };
    const reported = await this.#context.cluster.patch(VOLUME_SIZES, ref, conditional, { subresource: 'status' });

    const rounding = status?.size === reported.status?.size ? undefined : roundingWarning(facts.replicas);
    if (rounding) this.#record(reported, warning('SizeMayNotFit', rounding));
    const { reason = '', message = '' } = readyConditionOf(reported) ?? {};
    if (reason === readyConditionOf(volumeSize)?.reason) return reported;
    const type = rest.kind === 'Wait' ? rowOf(rest.why).event : 'Normal';
    if (type) this.#record(reported, (type === 'Normal' ? normal : warning)(reason, message));
    return reported;
  }

  #record({ metadata }: VolumeSize, event: NewEvent): void {
    this.#context.recorder.record(VOLUME_SIZES, metadata, event);
  }
}
