import assert from 'node:assert/strict';
import { hasGate } from '../../../lib/volume/use.ts';
import type { Pod } from '../../../lib/kube/objects.ts';
import { timestamp } from '../../../lib/util/duration.ts';
import type { Tally } from '../dice.ts';
import { ModelVolume, THRESHOLD } from './volume.ts';

export const CALL_TIMEOUT = 10_000;
export const MAX_HOLD = 15_000;

export interface Profile {
  /** `Refusing` says that it is online. `Crossing` is online but for growth past the threshold. */
  kind: 'Online' | 'Offline' | 'Refusing' | 'Crossing' | 'AttachedOnly' | 'NodeOnly';
  needsNode: boolean;
}

/** A driver, two claims, and at most one pod, which names both. */
export class ModelWorld {
  readonly profile: Profile;
  readonly tally: Tally;
  readonly volumes = ['data', 'logs'].map((name) => new ModelVolume(this, name));
  readonly classes = new Set(['gold', 'silver']);
  now = Date.UTC(2030, 0);
  /** Counts the edits, the locks, and the comings and goings, and so orders them. */
  changes = 0;
  pod?: Pod;
  reachable = true;
  hasPlugin = true;
  /** The resource whose writes a policy refuses. */
  refuses?: string;
  /** The next write is stored, and its answer is lost. */
  losesAnswer = false;
  /** The next volume to be locked is attached between the first look and the lock. */
  attachesBeforeLock = false;
  #version = 0;
  #locks = 0;

  constructor(profile: Profile, tally: Tally) {
    this.profile = profile;
    this.tally = tally;
  }

  /** The changes that are not locks. */
  get edits() {
    return this.changes - this.#locks;
  }

  noteLock() {
    this.#locks++;
    return ++this.changes;
  }

  get isHeld() {
    return this.pod !== undefined && hasGate(this.pod);
  }

  get isRunning() {
    return this.pod !== undefined && !hasGate(this.pod);
  }

  get plugin() {
    const { kind } = this.profile;
    const expansion = {
      mode: kind === 'AttachedOnly' ? kind : 'Auto',
      offlineWhenCrossing: kind === 'Crossing' ? `${THRESHOLD}` : undefined,
      whenInUse: 'Defer',
      timeout: `${CALL_TIMEOUT}ms`,
      maxHold: `${MAX_HOLD}ms`,
    };
    const status = { phase: 'Healthy', expansionMode: kind === 'Offline' ? kind : 'Online' };
    return { metadata: { name: 'model' }, spec: { endpoints: ['model'], expansion }, status };
  }

  /** As its controller would send it to the API server. */
  get newPod() {
    const volumes = this.volumes.map(({ claim }) => ({ persistentVolumeClaim: { claimName: claim.metadata.name } }));
    const metadata = { name: 'app', namespace: 'app', uid: `${this.changes}`, creationTimestamp: timestamp(this.now) };
    return { metadata, spec: { volumes } } as Pod;
  }

  /** The scheduler gives a pod without a gate its node at once. `judgedAt` is when the verdict's reads began. */
  setPod(pod: Pod | undefined, judgedAt = this.changes) {
    const starts = pod && !hasGate(pod);
    for (const { isInCall, flight } of starts ? this.volumes : [])
      assert.ok(
        !(isInCall && flight!.mustBeFree && flight!.locked <= judgedAt),
        'a pod starts in the middle of a call',
      );
    this.pod = pod && this.versioned(starts ? { ...pod, spec: { ...pod.spec, nodeName: 'a' } } : pod);
    for (const volume of this.volumes) volume.setAttached();
  }

  versioned<T extends { metadata: object }>(object: T): T {
    return { ...object, metadata: { ...object.metadata, resourceVersion: `${++this.#version}` } };
  }
}
