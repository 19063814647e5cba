import { writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import type { ExecutionContext } from 'ava';
import { loadAll } from 'js-yaml';
import type { LabCluster } from '../../lab/cluster.ts';
import { succeeded } from '../../lab/program.ts';
import { packageFile } from '../../lib/util/package.ts';
import { newFolder } from './lab.ts';

/** Renders a user's kustomization of shipped folders. */
export async function kustomize(
  t: ExecutionContext,
  lab: Pick<LabCluster, 'kubectl'>,
  resources: string[],
  { components = [], ...rest }: { components?: string[]; [field: string]: unknown } = {},
) {
  const folder = newFolder(t);
  const from = (paths: string[]) => paths.map((path) => relative(folder, packageFile(path)));
  const kustomization = { resources: from(resources), components: from(components), ...rest };
  writeFileSync(join(folder, 'kustomization.yaml'), JSON.stringify(kustomization));
  return loadAll(succeeded(await lab.kubectl(['kustomize', folder])));
}
