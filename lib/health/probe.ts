import type { Address } from '../csi/channel.ts';
import { Connection, type Reporter } from '../csi/connection.ts';
import { explainFailure, identify, isDriverReady } from '../csi/identity.ts';
import type { CallObserver } from '../csi/metrics.ts';
import type { Reader } from '../kube/cluster.ts';
import { formatSelector } from '../kube/selector.ts';
import { findInstances } from '../volume/driver/instances.ts';
import type { Plugin } from '../api/plugin.ts';
import { SECOND } from '../util/duration.ts';
import type { Probe } from './assess.ts';

type Outcome = Omit<Probe, 'name' | 'pod'>;

/** Half the time between pings, so that one probe has ended before the next is due. */
const PROBE_TIMEOUT = 5 * SECOND;

/** Probes all of a plugin's instances at once. */
export async function probeInstances(
  { cluster, clientTlsDir, onCall }: { cluster: Reader; clientTlsDir?: string; onCall: CallObserver },
  plugin: Plugin,
): Promise<Probe[]> {
  const [driver, { pods }] = [plugin.metadata.name, plugin.spec];
  const instances = await findInstances(cluster, plugin, clientTlsDir);
  if (pods && instances.length === 0) {
    // This stands in for the missing pods, so that their absence has a clock too.
    const message = `no pod in namespace ${pods.namespace} matches ${formatSelector(pods.selector)}`;
    return [{ name: driver, failure: { reason: 'NoPods', message } }];
  }
  return Promise.all(
    instances.map(async ({ name, address, pod }): Promise<Probe> => {
      if (!address) return { name, pod, failure: { reason: 'NoAddress', message: 'it has no address yet' } };
      return { name, pod, ...(await probe(driver, address, (call) => onCall({ ...call, driver }))) };
    }),
  );
}

/** It has a connection of its own, and never rejects. */
async function probe(driver: string, address: Address, report: Reporter): Promise<Outcome> {
  // gRPC reads a deadline by this machine's clock.
  const deadline = Date.now() + PROBE_TIMEOUT;
  const outcome: Outcome = {};
  let connection: Connection | undefined;
  try {
    connection = new Connection({ ...address, onCertificate: (expiry) => void (outcome.certificateExpiry = expiry) });
    outcome.advertised = await identify(connection, driver, deadline, report);
    outcome.bridgeVersion = connection.bridgeVersion;
    if (!(await isDriverReady(connection, deadline, report)))
      outcome.failure = { reason: 'NotReady', message: 'not ready' };
  } catch (error) {
    outcome.failure = explainFailure(error, address);
  } finally {
    connection?.close();
  }
  return outcome;
}
