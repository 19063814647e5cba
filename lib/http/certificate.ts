import { readFileSync } from 'node:fs';
import { createSecureContext, type Server } from 'node:tls';
import type { Logger } from '../util/log.ts';
import { messageOf } from '../util/text.ts';

export interface CertificateFiles {
  certFile: string;
  keyFile: string;
  /** The authority that clients' certificates must come from. */
  caFile?: string;
}

export interface Certificate {
  cert: string;
  key: string;
  ca?: string;
}

/** Gives the same object until the certificate changes. While it gives none, every handshake fails. */
export type CertificateSource = () => Certificate | undefined;

/**
 * Returns a function that gives the certificate as it is on disk now: the same object while the files are unchanged,
 * and the last good one while they are half replaced. It throws here if there is no good one to begin with.
 */
export function followCertificate(files: CertificateFiles, log: Logger): () => Certificate {
  const read = (): Certificate => ({
    cert: readFileSync(files.certFile, 'utf8'),
    key: readFileSync(files.keyFile, 'utf8'),
    ca: files.caFile && readFileSync(files.caFile, 'utf8'),
  });
  let current: Certificate;
  try {
    current = checked(read());
  } catch (error) {
    throw new Error(
      `cannot use the certificate ${files.certFile} with the key ${files.keyFile} (${messageOf(error)}): they must be a matching PEM pair, as "csi-expander certs" makes`,
    );
  }

  let lastComplaint: string | undefined;
  return () => {
    try {
      const onDisk = read();
      if (onDisk.cert === current.cert && onDisk.key === current.key && onDisk.ca === current.ca) return current;
      current = checked(onDisk);
      lastComplaint = undefined;
      log.info({ file: files.certFile }, 'serving a renewed certificate');
    } catch (error) {
      const cause = messageOf(error);
      if (cause !== lastComplaint)
        log.warn({ file: files.certFile, cause }, 'the certificate on disk is unusable; keeping the last good one');
      lastComplaint = cause;
    }
    return current;
  };
}

/** Has each new connection to `server`, which was made with `served`, use the certificate as it is by then. */
export function keepServing<S extends Server>(
  server: S,
  served: Certificate | undefined,
  certificate: CertificateSource,
): S {
  return server.prependListener('connection', () => {
    const current = certificate();
    if (current && current !== served) server.setSecureContext((served = current));
  });
}

function checked(certificate: Certificate): Certificate {
  // An empty file passes for "none given", and with no authority the system's would be trusted.
  if (Object.values(certificate).some((pem) => pem !== undefined && !pem.includes('-----END ')))
    throw new Error('a file holds no PEM data');
  createSecureContext(certificate);
  return certificate;
}
