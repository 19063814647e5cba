import { once } from 'node:events';
import net, { type AddressInfo, type Socket } from 'node:net';
import tls from 'node:tls';
import { ServerCredentials, type Server } from '@grpc/grpc-js';
import { keepServing, type CertificateSource } from '../http/certificate.ts';
import type { Listener } from '../http/server.ts';
import type { Logger } from '../util/log.ts';
import { messageOf, printable } from '../util/text.ts';
import { MINUTE, SECOND } from '../util/duration.ts';

const MAX_CONNECTIONS = 1024;
const HANDSHAKE_TIMEOUT = 10 * SECOND;

/** Serves gRPC on a port; with a certificate, only to clients of its authority. Returns a function that drains it. */
export async function serveGrpc(
  server: Server,
  { port, host, certificate }: Listener,
  log: Logger,
): Promise<() => Promise<void>> {
  // TLS ends in our own listener, which can change its certificate and leave the calls under way alone.
  const injector = server.createConnectionInjector(ServerCredentials.createInsecure());
  const accept = (socket: Socket): void => injector.injectConnection(socket);
  const listener = certificate ? mutualTlsServer(certificate, accept, log) : net.createServer(accept);
  listener.maxConnections = MAX_CONNECTIONS;
  try {
    await once(listener.listen({ port, host }), 'listening');
  } catch (error) {
    throw new Error(`cannot listen on port ${port} (${messageOf(error)}): free it, or choose another with --port`);
  }
  log.info({ port: (listener.address() as AddressInfo).port, tls: certificate !== undefined }, 'listening');

  return async () => {
    const closed = new Promise((resolve) => listener.close(resolve));
    injector.destroy();
    await closed;
  };
}

function mutualTlsServer(certificate: CertificateSource, accept: (socket: Socket) => void, log: Logger): tls.Server {
  let lastComplaint = 0;
  // Anyone who can reach the port can cause this line, so it is rate-limited.
  const complain = (cause: string): void => {
    if (Date.now() - lastComplaint < MINUTE) return;
    lastComplaint = Date.now();
    log.warn({ cause: printable(cause) }, 'refused a client; further refusals are not logged for a minute');
  };

  const served = certificate();
  const server = tls.createServer({
    ...served,
    requestCert: true,
    rejectUnauthorized: true,
    ALPNProtocols: ['h2'],
    handshakeTimeout: HANDSHAKE_TIMEOUT,
  });
  return keepServing(server, served, certificate)
    .on('secureConnection', accept)
    .on('tlsClientError', (error: NodeJS.ErrnoException, socket) => {
      // A bare reset is a TCP probe, or a client that did not like our certificate.
      if (socket.authorizationError || error.code !== 'ECONNRESET')
        complain(String(socket.authorizationError ?? error.code ?? error.message));
      socket.destroy();
    });
}
