import { existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { getRawAsset, isSea } from 'node:sea';
import { fileURLToPath } from 'node:url';

/** The path of a file that ships in the package, whether this code runs from source or from the bundle. */
export function packageFile(relativePath: string): string {
  // Its own folder is passed over, since dist/ has a package.json too.
  let folder = dirname(dirname(fileURLToPath(import.meta.url)));
  while (!existsSync(join(folder, 'package.json'))) {
    if (folder === dirname(folder)) throw new Error('package.json is missing: it must stay beside dist/ and proto/');
    folder = dirname(folder);
  }
  return join(folder, relativePath);
}

/** The single executable has no folder. It carries the files that scripts/executable.ts lists. */
export function readPackageFile(relativePath: string): Buffer {
  return isSea() ? Buffer.from(getRawAsset(relativePath) as ArrayBuffer) : readFileSync(packageFile(relativePath));
}

export function packageVersion(): string {
  const manifest: { version: string } = JSON.parse(readPackageFile('package.json').toString());
  return manifest.version;
}
