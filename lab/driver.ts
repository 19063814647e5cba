import { once } from 'node:events';
import { linkSync, renameSync, rmSync } from 'node:fs';
import { createServer, type Server as Listener, type Socket } from 'node:net';
import { join } from 'node:path';
import { Server, ServerCredentials, status, type handleUnaryCall, type ServerUnaryCall } from '@grpc/grpc-js';
import { sleep } from '../lib/util/sleep.ts';
import { formatEndpoint, type Endpoint } from '../lib/csi/endpoint.ts';
import { CsiError, type Code } from '../lib/csi/errors.ts';
import { serviceDefinition, SERVICES, type CsiMethod, type RequestOf, type ResponseOf } from '../lib/csi/protocol.ts';
import { messageOf } from '../lib/util/text.ts';
import { temporaryFolder } from './cleanup.ts';
import { ANSWERS, DEFAULT_SETTINGS, type DriverSettings } from './driver-answers.ts';
import { LOOPBACK, reservePort } from './ports.ts';
import { Volumes } from './volumes.ts';

export interface DriverOptions extends Partial<DriverSettings> {
  /** Another driver's, to be a second endpoint of it. */
  volumes?: Volumes;
  /** Listens on loopback TCP, without TLS, and not on a socket. */
  tcp?: boolean;
  socketPath?: string;
}

/** How one call goes: first any wait, then the error, the reply, or the driver's real work. */
export interface Step<M extends CsiMethod> {
  /** Milliseconds. */
  delay?: number;
  until?: Promise<unknown>;
  /** Never answers. */
  hang?: boolean;
  code?: Exclude<Code, 'OK'>;
  details?: string;
  /** Sent as it is, with no work done. */
  reply?: Partial<ResponseOf<M>>;
}

export type Script<M extends CsiMethod> = Step<M> | ((request: RequestOf<M>) => Step<M> | Promise<Step<M>>);

export interface Call<M extends CsiMethod = CsiMethod> {
  method: M;
  request: RequestOf<M>;
  startedAt: number;
  /** Infinity if the caller set none. */
  deadline: number;
  /** Absent while it is under way. */
  endedAt?: number;
  /** CANCELLED if the caller left first. */
  code?: Code;
  /** The lab's node was using the volume when the call began or ended. */
  inUse: boolean;
}

/** A small, real CSI driver, offline-only unless told otherwise, whose every call can be scripted. */
export class LabDriver {
  /** Changes apply to the next call. */
  readonly settings: DriverSettings;
  readonly volumes: Volumes;
  readonly address: Endpoint;
  readonly calls: Call[] = [];
  /** Since it was made. */
  acceptedConnections = 0;
  readonly #removals: (() => void)[] = [];
  readonly #sockets = new Set<Socket>();
  readonly #next = new Map<CsiMethod, unknown[]>();
  readonly #always = new Map<CsiMethod, unknown>();
  readonly #atOnce = new Map<CsiMethod, { now: number; most: number }>();
  #running?: { listener: Listener; server: Server };

  private constructor({ volumes, socketPath, ...settings }: Omit<DriverOptions, 'tcp'>, port?: number) {
    const own = <T extends { remove(): void }>(thing: T): T => {
      this.#removals.push(() => thing.remove());
      return thing;
    };
    this.settings = { ...DEFAULT_SETTINGS, ...settings };
    this.volumes = volumes ?? own(new Volumes());
    this.address = port
      ? { kind: 'tcp', host: LOOPBACK, port }
      : { kind: 'unix', path: socketPath ?? join(own(temporaryFolder()).path, 'csi.sock') };
  }

  /** A driver that has an endpoint, but no socket there until `restart`. */
  static async create({ tcp, ...options }: DriverOptions = {}): Promise<LabDriver> {
    return new LabDriver(options, tcp ? await reservePort() : undefined);
  }

  static async start(options: DriverOptions = {}): Promise<LabDriver> {
    const driver = await LabDriver.create(options);
    await driver.restart();
    return driver;
  }

  /** As a CSIPlugin lists it. */
  get endpoint(): string {
    return formatEndpoint(this.address);
  }

  get openConnections(): number {
    return this.#sockets.size;
  }

  get expansions(): Call<'ControllerExpandVolume'>[] {
    return this.callsTo('ControllerExpandVolume');
  }

  get expansionsInUse(): Call<'ControllerExpandVolume'>[] {
    return this.expansions.filter(({ inUse }) => inUse);
  }

  callsTo<M extends CsiMethod>(method: M): Call<M>[] {
    return this.calls.filter((call) => call.method === method) as Call<M>[];
  }

  /** The most calls of this method that were ever under way together. */
  mostAtOnce(method: CsiMethod): number {
    return this.#atOnce.get(method)?.most ?? 0;
  }

