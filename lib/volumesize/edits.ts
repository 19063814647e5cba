// Creates a VolumeSize for each wish that has none. Its keys are the names of namespaces.
import { createHash } from 'node:crypto';
import { WANTED_SIZE_ANNOTATION } from '../api/names.ts';
import { allowsEdits, EDITS_ENABLED, wantedSizesOf, wantedSizeOf } from '../volume/wanted-size.ts';
import type { Client, Reader } from '../kube/cluster.ts';
import { ignoring, isConflict } from '../kube/errors.ts';
import { CLAIMS, DEPLOYMENTS, keyOf, NAMESPACES, STATEFUL_SETS } from '../kube/objects.ts';
import type { Metadata, Resource } from '../kube/objects.ts';
import { VOLUME_SIZES, type Target } from '../api/volume-size.ts';
import type { Change, Controller, Key, Result } from '../runtime/controller.ts';
import { allSettled } from '../runtime/queue.ts';
import type { Schedule, SourceRouter } from '../runtime/source.ts';
import { missingVolumeSizes, type WishFacts } from './generated.ts';

/** It makes no request for a change. */
export class WishRouter implements SourceRouter {
  readonly name = 'wish';
  readonly resource = NAMESPACES;
  readonly watches: Resource<unknown>[] = [NAMESPACES, STATEFUL_SETS, CLAIMS, VOLUME_SIZES];
  readonly #cluster: Reader;
  /** The last fingerprint of each relevant object, so that a change of its status causes no reconcile. */
  readonly #seen = new Map<string, string>();

  constructor(cluster: Reader) {
    this.#cluster = cluster;
  }

  keysFor({ kind, ref, deleted, object, watched }: Change): Key[] {
    const keys = [{ name: ref.namespace ?? ref.name }];
    const fingerprint = fingerprintOf(kind, object as { metadata?: Partial<Metadata> } | undefined);
    if (!watched) {
      // Our own source names a VolumeSize at each step of its turns, and the namespace when a wish needs a look.
      if (kind === VOLUME_SIZES.kind) return deleted || object ? keys : [];
      return !object || fingerprint ? keys : [];
    }
    const id = `${kind}/${keyOf(ref)}`;
    const before = this.#seen.get(id);
    if (fingerprint && !deleted) this.#seen.set(id, fingerprint);
    else this.#seen.delete(id);
    return fingerprint && (deleted || fingerprint !== before) ? keys : [];
  }

  async sweep(): Promise<Key[]> {
    const namespaces = await this.#cluster.list(NAMESPACES, { labelSelector: EDITS_ENABLED });
    return namespaces.map(({ metadata: { name } }) => ({ name }));
  }

  async schedule(key: Key): Promise<Schedule> {
    return { due: (await this.missing(key)).length > 0, next: 'Done' };
  }

  protected async missing({ name }: Key): Promise<ReturnType<typeof missingVolumeSizes>> {
    const namespace = await this.#cluster.get(NAMESPACES, { name });
    if (!allowsEdits(namespace) || namespace?.metadata.deletionTimestamp) return [];
    return missingVolumeSizes(await readWishes(this.#cluster, name));
  }
}

export class WishController extends WishRouter implements Controller {
  readonly #cluster: Client;

  constructor(cluster: Client) {
    super(cluster);
    this.#cluster = cluster;
  }

  async reconcile(key: Key): Promise<Result> {
    const missing = await this.missing(key);
    // A conflict means that another instance was quicker.
    await allSettled(missing.map((each) => this.#cluster.create(VOLUME_SIZES, each).catch(ignoring(isConflict))));
    return 'Done';
  }
}

/** Changes whenever the namespace may need another VolumeSize. It is undefined for an object that is not relevant. */
function fingerprintOf(kind: string, object: { metadata?: Partial<Metadata> } | undefined): string | undefined {
  const { uid, generation, annotations } = object?.metadata ?? {};
  if (kind === VOLUME_SIZES.kind) return `${uid}/${generation}`;
  if (kind === NAMESPACES.kind) return allowsEdits(object) ? `${uid}` : undefined;
  const wish = annotations?.[WANTED_SIZE_ANNOTATION];
  // A tenant chooses how long that is.
  return typeof wish === 'string' ? `${uid}/${createHash('sha256').update(wish).digest('base64')}` : undefined;
}

async function readWishes(cluster: Reader, namespace: string): Promise<WishFacts> {
  const volumeSizes = await cluster.list(VOLUME_SIZES, { namespace });
  const isTarget = (kind: Target['kind'], { metadata }: { metadata: Metadata }): boolean =>
    volumeSizes.some(({ spec: { target } }) => target.kind === kind && target.name === metadata.name);
  async function those<T extends { metadata: Metadata }>(
    kind: Resource<T>,
    matter: (each: T) => boolean,
  ): Promise<T[]> {
    const found: T[] = [];
    for await (const each of cluster.each(kind, { namespace })) if (matter(each)) found.push(each);
    return found;
  }
  const [sets, claims] = await Promise.all([
    those(STATEFUL_SETS, (set) => wantedSizesOf(set).size > 0 || isTarget('StatefulSet', set)),
    those(CLAIMS, (claim) => wantedSizeOf(claim) !== undefined),
  ]);
  const deployments = claims.length > 0 ? await those(DEPLOYMENTS, (each) => isTarget('Deployment', each)) : [];
  return { sets, deployments, claims, volumeSizes };
}
