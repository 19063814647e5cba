// The "cloud": a folder that controller and node share, with a file for each disk and a marker for each use of one.
import { existsSync, rmSync, writeFileSync } from 'node:fs';

type Use = 'attached' | 'staged';

export const diskFile = (id: string): string => `/disks/${id}`;

export function mark(id: string, use: Use, on: boolean): void {
  if (on) writeFileSync(`${diskFile(id)}.${use}`, '');
  else rmSync(`${diskFile(id)}.${use}`, { force: true });
}

export const inUse = (id: string): boolean =>
  ['attached', 'staged'].some((use) => existsSync(`${diskFile(id)}.${use}`));
