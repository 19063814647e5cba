import { command, messageOf, printable, shellWord } from '../../output/text.ts';
import { formatBytes } from '../../units/quantity.ts';
import { takeReference } from '../reference.ts';
import type { Session } from '../session.ts';
import { readSize, type TypedSize } from '../size.ts';
import { makePlan, type Plan } from './plan.ts';
import { planAsJson, showPlan, whatIsLeft } from './report.ts';
import { Rollout, type Patience } from './rollout.ts';
import { claimTarget, resolveSize, statefulSetTarget } from './target.ts';
import { Waiter } from './waiter.ts';

export interface ResizeOptions extends Patience {
  template?: string;
  yes?: boolean;
  dryRun?: boolean;
  kubeconfig?: string;
  context?: string;
}

export interface Wish {
  kind: 'pvc' | 'statefulset';
  name: string;
  size: TypedSize;
}

export function readWish(words: string[], { template }: ResizeOptions): Wish {
  const { kind, name, rest } = takeReference(words, ['pvc', 'statefulset']);
  if (rest.length === 0) throw new Error('the size is missing: give one such as 20Gi or +5Gi');
  if (kind === 'pvc' && template !== undefined) throw new Error('--template goes only with statefulset/NAME');
  return { kind, name, size: readSize(rest.join(' ')) };
}

/** `trapInterrupt` is called once there is something to finish cleanly: until then Ctrl-C may simply end us. */
export async function resize(
  session: Session,
  wish: Wish,
  options: ResizeOptions,
  trapInterrupt: () => AbortSignal,
): Promise<void> {
  const { cluster, terminal, namespace } = session;
  const plan = await planFor(session, wish, options).catch((error: unknown) => {
    throw new Error(`${printable(messageOf(error), 2000)}\nNothing was changed.`);
  });
  showPlan(terminal, namespace, plan);
  if (options.dryRun)
    return terminal.result({ ...planAsJson(plan), dryRun: true }, () => terminal.say('Dry run: nothing was changed.'));

  if (!options.yes && plan.steps.some(({ way }) => way.kind !== 'Done')) {
    const answer = await terminal.confirm('Growth cannot be undone. Go on?');
    if (answer === undefined) throw new Error('nobody answered, so nothing was changed: pass --yes to go on unasked');
    if (!answer) throw new Error('declined, so nothing was changed');
  }

  const waiter = new Waiter(terminal, trapInterrupt());
  try {
    await new Rollout(cluster, waiter, options, plan).run();
  } catch (error) {
    const again = `No later claim was touched, and a pod that is held starts by itself. To go on: ${commandToGoOn(plan, namespace, options)}`;
    throw new Error(`${printable(messageOf(error), 2000)}\n${again}`);
  }

  const left = whatIsLeft(plan);
  terminal.result({ ...planAsJson(plan), dryRun: false, whatIsLeft: left }, () => {
    terminal.say(`Done: ${plan.target.title} has ${formatBytes(plan.size)}.`, 'good');
    for (const line of left) terminal.say(line);
  });
}

async function planFor(session: Session, { kind, name, size }: Wish, { template }: ResizeOptions): Promise<Plan> {
  const target = await (kind === 'pvc' ? claimTarget(session, name) : statefulSetTarget(session, name, template));
  const plan = await makePlan(session, target, resolveSize(target, size));
  return size.caution ? { ...plan, warnings: [size.caution, ...plan.warnings] } : plan;
}

/** With the absolute size, and for the same cluster. */
function commandToGoOn({ target, size }: Plan, namespace: string, options: ResizeOptions): string {
  const flags = (['template', 'context', 'kubeconfig'] as const).flatMap((flag) =>
    options[flag] ? ` --${flag} ${shellWord(options[flag])}` : [],
  );
  return command`kubectl expand resize ${target.title} ${formatBytes(size)} -n ${namespace}` + flags.join('');
}
