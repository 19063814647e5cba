import type { Clock } from '../util/clock.ts';
import type { ManagedClaim, Observer } from '../volume/observer.ts';
import type { Client } from '../kube/cluster.ts';
import type { Claim, NamespacedRef } from '../kube/objects.ts';
import type { Plugin } from '../api/plugin.ts';
import type { Request } from '../runtime/controller.ts';
import type { NewEvent, Recorder } from '../runtime/recorder.ts';
import type { DriverClient } from './driver.ts';
import type { Backoff } from './rules/retry.ts';

/** What the expansion controller works with. The functions, the sidecar and the model test differ only in this. */
export interface Context {
  cluster: Client;
  clock: Clock;
  observer: Observer;
  recorder: Pick<Recorder, 'record'>;
  backoff: Backoff;
  /** How long a CloudEvent's request lasts. Absent where work comes from watches. */
  requestTimeout?: number;
  openDriver(plugin: Plugin): DriverClient;
  /** Called after anything that a held pod could be waiting for, where no watch tells the hold controller. */
  reviewHolds?(claim: NamespacedRef): Promise<void>;
  sidecar?: {
    /** Asked before the lock is taken, and again just before each call. */
    isLeading(): boolean;
    /** A failed online call only backs off, whoever has the volume. So it needs no right to read pods. */
    retriesWhileInUse: boolean;
    /** VolumeAttributesClasses are not ours to apply. */
    leavesClassesAlone: boolean;
  };
}

/** One claim's reconciliation, once it is known to be ours. */
export interface Reconciliation extends Context {
  managed: ManagedClaim;
  request: Request;
  driver: DriverClient;
  /** Takes each state of the claim that was stored, with the events that tell of it. */
  report(claim: Claim, events: NewEvent[]): void;
}
