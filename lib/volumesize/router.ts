// Which VolumeSizes a change concerns, whether it comes from a watch or from a CloudEvent.
import { markOf } from '../api/mark.ts';
import { isStep } from '../api/rollout-reasons.ts';
import { ordinalOf } from '../volume/stateful-set.ts';
import { claimsNamedBy, ownerOf } from '../volume/use.ts';
import { ignoring, isNotFound } from '../kube/errors.ts';
import {
  ATTACHMENTS,
  CLAIMS,
  PODS,
  STATEFUL_SETS,
  type Claim,
  type NamespacedRef,
  type Pod,
  type Resource,
  type VolumeAttachment,
} from '../kube/objects.ts';
import { matchesSelector } from '../kube/selector.ts';
import { requeueAt, type Change, type Key } from '../runtime/controller.ts';
import { Index } from '../runtime/name-index.ts';
import type { Schedule, SourceRouter } from '../runtime/source.ts';
import { SECOND } from '../util/duration.ts';
import type { RolloutClient } from '../volume/rollout/rollout.ts';
import { isSettled, readyConditionOf, rolloutOf, volumeSizeNameOf } from './status.ts';
import { readWindow } from '../volume/rollout/window.ts';
import { readTarget } from '../volume/rollout/snapshot.ts';
import { isUnderWay, turnOf } from '../operation/turns.ts';
import { VOLUME_SIZES, type Target, type VolumeSize, type WindowSpec } from '../api/volume-size.ts';

interface Summary extends NamespacedRef {
  target: Target;
  window?: WindowSpec;
  /** Those that its status lists. */
  claims: string[];
  isReady: boolean;
  reason?: string;
}

type VolumeSizeIndex = Index<Summary, VolumeSize>;

export interface RolloutIndexes {
  volumeSizes: VolumeSizeIndex;
  /** It has at least the claims that are marked or growing. */
  claims: Index<Claim, Claim>;
}

/** Well within the life of a mark, so that another instance takes over a turn before its hold ends. */
const RESEND_INTERVAL = 10 * SECOND;

export function volumeSizeIndex(): VolumeSizeIndex {
  return new Index(VOLUME_SIZES, summarize);
}

function summarize(volumeSize: VolumeSize): Summary {
  const { metadata, spec, status } = volumeSize;
  const ready = readyConditionOf(volumeSize);
  return {
    name: metadata.name,
    namespace: metadata.namespace,
    target: spec.target,
    window: spec.restarts?.window,
    claims: status?.claims?.map(({ name }) => name) ?? [],
    isReady: ready?.status === 'True',
    reason: ready?.reason,
  };
}

/** With indexes it makes no request for a change. */
export class RolloutRouter implements SourceRouter {
  readonly name = 'rollout';
  readonly resource = VOLUME_SIZES;
  readonly watches: Resource<unknown>[] = [VOLUME_SIZES, STATEFUL_SETS, CLAIMS, PODS, ATTACHMENTS];
  readonly #cluster: RolloutClient;
  readonly #index?: VolumeSizeIndex;
  readonly #claims?: RolloutIndexes['claims'];

  constructor(cluster: RolloutClient, indexes?: RolloutIndexes) {
    this.#cluster = cluster;
    this.#index = indexes?.volumeSizes;
    this.#claims = indexes?.claims;
  }

  async keysFor({ kind, ref, deleted, object, watched }: Change): Promise<Key[]> {
    if (kind === ATTACHMENTS.kind)
      return deleted && watched && object ? this.#forDetached(object as VolumeAttachment) : [];
    if (!ref.namespace) return [];
    if (kind === VOLUME_SIZES.kind && !deleted) return [ref];
    const summaries = this.#index?.list(ref.namespace) ?? (await this.#list(ref.namespace).catch(ignoring(isNotFound)));
    if (kind === VOLUME_SIZES.kind)
      return [ref, ...(summaries ?? []).filter(({ reason }) => reason === 'Superseded').map(keyOfSummary)];
    const concerns = (summary: Summary): boolean => {
      if (kind === STATEFUL_SETS.kind) return summary.target.kind === kind && summary.target.name === ref.name;
      if (!watched || !object) return true;
      if (kind === CLAIMS.kind) return concernsClaim(summary, object as Claim);
      // Only a pod that comes or goes can give a ready VolumeSize work. Each look costs a read of its whole target.
      if (summary.isReady && !deleted && (object as Pod).status?.phase === 'Running') return false;
      return concernsPod(summary, object as Pod);
    };
    return summaries?.filter(concerns).map(keyOfSummary) ?? [];
  }

