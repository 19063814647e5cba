import { eventually } from '../../lab/eventually.ts';
import type { PodState } from '../../lab/node/context.ts';
import { isReady } from '../../lab/node/pod-status.ts';
import type { LabWorkload } from '../../lab/workload.ts';
import type { World } from '../../lab/world.ts';
import { CLAIMS, PODS, STATEFUL_SETS } from '../../lib/kube/objects.ts';
import { OPERATIONS } from '../../lib/api/volume-operation.ts';
import { startOf } from '../../lib/volume/rollout/operations.ts';
import { VOLUME_SIZES, type VolumeSize, type VolumeSizeSpec } from '../../lib/api/volume-size.ts';
import { ageEdits } from './edits.ts';

export const UNTOUCHED = ['1Gi/1Gi', '1Gi/1Gi', '1Gi/1Gi'];
export const GROWN = ['2Gi/2Gi', '2Gi/2Gi', '2Gi/2Gi'];
/** It opens for a second, half a year from now. */
export const CLOSED = { schedule: `0 0 1 ${((new Date().getUTCMonth() + 6) % 12) + 1} *`, duration: '1s' };

/** Raises every template of StatefulSet db, as an apply would, and spares that its first wait. */
export async function edit(world, db, storage) {
  const { spec } = await world.read(STATEFUL_SETS, { metadata: db.ref });
  const path = (at) => `/spec/volumeClaimTemplates/${at}/spec/resources/requests/storage`;
  const patch = spec.volumeClaimTemplates.map((_, at) => ({ op: 'replace', path: path(at), value: storage }));
  await world.cluster.patch(STATEFUL_SETS, db.ref, patch);
  await ageEdits(world);
}

/** These pods' disks are full. It resolves when they are down. */
export async function downUntilGrown(world: World, db: LabWorkload, names: string[], state: PodState = 'LongUnready') {
  world.behavior.state = ({ metadata }, [claim]) =>
    names.includes(metadata.name) && claim?.status?.capacity?.storage === '1Gi' ? state : 'Ready';
  await untilDown(world, ...names);
  db.fewestReady = db.readyCount;
}

export async function untilDown({ node, namespace }: World, ...names: string[]) {
  const isDown = (name: string) => !isReady(node.pods.get({ namespace, name })!);
  await eventually(`${names.join(', ')} to be down`, () => names.every(isDown));
}

/** Of each claim of the namespace, in the order of their names. */
export async function ourAnnotations({ cluster, namespace }: World) {
  return (await cluster.list(CLAIMS, { namespace })).map(({ metadata: { annotations = {} } }) =>
    Object.fromEntries(Object.entries(annotations).filter(([key]) => key.startsWith('csi-expander.dev/'))),
  );
}

/** Oldest first. */
export async function operationsIn({ cluster, namespace }: World) {
  return (await cluster.list(OPERATIONS, { namespace })).sort((a, b) => startOf(a) - startOf(b));
}

export function label({ cluster, namespace }: World, name: string, labels: Record<string, string | null>) {
  return cluster.patch(PODS, { namespace, name }, { metadata: { labels } });
}

/** By default, 2Gi for StatefulSet db. */
export async function declare(world: World, spec: Partial<VolumeSizeSpec> = {}, name = 'db', client = world.cluster) {
  const metadata = { namespace: world.namespace, name };
  const full = { target: { kind: 'StatefulSet', name: 'db' }, size: '2Gi', ...spec };
  const object = await client.create(VOLUME_SIZES, { metadata, spec: full });
  return {
    object,
    change: (change: object) => world.cluster.patch(VOLUME_SIZES, metadata, { spec: change }),
    /** Its status and its Ready condition, once that has the reason for the present spec. */
    async until(reason: string) {
      const readyOf = ({ status }: VolumeSize) => status?.conditions?.[0];
      const latest = await world.until(
        VOLUME_SIZES,
        object,
        (now) => readyOf(now)?.reason === reason && readyOf(now)?.observedGeneration === now.metadata.generation,
      );
      return { ...latest.status!, ready: readyOf(latest)!.status, message: readyOf(latest)!.message! };
    },
  };
}
