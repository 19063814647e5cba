import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { basename } from 'node:path';
import { isSea } from 'node:sea';
import { fileURLToPath } from 'node:url';
import { Script } from 'node:vm';
import { readPackageFile } from '../lib/util/package.ts';

export function bytecodeFileOf(program: string): string {
  return `${program}.${process.version}-${process.platform}-${process.arch}.bytecode`;
}

/**
 * The built program, with the bytecode that the build saved for this very Node. Compiling is about half of a cold
 * start, and Node 20 has no cache of its own. With no bytecode, or with some that V8 refuses, it only starts slower.
 */
export function loadBundle(url: URL): { run(): void; saveBytecode(): void } {
  const filename = fileURLToPath(url);
  const bytecodeFile = bytecodeFileOf(filename);
  const read = (file: string): Buffer => (isSea() ? readPackageFile(`dist/${basename(file)}`) : readFileSync(file));
  const cachedData = isSea() || existsSync(bytecodeFile) ? read(bytecodeFile) : undefined;
  // The bundle is ASCII, and Latin-1 needs no decoding.
  const script = new Script(read(filename).toString('latin1'), { filename, cachedData });
  return {
    run: () => script.runInThisContext()(createRequire(url), url.href),
    saveBytecode: () => writeFileSync(bytecodeFile, script.createCachedData()),
  };
}
