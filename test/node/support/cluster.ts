// The stories touch the cluster as a person would: with kubectl and our command.
import { join } from 'node:path';
import test from 'ava';
import { temporaryFolder } from '../../../lab/cleanup.ts';
import { runCli } from '../../../lab/cli.ts';
import { eventually } from '../../../lab/eventually.ts';
import { Program, runProgram, succeeded, type Outcome } from '../../../lab/program.ts';
import { MINUTE, SECOND } from '../../../lib/util/duration.ts';
import { CHART, helmOf } from '../../support/helm.ts';
import { images } from '../machine/images.ts';

// Never KUBECONFIG: these tests install and delete cluster-wide objects, so the cluster must be named on purpose.
const kubeconfig = process.env.TEST_KUBECONFIG ?? '/no/kubeconfig';
const binary = process.env.KUBEBUILDER_ASSETS ? join(process.env.KUBEBUILDER_ASSETS, 'kubectl') : 'kubectl';
const env = { KUBECONFIG: kubeconfig };

export const productImage = process.env.TEST_IMAGE ?? images.product;
export const driverImage = process.env.TEST_DRIVER_IMAGE ?? images.driver;
export const postgresImage = process.env.TEST_POSTGRES_IMAGE ?? images.postgres;

export const splitImage = (image: string): string[] => image.split(/:(?=[^:/]+$)/);

export const tryKubectl = (...args: string[]): Promise<Outcome> => runProgram(binary, args, { env });
export const kubectl = async (...args: string[]): Promise<string> => succeeded(await tryKubectl(...args));
export const startKubectl = (...args: string[]): Program => new Program(binary, args, { env });
export const get = async (...args: string[]) => JSON.parse(await kubectl('get', ...args, '--output=json'));

export const tryExpander = (...args: string[]): Promise<Outcome> => runCli(args, { kubeconfig });
export const expander = async (...args: string[]): Promise<string> => succeeded(await tryExpander(...args));

export const lackingHelm = !process.env.HELM4_BIN && 'set HELM4_BIN';
export const tryHelm = helmOf('HELM4_BIN', temporaryFolder().path, kubeconfig);
export const helm = async (...args: string[]): Promise<string> => succeeded(await tryHelm(...args));

/** As docs/install.md says. */
export function installChart(namespace: string, ...flags: string[]): Promise<string> {
  const [repository, tag] = splitImage(productImage);
  const image = `--set=image.repository=${repository},image.tag=${tag}`;
  return helm('install', 'expander', CHART, '-n', namespace, '--create-namespace', '--wait', image, ...flags);
}

/** Runs kubectl on YAML text or on objects. */
export async function kubectlOn(verb: string[], manifests: string | object[]): Promise<void> {
  const input = typeof manifests === 'string' ? manifests : manifests.map((one) => JSON.stringify(one)).join('\n');
  succeeded(await runProgram(binary, [...verb, '--filename=-'], { env, input }));
}

export function until<T>(what: string, check: () => T | Promise<T>, timeout = 4 * MINUTE) {
  return eventually(what, check, { timeout, interval: SECOND });
}

/** Declares the file's stories, or, if something is `lacking`, skips them and says what. */
export function stories(name: string, lacking: string | false, declare: () => void): void {
  const reason = process.env.TEST_KUBECONFIG ? lacking : 'use `npm run test:node`, or set TEST_KUBECONFIG';
  if (reason) test.skip(`${name} (NOT RUN: ${reason})`, () => {});
  else declare();
}
