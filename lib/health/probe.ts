import type { Address } from '../csi/channel.ts';
import { Connection, type CallReport } from '../csi/connection.ts';
import { diagnose, identify, isReady, type AdvertisedMode, type Trouble } from '../csi/identity.ts';
import { SECOND } from '../units/duration.ts';

export interface Probe {
  /** Absent if the instance is healthy. */
  trouble?: Trouble;
  /** Known once the right driver has answered, ready or not. */
  advertised?: AdvertisedMode;
}

/** Half the time between pings, so that one probe has ended before the next is due. */
const PROBE_TIMEOUT = 5 * SECOND;

/** One look at an instance, over a connection of its own. It never rejects. */
export async function probe(driver: string, address: Address, report?: (call: CallReport) => void): Promise<Probe> {
  const deadline = Date.now() + PROBE_TIMEOUT;
  let connection: Connection | undefined;
  let advertised: AdvertisedMode | undefined;
  try {
    connection = new Connection(address);
    advertised = await identify(connection, driver, deadline, report);
    return (await isReady(connection, deadline, report))
      ? { advertised }
      : { advertised, trouble: { cause: 'NotReady', message: 'not ready' } };
  } catch (error) {
    return { advertised, trouble: diagnose(error, address) };
  } finally {
    connection?.close();
  }
}
