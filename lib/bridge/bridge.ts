import { Counter, Gauge } from 'prom-client';
import type { Host } from '../runtime/host.ts';
import { sleep } from '../util/sleep.ts';
import { HttpError } from '../http/body.ts';
import { followCertificate } from '../http/certificate.ts';
import { reportExpiries } from '../http/expiry.ts';
import { HttpServer } from '../http/server.ts';
import { SECOND } from '../util/duration.ts';
import { checkLiveness, forwardingServer, whyUnreachable } from './forward.ts';
import { serveGrpc } from './listener.ts';
import { followPresence } from './presence.ts';
import type { BridgeSettings } from './settings.ts';

const LAST_ANSWERS = 2 * SECOND;

/** Serves until `signal` aborts or, if so set, the driver goes away. The calls under way are answered first. */
export async function runBridge(
  settings: BridgeSettings,
  { log, registry, signal }: Pick<Host, 'log' | 'registry' | 'signal'>,
): Promise<'stopped' | 'driver lost'> {
  const { socketPath, metricsPath } = settings;
  const certificate = settings.tls && followCertificate(settings.tls, log);
  if (certificate) reportExpiries({ bridge: () => certificate().cert }, { log, registry });
  else log.warn('serving without TLS: anyone who can reach this port can resize volumes');

  const calls = new Counter({
    name: 'csi_expander_bridge_calls_total',
    help: 'Calls that the bridge passed to the driver, by their outcome.',
    labelNames: ['method', 'code'],
    registers: [registry],
  });
  const connected = new Gauge({
    name: 'csi_expander_bridge_driver_connected',
    help: "1 while the driver's socket answers.",
    registers: [registry],
  });

  const lost = new AbortController();
  const ending = AbortSignal.any([signal, lost.signal]);
  let present = false;
  const probes = {
    '/healthz': () => checkLiveness(socketPath, settings.probeTimeout),
    '/readyz': async () => {
      if (ending.aborted) throw new HttpError(503, 'shutting down');
      if (!present) throw new HttpError(503, await whyUnreachable(socketPath));
      return 'ok';
    },
  };

  const server = forwardingServer(socketPath, (method, code) => {
    calls.inc({ method, code });
    log.debug({ method, code }, 'forwarded a call');
  });
  const closeGrpc = await serveGrpc(server, { ...settings.grpc, certificate }, log.child({ server: 'grpc' }));
  const health = new HttpServer({ get: probes, metricsPath }, registry, log.child({ server: 'health' }));
  const metrics = new HttpServer({ get: probes, metricsPath }, registry, log.child({ server: 'metrics' }));
  await health.listen(settings.health);
  if (settings.metrics) await metrics.listen(settings.metrics);

  await followPresence(socketPath, ending, (now) => {
    present = now;
    connected.set(Number(now));
    if (now) log.info({ socket: socketPath }, 'connected to the driver');
    else log.warn({ socket: socketPath }, 'lost the connection to the driver');
    if (!now && settings.exitOnConnectionLoss) lost.abort();
  });

  // The kubelet must not kill the driver under a call that we are finishing, so /healthz goes last.
  const drained = closeGrpc().then(() => Promise.all([health.close(), metrics.close()]));
  if (!lost.signal.aborted) return drained.then(() => 'stopped');
  // Every call has failed by now, and no SIGKILL is coming to end the wait for a client that stays connected.
  await Promise.race([drained, sleep(LAST_ANSWERS)]);
  return 'driver lost';
}
