import { hasGate } from '../../lib/volume/use.ts';
import type { Pod } from '../../lib/kube/objects.ts';
import { PLUGINS } from '../../lib/api/plugin.ts';
import { formatBytes } from '../../lib/util/quantity.ts';
import { NO_CONTROLLERS } from '../binaries.ts';
import { isReady } from '../node/pod-status.ts';
import { LabWorkload } from '../workload.ts';
import type { World } from '../world.ts';
import type { Narrator } from './narrator.ts';
import type { Stage } from './stage.ts';

const NAMESPACE = 'shop';
const SIZE = '20Gi';
const VOLUME_SIZE = `apiVersion: csi-expander.dev/v1alpha1
kind: VolumeSize
metadata: {name: db, namespace: ${NAMESPACE}}
spec:
  target: {kind: StatefulSet, name: db}
  size: ${SIZE}
`;

/** The last step. It needs `run` to be watching. */
export async function declareSize(stage: Stage): Promise<void> {
  const { lab, narrator } = stage;
  narrator.chapter('A size is declared, and three replicas grow by themselves');
  if (!lab.binaries.controllers) return narrator.say(`This step is skipped: ${NO_CONTROLLERS}.`);

  narrator.say('The real controller manager and scheduler now start, and `run` watches the cluster.');
  await lab.startControllers();
  const world = await stage.world({ name: 'databases.example.com', nodeExpansionRequired: true }, NAMESPACE);
  const [db, plugin] = await Promise.all([LabWorkload.statefulSet(world, { size: '10Gi' }), world.plugin()]);
  await world.until(PLUGINS, plugin, ({ status }) => status?.phase === 'Healthy');
  await stage.kubectl('-n', NAMESPACE, 'get', 'statefulset', 'db');

  await narrator.kubectl(lab, ['apply', '-f', '-'], { input: VOLUME_SIZE });
  narrator.say('No further command is needed. This is what happens to the pods:\n');
  const stopTelling = tellTurns(narrator, world);
  await stage.kubectl('-n', NAMESPACE, 'wait', 'volumesize/db', '--for=condition=Ready', '--timeout=3m');
  stopTelling();
  await stage.kubectl('-n', NAMESPACE, 'get', 'volumesize');

  const claims = await Promise.all([0, 1, 2].map((ordinal) => db.claim(ordinal)));
  const sizes = claims.map((claim) => formatBytes(world.bytesOf(claim) ?? 0n));
  const callsInUse = world.driver.expansionsInUse.length;
  narrator.say(
    `The volumes' files have ${sizes.join(', ')}. Never fewer than ${db.fewestReady} replicas were ready, ` +
      `and the driver got ${callsInUse} calls for a volume in use.`,
  );
  if (sizes.some((size) => size !== SIZE) || db.fewestReady < 2 || callsInUse > 0)
    throw new Error(`the demo expects ${SIZE} each, 2 replicas ready, and no call in use`);
}

/** Prints each step of each pod once, until the returned function is called. */
function tellTurns(narrator: Narrator, { node, namespace }: World): () => void {
  const told = new Set<string>();
  const listener = (pod: Pod): void => {
    const step = pod.metadata.namespace === namespace && stepOf(pod);
    const key = `${pod.metadata.uid} ${step}`;
    if (!step || told.has(key)) return;
    told.add(key);
    narrator.note(`${pod.metadata.name} ${step}`);
  };
  node.pods.listeners.add(listener);
  return () => node.pods.listeners.delete(listener);
}

function stepOf(pod: Pod): string | undefined {
  if (pod.status?.conditions?.some(({ type }) => type === 'DisruptionTarget')) return 'is evicted';
  if (hasGate(pod)) return 'is held, while its volume detaches and grows';
  return isReady(pod) ? 'is ready again' : undefined;
}
