// The drivers that could grow a claim and have no plugin, each with one to apply.
import { dump } from 'js-yaml';
import type { StorageClass } from '../../kube/objects.ts';
import { guardOnlyPlugin, pluginFor } from '../../volume/driver/known-drivers.ts';
import type { Plugin } from '../../api/plugin.ts';
import { finding, type Finding } from './finding.ts';

export function findUnguarded(classes: StorageClass[], plugins: Plugin[]): Finding[] {
  const guarded = new Set(plugins.map(({ metadata }) => metadata.name));
  const open = classes.filter(
    // An in-tree provisioner has a slash in its name, and goes by its CSI driver's plugin.
    ({ provisioner, allowVolumeExpansion }) =>
      allowVolumeExpansion && !guarded.has(provisioner) && !provisioner.includes('/'),
  );
  return Array.from(new Set(open.map(({ provisioner }) => provisioner)), (driver) => {
    const names = open.filter(({ provisioner }) => provisioner === driver).map(({ metadata }) => metadata.name);
    const known = pluginFor(driver);
    const advice = known
      ? 'Enable the adoption of known drivers (see docs/drivers.md), or apply this:'
      : 'Apply this if its volumes must be detached to grow. If they can grow in use, first change the mode to Online:';
    const message = `It has no CSIPlugin, so the claims of StorageClass ${names.join(', ')} are not guarded. ${advice}`;
    const manifest = dump(known ?? guardOnlyPlugin(driver, { mode: 'Offline' }));
    return { ...finding('warning', `driver ${driver}`, message), manifest };
  });
}
