import { classNameOf } from '../../volume/policy.ts';
import { isBound, sizesOf } from '../../volume/progress.ts';
import { STATEFUL_SET_SCHEMA } from '../../api/schema.ts';
import { sizeLimitsOf } from '../../volume/size-limits.ts';
import { templateOf } from '../../volume/stateful-set.ts';
import { checker } from '../../http/schema.ts';
import { NAMESPACES, STATEFUL_SETS, STORAGE_CLASSES } from '../../kube/objects.ts';
import type { Claim, StatefulSet, StorageClass } from '../../kube/objects.ts';
import { PLUGINS } from '../../api/plugin.ts';
import { ADMITTED, type Review, type Verdict } from '../review.ts';
import { decideTemplates, needsStorage, sizeEditsOf, type SizeEdit, type Storage } from './template-rules.ts';

const checkSet = checker<StatefulSet>('StatefulSet', STATEFUL_SET_SCHEMA);
const DEFAULT_CLASS_ANNOTATION = 'storageclass.kubernetes.io/is-default-class';

/** Turns an edit of a claim template's size into a wanted size. It only reads, so a dry run is the same. */
export async function editTemplates(review: Review): Promise<Verdict> {
  const { request, cluster, signal } = review;
  if (request.kind.kind !== STATEFUL_SETS.kind || request.operation !== 'UPDATE' || request.subResource)
    return ADMITTED;
  const [set, old] = [checkSet(request.object), checkSet(request.oldObject)];
  const edits = sizeEditsOf(set, old);
  if (edits.length === 0) return ADMITTED;

  const [namespace, storage] = await Promise.all([
    edits.some(({ isNew }) => isNew)
      ? cluster.get(NAMESPACES, { name: set.metadata.namespace }, { signal })
      : undefined,
    Promise.all(
      edits.filter(needsStorage).map(async (edit) => [edit.name, await readStorage(review, set, edit)] as const),
    ),
  ]);
  return decideTemplates({ set, old, edits, namespace, storage: new Map(storage) });
}

/** Uses the claims' own classes, since the default class may have changed. With no claims, uses the template's. */
async function readStorage(review: Review, set: StatefulSet, edit: SizeEdit): Promise<Storage[]> {
  const { observer, cluster, signal } = review;
  const all = await observer.claims(set.metadata.namespace, undefined, signal);
  const claims = all.filter((claim) => isBound(claim) && templateOf(set, claim.metadata.name) === edit.name);
  if (claims.length === 0) return [await readFutureStorage(review, edit)];

  const smaller = claims.filter((claim) => sizesOf(claim).request < edit.wanted);
  const samples = new Map(smaller.map((claim) => [classNameOf(claim), claim]));
  return Promise.all(
    Array.from(samples, async ([className, claim]) => {
      const sample = await observer.managed(claim, signal);
      const storageClass =
        sample || !className
          ? sample?.storageClass
          : await cluster.get(STORAGE_CLASSES, { name: className }, { signal });
      return { className, storageClass, driver: sample?.volume.driver, limits: sample?.policy, sample };
    }),
  );
}

async function readFutureStorage({ cluster, signal }: Review, { template }: SizeEdit): Promise<Storage> {
  const classes = await cluster.list(STORAGE_CLASSES, { signal });
  const isUnset = template.spec?.storageClassName === undefined;
  const className = classNameOf(template as Claim) ?? (isUnset ? defaultClassOf(classes)?.metadata.name : undefined);
  const storageClass = classes.find(({ metadata }) => metadata.name === className);
  // The name of an in-tree provisioner has a slash, which no plugin's has.
  const name = storageClass?.provisioner.includes('/') ? undefined : storageClass?.provisioner;
  const plugin = name ? await cluster.get(PLUGINS, { name }, { signal }) : undefined;
  return { className, storageClass, driver: plugin?.metadata.name, limits: plugin && sizeLimitsOf(plugin) };
}

/** Of several, Kubernetes takes the newest. */
function defaultClassOf(classes: StorageClass[]): StorageClass | undefined {
  return classes
    .filter(({ metadata }) => metadata.annotations?.[DEFAULT_CLASS_ANNOTATION] === 'true')
    .sort((a, b) => Date.parse(b.metadata.creationTimestamp) - Date.parse(a.metadata.creationTimestamp))[0];
}
