import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createAuthority, issue, type KeyPair, type Subject, type Validity } from '../lib/certs/issue.ts';
import { DAY } from '../lib/util/duration.ts';
import { LOOPBACK } from './ports.ts';

/** A folder laid out as a mounted TLS Secret. */
export interface TlsFiles {
  folder: string;
  caFile: string;
  certFile: string;
  keyFile: string;
}

export const LOOPBACK_SERVER: Subject = { commonName: 'localhost', usage: 'server', names: [LOOPBACK, 'localhost'] };

const forAYear = (): Validity => ({ from: Date.now(), until: Date.now() + 365 * DAY });

/** A throwaway certificate authority. */
export class LabAuthority {
  readonly keyPair: KeyPair;

  private constructor(keyPair: KeyPair) {
    this.keyPair = keyPair;
  }

  static async create(): Promise<LabAuthority> {
    return new LabAuthority(await createAuthority('csi-expander lab', forAYear()));
  }

  issue(subject: Subject, validity = forAYear()): Promise<KeyPair> {
    return issue(this.keyPair, subject, validity);
  }

  /** Writes ca.crt and a new tls.crt and tls.key, over any that are there. */
  async write(folder: string, subject: Subject, validity?: Validity): Promise<TlsFiles> {
    const { cert, key } = await this.issue(subject, validity);
    const files = tlsFilesIn(folder);
    mkdirSync(folder, { recursive: true });
    writeFileSync(files.caFile, this.keyPair.cert);
    writeFileSync(files.certFile, cert);
    writeFileSync(files.keyFile, key, { mode: 0o600 });
    return files;
  }
}

export function tlsFilesIn(folder: string): TlsFiles {
  return {
    folder,
    caFile: join(folder, 'ca.crt'),
    certFile: join(folder, 'tls.crt'),
    keyFile: join(folder, 'tls.key'),
  };
}
