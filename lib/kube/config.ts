import { existsSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import { printable } from '../util/text.ts';
import { ConfigError } from './errors.ts';
import { isTrue, textOf, type Fields } from './fields.ts';
import { mergeKubeconfigs, type KubeconfigDocument } from './kubeconfig-files.ts';
import { proxyFor } from './proxy.ts';

export const SERVICE_ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';

export interface ClusterChoice {
  kubeconfig?: string;
  context?: string;
  /** Replaces the address of the API server. */
  server?: string;
  /** For a person's command, which must reach what their kubectl reaches. Otherwise a pod prefers its own account. */
  asKubectl?: boolean;
}

/** The chosen context. `cluster` and `user` have a kubeconfig's fields, with absolute paths. */
export interface ClusterConfig {
  server: URL;
  proxy?: URL;
  namespace: string;
  cluster: Fields;
  user: Fields;
}

const NO_CLUSTER =
  'no cluster is configured: pass --kubeconfig, set KUBECONFIG, or run in a pod with a service account';

/**
 * Finds the cluster in the flag, or else in `KUBECONFIG`. Without either, a function takes its pod's service account
 * before `~/.kube/config`. kubectl takes the account last, whenever the files choose no context.
 */
export function loadKubeConfig(choice: ClusterChoice, env: NodeJS.ProcessEnv): ClusterConfig {
  const inPod = Boolean(env.KUBERNETES_SERVICE_HOST) && existsSync(`${SERVICE_ACCOUNT}/token`);
  // This also ignores any proxy, since a pod's proxy is meant for traffic that leaves the cluster.
  if (inPod && !choice.asKubectl && !choice.kubeconfig && !choice.context && !env.KUBECONFIG)
    return serviceAccount(choice, env);

  const files = kubeconfigFiles(choice, env);
  const document = mergeKubeconfigs(files);
  const contextName = choice.context || document['current-context'];
  const kubectlInPod = inPod && choice.asKubectl;
  if (!contextName && kubectlInPod) {
    const config = serviceAccount(choice, env);
    return { ...config, proxy: proxyFor(config.server, '', env) };
  }
  if (files.length === 0) {
    throw new ConfigError(
      env.KUBECONFIG
        ? `KUBECONFIG names no file that exists (${printable(env.KUBECONFIG)}): fix it, or pass --kubeconfig`
        : NO_CLUSTER,
    );
  }

  const context = contextOf(document, contextName);
  const cluster = document.clusters.find(({ name }) => name === textOf(context.cluster))?.cluster ?? {};
  const server = serverOf(choice.server ?? textOf(cluster.server), cluster, context);
  return {
    server,
    proxy: proxyFor(server, textOf(cluster['proxy-url']), env),
    namespace: textOf(context.namespace) || (kubectlInPod ? podNamespace(env) : 'default'),
    cluster,
    user: userOf(document, context),
  };
}

export function contextNames(choice: ClusterChoice, env: NodeJS.ProcessEnv): string[] {
  return mergeKubeconfigs(kubeconfigFiles(choice, env)).contexts.map(({ name }) => name);
}

function kubeconfigFiles({ kubeconfig }: ClusterChoice, env: NodeJS.ProcessEnv): string[] {
  if (kubeconfig) return [kubeconfig];
  const files = env.KUBECONFIG ? env.KUBECONFIG.split(delimiter) : [join(env.HOME ?? homedir(), '.kube', 'config')];
  return files.filter((file) => existsSync(file));
}

function contextOf({ contexts }: KubeconfigDocument, contextName: string | undefined): Fields {
  const context = contexts.find(({ name }) => name === contextName)?.context;
  if (context) return context;
  const known = printable(contexts.map(({ name }) => name).join(', ')) || 'none';
  const cause = contextName ? `has no context "${printable(contextName)}"` : 'sets no current-context';
  throw new ConfigError(`the kubeconfig ${cause}: choose one with "kubectl config use-context" (it has: ${known})`);
}

function serverOf(address: string, cluster: Fields, context: Fields): URL {
  // kubectl reads "host:port" as plain HTTP, which nobody means who also gives settings for TLS.
  const meansTls =
    cluster['certificate-authority'] ||
    cluster['certificate-authority-data'] ||
    isTrue(cluster['insecure-skip-tls-verify']);
  const url = address.includes('/') || meansTls ? address : `http://${address}`;
  if (/^https?:\/\//i.test(url) && URL.canParse(url)) return new URL(url);
  throw new ConfigError(
    `the kubeconfig gives no address for cluster "${printable(textOf(context.cluster))}": it needs a line like "server: https://host:6443"`,
  );
}

function userOf({ users }: KubeconfigDocument, context: Fields): Fields {
  const userName = textOf(context.user);
  const user = userName ? users.find(({ name }) => name === userName)?.user : {};
  if (user) return user;
  throw new ConfigError(
    `the kubeconfig's context names user "${printable(userName)}", but has no such user: add it under "users"`,
  );
}

function serviceAccount(choice: ClusterChoice, env: NodeJS.ProcessEnv): ClusterConfig {
  const { KUBERNETES_SERVICE_HOST: host = '', KUBERNETES_SERVICE_PORT: port = '443' } = env;
  const cluster = { 'certificate-authority': `${SERVICE_ACCOUNT}/ca.crt` };
  const address = choice.server ?? `https://${host.includes(':') ? `[${host}]` : host}:${port}`;
  return {
    server: serverOf(address, cluster, { cluster: 'pod' }),
    namespace: podNamespace(env),
    cluster,
    user: { tokenFile: `${SERVICE_ACCOUNT}/token` },
  };
}

export function podNamespace(env: NodeJS.ProcessEnv): string {
  const file = `${SERVICE_ACCOUNT}/namespace`;
  return env.POD_NAMESPACE || (existsSync(file) && readFileSync(file, 'utf8').trim()) || 'default';
}
