import type { Registry } from 'prom-client';
import { markOf } from '../api/mark.ts';
import type { ManagedClaim } from '../volume/observer.ts';
import { isGrowing, isModifying } from '../volume/progress.ts';
import { REASONS } from '../volume/reasons.ts';
import { ourConditions, waitingReasonOf, withoutConditions, writeStatus } from '../api/records.ts';
import { ApiError, isConflict, isNotFound, isOutage } from '../kube/errors.ts';
import { CLAIMS, type Claim, type NamespacedRef } from '../kube/objects.ts';
import { requeueAt, type Controller, type Key, type Request, type Result } from '../runtime/controller.ts';
import { warning, type NewEvent } from '../runtime/recorder.ts';
import { WaitingGauge } from '../runtime/waiting.ts';
import type { Context } from './context.ts';
import { afterLock, reconcileClaim } from './reconcile.ts';
import { believedLock, ClaimRouter, mayNeedTidying, mayNeedWork, type ClaimIndex } from './router.ts';
import { hasPreResizeCapacity } from './rules/status.ts';

export const WAITING_METRIC = 'csi_expander_waiting_claims';

/** Grows volumes, and changes their attributes classes. Its keys are claims. */
export class ExpansionController extends ClaimRouter implements Controller {
  readonly #context: Context;
  readonly #waiting: WaitingGauge;

  /** `claims` is given where a manager watches. */
  constructor(context: Context, registry: Registry, claims?: ClaimIndex) {
    super(context, claims);
    this.#context = context;
    const help = 'Claims that this instance last saw waiting, by reason.';
    this.#waiting = new WaitingGauge(registry, { name: WAITING_METRIC, help }, Object.keys(REASONS));
  }

  override async sweep(): Promise<Key[]> {
    return [...(await super.sweep()), ...this.#waiting.refs()];
  }

  async reconcile(key: Key, request: Request): Promise<Result> {
    const { observer, clock, recorder } = this.#context;
    const ref = { namespace: key.namespace ?? '', name: key.name };
    const claim = this.takeWatched(key) ?? (await observer.claims(ref.namespace, [ref.name]))[0];
    this.#count(ref, claim);
    try {
      if (claim) return await this.#reconcile(claim, request);
      await this.#context.reviewHolds?.(ref);
      return 'Done';
    } catch (error) {
      if (isConflict(error)) return requeueAt(clock.now());
      if (isNotFound(error)) return 'Done';
      // The refusal may be of the very write that would put a reason on the claim.
      if (claim && error instanceof ApiError && !isOutage(error))
        recorder.record(CLAIMS, claim.metadata, { ...warning('RequestRefused', error.message), once: true });
      throw error;
    }
  }

  async #reconcile(claim: Claim, request: Request): Promise<Result> {
    const context = this.#context;
    const { observer, clock } = context;
    if (!mayNeedWork(claim) && !mayNeedTidying(claim)) return 'Done';
    const lockedUntil = believedLock(claim, clock.now());
    if (lockedUntil !== undefined) return afterLock(request, lockedUntil);

    const volume = await observer.volume(claim);
    if (!mayNeedWork(claim) && !(volume && hasPreResizeCapacity(volume.object))) return 'Done';
    // The claim may change while it waits in this pool. That is safe, since every write carries its resourceVersion.
    const hasPlace = volume && (await request.enterPool(volume.driver));
    const managed = volume && (await observer.withVolume(claim, volume));
    if (!managed) return this.#leave(claim);
    if (!hasPlace && (await this.#awaitPlace(managed, request))) return this.reconcile(claim.metadata, request);

    const driver = context.openDriver(managed.plugin);
    const report = (stored: Claim, events: NewEvent[]): void => this.#report(managed, stored, events);
    const busy = { kind: 'Busy', advertised: managed.plugin.status?.expansionMode } as const;
    const task = { ...context, managed, request, driver, report };
    const result = await reconcileClaim(task, hasPlace ? undefined : busy).finally(() => driver.close());
    if (hasPlace || result === 'Done' || result.requeueAt > clock.now()) return result;
    // It has said why it waits, and has a call due: for its size, or for its class while its size waits.
    await request.enterPool(managed.volume.driver, { patient: true });
    return this.reconcile(claim.metadata, request);
  }

  /** The driver's pool is slow. False if the claim should first say why it waits, which may well be for something else. */
  async #awaitPlace(managed: ManagedClaim, request: Request): Promise<boolean> {
    const { observer, clock, sidecar } = this.#context;
    const use = sidecar ? undefined : await observer.use(managed);
    const urgent = (use?.kind === 'Free' && use.held.length > 0) || markOf(managed.claim, clock.now()) !== undefined;
    if (!urgent && waitingReasonOf(managed.claim) !== 'Queued') return false;
    return request.enterPool(managed.volume.driver, { patient: true, urgent });
  }

  /** A claim that is not ours may be a sidecar's, so conditions from when it was ours go only once it has finished. */
  async #leave(claim: Claim): Promise<Result> {
    this.#count(claim.metadata);
    if (!isGrowing(claim) && !isModifying(claim) && !markOf(claim, this.#context.clock.now())) {
      const tidied = withoutConditions(claim, ...ourConditions(claim).map(({ type }) => type));
      await writeStatus(this.#context.cluster, claim, tidied);
    }
    await this.#context.reviewHolds?.(claim.metadata);
    return 'Done';
  }

  #report({ policy: { warnings } }: ManagedClaim, claim: Claim, events: NewEvent[]): void {
    this.#count(claim.metadata, claim);
    // Any news about a claim is also the moment to name its ignored annotations.
    const ignored = events.length > 0 && warnings.length > 0;
    const all = ignored ? [...events, { ...warning('InvalidAnnotation', warnings.join('. ')), once: true }] : events;
    for (const event of all) this.#context.recorder.record(CLAIMS, claim.metadata, event);
  }

  #count(ref: NamespacedRef, claim?: Claim): void {
    this.#waiting.set(ref, claim && waitingReasonOf(claim));
  }
}
