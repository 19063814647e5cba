import { HELD_LABEL } from '../claim/names.ts';
import { sizesOf } from '../claim/progress.ts';
import { claimsNamedBy } from '../claim/use.ts';
import { ignoring, isForbidden } from '../kube/errors.ts';
import { PODS } from '../kube/objects.ts';
import { formatBytes } from '../units/quantity.ts';
import type { Session } from './session.ts';
import { findResizes } from './unfinished.ts';

export async function status({ cluster, terminal, namespace }: Session, everywhere: boolean): Promise<void> {
  const scope = everywhere ? undefined : namespace;
  const resizes = await findResizes(cluster, scope);
  const held = await cluster.list(PODS, { namespace: scope, labelSelector: HELD_LABEL }).catch(ignoring(isForbidden));

  const items = resizes.map(({ claim, standing }) => ({
    namespace: claim.metadata.namespace,
    name: claim.metadata.name,
    capacity: formatBytes(sizesOf(claim).capacity),
    request: formatBytes(sizesOf(claim).request),
    ...standing,
    heldPods: held
      ?.filter(
        (pod) =>
          pod.metadata.namespace === claim.metadata.namespace && claimsNamedBy(pod).includes(claim.metadata.name),
      )
      .map(({ metadata }) => metadata.name),
  }));

  terminal.result({ items }, () => {
    if (items.length === 0)
      return terminal.aside(`No unfinished resizes${everywhere ? '' : ` in namespace ${namespace}`}.`);
    const rows = [
      ['NAMESPACE', 'NAME', 'CAPACITY', 'REQUEST', 'STATE', 'HELD', 'MESSAGE'],
      ...items.map((item) => [
        item.namespace,
        item.name,
        item.capacity,
        item.request,
        item.state,
        item.heldPods ? item.heldPods.join(',') || '<none>' : '<unknown>',
        firstSentence(item.message),
      ]),
    ];
    terminal.table(everywhere ? rows : rows.map((row) => row.slice(1)));
    terminal.aside('For the next step, run: kubectl expand explain NAME -n NAMESPACE');
  });
  const lacking = resizes.find(({ sight }) => sight.missingRight)?.sight.missingRight;
  if (lacking) terminal.aside(`You lack the right to ${lacking}, so this is only what the claims themselves say.`);
}

function firstSentence(message: string): string {
  return message.replace(/\. [A-Z].*/s, '.');
}
