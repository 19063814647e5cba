import { mkdirSync, rmSync } from 'node:fs';
import { dirname } from 'node:path';
import { Server, ServerCredentials, type ServiceDefinition, type handleUnaryCall } from '@grpc/grpc-js';
import { loadSync } from '@grpc/proto-loader';

type Methods = Record<string, (request: never) => object | void>;

/** Serves services of one proto file on a socket. A method answers by returning, and fails by throwing. */
export function serve(socket: string, proto: string, services: Record<string, Methods>): void {
  const definitions = loadSync(`/driver/${proto}`, { longs: Number, enums: String, defaults: true });
  const server = new Server();
  for (const [name, methods] of Object.entries(services)) {
    const handlers = Object.entries(methods).map(([method, answer]): [string, handleUnaryCall<never, object>] => [
      method,
      (call, respond) => {
        try {
          respond(null, answer(call.request) ?? {});
        } catch (error) {
          respond(error as Error);
        }
      },
    ]);
    server.addService(definitions[name] as ServiceDefinition, Object.fromEntries(handlers));
  }
  mkdirSync(dirname(socket), { recursive: true });
  rmSync(socket, { force: true });
  server.bindAsync(`unix://${socket}`, ServerCredentials.createInsecure(), (error) => {
    if (error) throw error;
  });
}
