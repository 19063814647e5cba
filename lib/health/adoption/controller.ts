import { ADOPTED_LABEL } from '../../api/names.ts';
import { ignoring, isConflict } from '../../kube/errors.ts';
import { CSI_DRIVERS, STORAGE_CLASSES, type StorageClass } from '../../kube/objects.ts';
import type { Host } from '../../runtime/host.ts';
import { pluginFor } from '../../volume/driver/known-drivers.ts';
import { PLUGINS } from '../../api/plugin.ts';
import type { Change, Controller, Key, Result } from '../../runtime/controller.ts';
import { normal } from '../../runtime/recorder.ts';
import { adopted, correctionOf } from './rules.ts';

/** Gives each known driver in the cluster a guard-only plugin, unless it has one. It deletes none. */
export function adoptionController({ cluster, recorder }: Host): Controller {
  function keysFor({ kind, ref, deleted, object }: Change): Key[] {
    if (kind === PLUGINS.kind) return deleted ? knownAmong([ref.name]) : [];
    if (deleted) return [];
    return knownAmong([kind === STORAGE_CLASSES.kind ? (object as StorageClass).provisioner : ref.name]);
  }

  /** A CSIDriver object is optional, but no claim grows without a StorageClass. */
  async function sweep(): Promise<Key[]> {
    const [drivers, classes] = await Promise.all([cluster.list(CSI_DRIVERS), cluster.list(STORAGE_CLASSES)]);
    return knownAmong([...drivers.map(({ metadata }) => metadata.name), ...classes.map((each) => each.provisioner)]);
  }

  async function reconcile({ name }: Key): Promise<Result> {
    const wanted = pluginFor(name);
    if (!wanted) return 'Done';
    const plugin = await cluster.get(PLUGINS, { name });
    if (plugin) {
      const patch = correctionOf(plugin, wanted);
      if (!patch) return 'Done';
      await cluster.patch(PLUGINS, plugin.metadata, patch);
      const message = "Updated to this release's settings for the driver. Fields that someone has edited are kept.";
      recorder.record(PLUGINS, plugin.metadata, normal('AdoptionUpdated', message));
    } else if ((await sweep()).some((key) => key.name === name)) {
      // Another replica, or a person, may be quicker.
      const made = await cluster.create(PLUGINS, adopted(wanted)).catch(ignoring(isConflict));
      const message = `Created because the cluster has this driver, so its volumes are now guarded. Your edits are kept. To stop automatic updates of the plugin, remove its label ${ADOPTED_LABEL}.`;
      if (made) recorder.record(PLUGINS, made.metadata, normal('Adopted', message));
    }
    return 'Done';
  }

  return { name: 'adoption', watches: [CSI_DRIVERS, STORAGE_CLASSES, PLUGINS], keysFor, sweep, reconcile };
}

function knownAmong(drivers: string[]): Key[] {
  return [...new Set(drivers)].filter((name) => pluginFor(name)).map((name) => ({ name }));
}
