// The contract between a controller and the runtime, which is the same for CloudEvents, watches and timers.
import type { Ref, Resource } from '../kube/objects.ts';

/** A change to one object. Unless it is `watched`, anyone may have sent it: it says where to look, and no more. */
export interface Change {
  kind: string;
  ref: Ref;
  deleted: boolean;
  /** Absent if the sender only named it. */
  object?: unknown;
  /** The API server itself sent the object, so it needs no validation. */
  watched?: boolean;
  /** The index of its kind had an entry for it before this change. */
  wasIndexed?: boolean;
  /** The keys that it concerns are urgent. */
  urgent?: boolean;
}

/** Names an object to reconcile. */
export interface Key extends Ref {
  /** A pod is down for it, so it goes first. */
  urgent?: boolean;
}

/** Done, until the next change or sweep; or a time at which to reconcile again. A failure is thrown, and backs off. */
export type Result = 'Done' | { requeueAt: number };

/** What the queue offers to one reconciliation. */
export interface Request {
  /** When the key was last added or fell due. A read that began later has seen whatever caused that. */
  askedAt: number;
  /** When the CloudEvent's request will be cut off. It is Infinity for work that came from a watch or a timer. */
  deadline: number;
  /** Aborts when the process stops. Finish what cannot be left half done, and begin nothing new. */
  signal: AbortSignal;
  /**
   * Trades the queue's worker for a place in a named pool, before work that may take long. Unless `patient`, it gives
   * up and resolves with false when the pool is full of slow work.
   */
  enterPool(name: string, options?: { patient?: boolean; urgent?: boolean }): Promise<boolean>;
}

/** The half of a controller that finds work. An event source runs it alone, and has a function do the rest. */
export interface Router {
  /** For logs. */
  name: string;
  /** The kinds whose changes it receives. */
  watches: Resource<unknown>[];
  /** The keys that a change concerns. For a watched change it should need no request. */
  keysFor(change: Change): Key[] | Promise<Key[]>;
  /** Every key that may have work left. This recovers from missed changes. */
  sweep(): Promise<Key[]>;
}

export interface Controller extends Router {
  /** Reads afresh, decides, and acts. It never runs twice at once for one key in one process. */
  reconcile(key: Key, request: Request): Promise<Result>;
}

/** The earliest of some times, as a result. */
export function requeueAt(...times: (number | undefined)[]): Result {
  const earliest = Math.min(...times.map((time) => time ?? Infinity));
  return earliest === Infinity ? 'Done' : { requeueAt: earliest };
}
