import { constants } from 'node:os';
import type { Command } from 'commander';
import { sizesOf } from '../../volume/progress.ts';
import { durationOption } from '../../runtime/options.ts';
import { CLAIMS } from '../../kube/objects.ts';
import { errorFields } from '../../util/errors.ts';
import { createLogger } from '../../util/log.ts';
import { command, lowerFirst, shellWord } from '../../util/text.ts';
import { carryOut } from './follow.ts';
import { declareSize } from './detach.ts';
import { makePlan, type Plan } from './plan.ts';
import type { Facts } from '../../volume/rollout/rollout.ts';
import { titleOf } from '../../volume/rollout/target.ts';
import { readTarget } from '../../volume/rollout/snapshot.ts';
import type { Target } from '../../api/volume-size.ts';
import { Recorder } from '../../runtime/recorder.ts';
import { formatBytes } from '../../util/quantity.ts';
import { planAsJson, showPlan, whatIsLeft } from './print.ts';
import { ProgressPrinter } from '../progress.ts';
import { takeReference } from '../reference.ts';
import { addNamespaceOption, addSessionOptions, inSession, type Session, type SessionOptions } from '../session.ts';
import { readSize, resolveSize, type TypedSize } from '../size.ts';

interface ResizeOptions extends SessionOptions {
  template?: string;
  yes?: boolean;
  dryRun?: boolean;
  detach?: boolean;
  timeout: number;
  readyTimeout: number;
}

const KINDS = { pvc: 'PersistentVolumeClaim', statefulset: 'StatefulSet', deployment: 'Deployment' } as const;

