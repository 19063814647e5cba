// Which claims a change concerns, whether it comes from a watch or from a CloudEvent.
import { rowOf } from '../api/reason.ts';
import { slimClaim } from '../volume/indexes.ts';
import { markOf } from '../api/mark.ts';
import { NEXT_ANNOTATION, NO_NODE_EXPANSION_ANNOTATION } from '../api/names.ts';
import { MOST_SINGLE_READS } from '../volume/observer.ts';
import { awaitsNode, isBound, isGrowing, isModifying, sizesOf } from '../volume/progress.ts';
import { isBelievable, lockedUntil, ourConditions, waitingReasonOf } from '../api/records.ts';
import { CLAIM_SCHEMA, POD_SCHEMA } from '../api/schema.ts';
import { REASONS } from '../volume/reasons.ts';
import { claimsNamedBy, ephemeralClaimsOf, hasGate, usesClaim } from '../volume/use.ts';
import { collect, shareFreshReads } from '../util/shared.ts';
import { matcher, NAME, object, required, requiredObject } from '../http/schema.ts';
import { ATTACHMENTS, CLAIMS, keyOf, PODS, VOLUMES, type Claim, type Pod, type Resource } from '../kube/objects.ts';
import { withoutHeartbeat } from '../volume/driver/heartbeat.ts';
import { PLUGINS, type Plugin } from '../api/plugin.ts';
import { requeueAt, type Change, type Key } from '../runtime/controller.ts';
import { Index } from '../runtime/name-index.ts';
import type { Schedule, SourceRouter } from '../runtime/source.ts';
import type { Context } from './context.ts';
import { LONGEST_POLL } from './rules/facts.ts';
import { pendingRetry } from './rules/retry.ts';
import { hasPreResizeCapacity } from './rules/status.ts';

/** The claims that may have work left. */
export type ClaimIndex = Index<Claim, Claim>;

type Reads = Pick<Context, 'cluster' | 'clock' | 'observer' | 'sidecar'>;

const isClaim = matcher<Claim>(CLAIM_SCHEMA);
const isPod = matcher<Pod>(POD_SCHEMA);
const namesVolume = matcher<{ spec: { source: { persistentVolumeName: string } } }>(
  object({ spec: requiredObject({ source: requiredObject({ persistentVolumeName: required(NAME) }) }) }),
);

const ifUnfinished = (claim: Claim): Claim | undefined => (mayNeedWork(claim) ? slimClaim(claim) : undefined);

export function claimIndex(): ClaimIndex {
  return new Index(CLAIMS, ifUnfinished);
}

/** Judged by the claim alone, so it has false positives, but no false negatives. */
export function mayNeedWork(claim: Claim): boolean {
  const { request, allocated = 0n } = sizesOf(claim);
  const onlyNodeLeft = awaitsNode(claim) && request <= allocated;
  const isMarked = claim.metadata.annotations?.[NEXT_ANNOTATION] !== undefined;
  return (isGrowing(claim) && !onlyNodeLeft) || isModifying(claim) || isMarked || ourConditions(claim).length > 0;
}

/** The kubelet has finished a resize at some time, so the volume may still carry its pre-resize capacity. */
export function mayNeedTidying(claim: Claim): boolean {
  const wasResized = sizesOf(claim).allocated !== undefined;
  return (
    isBound(claim) && wasResized && !isGrowing(claim) && !claim.metadata.annotations?.[NO_NODE_EXPANSION_ANNOTATION]
  );
}

/** When the claim's lock expires, if it has one whose length is plausible. Until then there is nothing to do. */
export function believedLock(claim: Claim, now: number): number | undefined {
  const until = lockedUntil(claim, now);
  return until !== undefined && isBelievable(until, now) ? until : undefined;
}

