import { once } from 'node:events';
import { join } from 'node:path';
import { Option, type Command } from 'commander';
import { collectDefaultMetrics, Registry } from 'prom-client';
import type { Host } from '../lib/runtime/host.ts';
import { sleep } from '../lib/util/sleep.ts';
import { readPem, reportExpiries } from '../lib/http/expiry.ts';
import { addClusterOptions, CLUSTER_CLOCK, connect, durationOption, port } from '../lib/runtime/options.ts';
import { HttpServer, type Listener, type Routes } from '../lib/http/server.ts';
import type { ClusterChoice } from '../lib/kube/config.ts';
import { reportSkew } from '../lib/kube/metrics.ts';
import { createLogger, LOG_LEVELS, type LogLevel } from '../lib/util/log.ts';
import type { Manager } from '../lib/runtime/manager.ts';
import { Recorder } from '../lib/runtime/recorder.ts';
import { MINUTE, SECOND } from '../lib/util/duration.ts';
import { keepHeapSmall, stopSignal } from './process.ts';

export interface ServingOptions extends ClusterChoice {
  port: number;
  bindAddress?: string;
  logLevel: LogLevel;
  clientTlsDir?: string;
}

export interface Service {
  routes: Routes;
  /** Besides the plain one on `PORT`. */
  listeners?: Omit<Listener, 'host'>[];
  /** It starts once the ports are open, and the process is not ready until its watches work. */
  manager?: Manager;
}

/** Knative's default `timeoutSeconds`. */
export const DEFAULT_REQUEST_TIMEOUT = 5 * MINUTE;

/** In a pod, requests keep arriving until every node has dropped it from the Service. */
const DRAIN_DELAY = process.env.KUBERNETES_SERVICE_HOST ? 3 * SECOND : 0;

export function addServingOptions(command: Command): Command {
  return addClusterOptions(command)
    .addOption(new Option('--port <port>', 'the plain HTTP port').env('PORT').argParser(port).default(8080))
    .option('--bind-address <address>', 'the address to listen on (default: all)')
    .addOption(new Option('--log-level <level>', 'the least severe level to log').choices(LOG_LEVELS).default('info'));
}

export function addRequestTimeoutOption(command: Command): Command {
  return command.addOption(
    durationOption('--request-timeout <duration>', "how long a request may last: Knative's timeoutSeconds", '10m'),
  );
}

export function addClientTlsOption(command: Command): Command {
  return command.option('--client-tls-dir <folder>', 'holds ca.crt, tls.crt and tls.key, for mutual TLS to bridges');
}

/** Runs a function until it is told to stop, and then lets it finish what it has begun. */
export async function serve(name: string, options: ServingOptions, build: (host: Host) => Service): Promise<void> {
  const signal = stopSignal();
  const stopped = once(signal, 'abort');

  const [cluster, log] = [connect(options), createLogger(name, options.logLevel)];
  const { clock } = cluster;
  const recorder = new Recorder(cluster, clock, log);
  const host = { cluster, clock, recorder, log, registry: new Registry(), signal };
  const { routes, listeners = [], manager } = build(host);
  reportSkew(CLUSTER_CLOCK, host);
  reportExpiries(
    {
      webhook: () => listeners[0]?.certificate?.()?.cert,
      client: () => options.clientTlsDir && readPem(join(options.clientTlsDir, 'tls.crt')),
    },
    host,
  );
  collectDefaultMetrics({ register: host.registry, eventLoopMonitoringPrecision: 100 });

  const whyNotReady = (): string | undefined => routes.whyNotReady?.() ?? manager?.whyNotReady();
  const server = new HttpServer({ ...routes, whyNotReady }, host.registry, host.log);
  // The plain port comes last, because readiness is asked there.
  for (const listener of [...listeners, { port: options.port }])
    await server.listen({ ...listener, host: options.bindAddress });
  keepHeapSmall();
  const drained = stopped.then(async () => {
    host.log.info('draining');
    server.beginDrain();
    await sleep(DRAIN_DELAY);
    await server.close();
  });
  await Promise.all([manager?.run(signal), drained]);
  await recorder.flush();
  host.log.info('stopped');
  // Reads that outlived their admission request would otherwise keep the process alive.
  process.exit(0);
}