  /** Scripts the coming calls of a method, one each. */
  next<M extends CsiMethod>(method: M, ...scripts: Script<M>[]): void {
    this.#next.set(method, [...(this.#next.get(method) ?? []), ...scripts]);
  }

  /** Scripts every call for which `next` has nothing. `{}` brings back the usual answer. */
  always<M extends CsiMethod>(method: M, script: Script<M>): void {
    this.#always.set(method, script);
  }

  /** As `kill -9` does: connections drop, work under way is lost, and the socket stays behind to refuse callers. */
  kill(): void {
    if (!this.#running) return;
    const { listener, server } = this.#running;
    this.#running = undefined;
    const socketPath = this.address.kind === 'unix' && this.address.path;
    // Node removes the socket's file on closing, so it is kept under a second name.
    if (socketPath) linkSync(socketPath, `${socketPath}~`);
    listener.close();
    if (socketPath) renameSync(`${socketPath}~`, socketPath);
    for (const socket of this.#sockets) socket.destroy();
    server.forceShutdown();
  }

  /** Kills it and removes its socket. */
  unplug(): void {
    this.kill();
    if (this.address.kind === 'unix') rmSync(this.address.path, { force: true });
  }

  /** Listens at the same endpoint, with the same volumes, scripts and record. */
  async restart(): Promise<void> {
    this.unplug();
    const server = new Server({ 'grpc.enable_channelz': 0 });
    for (const definition of SERVICES.map(serviceDefinition)) {
      const handlers = Object.keys(definition).map((method) => [method, this.#handler(method as CsiMethod, server)]);
      server.addService(definition, Object.fromEntries(handlers));
    }
    const injector = server.createConnectionInjector(ServerCredentials.createInsecure());
    const listener = createServer((socket) => {
      this.acceptedConnections++;
      this.#sockets.add(socket.once('close', () => this.#sockets.delete(socket)));
      injector.injectConnection(socket);
    });
    await once(listener.listen(this.address), 'listening');
    this.#running = { listener, server };
  }

  /** For good: its socket and its own volumes go too. */
  stop(): void {
    this.unplug();
    for (const remove of this.#removals.splice(0)) remove();
  }

  #handler<M extends CsiMethod>(method: M, server: Server): handleUnaryCall<RequestOf<M>, unknown> {
    return (call, respond) => {
      const end = this.#record(method, call);
      this.#answer(method, call.request, server).then(
        (reply) => {
          end('OK');
          respond(null, reply);
        },
        (error: unknown) => {
          const { code, details } = error instanceof Refusal || error instanceof CsiError ? error : internal(error);
          end(code);
          respond({ code: status[code], details });
        },
      );
    };
  }

  /** As in a real driver, the work goes on when the caller has left. */
  async #answer<M extends CsiMethod>(method: M, request: RequestOf<M>, server: Server): Promise<unknown> {
    const script = (this.#next.get(method)?.shift() ?? this.#always.get(method) ?? {}) as Script<M>;
    const step = typeof script === 'function' ? await script(request) : script;
    if (step.delay) await sleep(step.delay);
    await step.until;
    if (step.hang || this.#running?.server !== server) await new Promise(() => {});
    if (step.code) throw new Refusal(step.code, step.details ?? 'the script says so');
    return step.reply ?? ANSWERS[method](request, this.settings, this.volumes);
  }

  #record<M extends CsiMethod>(method: M, call: ServerUnaryCall<RequestOf<M>, unknown>): (code: Code) => void {
    const isInUse = (): boolean => this.volumes.isInUse((call.request as { volumeId?: string }).volumeId ?? '');
    const entry: Call<M> = {
      method,
      request: call.request,
      startedAt: Date.now(),
      deadline: Number(call.getDeadline()),
      inUse: isInUse(),
    };
    this.calls.push(entry);
    const count = this.#atOnce.get(method) ?? { now: 0, most: 0 };
    count.most = Math.max(count.most, ++count.now);
    this.#atOnce.set(method, count);
    const end = (code: Code): void => {
      if (entry.code) return;
      Object.assign(entry, { code, endedAt: Date.now(), inUse: entry.inUse || isInUse() });
      count.now--;
    };
    call.once('cancelled', () => end('CANCELLED'));
    return end;
  }
}

/** Unlike a `CsiError`, it sends a script's words untouched, however long or unprintable. */
class Refusal extends Error {
  readonly code: Code;
  readonly details: string;

  constructor(code: Code, details: string) {
    super(details);
    this.code = code;
    this.details = details;
  }
}

function internal(error: unknown): Refusal {
  return new Refusal('INTERNAL', messageOf(error));
}
