import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expiriesIn, HOW_TO_RENEW, readPem } from '../http/expiry.ts';
import { messageOf, printable } from '../util/text.ts';
import { timestamp } from '../util/duration.ts';
import { NoClientCertificate, type Address } from './channel.ts';
import type { Connection, Reporter } from './connection.ts';
import { CsiError } from './errors.ts';

/** Unknown: the driver advertises neither. */
export type AdvertisedMode = 'Online' | 'Offline' | 'Unknown';

export interface Capabilities {
  advertised: AdvertisedMode;
  /** Who expands: a call to the controller, only the kubelet, or nobody. */
  expands: 'Controller' | 'Node' | 'Never';
  modifies: boolean;
  singleNodeMultiWriter: boolean;
}

/** Why a driver cannot be used. */
export interface DriverReason {
  reason: 'NoSocket' | 'Refused' | 'NoAnswer' | 'WrongDriver' | 'BadCertificate' | 'NoClientCertificate' | 'Failed';
  message: string;
}

class WrongDriver extends Error {}

/** A bridge that distrusts our certificate sends no alert: it hangs up before its first word of gRPC. */
const REFUSED_HANDSHAKE = /certificate|altnames|SSL|TLS|Last error: (Failed to connect|\w+ (ECONNRESET|EPIPE))/i;

/** Checks that this is the named driver, before anything secret is sent to it, and asks how it expands. */
export async function identify(
  connection: Connection,
  driver: string,
  deadline: number,
  report?: Reporter,
): Promise<AdvertisedMode> {
  const { name } = await connection.call('GetPluginInfo', {}, deadline, report);
  if (name !== driver) throw new WrongDriver(`it is "${printable(name, 80)}", not ${driver}`);

  const { capabilities } = await connection.call('GetPluginCapabilities', {}, deadline, report);
  const modes = capabilities.map(({ volumeExpansion }) => volumeExpansion?.type);
  return modes.includes('ONLINE') ? 'Online' : modes.includes('OFFLINE') ? 'Offline' : 'Unknown';
}

export async function askCapabilities(
  connection: Connection,
  driver: string,
  deadline: number,
  report?: Reporter,
): Promise<Capabilities> {
  const rpcs = async (method: 'ControllerGetCapabilities' | 'NodeGetCapabilities'): Promise<unknown[]> => {
    try {
      return (await connection.call(method, {}, deadline, report)).capabilities.map(({ rpc }) => rpc?.type);
    } catch (error) {
      if (error instanceof CsiError && error.code === 'UNIMPLEMENTED') return [];
      throw error;
    }
  };
  const [advertised, controller] = await Promise.all([
    identify(connection, driver, deadline, report),
    rpcs('ControllerGetCapabilities'),
  ]);
  const expandsOnNode = async (): Promise<boolean> => (await rpcs('NodeGetCapabilities')).includes('EXPAND_VOLUME');
  return {
    advertised,
    expands: controller.includes('EXPAND_VOLUME') ? 'Controller' : (await expandsOnNode()) ? 'Node' : 'Never',
    modifies: controller.includes('MODIFY_VOLUME'),
    singleNodeMultiWriter: controller.includes('SINGLE_NODE_MULTI_WRITER'),
  };
}

/** Resolves true if the driver is ready, and false if it is still starting. An absent answer means ready. */
export async function isDriverReady(connection: Connection, deadline: number, report?: Reporter): Promise<boolean> {
  return (await connection.call('Probe', {}, deadline, report)).ready?.value ?? true;
}

/** Names the cause of a failure to connect or identify. The same fault always gets the same words. */
export function explainFailure(error: unknown, address: Address): DriverReason {
  const { endpoint, insecure } = address;
  const text = messageOf(error);
  if (error instanceof WrongDriver) return { reason: 'WrongDriver', message: `wrong driver: ${text}` };
  if (error instanceof NoClientCertificate)
    return { reason: 'NoClientCertificate', message: `no client certificate: ${text}` };
  if (error instanceof CsiError && error.code === 'DEADLINE_EXCEEDED')
    return { reason: 'NoAnswer', message: 'no answer in time' };
  if (error instanceof CsiError && error.code === 'UNAVAILABLE') {
    if (endpoint.kind === 'unix' ? !existsSync(endpoint.path) : /no socket/.test(text))
      return { reason: 'NoSocket', message: 'no socket' };
    if (endpoint.kind === 'unix' && /EACCES/.test(text))
      return { reason: 'Refused', message: "permission denied: set runAsUser to the socket's owner, usually 0" };
    if (/ECONNREFUSED|connection refused/.test(text)) return { reason: 'Refused', message: 'connection refused' };
    if (endpoint.kind === 'tcp' && !insecure && REFUSED_HANDSHAKE.test(text))
      return { reason: 'BadCertificate', message: `bad certificate: ${whichCertificate(text, address)}` };
  }
  // grpc-js stamps its connection errors with the time, which would make each one a change of status.
  return {
    reason: 'Failed',
    message: printable(text.replace(/ \(\d{4}-\d\d-\d\dT[^)]*\)| Resolution note:.*$/g, ''), 200),
  };
}

/** Our TLS library says what is wrong with the bridge's certificate. What is wrong with ours we must find ourselves. */
function whichCertificate(failure: string, { driver, clientTlsDir = '' }: Address): string {
  const expiriesOf = (file: string): number[] => expiriesIn(readPem(join(clientTlsDir, file)));
  const [client = Infinity] = expiriesOf('tls.crt');
  // While authorities are being changed the file has both.
  const authority = Math.max(...expiriesOf('ca.crt'));
  const now = Date.now();
  if (authority === -Infinity) return `our ca.crt holds no certificate. ${HOW_TO_RENEW}`;
  if (authority <= now) return `the authority's certificate expired at ${timestamp(authority)}. ${HOW_TO_RENEW}`;
  if (client <= now) return `our client certificate expired at ${timestamp(client)}. ${HOW_TO_RENEW}`;
  if (/certificate has expired/.test(failure)) return `the bridge's certificate has expired. ${HOW_TO_RENEW}`;
  if (/not yet valid/.test(failure)) return "the bridge's certificate is not valid yet: check this node's clock";
  if (/altnames/.test(failure)) return `the bridge's certificate does not name ${driver}`;
  if (/unable to (verify|get)|self.signed|signature failure/.test(failure))
    return "the bridge's certificate comes from an authority that we do not trust";
  return 'the bridge ended the handshake, probably because it does not trust our client certificate: see its log';
}
