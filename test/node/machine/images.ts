// Builds every image from this machine's own files, so that no registry is needed.
import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { cp, mkdir, readdir, realpath, rm, symlink, writeFile } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { build } from 'esbuild';
import { hasPatroni, locate, postgresFolder } from './prerequisites.ts';

// Knative looks up no digest for an image under dev.local.
export const images = {
  product: 'dev.local/csi-expander:test',
  driver: 'dev.local/loop-driver:test',
  postgres: 'dev.local/postgres:test',
  sandbox: 'dev.local/sandbox:test',
};

/** Made only if `RELEASED_DIR` names a built checkout of the last release. */
export const releasedImage = 'dev.local/csi-expander:released';
const RELEASED_SETTINGS = 'USER 65532:65532\nENTRYPOINT ["node", "/app/dist/cli.js"]';

/** Made only if Debian's Patroni is installed. */
export const patroniImage = 'dev.local/patroni:test';
const PYTHON_PACKAGES = '/usr/lib/python3/dist-packages';
/** What Patroni and patronictl import, with Kubernetes as the store. */
const PATRONI_NEEDS = /^(patroni|cdiff|click|dateutil|prettytable|psutil|psycopg2|six|urllib3|wcwidth|yaml)\b/;

const repository = resolve(import.meta.dirname, '../../..');
const output = (program: string, ...args: string[]): string => execFileSync(program, args, { encoding: 'utf8' }).trim();

/** Leaves one OCI archive for each of `images` in `folder`. */
export async function buildImages(folder: string): Promise<void> {
  const scratch = join(folder, 'scratch');
  const storage = ['--root', join(scratch, 'storage'), '--runroot', join(scratch, 'run'), '--storage-driver', 'vfs'];
  const buildah = (...args: string[]) =>
    execFileSync('buildah', [...storage, ...args], { stdio: 'pipe', encoding: 'utf8' });
  const bud = (tag: string, ...args: string[]) =>
    buildah('bud', '--isolation', 'chroot', '--pull-never', '--tag', tag, ...args);
  const assemble = async (tag: string, from: string, last: string, fill: (root: string) => Promise<void>) => {
    const context = join(scratch, 'context');
    await mkdir(join(context, 'root'), { recursive: true });
    await fill(join(context, 'root'));
    await writeFile(join(context, 'Dockerfile'), `FROM ${from}\nCOPY root /\n${last}\n`);
    bud(tag, context);
    await rm(context, { recursive: true });
  };

  const node = await realpath(process.env.IMAGE_NODE_BIN ?? process.execPath);
  console.log(`Building the images on Node ${output(node, '--version')}`);
  const base = 'dev.local/node:test';
  await assemble(images.sandbox, 'scratch', 'ENTRYPOINT ["/bin/sleep", "inf"]', addBusybox);
  // The build stays offline, with this machine's npm cache: it would know nothing of a proxy or a private registry.
  const settings = 'ENV PATH=/usr/local/bin:/bin npm_config_offline=true npm_config_cache=/cache';
  await assemble(base, 'scratch', settings, (root) => addNode(root, node));
  const cache = `${await fillNpmCache(node, join(scratch, 'npm'))}:/cache`;
  bud(images.product, '--build-arg', `BASE_IMAGE=${base}`, '--volume', cache, repository);
  await assemble(images.driver, base, 'ENTRYPOINT ["node", "/driver/main.cjs"]', addDriver);
  // SIGTERM would have the server wait for its clients to leave.
  await assemble(images.postgres, base, 'USER 999:999\nSTOPSIGNAL SIGINT', addPostgres);
  const released = process.env.RELEASED_DIR;
  if (released) await assemble(releasedImage, base, RELEASED_SETTINGS, (root) => addRelease(root, released));

  if (hasPatroni)
    await assemble(patroniImage, images.sandbox, 'USER 999:999\nENV PATH=/usr/local/bin:/bin', addPatroni);

  const optional = { ...(released && { released: releasedImage }), ...(hasPatroni && { patroni: patroniImage }) };
  for (const [name, tag] of Object.entries({ ...images, ...optional })) {
    buildah('push', '--disable-compression', tag, `oci-archive:${join(folder, name)}.tar:${tag}`);
  }
  await rm(scratch, { recursive: true });
}

async function fillNpmCache(node: string, folder: string): Promise<string> {
  for (const file of ['package.json', 'package-lock.json']) await cp(join(repository, file), join(folder, file));
  const npm = join(dirname(node), 'npm');
  output(node, npm, 'ci', '--silent', '--prefix', folder, '--prefer-offline', '--ignore-scripts', '--no-audit');
  return output(node, npm, 'config', 'get', 'cache', '--silent');
}

async function addBusybox(root: string): Promise<void> {
  await addProgram(root, locate('busybox'), 'busybox');
  for (const applet of output('busybox', '--list').split('\n'))
    await link(root, '/usr/local/bin/busybox', `/bin/${applet}`);
  await link(root, '/bin/env', '/usr/bin/env');
  await mkdir(join(root, 'tmp'));
}

