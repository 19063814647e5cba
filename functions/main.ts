import { existsSync } from 'node:fs';
import { dirname } from 'node:path';
import { Command } from 'commander';
import { calledAs, commandFirst, wordsToComplete } from '../lib/cli/invocation.ts';
import { errorFields } from '../lib/util/errors.ts';
import { packageVersion } from '../lib/util/package.ts';
import { printable } from '../lib/util/text.ts';
import { DEFAULT_SOCKET, isResizerCommandLine } from '../lib/sidecar/flags.ts';

interface Entry {
  summary: string;
  /** Its heading in the help. Without one, it comes first, with the commands for an application's owner. */
  group?: string;
  /** The module that gives the command its arguments, options and action. */
  load?: () => Promise<{ define(command: Command): void }>;
  subcommands?: Record<string, Entry>;
}

const ADMINISTRATION = 'Commands for administrators:';
const SERVERS = "Servers, which run in the cluster's pods:";

const FUNCTIONS: Record<string, Entry> = {
  admit: {
    summary: 'serve the webhooks: deny or defer unsafe growth, record edits, and hold pods',
    load: () => import('./admit.ts'),
  },
  expand: { summary: 'expand volumes when a CloudEvent arrives', load: () => import('./expand.ts') },
  rollout: {
    summary: 'grow the volumes of a VolumeSize when a CloudEvent arrives',
    load: () => import('./rollout.ts'),
  },
  usage: {
    summary: 'request more space for claims that are filling up, when a ping arrives',
    load: () => import('./usage.ts'),
  },
  health: { summary: 'probe plugins when a CloudEvent arrives', load: () => import('./health.ts') },
  source: {
    summary: 'watch the cluster and send CloudEvents, as a Knative ContainerSource',
    load: () => import('./source.ts'),
  },
};

const loadBridgeSetup: Entry['load'] = () => import('../lib/cli/bridge/command.ts');

const COMMANDS: Record<string, Entry> = {
  explain: {
    summary: 'say whether a claim can grow now, what blocks it, and what to do',
    load: () => import('../lib/cli/explain/command.ts'),
  },
  status: {
    summary: 'list unfinished resizes, and StatefulSets whose templates are out of date',
    load: () => import('../lib/cli/status.ts'),
  },
  df: { summary: 'list claims by how full they are', load: () => import('../lib/cli/df.ts') },
  report: {
    summary: 'show what fills next, what nothing protects, what is mostly empty, and which manifests are behind',
    load: () => import('../lib/cli/report/command.ts'),
  },
  resize: {
    summary: 'grow a claim, or a workload one replica at a time',
    load: () => import('../lib/cli/resize/command.ts'),
  },
  wait: {
    summary: 'wait until a workload has the size that was last asked for',
    load: () => import('../lib/cli/wait.ts'),
  },
  history: {
    summary: 'list what grew, who asked, and how long each pod was down',
    load: () => import('../lib/cli/history.ts'),
  },
  cancel: { summary: 'cancel the growth that an edit requested', load: () => import('../lib/cli/cancel.ts') },
  'sync-template': {
    summary: "update the size in a StatefulSet's claim templates, without restarting its pods",
    load: () => import('../lib/cli/sync-template/command.ts'),
  },
  release: { summary: 'let held pods start now', load: () => import('../lib/cli/release.ts') },
  demo: { summary: 'run a demo on a temporary API server on this machine', load: () => import('../lib/cli/demo.ts') },
  check: {
    summary: 'check that the install works',
    group: ADMINISTRATION,
    load: () => import('../lib/cli/check/command.ts'),
  },
  bridge: {
    summary: "add, upgrade or remove a driver's bridge, or serve the driver's socket over mutual TLS from its pod",
    group: ADMINISTRATION,
    load: () => import('./bridge.ts'),
    subcommands: {
      add: { summary: "replace a driver's resizer with the bridge", load: loadBridgeSetup },
      upgrade: { summary: "update a driver's bridge to the installed image", load: loadBridgeSetup },
      remove: { summary: "remove the bridge, and restore the driver's resizer", load: loadBridgeSetup },
    },
  },
  certs: {
    summary: 'make or renew the certificates of the webhook and the bridges',
    group: ADMINISTRATION,
    load: () => import('../lib/cli/certs.ts'),
  },
  'prepare-uninstall': {
    summary: 'remove the webhooks and release held pods, unless a later deploy would then be refused',
    group: ADMINISTRATION,
    load: () => import('../lib/cli/prepare-uninstall.ts'),
  },
  run: {
    summary: 'run all the functions in one process, for clusters without Knative',
    group: SERVERS,
    load: () => import('./run.ts'),
  },
  serve: { summary: 'run one function', group: SERVERS, subcommands: FUNCTIONS },
  sidecar: {
    summary: "replace csi-resizer in a driver's pod, with the same flags",
    group: SERVERS,
    load: () => import('./sidecar.ts'),
  },
};

/** Loads only the command that was asked for, so that no function pays for another's start-up. */
async function register(parent: Command, entries: Record<string, Entry>, args: string[]): Promise<void> {
  const [chosen, ...rest] = args[0] === 'help' ? args.slice(1) : args;
  for (const [name, { summary, group, load, subcommands = {} }] of Object.entries(entries)) {
    const command = parent.command(name).description(summary);
    if (group) command.helpGroup(group);
    if (name !== chosen) continue;
    await register(command, subcommands, rest);
    if (load && !Object.hasOwn(subcommands, rest[0] ?? '')) (await load()).define(command);
  }
}

async function programFor(args: string[]): Promise<Command> {
  const program = new Command(calledAs(process.argv[1]))
    .description('Safe volume expansion for Kubernetes CSI drivers')
    .version(packageVersion())
    .enablePositionalOptions();
  await register(program, COMMANDS, args);
  return program;
}

async function printCompletions(words: string[]): Promise<void> {
  const before = commandFirst(words.slice(0, -1));
  const { complete } = await import('../lib/cli/complete/command.ts');
  const lines = await complete(await programFor(before), before, words.at(-1) ?? '');
  // A cluster that has not answered must not keep the shell waiting.
  process.stdout.write(`${lines.join('\n')}\n`, () => process.exit(0));
}

async function main(): Promise<void> {
  const words = wordsToComplete(process.argv.slice(1));
  if (words) return printCompletions(words);
  const args = commandFirst(process.argv.slice(2));
  // So that the image can take the place of csi-resizer's with no other change.
  if (isResizerCommandLine(args, () => !process.stdin.isTTY && existsSync(dirname(DEFAULT_SOCKET))))
    args.unshift('sidecar');
  await (await programFor(args)).parseAsync(args, { from: 'user' });
}

main().catch((error: unknown) => {
  const { cause, stack } = errorFields(error);
  const lines = (stack ?? cause).split('\n');
  console.error(`error: ${lines.map((line) => printable(line, 2000)).join('\n')}`);
  process.exit(process.exitCode || 1);
});
