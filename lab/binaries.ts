import { accessSync, constants, existsSync, mkdirSync, renameSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join, resolve } from 'node:path';
import { messageOf } from '../lib/util/text.ts';
import { SECOND } from '../lib/util/duration.ts';
import { temporaryFolder } from './cleanup.ts';
import { downloadEnvtest, envtestArchive, type Archive } from './envtest.ts';
import { runProgram, succeeded } from './program.ts';

export interface Binaries {
  etcd: string;
  apiServer: string;
  kubectl: string;
  /** The envtest archive has neither. */
  controllers?: { manager: string; scheduler: string };
}

export type Progress = (message: string) => void;

/** A way to fill `<prefix>/bin`. */
type Installer = [source: string, install: (prefix: string) => Promise<void>];

const NAMES = 'etcd, kube-apiserver and kubectl';
export const NO_CONTROLLERS =
  "kube-controller-manager and kube-scheduler are not beside kube-apiserver; conda-forge's kubernetes-server has all three";
const CONDA_PACKAGES = ['etcd', 'kubernetes-server=1.34', 'kubernetes-client=1.34'];

/** Looks in `KUBEBUILDER_ASSETS`, on `PATH` and in our cache, and else installs them there. */
export async function findBinaries(
  progress: Progress,
  env = process.env,
  archive = envtestArchive(process.platform, process.arch),
): Promise<Binaries> {
  if (env.KUBEBUILDER_ASSETS) {
    const named = binariesIn([env.KUBEBUILDER_ASSETS]);
    if (named) return named;
    throw new Error(`KUBEBUILDER_ASSETS (${env.KUBEBUILDER_ASSETS}) must hold ${NAMES}: fix it, or unset it`);
  }
  const path = (env.PATH ?? '').split(delimiter).filter(Boolean);
  const cache = join(env.XDG_CACHE_HOME || join(env.HOME ?? homedir(), '.cache'), 'csi-expander');
  const installed = join(cache, 'kubernetes-1.34');
  const find = (): Binaries | undefined => binariesIn(path) ?? binariesIn([join(installed, 'bin')]);

  const failures: string[] = [];
  for (const [source, install] of installers(path, archive, progress)) {
    if (find()) break;
    progress(`Installing ${NAMES} from ${source} into ${installed}. This happens once.`);
    const heartbeat = setInterval(() => progress('Still installing.'), 15 * SECOND);
    await installAtomically(install, cache, installed).catch((error: unknown) => {
      failures.push(`  ${source}: ${messageOf(error).split('\n').slice(-3).join(' ')}\n`);
    });
    clearInterval(heartbeat);
  }
  const found = find();
  if (found) return found;
  throw new Error(
    `could not install ${NAMES} into ${installed}:\n${failures.join('')}` +
      'Put them on PATH, or name their folder in KUBEBUILDER_ASSETS. Either of these gets them:\n' +
      `  micromamba create -p ./kube -c conda-forge ${CONDA_PACKAGES.join(' ')}\n  setup-envtest use 1.34`,
  );
}

function installers(path: string[], archive: Archive | undefined, progress: Progress): Installer[] {
  const ways: Installer[] = [];
  const conda = ['micromamba', 'mamba', 'conda'].map((name) => executable(name, path)).find(Boolean);
  if (conda) ways.push(['conda-forge', (prefix) => createCondaPrefix(conda, prefix)]);
  if (archive) ways.push(['the envtest release archive', (prefix) => downloadEnvtest(archive, prefix, progress)]);
  return ways;
}

async function createCondaPrefix(conda: string, prefix: string): Promise<void> {
  const channel = ['--override-channels', '--channel', 'conda-forge'];
  succeeded(await runProgram(conda, ['create', '--yes', '--quiet', '--prefix', prefix, ...channel, ...CONDA_PACKAGES]));
}

/** Nobody sees half an install, and of several at once the first to finish stays. */
async function installAtomically(install: Installer[1], cache: string, target: string): Promise<void> {
  mkdirSync(cache, { recursive: true });
  const staging = temporaryFolder(cache);
  try {
    const prefix = join(staging.path, 'new');
    await install(prefix);
    if (!binariesIn([join(prefix, 'bin')])) throw new Error(`it did not bring ${NAMES}`);
    // What is there and incomplete has been damaged since.
    if (existsSync(target) && !binariesIn([join(target, 'bin')])) renameSync(target, join(staging.path, 'old'));
    renameSync(prefix, target);
  } finally {
    staging.remove();
  }
}

function binariesIn(folders: string[]): Binaries | undefined {
  const [etcd, apiServer, kubectl] = ['etcd', 'kube-apiserver', 'kubectl'].map((name) => executable(name, folders));
  if (!etcd || !apiServer || !kubectl) return undefined;
  const [manager, scheduler] = ['kube-controller-manager', 'kube-scheduler'].map((name) => executable(name, folders));
  return { etcd, apiServer, kubectl, controllers: manager && scheduler ? { manager, scheduler } : undefined };
}

function executable(name: string, folders: string[]): string | undefined {
  return folders
    .map((folder) => resolve(folder, name))
    .find((file) => {
      try {
        accessSync(file, constants.X_OK);
        return true;
      } catch {
        return false;
      }
    });
}
