import { within } from '../util/sleep.ts';
import type { Cluster } from '../kube/cluster.ts';
import { resizerLeaseName } from '../kube/lease.ts';
import { SECOND } from '../util/duration.ts';
import { awaitDriver, type LocalDriver } from './driver.ts';
import { Election } from './election.ts';
import { measureLeadership, measureOperations } from './metrics.ts';
import { resizerFor, type SidecarContext } from './resizer.ts';

/** With the driver gone only writes are left. If the API server is away too, a restart is worth more than they are. */
const PATIENCE_AFTER_LOSS = 10 * SECOND;

/** A sidecar's life: wait for the driver, work while leading, and leave nothing locked. */
export class Sidecar {
  readonly #context: SidecarContext;
  readonly #electionCluster: Cluster;
  #election?: Election;

  /** The election has a client of its own, so that a renewal never queues behind the work on claims. */
  constructor(context: SidecarContext, electionCluster: Cluster) {
    this.#context = context;
    this.#electionCluster = electionCluster;
  }

  get isOverdue(): boolean {
    return this.#election?.isOverdue ?? false;
  }

  /** Resolves after `stop`, and rejects if the driver is lost. Either way the Lease has been given up. */
  async run(stop: AbortSignal): Promise<void> {
    const { settings, log } = this.#context;
    const driver = await awaitDriver({ endpoint: settings.endpoint }, settings.timeout, stop, log);
    if (!driver) return;
    const { name, capabilities, lost } = driver;
    if (capabilities.expands === 'Never' && !capabilities.modifies)
      throw new Error(
        `the driver can neither expand nor modify volumes, so it needs no resizer: remove this container`,
      );
    log.info({ driver: name, ...capabilities }, 'connected to the driver');

    this.#election = this.#enterElection(name);
    try {
      await untilDone(this.#work(driver, AbortSignal.any([stop, lost])), lost);
    } finally {
      await this.#election?.resign();
    }
    if (!stop.aborted) throw new Error('the connection to the driver was lost: see its log');
  }

  #enterElection(driver: string): Election | undefined {
    const { settings, log, registry } = this.#context;
    if (!settings.election) return undefined;
    const { namespace, ...candidacy } = settings.election;
    const lease = { namespace, name: resizerLeaseName(driver) };
    const election = new Election(this.#electionCluster, { ...candidacy, lease }, log);
    measureLeadership(registry, () => election.isLeading);
    return election;
  }

  async #work({ name, calls }: LocalDriver, end: AbortSignal): Promise<void> {
    const onCall = measureOperations(this.#context.registry, name);
    for (const call of calls) onCall({ ...call, driver: name });
    const resize = resizerFor(name, onCall, this.#context);

    const election = this.#election;
    if (!election) return resize(end, () => !end.aborted);
    // A leader that loses the Lease becomes a standby. Exiting would turn an API server's outage into a crash loop.
    for (let term = await election.nextTerm(end); term; term = await election.nextTerm(end)) {
      const over = AbortSignal.any([end, term]);
      await resize(over, () => !over.aborted && election.isLeading);
    }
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
