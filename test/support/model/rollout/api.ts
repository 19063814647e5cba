import { ApiError } from '../../../../lib/kube/errors.ts';
import { timestamp } from '../../../../lib/util/duration.ts';
import type { Clock } from '../../../../lib/util/clock.ts';

export function merged(object, patch) {
  if (typeof patch !== 'object' || Array.isArray(patch)) return patch;
  const result = { ...object };
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) delete result[key];
    else if (value !== undefined) result[key] = merged(result[key], value);
  }
  return result;
}

/** Readers share the stored objects, so one that changed an object would change the truth. */
function frozen(value) {
  if (typeof value !== 'object' || value === null || Object.isFrozen(value)) return value;
  for (const each of Object.values(value)) frozen(each);
  return Object.freeze(value);
}

/** An API server's storage: versions, preconditions, finalizers, and a log for watches. No two namespaces share a name. */
export class Api {
  /** Entry N has made version N + 1. */
  readonly log = [];
  readonly listeners = new Set<(change) => void>();
  readonly #clock: Clock;
  readonly #kinds = new Map();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  get version() {
    return this.log.length;
  }

  get(resource, name: string) {
    return this.#objects(resource).get(name);
  }

  list(resource, namespace?: string) {
    return [...this.#objects(resource).values()]
      .filter(({ metadata }) => !namespace || metadata.namespace === namespace)
      .sort((a, b) => (a.metadata.name < b.metadata.name ? -1 : 1));
  }

  create(resource, object) {
    const { name } = object.metadata;
    if (this.get(resource, name)) throw new ApiError(409, { message: `${name} already exists` });
    const given = { uid: `${name}.${this.version}`, generation: 1, creationTimestamp: timestamp(this.#clock.now()) };
    return this.#store(resource, 'ADDED', merged({ metadata: given }, object));
  }

  /** The object, if it meets the preconditions. */
  expect(resource, name: string, { uid, resourceVersion } = {}) {
    const object = this.get(resource, name);
    if (!object) throw new ApiError(404, { message: `${name} is not found` });
    const { metadata } = object;
    const isSame = (uid ?? metadata.uid) === metadata.uid;
    if (isSame && (resourceVersion ?? metadata.resourceVersion) === metadata.resourceVersion) return object;
    throw new ApiError(409, { message: `${name} has been modified` });
  }

  /** As in the real one, a patch that changes nothing makes no new version. */
  patch(resource, name: string, patch) {
    const before = this.expect(resource, name, patch.metadata);
    const next = merged(before, patch);
    if (JSON.stringify(next) === JSON.stringify(before)) return before;
    const { deletionTimestamp, finalizers, generation } = next.metadata;
    if (deletionTimestamp && finalizers?.length === 0) {
      this.#store(resource, 'DELETED', before);
      return next;
    }
    const isEdit = JSON.stringify(next.spec) !== JSON.stringify(before.spec);
    return this.#store(resource, 'MODIFIED', merged(next, { metadata: { generation: generation + Number(isEdit) } }));
  }

  delete(resource, name: string, preconditions?) {
    const object = this.expect(resource, name, preconditions);
    const { finalizers, deletionTimestamp = timestamp(this.#clock.now()) } = object.metadata;
    if (finalizers?.length) this.patch(resource, name, { metadata: { deletionTimestamp } });
    else this.#store(resource, 'DELETED', object);
  }

  #objects({ plural }) {
    if (!this.#kinds.has(plural)) this.#kinds.set(plural, new Map());
    return this.#kinds.get(plural);
  }

  #store(resource, type: string, next) {
    const { name } = next.metadata;
    const before = this.get(resource, name);
    const object = frozen({ ...next, metadata: { ...next.metadata, resourceVersion: `${this.version + 1}` } });
    if (type === 'DELETED') this.#objects(resource).delete(name);
    else this.#objects(resource).set(name, object);
    const change = { resource, type, object, before, at: this.#clock.now() };
    this.log.push(change);
    for (const listener of Array.from(this.listeners)) listener(change);
    return object;
  }
}
