import { connect } from 'node:net';
import { connectivityState, Metadata, Server, status, type handleUnaryCall, type ServiceError } from '@grpc/grpc-js';
import { MAX_MESSAGE_BYTES, openChannel } from '../csi/channel.ts';
import { Connection, VERSION_HEADER } from '../csi/connection.ts';
import { CsiError, goCodeName, type Code } from '../csi/errors.ts';
import { isDriverReady } from '../csi/identity.ts';
import { serviceDefinition, SERVICES } from '../csi/protocol.ts';
import { HttpError } from '../http/body.ts';
import { packageVersion } from '../util/package.ts';
import { SECOND } from '../util/duration.ts';

export type Report = (method: string, code: Code) => void;

const unparsed = (bytes: Buffer): Buffer => bytes;

/** What grpc-js says of a call whose connection broke. A driver may say the same itself. */
const MAYBE_LOST = [status.UNAVAILABLE, status.CANCELLED, status.INTERNAL];
const CAUSES: Record<string, string> = {
  ENOENT: 'no socket',
  ECONNREFUSED: 'connection refused',
  EACCES: "permission denied: run the bridge as the socket's owner",
};

/**
 * A gRPC server that hands the methods of proto/csi.proto to the driver, and answers UNIMPLEMENTED to every other.
 * Messages stay bytes, so fields that we do not know survive, and a secret is never read here.
 */
export function forwardingServer(socketPath: string, report: Report): Server {
  const server = new Server({
    'grpc.enable_channelz': 0,
    'grpc.max_receive_message_length': MAX_MESSAGE_BYTES,
    // A caller whose node has died would otherwise keep its connection for ever.
    'grpc.keepalive_time_ms': 30 * SECOND,
  });
  for (const [method, { path }] of SERVICES.flatMap((service) => Object.entries(serviceDefinition(service)))) {
    const handler = forward(socketPath, path, (code) => report(method, (status[code] ?? 'UNKNOWN') as Code));
    server.register(path, handler, unparsed, unparsed, 'unary');
  }
  return server;
}

/** Each call has its own connection, so a driver that is back is reached at once, with no reconnect backoff. */
function forward(socketPath: string, path: string, report: (code: status) => void): handleUnaryCall<Buffer, Buffer> {
  const headers = new Metadata();
  headers.set(VERSION_HEADER, packageVersion());
  return (call, respond) => {
    const client = openChannel({ endpoint: { kind: 'unix', path: socketPath } });
    const fail = async ({ code, details }: ServiceError): Promise<void> => {
      const up = client.getChannel().getConnectivityState(false) === connectivityState.READY;
      client.close();
      const lost = !up && !call.cancelled && MAYBE_LOST.includes(code);
      const failure = lost
        ? { code: status.UNAVAILABLE, details: await whyUnreachable(socketPath) }
        : { code, details };
      report(failure.code);
      respond(failure);
    };
    // The parent passes on its deadline and its cancellation.
    client.makeUnaryRequest(path, unparsed, unparsed, call.request, { parent: call }, (error, reply) => {
      // The channel learns of a dropped connection a moment after the call does.
      if (error) return void setImmediate(() => void fail(error));
      client.close();
      report(status.OK);
      call.sendMetadata(headers);
      respond(null, reply);
    });
  };
}

/** The caller's `explainFailure` matches these exact words. */
export async function whyUnreachable(socketPath: string): Promise<string> {
  const cause = await new Promise<string>((resolve) => {
    const socket = connect(socketPath, () => {
      socket.destroy();
      resolve('connection lost');
    });
    socket.on('error', ({ code = '', message }: NodeJS.ErrnoException) => resolve(CAUSES[code] ?? message));
  });
  return `the bridge cannot reach the driver: ${cause}`;
}

/** Probes the driver, and answers as livenessprobe's /healthz does: "ok", or a 500 with the cause. */
export async function checkLiveness(socketPath: string, timeout: number): Promise<string> {
  const connection = new Connection({ endpoint: { kind: 'unix', path: socketPath } });
  try {
    if (await isDriverReady(connection, Date.now() + timeout)) return 'ok';
  } catch (error) {
    if (!(error instanceof CsiError)) throw error;
    const gone = error.code === 'UNAVAILABLE' && !connection.isUp;
    const details = gone ? await whyUnreachable(socketPath) : error.details;
    throw new HttpError(500, `rpc error: code = ${goCodeName(error.code)} desc = ${details}`);
  } finally {
    connection.close();
  }
  throw new HttpError(500, 'driver responded but is not ready');
}
