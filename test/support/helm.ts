import { Program, type Outcome } from '../../lab/program.ts';
import { packageFile } from '../../lib/util/package.ts';

export const CHART = packageFile('manifests/chart');

/** By each version, the variable that names its program. */
export const HELMS = { 'Helm 3': 'HELM3_BIN', 'Helm 4': 'HELM4_BIN' };

/** The Helm that `variable` names. It keeps its files in `home`, and sees no cluster but the one given. */
export function helmOf(variable: string, home: string, kubeconfig = '/no/kubeconfig') {
  const homes = { HELM_CACHE_HOME: home, HELM_CONFIG_HOME: home, HELM_DATA_HOME: home, KUBECACHEDIR: home };
  const start = (...args: string[]) =>
    new Program(process.env[variable]!, args, { env: { KUBECONFIG: kubeconfig, ...homes } });
  return Object.assign((...args: string[]): Promise<Outcome> => start(...args).ended, { start });
}
