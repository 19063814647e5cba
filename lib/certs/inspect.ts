import { createPrivateKey, X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';
import { certificatesIn } from '../http/expiry.ts';
import { unlessThrown } from '../util/errors.ts';
import type { KeyPair } from './issue.ts';

/** Each certificate of a PEM bundle that can be read. */
export function splitBundle(bundle: string): string[] {
  return certificatesIn(bundle).map(String);
}

/** When the pair expires; undefined if it is damaged, or its halves do not belong together. */
export function expiryOf({ cert, key }: KeyPair): number | undefined {
  const parsed = parse(cert);
  return parsed && unlessThrown(() => parsed.checkPrivateKey(createPrivateKey(key)))
    ? Date.parse(parsed.validTo)
    : undefined;
}

export function isSignedBy(cert: string, authority: string): boolean {
  const issuer = parse(authority);
  return (issuer && parse(cert)?.verify(issuer.publicKey)) ?? false;
}

/** Whether one of the authorities has signed a certificate of the chain. */
export function isTrusted(chain: string, authorities: string[]): boolean {
  return splitBundle(chain).some((cert) => authorities.some((authority) => isSignedBy(cert, authority)));
}

export function carriesNames({ cert }: KeyPair, names: string[]): boolean {
  const parsed = parse(cert);
  return names.every((name) => (isIP(name) ? parsed?.checkIP(name) : parsed?.checkHost(name, { subject: 'never' })));
}

function parse(cert: string): X509Certificate | undefined {
  return unlessThrown(() => new X509Certificate(cert));
}
