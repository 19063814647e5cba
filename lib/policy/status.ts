// What a VolumePolicy's status says, summed over the namespaces.
import type { Reason } from '../api/reason.ts';
import type { VolumePolicy, VolumePolicyStatus } from '../api/volume-policy.ts';
import type { VolumeSize } from '../api/volume-size.ts';
import { setCondition } from '../kube/conditions.ts';
import { mergePatch } from '../kube/merge-patch.ts';
import type { StorageClass } from '../kube/objects.ts';
import { MINUTE, timestamp } from '../util/duration.ts';
import { formatBytes, parseBytes } from '../util/quantity.ts';
import { bytesAddedLately } from '../volume/auto.ts';
import { readWindow } from '../volume/rollout/window.ts';
import { POLICY_REASONS } from './reasons.ts';
import type { Coverage } from './rules.ts';

type LeftOut = NonNullable<VolumePolicyStatus['reasons']>[number];

const HEARTBEAT = 10 * MINUTE;

export class Tally {
  #covered = 0;
  #volumeSizes = 0;
  #added = 0n;
  readonly #reasons = new Map<string, LeftOut>();

  add(namespace: string, { claims, why, volumeSize }: Coverage, now: number): void {
    if (!why) {
      this.#covered += claims.length;
      this.#volumeSizes += volumeSize ? 1 : 0;
      this.#added += volumeSize ? bytesAddedLately(volumeSize as VolumeSize, now) : 0n;
      return;
    }
    const message = `Claim ${namespace}/${claims[0]} ${why.message}`;
    const known = this.#reasons.get(why.reason) ?? { reason: why.reason, claims: 0, message };
    // The same example in whichever order the namespaces are read, or each round would write.
    const example = known.message < message ? known.message : message;
    this.#reasons.set(why.reason, { ...known, claims: known.claims + claims.length, message: example });
  }

  /** Undefined if the stored one is the same, and its heartbeat is not due. */
  statusOf(policy: VolumePolicy, classes: Map<string, StorageClass>, now: number): VolumePolicyStatus | undefined {
    const { metadata, spec, status: stored } = policy;
    const reasons = Object.keys(POLICY_REASONS).flatMap((reason) => this.#reasons.get(reason) ?? []);
    const window = spec.restarts?.window && readWindow(spec.restarts.window, now);
    // Helm waits for whatever is not ready, so that is only for a policy which cannot be carried out.
    const problem = window && 'reason' in window ? window : undefined;
    const state = problem ?? this.#stateOf(policy, classes);
    const observedGeneration = metadata.generation;
    const ready = { type: 'Ready', status: problem ? 'False' : 'True', ...state, observedGeneration };
    const status = {
      observedGeneration,
      time: stored?.time,
      covered: this.#covered,
      volumeSizes: this.#volumeSizes,
      leftOut: reasons.reduce((sum, { claims }) => sum + claims, 0),
      added: spec.auto && formatBytes(this.#added),
      reasons,
      conditions: setCondition(stored?.conditions, ready, now),
    };
    const isCurrent = Date.parse(stored?.time ?? '') + HEARTBEAT > now && !mergePatch({ status: stored }, { status });
    return isCurrent ? undefined : { ...status, time: timestamp(now) };
  }

  #stateOf({ spec }: VolumePolicy, classes: Map<string, StorageClass>): Reason {
    const { auto, suspend, storageClasses, maxGrowthPerDay } = spec;
    const missing = storageClasses?.find((name) => !classes.has(name));
    if (missing)
      return {
        reason: 'StorageClassMissing',
        message: `There is no StorageClass ${missing}. Correct spec.storageClasses.`,
      };
    if (suspend)
      return { reason: 'Suspended', message: 'No pod is restarted for a claim that it matches, except by resize.' };
    if (auto?.recommendOnly)
      return { reason: 'RecommendOnly', message: 'Nothing grows until spec.auto.recommendOnly is removed.' };
    if (this.#added < (parseBytes(maxGrowthPerDay) ?? 0n))
      return {
        reason: 'Active',
        message: auto ? 'The claims that it covers grow as they fill.' : 'It only sets defaults.',
      };
    const message = `It has added ${formatBytes(this.#added)} in 24 hours, so only claims that are nearly full still grow. If that was meant, raise spec.maxGrowthPerDay.`;
    return { reason: 'PolicyCap', message };
  }
}
