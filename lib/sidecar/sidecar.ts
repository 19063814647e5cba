import type { CallObserver } from '../csi/metrics.ts';
import type { Host } from '../runtime/host.ts';
import { within } from '../util/sleep.ts';
import type { Cluster } from '../kube/cluster.ts';
import { resizerLeaseName } from '../kube/lease.ts';
import { SECOND } from '../util/duration.ts';
import { awaitDriver } from './driver.ts';
import { Election } from './election.ts';
import { measureLeadership, measureOperations } from './metrics.ts';
import type { SidecarSettings } from './settings.ts';

/** Works on the driver's claims until `signal` aborts, and resolves once the outcome of every call is stored. */
export type Resizer = (signal: AbortSignal, isLeading: () => boolean) => Promise<void>;

export interface SidecarContext extends Pick<Host, 'cluster' | 'log' | 'registry'> {
  settings: SidecarSettings;
  /** The election has a client of its own, so that a renewal never queues behind the work on claims. */
  electionCluster: Cluster;
  resizerFor(driver: string, onCall: CallObserver, context: SidecarContext): Resizer;
  onElection(election: Election): void;
}

/** With the driver gone only writes are left. If the API server is away too, a restart is worth more than they are. */
const PATIENCE_AFTER_LOSS = 10 * SECOND;

/**
 * A sidecar's life: wait for the driver, work while leading, and leave nothing locked. It resolves after `stop`, and
 * rejects if the driver is lost. Either way the Lease has been given up.
 */
export async function runSidecar(context: SidecarContext, stop: AbortSignal): Promise<void> {
  const { settings, log, registry } = context;
  const driver = await awaitDriver({ endpoint: settings.endpoint }, settings.timeout, stop, log);
  if (!driver) return;
  const { name, capabilities, calls, lost } = driver;
  if (capabilities.expands === 'Never' && !capabilities.modifies)
    throw new Error(`the driver can neither expand nor modify volumes, so it needs no resizer: remove this container`);
  log.info({ driver: name, ...capabilities }, 'connected to the driver');

  const election = enterElection(context, name);
  const onCall = measureOperations(registry, name);
  for (const call of calls) onCall({ ...call, driver: name });
  try {
    await untilDone(work(context.resizerFor(name, onCall, context), election, AbortSignal.any([stop, lost])), lost);
  } finally {
    await election?.resign();
  }
  if (!stop.aborted) throw new Error('the connection to the driver was lost: see its log');
}

function enterElection(context: SidecarContext, driver: string): Election | undefined {
  if (!context.settings.election) return undefined;
  const { namespace, ...candidacy } = context.settings.election;
  const lease = { namespace, name: resizerLeaseName(driver) };
  const election = new Election(context.electionCluster, { ...candidacy, lease }, context.log);
  measureLeadership(context.registry, () => election.isLeading);
  context.onElection(election);
  return election;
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
