// The "cloud": a folder that the controller and all nodes share, with a file for each disk and a journal of its use.
import { appendFileSync, readFileSync } from 'node:fs';

const ENDS = { attached: 'detached', staged: 'unstaged' };

export const diskFile = (id: string): string => `/disks/${id}`;
const journalFile = (id: string): string => `${diskFile(id)}.journal`;

export function record(id: string, entry: string): void {
  appendFileSync(journalFile(id), `${entry}\n`);
}

export function mark(id: string, use: keyof typeof ENDS, node: string, on: boolean): void {
  record(id, `${on ? use : ENDS[use]} ${node}`);
}

export function inUse(id: string): boolean {
  const entries = readFileSync(journalFile(id), 'utf8').split('\n');
  return Object.entries(ENDS).some(([use, end]) =>
    entries.some((entry, at) => entry.startsWith(use) && !entries.includes(entry.replace(use, end), at)),
  );
}
