// An expired certificate fails at the other end of a connection, where nobody looks. So the process that holds it reports it too.
import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { Gauge, type Registry } from 'prom-client';
import { unlessThrown } from '../util/errors.ts';
import type { Logger } from '../util/log.ts';
import { DAY, HOUR, SECOND, timestamp } from '../util/duration.ts';

/** We and cert-manager both renew well before this. */
export const EXPIRY_NOTICE = 21 * DAY;
export const HOW_TO_RENEW =
  'Run "csi-expander certs", or see why --manage-certificates or cert-manager has not renewed it';

/** Each gives the PEM that is in use now, if any. */
export type Certificates = Partial<Record<'webhook' | 'client' | 'bridge', () => string | undefined>>;

/** Each certificate of a PEM bundle that can be read. */
export function certificatesIn(bundle = ''): X509Certificate[] {
  const blocks = bundle.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [];
  return blocks.flatMap((block) => unlessThrown(() => new X509Certificate(block)) ?? []);
}

export function expiriesIn(bundle?: string): number[] {
  return certificatesIn(bundle).map(({ validTo }) => Date.parse(validTo));
}

/** Undefined if it cannot be read, as when an optional Secret is absent. */
export function readPem(file: string): string | undefined {
  return unlessThrown(() => readFileSync(file, 'utf8'));
}

/** Gives each expiry as a metric. One that is near or past is also logged, now and every hour. */
export function reportExpiries(
  certificates: Certificates,
  { log, registry }: { log: Logger; registry: Registry },
): void {
  const current = (): { certificate: string; expiry: number }[] =>
    Object.entries(certificates).flatMap(([certificate, read]) => {
      const [expiry] = expiriesIn(read());
      return expiry === undefined ? [] : { certificate, expiry };
    });

  new Gauge({
    name: 'csi_expander_certificate_expiry_timestamp_seconds',
    help: 'When a certificate that this process shows to its peers expires.',
    labelNames: ['certificate'],
    registers: [registry],
    collect() {
      this.reset();
      for (const { certificate, expiry } of current()) this.set({ certificate }, expiry / SECOND);
    },
  });

  const complain = (): void => {
    for (const { certificate, expiry } of current()) {
      const left = expiry - Date.now();
      if (left >= EXPIRY_NOTICE) continue;
      const message = `the ${certificate} certificate ${left > 0 ? 'expires' : 'expired'} at ${timestamp(expiry)}. ${HOW_TO_RENEW}`;
      log[left > 0 ? 'warn' : 'error']({ certificate }, message);
    }
  };
  complain();
  setInterval(complain, HOUR).unref();
}
