import { isReady } from '../../lab/node/pod-status.ts';
import type { World } from '../../lab/world.ts';
import { NEXT_ANNOTATION } from '../../lib/api/names.ts';
import { CLAIMS, keyOf, type Claim, type Pod } from '../../lib/kube/objects.ts';
import type { Tally } from './dice.ts';
import { follow } from './workload.ts';

/** Moments are etcd's revisions, which order all writes exactly, however late a watch is. */
interface Outage {
  pod: string;
  since: number;
  evicted: boolean;
}

interface Eviction {
  namespace: string;
  pod: string;
  at: number;
  size?: string;
  /** The other replicas that were down, if this one was ready. */
  beside: Outage[];
}

/** Judges every eviction in namespaces that have one StatefulSet each, from watches. */
export class RolloutReferee {
  /** The size that each namespace has declared last. */
  readonly declared = new Map<string, string>();
  readonly #outages = new Map<string, Map<string, Outage>>();
  readonly #evictions: Eviction[] = [];
  readonly #stopped = new Set<string>();
  readonly #marks = new Map<string, { value?: string; writtenAt: number[] }>();

  constructor(world: World, signal: AbortSignal) {
    world.node.pods.listeners.add((pod) => this.#hearPod(pod));
    follow(world, CLAIMS, signal, (_, claim) => this.#hearClaim(claim));
  }

  /** Call it once, at the end. */
  judge(tally: Tally) {
    const violations: string[] = [];
    const seen = new Set<string>();
    for (const { namespace, pod, at, size, beside } of this.#evictions) {
      const title = `${namespace}/${pod} for ${size}`;
      tally.add('evictions');
      if (seen.has(title)) violations.push(`${title}: evicted twice`);
      seen.add(title);

      // The last look comes after the last write of the mark. No look can see a peer that fails later.
      const looked = this.#marks.get(`${namespace}/data-${pod}`)?.writtenAt.findLast((revision) => revision < at);
      if (!looked) violations.push(`${title}: evicted with no mark`);
      for (const outage of beside) {
        if (outage.evicted || outage.since < (looked ?? at)) violations.push(`${title}: ${outage.pod} was down`);
        else tally.add('peers that failed during an eviction');
      }
    }
    return violations;
  }

  #hearPod(pod: Pod) {
    const { namespace, name, uid, resourceVersion, deletionTimestamp } = pod.metadata;
    const outages = this.#outages.get(namespace) ?? new Map<string, Outage>();
    this.#outages.set(namespace, outages);
    if (isReady(pod)) return void outages.delete(name);

    const at = Number(resourceVersion);
    const stops = deletionTimestamp && !this.#stopped.has(uid);
    const evicted = Boolean(stops && pod.status?.conditions?.some(({ reason }) => reason === 'EvictionByEvictionAPI'));
    if (stops) this.#stopped.add(uid);
    if (evicted) {
      const beside = outages.has(name) ? [] : [...outages.values()];
      this.#evictions.push({ namespace, pod: name, at, size: this.declared.get(namespace), beside });
    }
    if (!outages.has(name)) outages.set(name, { pod: name, since: at, evicted });
  }

  #hearClaim({ metadata }: Claim) {
    const { value: before, writtenAt = [] } = this.#marks.get(keyOf(metadata)) ?? {};
    const value = metadata.annotations?.[NEXT_ANNOTATION];
    if (value && value !== before) writtenAt.push(Number(metadata.resourceVersion));
    this.#marks.set(keyOf(metadata), { value, writtenAt });
  }
}