export function define(command: Command): void {
  addSessionOptions(addNamespaceOption(command))
    .argument('<target>', 'pvc/NAME, statefulset/NAME or deployment/NAME')
    .argument('<size...>', 'such as 20Gi, or +5Gi')
    .option('--template <name>', 'which volumeClaimTemplate, or which volume of the pod, if there are several')
    .option('-y, --yes', 'do not ask for confirmation')
    .option('--dry-run', 'show the plan, and change nothing')
    .option('--detach', 'create a VolumeSize and exit, so that the resize runs in the cluster')
    .addOption(durationOption('--timeout <duration>', 'how long to wait for one volume to grow', '15m'))
    .addOption(
      durationOption(
        '--ready-timeout <duration>',
        'how long to wait for a pod to be ready, or for a disruption budget',
        '5m',
      ),
    )
    .configureOutput({
      outputError: (text, write) =>
        write(/unknown option '-\d/.test(text) ? 'error: the size is negative, and a volume cannot shrink\n' : text),
    })
    .action(async (first: string, words: string[], options: ResizeOptions) => {
      const { template } = options;
      const { kind, name, rest } = takeReference([first, ...words], ['pvc', 'statefulset', 'deployment']);
      if (rest.length === 0) throw new Error('the size is missing: give one such as 20Gi or +5Gi');
      if (kind === 'pvc' && template !== undefined)
        throw new Error('--template works only with statefulset/NAME or deployment/NAME');
      const size = readSize(rest.join(' '));
      await inSession(options, (session) => resize(session, { kind: KINDS[kind], name, template }, size, options));
    });
}

async function resize(session: Session, target: Target, size: TypedSize, options: ResizeOptions): Promise<void> {
  const { terminal } = session;
  const plan = await planFor(session, target, size, options).catch(failWith('Nothing was changed.'));
  showPlan(terminal, plan);
  if (options.dryRun)
    return terminal.result({ ...planAsJson(plan), dryRun: true }, () => terminal.say('Dry run: nothing was changed.'));

  if (!options.yes && plan.steps.some(({ method }) => method.kind !== 'Done'))
    await terminal.confirmOrStop('Growth cannot be undone. Continue?');
  await (options.detach ? detach(session, plan, options) : follow(session, plan, options));
}

async function planFor(session: Session, target: Target, typed: TypedSize, options: ResizeOptions): Promise<Plan> {
  const { cluster, namespace } = session;
  const title = titleOf(target);
  const facts = await readTarget(cluster, { namespace, target, owner: '' });
  if (facts.replicas.length === 0) throw new Error(whyNothingToGrow(facts));
  const claims = facts.replicas.map(({ claim }) => claim);
  const size = resolveSize(title, claims, typed);
  // The owner is derived from the arguments, so that rerunning the command resumes a run that was killed.
  const owner = ['resize', title, target.template, formatBytes(size)].filter(Boolean).join(' ');
  const plan = await makePlan(cluster, {
    namespace,
    target,
    owner,
    size,
    attended: { readyTimeout: options.readyTimeout },
  });

  if (options.detach) {
    const larger = plan.steps.find(
      ({ replica, method }) => method.kind !== 'Done' && sizesOf(replica.claim).request > size,
    );
    if (larger)
      throw new Error(
        `claim ${larger.replica.claim.metadata.name} already requests more, and a VolumeSize never lowers a request: leave out --detach`,
      );
    await declareSize(cluster, plan.rollout, { dryRun: true });
  }
  return typed.caution ? { ...plan, warnings: [typed.caution, ...plan.warnings] } : plan;
}

function whyNothingToGrow({ rollout: { target }, problem, scaledDown }: Facts): string {
  if (problem && problem.reason !== 'NoClaims') return problem.message;
  if (target.kind === KINDS.pvc) return `claim ${target.name} is not bound to a volume, so there is nothing to grow`;
  const names = scaledDown.map(({ metadata }) => `pvc/${metadata.name}`).join(', ');
  const fix = names && `; resize the claims of its scaled-down replicas one by one: ${names}`;
  return `${target.kind} ${target.name} has no replica with a bound claim${fix}`;
}

async function follow({ cluster, terminal }: Session, plan: Plan, options: ResizeOptions): Promise<void> {
  const { target, size, namespace } = plan.rollout;
  const again = command`kubectl expand resize ${titleOf(target)} ${formatBytes(size)} -n ${namespace}`;
  const flags = flagsOf(options, ['template', 'context', 'kubeconfig']);
  const printer = new ProgressPrinter(terminal, cluster.clock);
  const recorder = new Recorder(cluster, cluster.clock, createLogger('resize', 'silent'));

  await carryOut(cluster, plan, {
    timeouts: { Growth: options.timeout, Readiness: options.readyTimeout },
    signal: trapInterrupt(),
    onWait: (message) => printer.waiting(message),
    onEvent: (claim, event) => {
      printer.happened(event);
      if (event.reason === 'Evicted') recorder.record(CLAIMS, claim.metadata, event);
    },
  })
    .finally(() => recorder.flush())
    .catch(
      failWith(
        `The remaining claims were not changed, and a held pod starts by itself. To resume, run: ${again}${flags}`,
      ),
    );

  const left = whatIsLeft(plan);
  terminal.result({ ...planAsJson(plan), dryRun: false, whatIsLeft: left }, () => {
    terminal.say(`Done: ${titleOf(target)} has ${formatBytes(size)}.`, 'good');
    for (const line of left) terminal.say(line);
  });
}

async function detach({ cluster, terminal }: Session, plan: Plan, options: ResizeOptions): Promise<void> {
  const { metadata, spec } = await declareSize(cluster, plan.rollout);
  const { name, namespace } = metadata;
  const flags = flagsOf(options, ['context', 'kubeconfig']);
  terminal.result({ ...planAsJson(plan), dryRun: false, volumeSize: name }, () => {
    terminal.say(`VolumeSize ${name} asks for ${spec.size}, and the resize continues in the cluster.`, 'good');
    if (spec.suspend) terminal.warn('It is suspended, so nothing begins until its spec.suspend is removed.');
    terminal.say(`To follow it: ${command`kubectl get volumesize ${name} -n ${namespace} --watch`}${flags}`);
    terminal.say(`To stop it: ${command`kubectl delete volumesize ${name} -n ${namespace}`}${flags}`);
  });
}

function flagsOf(options: ResizeOptions, names: ('template' | 'context' | 'kubeconfig')[]): string {
  return names.map((flag) => (options[flag] ? ` --${flag} ${shellWord(options[flag])}` : '')).join('');
}

/** For `.catch()`: adds a last line to the error. A bug keeps its stack. */
function failWith(advice: string): (error: unknown) => never {
  return (error) => {
    const { cause, stack } = errorFields(error);
    throw new Error(`${stack ?? lowerFirst(cause)}\n${advice}`);
  };
}

/** The first signal lets the write under way finish. A second one finds no listener, and ends the process at once. */
function trapInterrupt(): AbortSignal {
  const interrupted = new AbortController();
  for (const signal of ['SIGINT', 'SIGTERM'] as const) {
    process.once(signal, () => {
      process.exitCode = 128 + constants.signals[signal];
      interrupted.abort();
    });
  }
  return interrupted.signal;
}
