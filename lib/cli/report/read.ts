// Reads what the report rests on, as far as the user's rights go: one list of each kind, however many namespaces.
import { HOLD_NAMESPACE_LABEL } from '../../api/names.ts';
import { PLUGINS } from '../../api/plugin.ts';
import { VOLUME_SIZES } from '../../api/volume-size.ts';
import type { Cluster, Selection } from '../../kube/cluster.ts';
import { isNotFound, missingRight } from '../../kube/errors.ts';
import { CLAIMS, DEPLOYMENTS, NAMESPACES, STATEFUL_SETS, STORAGE_CLASSES, VOLUMES } from '../../kube/objects.ts';
import type { Metadata, Resource } from '../../kube/objects.ts';
import { collect, oncePerKey } from '../../util/shared.ts';
import { Snapshot, type Objects } from '../../volume/rollout/snapshot.ts';
import { readUsage } from '../explain/usage.ts';
import type { Storage } from './protection.ts';
import type { ReportFacts } from './sections.ts';

type Listed = { metadata: Metadata };
/** Undefined if the user may not list that kind. */
type List = <T extends Listed>(resource: Resource<T>, selection?: Selection) => Promise<T[] | undefined>;

export async function readFacts(cluster: Cluster, namespace?: string): Promise<ReportFacts> {
  const usage = await readUsage(cluster, namespace);
  const missing = new Set(usage.missingRights);
  const list: List = (resource, selection) =>
    collect(cluster.each(resource, selection), withoutManagers).catch((error: unknown) =>
      // Our own kinds are not found where csi-expander is not installed.
      isNotFound(error) ? [] : void missing.add(missingRight(error)),
    );

  const [volumeSizes, claims = [], sets, deployments] = await Promise.all([
    list(VOLUME_SIZES, { namespace }),
    list(CLAIMS, { namespace }),
    list(STATEFUL_SETS, { namespace }),
    list(DEPLOYMENTS, { namespace }),
  ]);
  const storage = volumeSizes?.some(({ spec }) => spec.auto) ? await readStorage(list) : undefined;
  return {
    snapshots: snapshotsOf({
      volumeSizes: volumeSizes ?? [],
      claims,
      sets: sets ?? [],
      deployments: deployments ?? [],
    }),
    usage: usage.items,
    storage,
    seesVolumeSizes: Boolean(volumeSizes && sets && deployments),
    seesStatefulSets: Boolean(sets),
    missingRights: [...missing].sort(),
  };
}

async function readStorage(list: List): Promise<Storage | undefined> {
  const byName = async <T extends Listed>(resource: Resource<T>): Promise<Map<string, T> | undefined> => {
    const objects = await list(resource);
    return objects && new Map(objects.map((each) => [each.metadata.name, each]));
  };
  const [volumes, classes, plugins, holding] = await Promise.all([
    byName(VOLUMES),
    byName(STORAGE_CLASSES),
    byName(PLUGINS),
    list(NAMESPACES, { labelSelector: `${HOLD_NAMESPACE_LABEL}=enabled` }),
  ]);
  if (!volumes || !classes || !plugins || !holding) return undefined;
  return { volumes, classes, plugins, holdNamespaces: new Set(holding.map(({ metadata }) => metadata.name)) };
}

/** One for each namespace that has a claim. */
export function snapshotsOf({
  claims,
  volumeSizes,
  sets,
  deployments,
}: Omit<Objects, 'pods' | 'operations'>): Snapshot[] {
  const objectsIn = oncePerKey((): Objects => ({
    claims: [],
    volumeSizes: [],
    sets: [],
    deployments: [],
    pods: [],
    operations: [],
  }));
  for (const each of claims) objectsIn(each.metadata.namespace).claims.push(each);
  for (const each of volumeSizes) objectsIn(each.metadata.namespace).volumeSizes.push(each);
  for (const each of sets) objectsIn(each.metadata.namespace).sets.push(each);
  for (const each of deployments) objectsIn(each.metadata.namespace).deployments.push(each);
  const namespaces = new Set(claims.map(({ metadata }) => metadata.namespace));
  return Array.from(namespaces, (namespace) => new Snapshot(namespace, objectsIn(namespace)));
}

/** They are half the memory of each object. */
function withoutManagers<T extends Listed>(object: T): T {
  delete object.metadata.managedFields;
  return object;
}
