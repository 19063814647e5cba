// Connections through a proxy. client-node's agents for this cannot name an IPv6 server, and over SOCKS they drop the
// kubeconfig's certificates.
import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { isIP, type Socket } from 'node:net';
import { unescape } from 'node:querystring';
import { connect, type SecureContext } from 'node:tls';
import { SocksClient } from 'socks';
import { messageOf } from '../util/text.ts';
import { SECOND } from '../util/duration.ts';
import { ConfigError } from './errors.ts';
import { hostOf, portOf } from './proxy.ts';

const TIMEOUT = 30 * SECOND;

/** Makes `agent` open each of its connections to `server` through `proxy`. */
export function throughProxy(agent: http.Agent, server: URL, proxy: URL, tls: https.AgentOptions): http.Agent {
  async function open(): Promise<Socket> {
    const socket = await (proxy.protocol.startsWith('socks')
      ? socksTunnel(server, proxy)
      : httpTunnel(server, proxy, tls));
    if (server.protocol === 'http:') return socket;
    const host = hostOf(server);
    return connect({ servername: isIP(host) ? undefined : host, ...tls, host, socket });
  }
  return Object.assign(agent, {
    createConnection(_options: unknown, done: (error: Error | null, socket?: Socket) => void): void {
      open().then((socket) => done(null, socket.setNoDelay()), done);
    },
  });
}

/** As in Go, the proxy looks up the server's name. */
async function socksTunnel(server: URL, proxy: URL): Promise<Socket> {
  const login = { userId: unescape(proxy.username), password: unescape(proxy.password) };
  try {
    const { socket } = await SocksClient.createConnection({
      command: 'connect',
      proxy: { type: 5, host: hostOf(proxy), port: portOf(proxy), ...login },
      destination: { host: hostOf(server), port: portOf(server) },
      timeout: TIMEOUT,
    });
    return socket;
  } catch (error) {
    // The library's error carries the password.
    throw /authenticat/i.test(messageOf(error)) ? refusedLogin() : new Error(messageOf(error));
  }
}

/** As in Go, the kubeconfig's certificates also serve for an https:// proxy. */
async function httpTunnel(
  server: URL,
  proxy: URL,
  { secureContext, rejectUnauthorized }: { secureContext?: SecureContext; rejectUnauthorized?: boolean },
): Promise<Socket> {
  const [host, target] = [hostOf(proxy), `${server.hostname}:${portOf(server)}`];
  const login = Buffer.from(`${unescape(proxy.username)}:${unescape(proxy.password)}`).toString('base64');
  const tls = { secureContext, rejectUnauthorized, servername: isIP(host) ? '' : host };
  const request = (proxy.protocol === 'https:' ? https : http).request({
    ...tls,
    method: 'CONNECT',
    host,
    port: portOf(proxy),
    path: target,
    headers: { host: target, ...(proxy.username && { 'proxy-authorization': `Basic ${login}` }) },
    agent: false,
    timeout: TIMEOUT,
  });
  request.on('timeout', () => request.destroy(new Error(`no answer in ${TIMEOUT / SECOND}s`)));
  const [{ statusCode = 0 }, socket] = (await once(request.end(), 'connect')) as [http.IncomingMessage, Socket];
  if (statusCode === 200) return socket.setTimeout(0);
  socket.destroy();
  if (statusCode === 407) throw refusedLogin();
  if (statusCode >= 500 || statusCode === 429) throw new Error(`the proxy answered ${statusCode}`);
  throw new ConfigError(
    `the proxy answered ${statusCode}: configure it to allow ${target}, or add the server to NO_PROXY`,
  );
}

function refusedLogin(): ConfigError {
  return new ConfigError('the proxy refused our login: put user:password@ before the host in its address');
}
