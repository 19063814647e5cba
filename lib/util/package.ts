import { existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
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

export function packageVersion(): string {
  const manifest: { version: string } = JSON.parse(readFileSync(packageFile('package.json'), 'utf8'));
  return manifest.version;
}
