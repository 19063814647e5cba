import { readdir, readFile, rmdir } from 'node:fs/promises';
import { join } from 'node:path';

const root = '/sys/fs/cgroup';

/** Control groups are the one thing that outlives the namespaces. Removes those of the containers that the nodes ran. */
export async function removeContainerCgroups(work: string): Promise<void> {
  const nodes = await readdir(join(work, 'log')).catch(() => []);
  const read = (node: string) => readFile(join(work, 'log', node, 'containerd.log'), 'utf8').catch(() => '');
  const log = (await Promise.all(nodes.map(read))).join();
  for (const hierarchy of ['', ...(await readdir(root))]) {
    const parent = join(root, hierarchy, 'k8s.io');
    const groups = await readdir(parent).catch(() => []);
    const ours = groups.filter((id) => /^[0-9a-f]{64}$/.test(id) && log.includes(id));
    // The kernel refuses to remove a group that is in use, so the parent stays if anyone else needs it.
    for (const group of [...ours, '']) await rmdir(join(parent, group)).catch(() => {});
  }
}
