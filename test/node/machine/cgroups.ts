import { readdir, readFile, rmdir } from 'node:fs/promises';
import { join } from 'node:path';

const root = '/sys/fs/cgroup';

/** Control groups are the one thing that outlives the namespaces. Removes those of the containers that this node ran. */
export async function removeContainerCgroups(work: string): Promise<void> {
  const log = await readFile(join(work, 'log/containerd.log'), 'utf8').catch(() => '');
  for (const hierarchy of ['', ...(await readdir(root))]) {
    const parent = join(root, hierarchy, 'k8s.io');
    const groups = await readdir(parent).catch(() => []);
    const ours = groups.filter((id) => /^[0-9a-f]{64}$/.test(id) && log.includes(id));
    // The kernel refuses to remove a group that is in use, so the parent stays if anyone else needs it.
    for (const group of [...ours, '']) await rmdir(join(parent, group)).catch(() => {});
  }
}
