import type { Metadata, Ref, Resource } from '../kube/objects.ts';

/**
 * A few fields of each object of one kind, kept up to date by the manager's watch. It may lag, so it only says what to
 * read, and no write is based on it.
 */
export class Index<Value, T extends { metadata: Metadata } = { metadata: Metadata }> {
  readonly resource: Resource<T>;
  /** It has been listed, and its watch is open. */
  isCurrent = false;
  readonly #project: (object: never) => Value | undefined;
  readonly #namespaces = new Map<string, Map<string, Value>>();

  /** `project` keeps what is needed of an object, which must be small; undefined leaves the object out. */
  constructor(resource: Resource<T>, project: (object: T) => Value | undefined) {
    this.resource = resource;
    this.#project = project;
  }

  get({ namespace = '', name }: Ref): Value | undefined {
    return this.#namespaces.get(namespace)?.get(name);
  }

  /** Of one namespace, or all. */
  list(namespace?: string): Value[] {
    const maps = namespace === undefined ? [...this.#namespaces.values()] : [this.#namespaces.get(namespace)];
    return maps.flatMap((values) => [...(values?.values() ?? [])]);
  }

  refs(): Ref[] {
    return [...this.#namespaces].flatMap(([namespace, values]) =>
      Array.from(values.keys(), (name) => ({ namespace: namespace || undefined, name })),
    );
  }

  /** Without an object, the entry is removed. */
  update({ namespace = '', name }: Ref, object?: unknown): void {
    const value = object === undefined ? undefined : this.#project(object as never);
    const values = this.#namespaces.get(namespace) ?? new Map<string, Value>();
    if (value === undefined) values.delete(name);
    else values.set(name, value);
    if (values.size > 0) this.#namespaces.set(namespace, values);
    else this.#namespaces.delete(namespace);
  }
}
