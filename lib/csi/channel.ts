import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { checkServerIdentity } from 'node:tls';
import { Client, credentials, type ChannelCredentials, type ChannelOptions } from '@grpc/grpc-js';
import { messageOf } from '../util/text.ts';
import { SECOND } from '../util/duration.ts';
import { formatEndpoint, type Endpoint } from './endpoint.ts';

/** Where a driver listens, and what protects the way there. */
export interface Address {
  endpoint: Endpoint;
  /** Allows TCP without TLS. */
  insecure?: boolean;
  /** The name that a bridge's certificate must carry. */
  driver?: string;
  /** Holds ca.crt, tls.crt and tls.key. They are read for each connection, so a renewal needs no restart. */
  clientTlsDir?: string;
  /** Hears when the certificate of a bridge that we trust expires. */
  onCertificate?: (expiry: number) => void;
}

/** Every answer that we ask for is a few hundred bytes. */
export const MAX_MESSAGE_BYTES = 1024 * 1024;

const OPTIONS: ChannelOptions = {
  // Otherwise a new client inherits an old one's backoff, and fails against a live server.
  'grpc.use_local_subchannel_pool': 1,
  // Whether a call is repeated is decided under the claim's lock, not by the library.
  'grpc.enable_retries': 0,
  'grpc.enable_channelz': 0,
  'grpc.enable_http_proxy': 0,
  'grpc.service_config_disable_resolution': 1,
  'grpc.max_receive_message_length': MAX_MESSAGE_BYTES,
};

/** Notices a bridge whose node has gone silent. Drivers themselves hang up on clients that ping this often. */
const KEEPALIVE: ChannelOptions = { 'grpc.keepalive_time_ms': 5 * SECOND, 'grpc.keepalive_timeout_ms': 5 * SECOND };

export class NoClientCertificate extends Error {}

/** A gRPC client with a connection of its own, which it makes at the first call. */
export function openChannel(address: Address): Client {
  const { endpoint, insecure, driver } = address;
  if (endpoint.kind === 'unix') {
    return new Client(`unix://${endpoint.path}`, credentials.createInsecure(), {
      ...OPTIONS,
      'grpc.default_authority': 'localhost',
    });
  }
  const target = formatEndpoint(endpoint).replace('tcp://', 'dns:///');
  if (insecure) return new Client(target, credentials.createInsecure(), OPTIONS);
  return new Client(target, mutualTls(address), { ...OPTIONS, ...KEEPALIVE, 'grpc.ssl_target_name_override': driver });
}

function mutualTls({ clientTlsDir, onCertificate }: Address): ChannelCredentials {
  if (!clientTlsDir) {
    throw new NoClientCertificate(
      'TCP needs mutual TLS: start csi-expander with --client-tls-dir, or set spec.insecure',
    );
  }
  const read = (file: string): Buffer => readFileSync(join(clientTlsDir, file));
  try {
    return credentials.createSsl(read('ca.crt'), read('tls.key'), read('tls.crt'), {
      checkServerIdentity(name, certificate) {
        const mismatch = checkServerIdentity(name, certificate);
        if (!mismatch) onCertificate?.(Date.parse(certificate.valid_to));
        return mismatch;
      },
    });
  } catch (error) {
    throw new NoClientCertificate(
      `${messageOf(error)}: make the certificates with "csi-expander certs", --manage-certificates or cert-manager. A new Secret takes a minute to be mounted`,
    );
  }
}