/** With an index it makes no request for a change. Without one, the body of an event may only say where to look. */
export class ClaimRouter implements SourceRouter {
  readonly name = 'expansion';
  readonly resource = CLAIMS;
  readonly watches: Resource<unknown>[];
  readonly #reads: Reads;
  readonly #index?: ClaimIndex;
  /** Claims as the API server has just sent them, each of which spares one read. */
  readonly #watched = new Map<string, Claim>();
  readonly #plugins = new Map<string, string>();
  readonly #listUnfinished = shareFreshReads((namespace) =>
    collect(this.#reads.cluster.each(CLAIMS, { namespace: namespace || undefined }), ifUnfinished),
  );
  readonly #listUntidy = shareFreshReads(() =>
    collect(this.#reads.cluster.each(VOLUMES), (volume): Key | undefined => {
      const { namespace, name } = volume.spec?.claimRef ?? {};
      const isUntidy = volume.status?.phase === 'Bound' && hasPreResizeCapacity(volume);
      return namespace && name && isUntidy ? { namespace, name } : undefined;
    }),
  );

  constructor(reads: Reads, index?: ClaimIndex) {
    // A sidecar's plugin is its flags.
    this.watches = [CLAIMS, PODS, ATTACHMENTS, ...(reads.sidecar ? [] : [PLUGINS])];
    this.#reads = reads;
    this.#index = index;
  }

  async keysFor(change: Change): Promise<Key[]> {
    if (change.kind === CLAIMS.kind) return this.#forClaim(change);
    if (change.kind === PODS.kind) return this.#forPod(change);
    if (change.kind === ATTACHMENTS.kind) return this.#forAttachment(change);
    return this.#isOnlyHeartbeat(change) ? [] : this.#keysOf(await this.#unfinished());
  }

  async sweep(): Promise<Key[]> {
    const unfinished = this.#keysOf(await this.#listUnfinished(''));
    return [...unfinished, ...(await this.#listUntidy(''))];
  }

  async schedule(key: Key): Promise<Schedule> {
    const { clock, observer } = this.#reads;
    const known = this.takeWatched(key) ?? this.#index?.get(key);
    const [claim] = known ? [known] : await observer.claims(key.namespace ?? '', [key.name]);
    if (!claim) return { due: true, next: 'Done' };
    if (!mayNeedWork(claim)) {
      const volume = mayNeedTidying(claim) ? await observer.volume(claim) : undefined;
      return { due: volume !== undefined && hasPreResizeCapacity(volume.object), next: 'Done' };
    }
    const now = clock.now();
    const locked = believedLock(claim, now);
    if (locked !== undefined) return { due: false, next: requeueAt(locked) };
    const retries = (['Retry', 'ModifyRetry'] as const).map((name) => pendingRetry({ claim, now }, name)?.wait.until);
    const polled = rowOf(REASONS, waitingReasonOf(claim))?.retry === 'Poll' ? now + LONGEST_POLL : undefined;
    // A deferred claim may wait for days, and must let the function scale to zero. What ends its wait is urgent.
    const once = waitingReasonOf(claim) === 'InUse' && !key.urgent;
    return { due: true, once, next: requeueAt(...retries, polled, markOf(claim, now)?.expires) };
  }

  protected takeWatched(key: Key): Claim | undefined {
    const claim = this.#watched.get(keyOf(key));
    this.#watched.delete(keyOf(key));
    return claim;
  }

  async #forClaim({ ref, object: body, deleted, watched, wasIndexed }: Change): Promise<Key[]> {
    const claim = watched ? (body as Claim | undefined) : isClaim(body) ? body : undefined;
    this.#watched.delete(keyOf(ref));
    if (!claim) return [ref];
    const now = this.#reads.clock.now();
    // The holder of a live lock has yet to write, and that will be another event.
    const awaitsHolder = !watched && !deleted && believedLock(claim, now) !== undefined;
    const concerned = wasIndexed || (!awaitsHolder && (mayNeedWork(claim) || (!deleted && mayNeedTidying(claim))));
    if (concerned && watched && !deleted) this.#watched.set(keyOf(ref), this.#index?.get(ref) ?? slimClaim(claim));

    const own = concerned ? [{ ...ref, urgent: markOf(claim, now) !== undefined }] : [];
    const isDoomed = !deleted && claim.metadata.deletionTimestamp !== undefined;
    return isDoomed ? [...own, ...(await this.#beside(ref))] : own;
  }

  /** The other claims of a deleted claim's pods must stop advising a restart. */
  async #beside({ namespace = '', name }: Key): Promise<Key[]> {
    const waiting = (await this.#unfinished(namespace)).filter((claim) => waitingReasonOf(claim) === 'InUse');
    const pods = waiting.length > 0 ? await this.#reads.observer.users(namespace) : [];
    const names = new Set(pods.flatMap(({ claims }) => (claims.includes(name) ? claims : [])));
    return this.#keysOf(waiting.filter(({ metadata }) => names.has(metadata.name)));
  }

  async #forPod({ ref, object: body, deleted, watched }: Change): Promise<Key[]> {
    const { cluster, observer } = this.#reads;
    const { namespace = '' } = ref;
    const sent = watched ? (body as Pod | undefined) : isPod(body) ? body : undefined;
    const pod = sent ?? (deleted ? undefined : await cluster.get(PODS, ref));
    if (!pod) {
      // A pod that has gone cannot say which claims it had, but they are among those that have no pod now.
      const unfinished = watched ? [] : await this.#unfinished(namespace);
      const users = unfinished.length > 0 ? await observer.users(namespace) : [];
      const unused = unfinished.filter((claim) => !users.some((user) => usesClaim(user, claim)));
      return this.#keysOf(unused);
    }
    const urgent = deleted || hasGate(pod);
    const keys = [...claimsNamedBy(pod), ...ephemeralClaimsOf(pod)].map((name) => ({ namespace, name, urgent }));
    if (this.#index) return keys.filter((key) => this.#index?.get(key));
    if (keys.length <= MOST_SINGLE_READS) return keys;
    const unfinished = new Set((await this.#unfinished(namespace)).map(({ metadata }) => metadata.name));
    return keys.filter(({ name }) => unfinished.has(name));
  }

  async #forAttachment({ ref, object: body, deleted, watched }: Change): Promise<Key[]> {
    const { cluster } = this.#reads;
    const attachment = watched || namesVolume(body) ? body : await cluster.get(ATTACHMENTS, { name: ref.name });
    // It has gone, or it is for an in-tree disk that a pod names directly.
    if (!namesVolume(attachment)) return deleted || !attachment ? this.#keysOf(await this.#unfinished()) : [];
    const volume = attachment.spec.source.persistentVolumeName;
    // Any number of unbound claims may name the volume too.
    const claims = this.#index
      ? this.#index.list().flatMap(({ spec, metadata }) => (spec?.volumeName === volume ? metadata : []))
      : [(await cluster.get(VOLUMES, { name: volume }))?.spec?.claimRef ?? {}];
    return claims.flatMap(({ namespace, name }) => (name && namespace ? { namespace, name, urgent: deleted } : []));
  }

  /** A plugin's heartbeat changes nothing for a claim, and must not wake a function. */
  #isOnlyHeartbeat({ ref: { name }, object: plugin, deleted, watched }: Change): boolean {
    const before = this.#plugins.get(name);
    if (watched && !deleted) this.#plugins.set(name, withoutHeartbeat(plugin as Plugin));
    else this.#plugins.delete(name);
    return before !== undefined && before === this.#plugins.get(name);
  }

  async #unfinished(namespace?: string): Promise<Claim[]> {
    return this.#index?.list(namespace) ?? this.#listUnfinished(namespace ?? '');
  }

  #keysOf(claims: Claim[]): Key[] {
    const now = this.#reads.clock.now();
    return claims.map((claim) => {
      const { namespace, name } = claim.metadata;
      return { namespace, name, urgent: markOf(claim, now) !== undefined };
    });
  }
}
