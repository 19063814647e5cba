import { existsSync, readFileSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import { isIP } from 'node:net';
import { checkServerIdentity, createSecureContext, rootCertificates } from 'node:tls';
// The package's index would pull every generated API class into each function's start-up.
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { messageOf, printable } from '../util/text.ts';
import { MINUTE } from '../util/duration.ts';
import type { ClusterConfig } from './config.ts';
import { ConfigError } from './errors.ts';
import { runExecPlugin, type ExecCredential } from './exec-plugin.ts';
import { fieldsOf, isTrue, textOf, type Fields } from './fields.ts';
import { isLoopback } from './proxy.ts';

export interface Credentials {
  headers: http.OutgoingHttpHeaders;
  /** Holds the certificates and any proxy, and keeps connections alive. */
  agent: http.Agent;
  expires: number;
}

interface Certificates {
  ca?: Buffer;
  cert?: Buffer | string;
  key?: Buffer | string;
}

/** As client-go does. The kubelet renews a projected token long before it expires. */
const FILE_LIFETIME = MINUTE;
const MAX_IDLE_CONNECTIONS = 16;
/** Where Linux distributions keep the authorities that the machine trusts. */
const SYSTEM_BUNDLES = ['/etc/ssl/certs/ca-certificates.crt', '/etc/pki/tls/certs/ca-bundle.crt', '/etc/ssl/cert.pem'];

/** Keeps a kubeconfig's credentials fresh. client-node reads its certificates, passwords and auth providers. */
export class CredentialSource {
  readonly #config: ClusterConfig;
  readonly #kubeConfig = new KubeConfig();
  #current?: Credentials;
  #loading?: Promise<Credentials>;
  #fromPlugin?: ExecCredential;
  #connections?: { certificates: string; agent: http.Agent };

  constructor(config: ClusterConfig) {
    const { server, cluster } = config;
    // kubectl sends no credentials in the clear. On loopback nobody else can read them.
    const user = server.protocol === 'https:' || isLoopback(server) ? config.user : impersonationOf(config.user);
    this.#config = { ...config, user };
    this.#kubeConfig.loadFromString(
      JSON.stringify({
        'current-context': 'chosen',
        contexts: [{ name: 'chosen', context: { cluster: 'chosen', user: 'chosen' } }],
        // Its agent is not used, so it needs no real address and no proxy.
        clusters: [{ name: 'chosen', cluster: { ...cluster, server: 'https://unused', 'proxy-url': undefined } }],
        users: [{ name: 'chosen', user: { ...user, exec: undefined, as: undefined } }],
      }),
    );
  }

  /** Requests that overlap share one loading, and so one prompt. */
  async get(): Promise<Credentials> {
    if (this.#current && this.#current.expires > Date.now()) return this.#current;
    return (this.#loading ??= this.#load()
      .then((credentials) => (this.#current = credentials))
      .catch((error: unknown) => {
        throw new ConfigError(`cannot get the kubeconfig's credentials: ${printable(messageOf(error))}`);
      })
      .finally(() => (this.#loading = undefined)));
  }

  /** Drops credentials that got a 401, unless newer ones have replaced them already. */
  refuse(credentials: Credentials): void {
    if (credentials === this.#current) this.#current = this.#fromPlugin = undefined;
  }

  close(): void {
    this.#connections?.agent.destroy();
  }

  async #load(): Promise<Credentials> {
    const { user } = this.#config;
    const options: Certificates & { auth?: string; headers?: { Authorization?: string } } = {};
    await this.#kubeConfig.applyToHTTPSOptions(options);
    let { cert, key } = options;
    let authorization =
      bearer(tokenFromFile(user)) ??
      options.headers?.Authorization ??
      (options.auth && `Basic ${Buffer.from(options.auth).toString('base64')}`);

    // As for kubectl, any other credential comes before the plugin's.
    if (user.exec && !authorization && !cert) {
      if (!this.#fromPlugin || this.#fromPlugin.expires <= Date.now())
        this.#fromPlugin = await runExecPlugin(this.#config, options.ca);
      ({ cert, key } = this.#fromPlugin);
      authorization = bearer(this.#fromPlugin.token);
    }
    if (cert && !key) throw new Error('its client certificate has no key: add "client-key"');
    if (authorization && /[^ -~]/.test(authorization))
      throw new Error('its token holds a line break or another stray character: put it on one line');

    return {
      headers: { ...impersonationHeaders(user), ...(authorization && { authorization }) },
      agent: await this.#agentFor({ ca: options.ca, cert, key }),
      expires: Math.min(Date.now() + FILE_LIFETIME, this.#fromPlugin?.expires ?? Infinity),
    };
  }

  /** Connections last for as long as the certificates stay the same. */
  async #agentFor({ ca, cert, key }: Certificates): Promise<http.Agent> {
    const certificates = [ca, cert].join();
    if (this.#connections?.certificates === certificates) return this.#connections.agent;

    const { server, proxy, cluster } = this.#config;
    const serverName = textOf(cluster['tls-server-name']);
    const tls: https.AgentOptions = {
      // Go trusts each certificate of the file, also one that is not a root.
      secureContext: createSecureContext({ ca: ca ?? systemAuthorities(), cert, key, allowPartialTrustChain: true }),
      ...(isTrue(cluster['insecure-skip-tls-verify']) && { rejectUnauthorized: false }),
      ...(serverName && {
        servername: isIP(serverName) ? '' : serverName,
        checkServerIdentity: (_host, peer) => checkServerIdentity(serverName, peer),
      }),
    };
    const pool = { keepAlive: true, maxFreeSockets: MAX_IDLE_CONNECTIONS };
    let agent = server.protocol === 'http:' ? new http.Agent(pool) : new https.Agent({ ...pool, ...tls });
    if (proxy) agent = (await import('./tunnel.ts')).throughProxy(agent, server, proxy, tls);
    this.#connections = { certificates, agent };
    return agent;
  }
}

/** The kubeconfig's certificate authority, which in most clusters also signs the kubelets' certificates, if any does. */
export function clusterAuthority({ cluster }: ClusterConfig): Buffer | undefined {
  const [data, file] = [textOf(cluster['certificate-authority-data']), textOf(cluster['certificate-authority'])];
  if (data) return Buffer.from(data, 'base64');
  return file ? readFileSync(file) : undefined;
}

function bearer(token: string): string | undefined {
  return token ? `Bearer ${token}` : undefined;
}

/** The file comes before `token`, which stands in while it cannot be read. */
function tokenFromFile({ token, tokenFile }: Fields): string {
  const file = textOf(tokenFile);
  if (!file || (token && !existsSync(file))) return '';
  const content = readFileSync(file, 'utf8').trim();
  if (!content && !token) throw new Error(`its token file ${file} is empty`);
  return content;
}

function impersonationOf(user: Fields): Fields {
  return Object.fromEntries(Object.entries(user).filter(([field]) => /^as\b/.test(field)));
}

function impersonationHeaders(user: Fields): http.OutgoingHttpHeaders {
  const extra = Object.entries(fieldsOf(user['as-user-extra']));
  const fields: [string, unknown][] = [
    ['user', user.as],
    ['uid', user['as-uid']],
    ['group', user['as-groups']],
    ...extra.map(([key, values]): [string, unknown] => [`extra-${encodeURIComponent(key)}`, values]),
  ];
  const headers: Record<string, string[]> = {};
  for (const [name, values] of fields) {
    // Node writes a header as Latin-1, and the API server reads UTF-8.
    const texts = [values].flat().map((value) => Buffer.from(textOf(value)).toString('latin1'));
    if (texts.some(Boolean)) headers[`impersonate-${name}`] = texts;
  }
  if (Object.keys(headers).length > 0 && !headers['impersonate-user'])
    throw new Error('it has "as-groups", "as-uid" or "as-user-extra" without "as": name the user to act as');
  for (const [name, texts] of Object.entries(headers)) http.validateHeaderValue(name, texts.join());
  return headers;
}

/** kubectl trusts what the machine does, where Node has only a list of its own. */
function systemAuthorities(): string[] {
  const { SSL_CERT_FILE, NODE_EXTRA_CA_CERTS } = process.env;
  const files = [SSL_CERT_FILE || SYSTEM_BUNDLES.find((file) => existsSync(file)), NODE_EXTRA_CA_CERTS];
  return [
    ...rootCertificates,
    ...files.flatMap((file) => (file && existsSync(file) ? readFileSync(file, 'utf8') : [])),
  ];
}