  /** Includes ready VolumeSizes, since a new replica may have been missed, and deleted ones that left a turn behind. */
  async sweep(): Promise<Key[]> {
    const owners = (this.#claims?.list() ?? []).flatMap((claim) => {
      const turn = turnOf(claim);
      const name = isUnderWay(turn) && volumeSizeNameOf(turn.owner);
      return name ? { namespace: claim.metadata.namespace, name } : [];
    });
    return [...(await this.#list()).map(keyOfSummary), ...owners];
  }

  async schedule(key: Key): Promise<Schedule> {
    const now = this.#cluster.clock.now();
    const summary = this.#index?.get(key);
    if (summary?.isReady) return { due: !(await this.#isSettled(key)), next: 'Done' };
    const marked = this.#claims?.list(key.namespace).filter((claim) => markOf(claim, now));
    if (summary && marked?.some(({ metadata }) => mayTarget(summary, metadata.name)))
      return { due: true, next: requeueAt(now + RESEND_INTERVAL) };
    const window = summary?.reason === 'WindowClosed' && summary.window && readWindow(summary.window, now);
    const opens = window && 'opensAt' in window ? window.opensAt(now) : now;
    return { due: true, next: opens > now ? requeueAt(opens) : 'Done' };
  }

  /** A turn polls for this too, but each pause lengthens its pod's outage. */
  #forDetached({ spec }: VolumeAttachment): Key[] {
    const claims = this.#claims?.list().filter((claim) => claim.spec?.volumeName === spec.source.persistentVolumeName);
    return (claims ?? []).flatMap(({ metadata: { namespace, name } }) =>
      (this.#index?.list(namespace) ?? []).filter((summary) => mayTarget(summary, name)).map(keyOfSummary),
    );
  }

  async #isSettled(key: Key): Promise<boolean> {
    const volumeSize = await this.#cluster.get(VOLUME_SIZES, key);
    if (!volumeSize) return false;
    return isSettled(volumeSize, await readTarget(this.#cluster, rolloutOf(volumeSize, this.#cluster.clock.now())));
  }

  async #list(namespace?: string): Promise<Summary[]> {
    const summaries: Summary[] = [];
    for await (const each of this.#cluster.each(VOLUME_SIZES, { namespace })) summaries.push(summarize(each));
    return summaries;
  }
}

function keyOfSummary(summary: Summary): Key {
  return { namespace: summary.namespace, name: summary.name, urgent: isStep(summary.reason) };
}

function concernsClaim(summary: Summary, { metadata }: Claim): boolean {
  const { selector } = summary.target;
  if (selector && matchesSelector(selector, metadata.labels)) return true;
  // Any of a pod's claims may be what keeps it from being evicted.
  return mayTarget(summary, metadata.name) || summary.reason === 'WouldLoseData';
}

function concernsPod(summary: Summary, pod: Pod): boolean {
  const { target, isReady } = summary;
  const claims = claimsNamedBy(pod);
  if (claims.some((claim) => mayTarget(summary, claim))) return true;
  const owner = ownerOf(pod);
  if (target.kind !== CLAIMS.kind) return owner?.kind === target.kind && owner.name === target.name;
  // It may be a peer, or the new pod of a replica that was scaled down.
  return claims.length > 0 && (!isReady || (target.selector !== undefined && !pod.spec?.nodeName));
}

function mayTarget({ target, claims }: Summary, claim: string): boolean {
  if (claims.includes(claim)) return true;
  return target.kind === 'StatefulSet' ? claim.endsWith(`-${target.name}-${ordinalOf(claim)}`) : claim === target.name;
}
