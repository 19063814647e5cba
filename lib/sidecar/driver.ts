import { repeat, sleep, unlessAborted } from '../util/sleep.ts';
import type { Address } from '../csi/channel.ts';
import { Connection, type CallReport, type Reporter } from '../csi/connection.ts';
import { formatEndpoint } from '../csi/endpoint.ts';
import { askCapabilities, explainFailure, isDriverReady, type Capabilities } from '../csi/identity.ts';
import type { Logger } from '../util/log.ts';
import { MINUTE, SECOND } from '../util/duration.ts';

/** The driver in the sidecar's pod. */
export interface LocalDriver {
  name: string;
  capabilities: Capabilities;
  /** The calls by which it was identified. */
  calls: CallReport[];
  /** Aborts when its connection breaks. */
  lost: AbortSignal;
}

const FIRST_PAUSE = 50;
const LONGEST_PAUSE = SECOND;
const REMINDER_INTERVAL = 30 * SECOND;
/** grpc-js closes a connection after 30 minutes without a call, which would look like the driver's death. */
const KEEP_OPEN_INTERVAL = 10 * MINUTE;

/** Waits for as long as it takes, and then stays connected. Undefined if `stop` comes first. */
export async function awaitDriver(
  address: Address,
  timeout: number,
  stop: AbortSignal,
  log: Logger,
): Promise<LocalDriver | undefined> {
  let logged = { cause: '', at: 0 };
  for (let pause = FIRST_PAUSE; !stop.aborted; pause = Math.min(2 * pause, LONGEST_PAUSE)) {
    const connection = new Connection(address);
    // Closing a connection does not end its calls, and a driver that hangs must not delay a shutdown.
    const found = await unlessAborted(handshake(connection, timeout, stop), stop).catch(
      (error: unknown) => explainFailure(error, address).message,
    );
    if (typeof found === 'object') return found;
    connection.close();
    if (stop.aborted) break;
    if (found !== logged.cause || Date.now() > logged.at + REMINDER_INTERVAL) {
      log.info({ address: formatEndpoint(address.endpoint), cause: found }, 'waiting for the driver');
      logged = { cause: found, at: Date.now() };
    }
    await sleep(pause, stop);
  }
  return undefined;
}

/** The driver, or why it cannot be used yet. */
async function handshake(connection: Connection, timeout: number, stop: AbortSignal): Promise<LocalDriver | string> {
  const calls: CallReport[] = [];
  const report: Reporter = (call) => void calls.push(call);
  if (!(await isDriverReady(connection, Date.now() + timeout, report))) return 'it says that it is not ready';
  const { name } = await connection.call('GetPluginInfo', {}, Date.now() + timeout);
  if (!name) return 'it gives no name';
  const capabilities = await askCapabilities(connection, name, Date.now() + timeout, report);

  const lost = new AbortController();
  connection.onLost(() => lost.abort());
  void sleep(KEEP_OPEN_INTERVAL, stop).then(() =>
    repeat(KEEP_OPEN_INTERVAL, stop, async () => {
      await connection.call('GetPluginInfo', {}, Date.now() + timeout).catch(() => {});
    }),
  );
  return { name, capabilities, calls, lost: lost.signal };
}