async function addNode(root: string, node: string): Promise<void> {
  await addBusybox(root);
  await addProgram(root, node, 'node');
  const npm = await realpath(join(dirname(node), 'npm'));
  await cp(resolve(npm, '../..'), join(root, 'usr/local/npm'), { recursive: true, verbatimSymlinks: true });
  await link(root, '/usr/local/npm/bin/npm-cli.js', '/usr/local/bin/npm');
}

/** What the last stage of its Dockerfile copies. */
async function addRelease(root: string, checkout: string): Promise<void> {
  for (const name of ['package.json', 'proto', 'dist'])
    await cp(join(checkout, name), join(root, 'app', name), { recursive: true });
}

async function addDriver(root: string): Promise<void> {
  const source = join(repository, 'test/node/driver');
  const outfile = join(root, 'driver/main.cjs');
  await build({ entryPoints: [join(source, 'main.ts')], outfile, bundle: true, platform: 'node', logLevel: 'warning' });
  await cp(join(repository, 'proto/csi.proto'), join(root, 'driver/csi.proto'));
  for (const file of ['node.proto', 'registration.proto']) await cp(join(source, file), join(root, 'driver', file));
  for (const program of ['mkfs.xfs', 'xfs_growfs']) await addProgram(root, locate(program), program);
  if (process.env.CSI_RESIZER_BIN) await addProgram(root, process.env.CSI_RESIZER_BIN, 'csi-resizer');
  // Without the real one, the bridge patch still needs a container to remove.
  else await writeFile(join(root, 'usr/local/bin/csi-resizer'), '#!/bin/sh\nexec sleep inf\n', { mode: 0o755 });
}

async function addPostgres(root: string): Promise<void> {
  for (const program of ['postgres', 'initdb', 'pg_basebackup', 'pg_isready', 'psql'])
    await addProgram(root, join(postgresFolder('bindir'), program), program);
  for (const module of ['dict_snowball', 'libpqwalreceiver', 'plpgsql'])
    await addWithLibraries(root, join(postgresFolder('pkglibdir'), `${module}.so`));
  const share = postgresFolder('sharedir');
  await cp(share, join(root, share), { recursive: true, dereference: true });
  await mkdir(join(root, 'etc'), { recursive: true });
  await writeFile(join(root, 'etc/passwd'), 'postgres:x:999:999::/data:/bin/sh\n');
}

async function addPatroni(root: string): Promise<void> {
  await addPostgres(root);
  for (const program of ['pg_controldata', 'pg_ctl', 'pg_waldump'])
    await addProgram(root, join(postgresFolder('bindir'), program), program);
  for (const program of ['patroni', 'patronictl', 'python3']) await addProgram(root, `/usr/bin/${program}`, program);
  await link(root, '/usr/local/bin/python3', '/usr/bin/python3');

  const standardLibrary = output('/usr/bin/python3', '-c', 'import sysconfig; print(sysconfig.get_path("stdlib"))');
  const packages = (await readdir(PYTHON_PACKAGES)).filter((name) => PATRONI_NEEDS.test(name));
  const paths = [standardLibrary, ...packages.map((name) => join(PYTHON_PACKAGES, name))];
  // Half of the standard library's size is only for building extensions.
  const filter = (path: string) => !path.startsWith(join(standardLibrary, 'config-'));
  for (const path of paths) await cp(path, join(root, path), { recursive: true, dereference: true, filter });
  const extensions = output('find', ...paths, '-name', '*.so').split('\n');
  for (const extension of extensions.filter(filter)) await addWithLibraries(root, extension);
}

async function addProgram(root: string, program: string | undefined, name: string): Promise<void> {
  if (!program || !existsSync(program)) throw new Error(`cannot find ${program ?? name}`);
  const path = await realpath(program);
  await addWithLibraries(root, path);
  if (path !== `/usr/local/bin/${name}`) await link(root, path, `/usr/local/bin/${name}`);
}

/** Copies a file and its libraries to the paths that they have here, where the loader will look for them. */
async function addWithLibraries(root: string, path: string): Promise<void> {
  const libraries = output('sh', '-c', 'ldd "$0" 2>/dev/null || true', path).match(/\/\S+(?= \(0x)/g) ?? [];
  for (const file of [path, ...libraries]) await cp(file, join(root, file), { dereference: true });
}

async function link(root: string, target: string, path: string): Promise<void> {
  await mkdir(dirname(join(root, path)), { recursive: true });
  if (!existsSync(join(root, path)) || path.startsWith('/usr/')) await symlink(target, join(root, path));
}

// By itself, it makes the images for a cluster elsewhere.
if (process.argv[1] === import.meta.filename) await buildImages(resolve(process.argv[2] ?? 'images'));
