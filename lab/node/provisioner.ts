import { ignoring, isConflict } from '../../lib/kube/errors.ts';
import { VOLUMES, type Claim, type PersistentVolume } from '../../lib/kube/objects.ts';
import { parseBytes } from '../../lib/util/quantity.ts';
import type { NodeContext } from './context.ts';

const PROVISIONER = 'volume.kubernetes.io/storage-provisioner';
const PROVISIONED_BY = 'pv.kubernetes.io/provisioned-by';

/** Plays csi-provisioner: a volume for each claim that the binder hands over, which goes when its claim has gone. */
export function syncProvisioner(context: NodeContext): void {
  for (const claim of context.claims.all()) if (!claim.spec?.volumeName) provision(context, claim);
  for (const volume of context.volumes.all()) if (volume.status?.phase === 'Released') reclaim(context, volume);
}

function provision(context: NodeContext, { metadata, spec }: Claim): void {
  const { name, namespace, uid, annotations } = metadata;
  const driver = annotations?.[PROVISIONER] ?? '';
  const storage = context.storage.get(driver);
  const storageClass = context.classes.get({ name: spec?.storageClassName ?? '' });
  const volumeHandle = `pvc-${uid}`;
  if (!storage || !storageClass || context.volumes.get({ name: volumeHandle })) return;

  context.act({ metadata }, async () => {
    const size = spec?.resources?.requests?.storage ?? '';
    storage.grow(volumeHandle, parseBytes(size) ?? 0n);
    const volume = {
      metadata: { name: volumeHandle, annotations: { [PROVISIONED_BY]: driver } },
      spec: {
        accessModes: spec?.accessModes,
        volumeMode: spec?.volumeMode,
        storageClassName: storageClass.metadata.name,
        persistentVolumeReclaimPolicy: storageClass.reclaimPolicy,
        capacity: { storage: size },
        claimRef: { apiVersion: 'v1', kind: 'PersistentVolumeClaim', name, namespace, uid },
        csi: { driver, volumeHandle },
      },
    };
    await context.cluster.create(VOLUMES, volume).catch(ignoring(isConflict));
  });
}

function reclaim(context: NodeContext, volume: PersistentVolume): void {
  const { csi, persistentVolumeReclaimPolicy } = volume.spec ?? {};
  const storage = context.storage.get(csi?.driver ?? '');
  if (!csi || !storage || persistentVolumeReclaimPolicy !== 'Delete') return;
  if (volume.metadata.deletionTimestamp || storage.isInUse(csi.volumeHandle)) return;
  context.act(volume, async () => {
    storage.delete(csi.volumeHandle);
    await context.cluster.delete(VOLUMES, volume.metadata);
  });
}
