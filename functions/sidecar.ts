import type { Command } from 'commander';
import { Registry } from 'prom-client';
import { useGoFlags, type Parsed } from '../lib/util/go-flags.ts';
import { CLUSTER_CLOCK, connect } from '../lib/runtime/options.ts';
import { HttpError } from '../lib/http/body.ts';
import { reportSkew } from '../lib/kube/metrics.ts';
import { createLogger } from '../lib/util/log.ts';
import { packageVersion } from '../lib/util/package.ts';
import { SIDECAR_FLAGS } from '../lib/sidecar/flags.ts';
import { measureLeadership, measureOperations, measureStartTime } from '../lib/sidecar/metrics.ts';
import { settingsFrom, type SidecarSettings } from '../lib/sidecar/settings.ts';
import type { Host } from '../lib/runtime/host.ts';
import { within } from '../lib/util/sleep.ts';
import { resizerLeaseName } from '../lib/kube/lease.ts';
import { SECOND } from '../lib/util/duration.ts';
import { awaitDriver } from '../lib/sidecar/driver.ts';
import { Election } from '../lib/sidecar/election.ts';
import { keepHeapSmall, stopSignal } from './process.ts';
import { resizerFor, type Resizer } from './resizer.ts';

/** With the driver gone only writes are left. If the API server is away too, a restart is worth more than they are. */
const PATIENCE_AFTER_LOSS = 10 * SECOND;

export function define(command: Command): void {
  useGoFlags(command, SIDECAR_FLAGS, async (parsed) => {
    if (parsed.values.version) return console.log(packageVersion());
    await run(parsed);
    // Idle connections to the API server, and of scrapers, would keep the process alive.
    process.exit(0);
  });
}

/**
 * A sidecar's life: wait for the driver, work while leading, and leave nothing locked. It resolves after a signal to
 * stop, and rejects if the driver is lost. Either way the Lease has been given up.
 */
async function run(parsed: Parsed<typeof SIDECAR_FLAGS>): Promise<void> {
  const { v, kubeconfig, master } = parsed.values;
  const settings = settingsFrom(parsed, process.env);
  const choice = { kubeconfig, server: master || undefined };
  const log = createLogger('sidecar', v >= 4 ? 'debug' : 'info');
  const registry = new Registry();
  reportSkew(CLUSTER_CLOCK, { log, registry });
  // The election has a client of its own, so that a renewal never queues behind the work on claims.
  const [cluster, electionCluster] = [connect(choice), connect(choice)];
  let election: Election | undefined;
  for (const notice of settings.notices) log.info(notice);

  const stop = stopSignal();
  stop.addEventListener('abort', () => log.info('stopping'));
  if (settings.http) await serveHttp(settings.http, { log, registry }, () => election?.isOverdue ?? false);
  keepHeapSmall();

  const driver = await awaitDriver({ endpoint: settings.endpoint }, settings.timeout, stop, log);
  if (!driver) return;
  const { name, capabilities, calls, lost } = driver;
  if (capabilities.expands === 'Never' && !capabilities.modifies)
    throw new Error(`the driver can neither expand nor modify volumes, so it needs no resizer: remove this container`);
  log.info({ driver: name, ...capabilities }, 'connected to the driver');

  if (settings.election) {
    const { namespace, ...candidacy } = settings.election;
    election = new Election(electionCluster, { ...candidacy, lease: { namespace, name: resizerLeaseName(name) } }, log);
    measureLeadership(registry, () => election?.isLeading ?? false);
  }
  const onCall = measureOperations(registry, name);
  for (const call of calls) onCall({ ...call, driver: name });
  const resize = resizerFor(name, onCall, settings, { cluster, log, registry });
  try {
    await untilDone(work(resize, election, AbortSignal.any([stop, lost])), lost);
  } finally {
    await election?.resign();
  }
  if (!stop.aborted) throw new Error('the connection to the driver was lost: see its log');
}

async function serveHttp(
  { metricsPath, ...listener }: NonNullable<SidecarSettings['http']>,
  { log, registry }: Pick<Host, 'log' | 'registry'>,
  isOverdue: () => boolean,
): Promise<void> {
  // Most drivers' manifests ask for no server, and need not pay for loading one.
  const { HttpServer } = await import('../lib/http/server.ts');
  const checkElection = async (): Promise<string> => {
    if (isOverdue()) throw new HttpError(500, 'this replica holds the Lease, but has failed to renew it for too long');
    return 'ok';
  };
  measureStartTime(registry);
  const routes = { get: { '/healthz/leader-election': checkElection }, metricsPath };
  await new HttpServer(routes, registry, log).listen(listener);
}

async function work(resize: Resizer, election: Election | undefined, end: AbortSignal): Promise<void> {
  if (!election) return resize(end, () => !end.aborted);
  // A leader that loses the Lease becomes a standby. Exiting would turn an API server's outage into a crash loop.
  for (let term = await election.nextTerm(end); term; term = await election.nextTerm(end)) {
    const over = AbortSignal.any([end, term]);
    await resize(over, () => !over.aborted && election.isLeading);
  }
}

function untilDone(work: Promise<void>, lost: AbortSignal): Promise<void> {
  const message =
    'the connection to the driver was lost, and the claims that were being worked on could not be updated';
  const impatience = new Promise<void>((resolve) => {
    lost.addEventListener('abort', () => resolve(within(PATIENCE_AFTER_LOSS, message, work)));
  });
  return Promise.race([work, impatience]);
}
