import { isReady, stateOf } from '../../lab/node/pod-status.ts';
import type { World } from '../../lab/world.ts';
import { NEXT_ANNOTATION } from '../../lib/api/names.ts';
import { OPERATIONS, type VolumeOperation } from '../../lib/api/volume-operation.ts';
import { CLAIMS, keyOf, type Claim, type Pod } from '../../lib/kube/objects.ts';
import type { Tally } from './dice.ts';
import { follow } from './workload.ts';

/** Moments are etcd's revisions, which order all writes exactly, however late a watch is. */
interface Outage {
  pod: string;
  since: number;
  /** We have stopped it. */
  isOurs: boolean;
}

interface Stop {
  namespace: string;
  pod: string;
  uid: string;
  at: number;
  size?: string;
  state?: string;
  isEviction: boolean;
  /** The other replicas that were down, unless this one had crashed. */
  beside: Outage[];
}

/** Judges every pod that we stop, from watches. Each namespace has one application, whose leader is "primary-0". */
export class RolloutReferee {
  /** The size that each namespace has declared last. */
  readonly declared = new Map<string, string>();
  /** By "namespace/set", the image of its last update. Its controller deletes the pods that have another. */
  readonly images = new Map<string, string>();
  readonly #outages = new Map<string, Map<string, Outage>>();
  readonly #stops: Stop[] = [];
  readonly #stopped = new Set<string>();
  readonly #marks = new Map<string, { value?: string; writtenAt: number[] }>();
  /** By claim, when the driver had grown it to each size. */
  readonly #growths = new Map<string, Map<string, number>>();
  /** By the UID of the pod, when the last operation for it ended. */
  readonly #ends = new Map<string, number>();
  readonly #interrupted = new Set<string>();
  /** By "namespace size", when an operation first failed. */
  readonly #failures = new Map<string, number>();

  constructor(world: World, signal: AbortSignal) {
    world.node.pods.listeners.add((pod) => this.#hearPod(pod));
    follow(world, CLAIMS, signal, (_, claim) => this.#hearClaim(claim));
    const ended = new Set<string>();
    follow(world, OPERATIONS, signal, (_, operation) => {
      if (operation.status?.phase === 'Running' || ended.has(operation.metadata.uid)) return;
      ended.add(operation.metadata.uid);
      this.#hearEnd(operation);
    });
  }

  /** Call it once, at the end. */
  judge(tally: Tally, maxRestarts: number) {
    const violations: string[] = [];
    const seen = new Set<string>();
    for (const { namespace, pod, uid, at, size = '', state, isEviction, beside } of this.#stops) {
      const title = `${namespace}/${pod} for ${size}`;
      const check = (holds: unknown, violation: string) => holds || violations.push(`${title}: ${violation}`);
      tally.add(isEviction ? 'evictions' : 'deletions');
      check(!seen.has(title), 'stopped twice');
      // If the webhook was down as its successor was created, the restart has to be repeated.
      if (this.#interrupted.has(uid)) tally.add('restarts that were not held');
      else seen.add(title);
      check(state, 'stopped while it was starting');
      check(isEviction || state === 'CrashLooping', `deleted while it was ${state}`);
      check(at < (this.#failures.get(`${namespace} ${size}`) ?? Infinity), 'stopped after a failure');

      // The last look comes after the last write of the mark. No look can see a peer that fails later.
      const looked = this.#marks.get(`${namespace}/data-${pod}`)?.writtenAt.findLast((revision) => revision < at);
      check(looked, 'stopped with no mark');
      for (const outage of beside) {
        if (outage.isOurs || outage.since < (looked ?? at)) check(false, `${outage.pod} was down`);
        else tally.add('peers that failed during an eviction');
      }

      if (pod === 'primary-0') tally.add('restarts of a leader');
      for (const [claim, growths] of pod === 'primary-0' ? this.#growths : [])
        if (claim.startsWith(`${namespace}/data-db-`)) check(growths.get(size)! < at, `stopped before ${claim} grew`);

      const down = this.#stops.filter((other) => other.at <= at && at < this.#endOf(other));
      check(down.length <= maxRestarts, `${down.length} pods were waiting to grow`);
      if (down.length === maxRestarts) tally.add('restarts that took the last slot');
    }
    return violations;
  }

  /** When its volume had grown, or had been given up. */
  #endOf({ namespace, pod, uid, at }: Stop) {
    const growths = [...(this.#growths.get(`${namespace}/data-${pod}`)?.values() ?? [])];
    return Math.min(...[...growths, this.#ends.get(uid) ?? Infinity].filter((revision) => revision > at));
  }

  #hearPod(pod: Pod) {
    const { namespace, name, uid, resourceVersion, deletionTimestamp, ownerReferences } = pod.metadata;
    const outages = this.#outages.get(namespace) ?? new Map<string, Outage>();
    this.#outages.set(namespace, outages);
    if (isReady(pod)) return void outages.delete(name);

    const at = Number(resourceVersion);
    const stops = deletionTimestamp && !this.#stopped.has(uid);
    const isEviction = Boolean(pod.status?.conditions?.some(({ reason }) => reason === 'EvictionByEvictionAPI'));
    const image = this.images.get(`${namespace}/${ownerReferences?.[0]?.name}`);
    const isOutdated = image !== undefined && image !== pod.spec?.containers[0]?.image;
    const isOurs = Boolean(stops && (isEviction || !isOutdated));
    if (stops) this.#stopped.add(uid);
    if (isOurs) {
      const [state, size] = [stateOf(pod), this.declared.get(namespace)];
      const beside = state === 'CrashLooping' ? [] : [...outages.values()].filter((each) => each.pod !== name);
      this.#stops.push({ namespace, pod: name, uid, at, size, state, isEviction, beside });
    }
    if (!outages.has(name)) outages.set(name, { pod: name, since: at, isOurs });
  }

  #hearClaim({ metadata, status }: Claim) {
    const [key, at] = [keyOf(metadata), Number(metadata.resourceVersion)];
    const { value: before, writtenAt = [] } = this.#marks.get(key) ?? {};
    const value = metadata.annotations?.[NEXT_ANNOTATION];
    if (value && value !== before) writtenAt.push(at);
    this.#marks.set(key, { value, writtenAt });

    const growths = this.#growths.get(key) ?? new Map<string, number>();
    this.#growths.set(key, growths);
    const size =
      status?.allocatedResourceStatuses?.storage === 'NodeResizePending' && status.allocatedResources?.storage;
    if (size && !growths.has(size)) growths.set(size, at);
  }

  #hearEnd({ metadata, spec, status }: VolumeOperation) {
    const [at, key] = [Number(metadata.resourceVersion), `${metadata.namespace} ${spec.claims[0]?.size}`];
    if (spec.pod) this.#ends.set(spec.pod.uid, at);
    if (spec.pod && status?.reason === 'Interrupted') this.#interrupted.add(spec.pod.uid);
    if (status?.phase === 'Failed' && !this.#failures.has(key)) this.#failures.set(key, at);
  }
}
