import { ATTACHMENTS, type VolumeAttachment } from '../../lib/kube/objects.ts';
import type { NodeContext } from './context.ts';

const FINALIZER = 'csi-expander.dev/lab-attacher';

/** Plays csi-attacher. A volume is attached before its VolumeAttachment says so, and detached before that goes. */
export function syncAttacher(context: NodeContext): void {
  for (const attachment of context.attachments.all()) sync(context, attachment);
}

function sync(context: NodeContext, attachment: VolumeAttachment): void {
  const { metadata, spec, status } = attachment;
  if (status?.attached && !metadata.deletionTimestamp) return;
  const storage = context.storage.get(spec.attacher);
  const { csi, claimRef } = context.volumes.get({ name: spec.source.persistentVolumeName ?? '' })?.spec ?? {};
  if (!storage || !csi) return;
  const { cluster, attachments } = context;
  const setFinalizers = (finalizers: string[]): Promise<VolumeAttachment> =>
    cluster.patch(ATTACHMENTS, metadata, { metadata: { resourceVersion: metadata.resourceVersion, finalizers } });

  if (!metadata.deletionTimestamp) {
    context.act(attachment, async () => {
      await setFinalizers([FINALIZER]);
      storage.attached.add(csi.volumeHandle);
      const patch = { status: { attached: true } };
      attachments.update(await cluster.patch(ATTACHMENTS, metadata, patch, { subresource: 'status' }));
    });
  } else if (context.behaviorIn(claimRef?.namespace).detaches?.(claimRef?.name ?? '') ?? true) {
    context.act(attachment, async () => {
      if (storage.attached.delete(csi.volumeHandle)) storage.detachedAt.set(csi.volumeHandle, Date.now());
      await setFinalizers([]);
    });
  }
}
