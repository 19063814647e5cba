// Plays external-attacher. Its finalizer keeps an attachment until the disk is really free, as the real one's does.
import { readFileSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import type { V1VolumeAttachment } from '@kubernetes/client-node';
import { mark } from './disks.ts';

const api = `https://${process.env.KUBERNETES_SERVICE_HOST}:${process.env.KUBERNETES_SERVICE_PORT}`;

async function attachments(path = '', patch?: object): Promise<{ items: V1VolumeAttachment[] }> {
  const token = readFileSync('/var/run/secrets/kubernetes.io/serviceaccount/token', 'utf8');
  const response = await fetch(`${api}/apis/storage.k8s.io/v1/volumeattachments${path}`, {
    headers: { authorization: `Bearer ${token}`, 'content-type': 'application/merge-patch+json' },
    ...(patch && { method: 'PATCH', body: JSON.stringify(patch) }),
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

async function settle({ metadata, spec, status }: V1VolumeAttachment): Promise<void> {
  // The tests give a volume's handle the volume's name.
  const disk = spec.source.persistentVolumeName ?? '';
  if (metadata?.deletionTimestamp) {
    mark(disk, 'attached', spec.nodeName, false);
    await attachments(`/${metadata.name}`, { metadata: { finalizers: null } });
  } else if (!status?.attached) {
    await attachments(`/${metadata?.name}`, { metadata: { finalizers: ['example.com/attacher'] } });
    mark(disk, 'attached', spec.nodeName, true);
    await attachments(`/${metadata?.name}/status`, { status: { attached: true } });
  }
}

export async function playAttacher(driver: string): Promise<never> {
  for (;;) {
    try {
      const { items } = await attachments();
      await Promise.all(items.filter(({ spec }) => spec.attacher === driver).map(settle));
    } catch (error) {
      console.error(error);
    }
    await setTimeout(500);
  }
}
