// What a driver had before its bridge, kept in an annotation of its workload.
import { storedJson } from '../../api/stored.ts';
import { arrayOf, object, required, requiredObject, STRING } from '../../http/schema.ts';
import { command } from '../../util/text.ts';
import type { PluginSpec } from '../../api/plugin.ts';
import { workloadTitle, type Container, type PodVolume, type DriverWorkload } from './workload.ts';

export const RECORD_ANNOTATION = 'csi-expander.dev/before-bridge';

export interface SavedResizer {
  /** Among the containers other than the bridge. */
  index: number;
  container: Container;
  /** Those that it mounts. They stay in the pod, but look unused to whoever tidies it. */
  volumes: PodVolume[];
}

export interface SavedPlugin {
  /** The value of the label that marks it as adopted. */
  adopted?: string;
  spec: PluginSpec;
}

/** Null means that there was none. An absent field is unknown, as for a bridge that was added by hand. */
export interface BridgeRecord {
  driver: string;
  resizer?: SavedResizer | null;
  plugin?: SavedPlugin | null;
}

const NAMED = object({ name: required(STRING) });
const RESIZER = object({
  index: required({ type: 'integer', minimum: 0 }),
  container: required(NAMED),
  volumes: required(arrayOf(NAMED)),
});
const PLUGIN = object({ adopted: STRING, spec: requiredObject({ expansion: requiredObject() }) });
const readBridgeRecord = storedJson<BridgeRecord>(
  object({ driver: required(STRING), resizer: { ...RESIZER, nullable: true }, plugin: { ...PLUGIN, nullable: true } }),
);

/** An error if it is damaged. That is no reason to stop unless this is the workload to be changed. */
export function recordOf(workload: DriverWorkload): BridgeRecord | Error | undefined {
  const { annotations, name, namespace } = workload.metadata;
  const text = annotations?.[RECORD_ANNOTATION];
  const record = readBridgeRecord(text);
  if (record || text === undefined) return record;
  const drop = command`kubectl annotate ${workload.kind.toLowerCase()} ${name} -n ${namespace} ${`${RECORD_ANNOTATION}-`}`;
  return new Error(
    `the annotation ${RECORD_ANNOTATION} of ${workloadTitle(workload)} is damaged. Fix it, or remove it so that the resizer is taken from an old revision: ${drop}`,
  );
}
