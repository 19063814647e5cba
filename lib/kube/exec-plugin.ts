// A kubeconfig's "exec". client-node's own hides a plugin's prompt, and keeps a token that has been refused.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { isatty } from 'node:tty';
import { parseJson } from '../util/errors.ts';
import { messageOf } from '../util/text.ts';
import type { ClusterConfig } from './config.ts';
import { fieldsOf, isTrue, listOf, textOf, type Fields } from './fields.ts';

export interface ExecCredential {
  token: string;
  cert: string;
  key: string;
  /** Infinity if it lasts until it is refused. */
  expires: number;
}

const EXEC_EXTENSION = 'client.authentication.k8s.io/exec';

/** Runs the plugin as kubectl does: what it says on standard error is shown, and at a terminal it can ask. */
export async function runExecPlugin({ user, cluster }: ClusterConfig, ca: Buffer | undefined): Promise<ExecCredential> {
  const exec = fieldsOf(user.exec);
  const command = textOf(exec.command);
  if (!command) throw new Error('its exec plugin has no "command"');
  const interactive = exec.interactiveMode !== 'Never' && isatty(0);
  if (exec.interactiveMode === 'Always' && !interactive)
    throw new Error(
      `its exec plugin ${command} needs a terminal (interactiveMode: Always), but standard input is not one`,
    );

  const spec = { interactive, ...(isTrue(exec.provideClusterInfo) && { cluster: clusterInfo(cluster, ca) }) };
  const variables = listOf(exec.env).map(fieldsOf);
  const child = spawn(command, listOf(exec.args).map(textOf), {
    stdio: [interactive ? 'inherit' : 'ignore', 'pipe', 'inherit'],
    env: {
      ...process.env,
      ...Object.fromEntries(variables.map(({ name, value }) => [textOf(name), textOf(value)])),
      KUBERNETES_EXEC_INFO: JSON.stringify({ kind: 'ExecCredential', apiVersion: exec.apiVersion, spec }),
    },
  });
  const [output] = await Promise.all([text(child.stdout), once(child, 'close')]).catch((error: unknown) => {
    const hint = textOf(exec.installHint) || 'install it, or fix "command"';
    throw new Error(`its exec plugin ${command} cannot be run (${messageOf(error)}): ${hint}`);
  });
  if (child.exitCode !== 0)
    throw new Error(`its exec plugin ${command} ended with ${child.signalCode ?? `exit code ${child.exitCode}`}`);
  return credentialIn(output);
}

function clusterInfo(cluster: Fields, ca: Buffer | undefined): Fields {
  const extensions = listOf(cluster.extensions).map(fieldsOf);
  return {
    server: cluster.server,
    'tls-server-name': cluster['tls-server-name'],
    'insecure-skip-tls-verify': isTrue(cluster['insecure-skip-tls-verify']) || undefined,
    'certificate-authority-data': ca?.toString('base64'),
    'proxy-url': cluster['proxy-url'],
    config: extensions.find(({ name }) => name === EXEC_EXTENSION)?.extension ?? null,
  };
}

function credentialIn(output: string): ExecCredential {
  const status = fieldsOf(fieldsOf(parseJson(output)).status);
  const [token, cert, key] = [textOf(status.token), textOf(status.clientCertificateData), textOf(status.clientKeyData)];
  if (!token && !cert) throw new Error('its exec plugin printed no ExecCredential with a token or a certificate');
  const expires = Date.parse(textOf(status.expirationTimestamp));
  return { token, cert, key, expires: Number.isNaN(expires) ? Infinity : expires };
}
