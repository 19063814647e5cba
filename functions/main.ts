import { existsSync } from 'node:fs';
import { dirname } from 'node:path';
import { Command } from 'commander';
import { calledAs, commandFirst } from '../lib/cli/invocation.ts';
import { errorFields } from '../lib/util/errors.ts';
import { packageVersion } from '../lib/util/package.ts';
import { printable } from '../lib/util/text.ts';
import { DEFAULT_SOCKET, isResizerCommandLine } from '../lib/sidecar/flags.ts';

interface Entry {
  summary: string;
  /** The module that gives the command its arguments, options and action. */
  load?: () => Promise<{ define(command: Command): void }>;
  subcommands?: Record<string, Entry>;
}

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
  check: { summary: 'check that the install works', load: () => import('../lib/cli/check/command.ts') },
  'prepare-uninstall': {
    summary: 'remove the webhooks and release held pods, unless a later deploy would then be refused',
    load: () => import('../lib/cli/prepare-uninstall.ts'),
  },
  serve: { summary: 'run one function', subcommands: FUNCTIONS },
  run: {
    summary: 'run all the functions in one process, for clusters without Knative',
    load: () => import('./run.ts'),
  },
  bridge: {
    summary: "serve a driver's socket over mutual TLS from inside its pod, or add, upgrade or remove a bridge",
    load: () => import('./bridge.ts'),
    subcommands: {
      add: { summary: "replace a driver's resizer with the bridge", load: loadBridgeSetup },
      upgrade: { summary: "update a driver's bridge to the installed image", load: loadBridgeSetup },
      remove: { summary: "remove the bridge, and restore the driver's resizer", load: loadBridgeSetup },
    },
  },
  certs: {
    summary: 'make or renew the certificates of the webhook and the bridges',
    load: () => import('../lib/cli/certs.ts'),
  },
  demo: { summary: 'run a demo on a temporary API server on this machine', load: () => import('../lib/cli/demo.ts') },
  sidecar: {
    summary: "replace csi-resizer in a driver's pod, with the same flags",
    load: () => import('./sidecar.ts'),
  },
};

/** Loads only the command that was asked for, so that no function pays for another's start-up. */
async function register(parent: Command, entries: Record<string, Entry>, args: string[]): Promise<void> {
  const [chosen, ...rest] = args[0] === 'help' ? args.slice(1) : args;
  for (const [name, { summary, load, subcommands = {} }] of Object.entries(entries)) {
    const command = parent.command(name).description(summary);
    if (name !== chosen) continue;
    await register(command, subcommands, rest);
    if (load && !Object.hasOwn(subcommands, rest[0] ?? '')) (await load()).define(command);
  }
}

async function main(): Promise<void> {
  const args = commandFirst(process.argv.slice(2));
  // So that the image can take the place of csi-resizer's with no other change.
  if (isResizerCommandLine(args, () => !process.stdin.isTTY && existsSync(dirname(DEFAULT_SOCKET))))
    args.unshift('sidecar');
  const program = new Command(calledAs(process.argv[1]))
    .description('Safe volume expansion for Kubernetes CSI drivers')
    .version(packageVersion())
    .enablePositionalOptions();
  await register(program, COMMANDS, args);
  await program.parseAsync(args, { from: 'user' });
}

main().catch((error: unknown) => {
  const { cause, stack } = errorFields(error);
  const lines = (stack ?? cause).split('\n');
  console.error(`error: ${lines.map((line) => printable(line, 2000)).join('\n')}`);
  process.exit(process.exitCode || 1);
});
