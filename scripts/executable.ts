// `npm run executable [FOLDER]`: copies the Node that runs this, and puts the built program inside the copy.
import { execFileSync } from 'node:child_process';
import { chmodSync, copyFileSync, existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { bytecodeFileOf } from '../functions/bundle.ts';
import { CRD_FILES } from '../lib/cli/check/versions.ts';
import { packageFile } from '../lib/util/package.ts';

const PROGRAM = 'dist/program.js';
/** All that the program asks `readPackageFile` for. */
const ASSETS = [PROGRAM, bytecodeFileOf(PROGRAM), 'package.json', 'proto/csi.proto', ...CRD_FILES];
/** Node looks for the program once this marker in its binary has been switched on. */
const FUSE = 'NODE_SEA_FUSE_fce680ab2cc467b6e072b8b5df1996b2';
const POSTJECT = createRequire(import.meta.url).resolve('postject/dist/cli.js');

function fail(message: string): never {
  console.error(`error: ${message}`);
  process.exit(1);
}

function run(program: string, ...args: string[]): void {
  execFileSync(program, args, { stdio: 'pipe' });
}

function writeBlob(scratch: string): string {
  const [config, output] = [join(scratch, 'config.json'), join(scratch, 'blob')];
  const assets = Object.fromEntries(ASSETS.map((file) => [file, packageFile(file)]));
  const main = packageFile('dist/cli.js');
  writeFileSync(config, JSON.stringify({ main, output, assets, disableExperimentalSEAWarning: true }));
  run(process.execPath, '--experimental-sea-config', config);
  return output;
}

function inject(executable: string, blob: string): void {
  const isMac = process.platform === 'darwin';
  if (isMac) run('codesign', '--remove-signature', executable);
  const segment = isMac ? ['--macho-segment-name', 'NODE_SEA'] : [];
  run(process.execPath, POSTJECT, executable, 'NODE_SEA_BLOB', blob, '--sentinel-fuse', FUSE, ...segment);
  // macOS on Arm starts nothing that is unsigned.
  if (isMac) run('codesign', '--sign', '-', executable);
}

if (Object.entries(process.config.variables).some(([name, value]) => name === 'node_shared' && value))
  fail(`${process.execPath} only loads a shared library, so it cannot become one file. Use a build from nodejs.org.`);
const missing = ASSETS.find((file) => !existsSync(packageFile(file)));
if (missing) fail(`${missing} is missing. Run "npm run build" with this Node first.`);

const folder = process.argv[2] ?? packageFile('bin');
const executable = join(folder, process.platform === 'win32' ? 'kubectl-expand.exe' : 'kubectl-expand');
const scratch = mkdtempSync(join(tmpdir(), 'csi-expander-'));
try {
  mkdirSync(folder, { recursive: true });
  copyFileSync(process.execPath, executable);
  chmodSync(executable, 0o755);
  inject(executable, writeBlob(scratch));
  console.log(executable);
} catch (error) {
  // It would be a plain Node under our name.
  rmSync(executable, { force: true });
  throw error;
} finally {
  rmSync(scratch, { recursive: true, force: true });
}
