import { createPrivateKey, X509Certificate } from 'node:crypto';
import type { KeyPair } from './issue.ts';

/** Each certificate of a PEM bundle that can be read. */
export function splitBundle(bundle: string): string[] {
  const blocks = bundle.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [];
  return blocks.flatMap((block) => parse(block)?.toString() ?? []);
}

/** When the pair expires; undefined if it is damaged, or its halves do not belong together. */
export function expiryOf({ cert, key }: KeyPair): number | undefined {
  try {
    const certificate = new X509Certificate(cert);
    return certificate.checkPrivateKey(createPrivateKey(key)) ? Date.parse(certificate.validTo) : undefined;
  } catch {
    return undefined;
  }
}

export function isSignedBy({ cert }: KeyPair, authority: KeyPair): boolean {
  return parse(cert)?.verify(new X509Certificate(authority.cert).publicKey) ?? false;
}

export function carriesNames({ cert }: KeyPair, names: string[]): boolean {
  return names.every((name) => parse(cert)?.checkHost(name, { subject: 'never' }));
}

function parse(cert: string): X509Certificate | undefined {
  try {
    return new X509Certificate(cert);
  } catch {
    return undefined;
  }
}
