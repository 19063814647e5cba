import type { Command } from 'commander';
import { lockedUntil } from '../api/records.ts';
import { ignoring, isForbidden } from '../kube/errors.ts';
import { SECOND } from '../util/duration.ts';
import { collect } from '../util/shared.ts';
import { mayBeCalling } from '../volume/driver/other-resize.ts';
import { refusesPods } from '../volume/holds.ts';
import { spentHold } from '../volume/progress.ts';
import { claimsNamedBy } from '../volume/use.ts';
import { listHeldPods, releasePod } from '../volume/gate.ts';
import { CLAIMS, keyOf, PODS, type Claim, type Pod } from '../kube/objects.ts';
import { messageOf, printable } from '../util/text.ts';
import { takeReference } from './reference.ts';
import { addNamespaceOption, addSessionOptions, getNamed, inSession } from './session.ts';
import type { Session, SessionOptions } from './session.ts';

interface ReleaseOptions extends SessionOptions {
  all?: boolean;
}

export interface Released {
  namespace: string;
  name: string;
  released: boolean;
}

export function define(command: Command): void {
  addSessionOptions(addNamespaceOption(command))
    .argument('[pods...]', 'NAME or pod/NAME')
    .option('--all', 'release every held pod in the namespace')
    .option('-A, --all-namespaces', 'release every held pod in the cluster')
    .option('--dry-run', 'list the pods, and change nothing')
    .action((pods: string[], options: ReleaseOptions) =>
      inSession(options, (session) => release(session, pods, options)),
    );
}

/** Lifts our gate from the named pods, or from all. */
async function release(session: Session, words: string[], options: ReleaseOptions): Promise<void> {
  const { cluster, terminal, scope } = session;
  const { all, allNamespaces, dryRun = false } = options;
  if (words.length > 0 === Boolean(all || allNamespaces))
    throw new Error('name the pods to release, or else pass --all (this namespace) or -A (every namespace)');

  if (!dryRun) await endRefusals(session, words);
  const pods = words.length > 0 ? await namedPods(session, words) : await listHeldPods(cluster, scope, (pod) => pod);
  const { items, failures } = await releasePods(session, pods, options);
  if (pods.length === 0) terminal.aside(`No held pods${scope ? ` in namespace ${scope}` : ''}.`);
  terminal.result({ items, dryRun });
  if (failures.length > 0) throw new Error(failures.join('\n'));
}

/** For a moment, a held pod may be missing because an operation has it refused. Its successor then starts unheld. */
async function endRefusals({ cluster, scope }: Session, words: string[]): Promise<void> {
  const isMeant = ({ metadata: { name } }: Claim): boolean =>
    words.length === 0 || words.some((word) => name.endsWith(`-${word.replace(/.*\//, '')}`));
  const refusing = await collect(cluster.each(CLAIMS, { namespace: scope }), (claim) =>
    isMeant(claim) && refusesPods(claim, cluster.clock.now()) ? claim : undefined,
  ).catch(ignoring(isForbidden));
  for (const claim of refusing ?? [])
    await cluster.patch(CLAIMS, claim.metadata, { metadata: { annotations: spentHold(claim) } });
  for (const word of refusing?.length ? words : [])
    for (
      let tries = 0;
      tries < 10 && !(await cluster.get(PODS, { namespace: scope, name: word.replace(/.*\//, '') }));
      tries++
    )
      await cluster.clock.sleep(SECOND / 2);
}

/** Prints the outcome for each pod. A failure for one pod does not stop the others from being released. */
export async function releasePods(
  session: Session,
  pods: Pod[],
  { allNamespaces, dryRun }: Pick<ReleaseOptions, 'allNamespaces' | 'dryRun'>,
): Promise<{ items: Released[]; failures: string[] }> {
  const { cluster, terminal } = session;
  const items: Released[] = [];
  const failures: string[] = [];
  for (const pod of pods) {
    const { name, namespace: where } = pod.metadata;
    try {
      const released = await releasePod(cluster, pod, { dryRun });
      items.push({ namespace: where, name, released });
      terminal.say(
        `pod/${name} ${released ? 'released' : 'is not held'}${allNamespaces ? ` in ${where}` : ''}${dryRun ? ' (dry run)' : ''}`,
      );
      if (released) await warnOfCalls(session, pod);
    } catch (error) {
      failures.push(`pod ${keyOf(pod.metadata)} is still held: ${printable(messageOf(error), 1000)}`);
    }
  }
  return { items, failures };
}

async function namedPods(session: Session, words: string[]): Promise<Pod[]> {
  const pods: Pod[] = [];
  for (let left = words; left.length > 0;) {
    const { name, rest } = takeReference(left, ['pod']);
    pods.push(await getNamed(session, PODS, name));
    left = rest;
  }
  return pods;
}

async function warnOfCalls({ cluster, terminal }: Session, pod: Pod): Promise<void> {
  for (const name of claimsNamedBy(pod)) {
    // The warning is optional, so a failed read must not fail the release.
    const claim = await cluster.get(CLAIMS, { namespace: pod.metadata.namespace, name }).catch(() => undefined);
    if (claim && (lockedUntil(claim, cluster.clock.now()) ?? mayBeCalling(claim)))
      terminal.warn(
        `The driver may still be changing the volume of claim ${name}, and may refuse to attach it until it has finished.`,
      );
  }
}
