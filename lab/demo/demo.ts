import { dirname } from 'node:path';
import { command } from '../../lib/util/text.ts';
import { declareSize } from './declare-size.ts';
import type { Narrator } from './narrator.ts';
import { Stage } from './stage.ts';
import { tellStory } from './story.ts';

/** With `keepUntil`, the cluster stays up after the story, until what that function returns has resolved. */
export async function runDemo(narrator: Narrator, keepUntil?: () => Promise<unknown>): Promise<void> {
  const stage = new Stage(narrator);
  narrator.say(
    'Starting a real etcd and API server on loopback, and the functions.\n' +
      "The demo simulates the rest: Knative's events, the kubelet and, until the last step, the controllers.",
  );
  try {
    await stage.open();
    const world = await tellStory(stage);
    // No kubelet has this pod's node, so its volume is free as soon as the pod has gone.
    if (keepUntil) await world.pod({ name: 'app', node: 'elsewhere', claims: [await world.claim({ name: 'data' })] });
    await stage.startWatching();
    await declareSize(stage);
    if (!keepUntil) return narrator.say('That is all. With --keep the cluster stays up, for you to try it.');

    const interrupted = keepUntil();
    narrator.say(invitation(stage));
    await interrupted;
  } finally {
    await stage.close();
  }
}

function invitation({ lab }: Stage): string {
  const raise = `kubectl patch pvc data -p '{"spec":{"resources":{"requests":{"storage":"2Gi"}}}}'`;
  return [
    'The cluster stays up, watched by `run`, until you press Ctrl-C. In another terminal:',
    '',
    command`  export KUBECONFIG=${lab.kubeconfig} PATH=${dirname(lab.binaries.kubectl)}:"$PATH"`,
    `  ${raise}  # denied`,
    '  kubectl delete pod app --force  # there is no kubelet to confirm it',
    `  ${raise}  # grows`,
    '  kubectl get pvc data',
  ].join('\n');
}
