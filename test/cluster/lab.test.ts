import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import test from 'ava';
import { findBinaries } from '../../lab/binaries.ts';
import { LabCluster } from '../../lab/cluster.ts';
import { envtestArchive } from '../../lab/envtest.ts';
import { eventually } from '../../lab/eventually.ts';
import { reservePort } from '../../lab/ports.ts';
import { Program, runProgram, succeeded } from '../../lab/program.ts';
import { checkPolicies } from '../../lib/cli/check/policies.ts';
import { packageFile } from '../../lib/util/package.ts';
import { newFolder, owned } from '../support/lab.ts';

const NAMES = ['etcd', 'kube-apiserver', 'kubectl'];
const quietly = () => {};

function withScripts(folder, names, script = '') {
  mkdirSync(folder, { recursive: true });
  for (const name of names) writeFileSync(join(folder, name), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  return folder;
}

/** An archive laid out as envtest's, on a loopback server, and an empty home. */
async function setUp(t) {
  const source = newFolder(t);
  withScripts(join(source, 'controller-tools/envtest'), NAMES);
  succeeded(await runProgram('tar', ['-czf', 'archive.tar.gz', 'controller-tools'], { cwd: source }));
  const bytes = readFileSync(join(source, 'archive.tar.gz'));
  let downloads = 0;
  const server = createServer((_, response) => (downloads++, response.setHeader('connection', 'close').end(bytes)));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => void server.close());
  const archive = {
    url: `http://127.0.0.1:${server.address().port}/`,
    sha512: createHash('sha512').update(bytes).digest('hex'),
  };
  const HOME = newFolder(t);
  return { archive, HOME, cache: join(HOME, '.cache/csi-expander'), downloads: () => downloads };
}

test('KUBEBUILDER_ASSETS comes before PATH, and a wrong one is refused', async (t) => {
  const { archive, HOME, downloads } = await setUp(t);
  const [assets, PATH] = [withScripts(newFolder(t), NAMES), withScripts(newFolder(t), NAMES)];
  t.is((await findBinaries(quietly, { HOME, PATH, KUBEBUILDER_ASSETS: assets }, archive)).etcd, join(assets, 'etcd'));
  t.is((await findBinaries(quietly, { HOME, PATH }, archive)).etcd, join(PATH, 'etcd'));
  await t.throwsAsync(findBinaries(quietly, { HOME, PATH, KUBEBUILDER_ASSETS: HOME }, archive), {
    message: /must hold etcd/,
  });
  t.is(downloads(), 0);
});

test('installs at the same time agree, the next needs no download, and a damaged one is replaced', async (t) => {
  const { archive, HOME, cache, downloads } = await setUp(t);
  const said = [];
  const find = () => findBinaries((message) => said.push(message), { HOME }, archive);
  const [first, ...others] = await Promise.all([find(), find(), find()]);
  t.deepEqual(others, [first, first]);
  t.regex(said[0], /^Installing .* from the envtest release archive/);
  t.deepEqual(readdirSync(cache), ['kubernetes-1.34']);

  const before = downloads();
  await find();
  t.is(downloads(), before);
  rmSync(first.kubectl);
  t.true(existsSync((await find()).kubectl));
});

test('when conda fails and the archive is not the pinned one, nothing is kept and the error says what to do', async (t) => {
  const { archive, HOME, cache } = await setUp(t);
  const PATH = withScripts(newFolder(t), ['conda'], 'echo "nothing provides etcd" >&2; exit 1');
  const { message } = await t.throwsAsync(
    findBinaries(quietly, { HOME, PATH }, { ...archive, sha512: '0'.repeat(128) }),
  );
  t.regex(message, /conda-forge: nothing provides etcd\n.*does not have the pinned checksum.*\n.*KUBEBUILDER_ASSETS/);
  t.deepEqual(readdirSync(cache), []);
  t.true(
    existsSync((await findBinaries(quietly, { HOME, PATH }, archive)).etcd),
    'the right archive makes up for conda',
  );
});

test('there is an archive for Linux and macOS, on both architectures', (t) => {
  t.regex(envtestArchive('linux', 'x64').url, /-linux-amd64\.tar\.gz$/);
  const all = ['linux', 'darwin'].flatMap((system) =>
    ['x64', 'arm64'].map((cpu) => envtestArchive(system, cpu).sha512),
  );
  t.is(new Set(all.filter((hash) => /^[0-9a-f]{128}$/.test(hash))).size, 4);
  t.is(envtestArchive('win32', 'x64'), undefined);
});

test('ports that are reserved together all differ', async (t) => {
  t.is(new Set(await Promise.all(Array.from({ length: 200 }, reservePort))).size, 200);
});

test('a lab that is killed leaves no process and no folder', async (t) => {
  const port = await reservePort();
  const server = `require('http').createServer((_, response) => response.end()).listen(${port}, '127.0.0.1')`;
  const script = `
    import { temporaryFolder } from './lab/cleanup.ts';
    import { Program } from './lab/program.ts';
    new Program(process.execPath, ['-e', ${JSON.stringify(server)}]);
    console.log(JSON.stringify(temporaryFolder()));`;
  const lab = owned(
    t,
    new Program(process.execPath, ['--import=tsx', '--input-type=module', '-e', script], { cwd: packageFile('.') }),
  );
  const answers = () =>
    fetch(`http://127.0.0.1:${port}`).then(
      () => true,
      () => false,
    );
  const { path } = await lab.until('its folder', () => lab.logs[0]);
  await lab.until('its child', answers);
  t.true(existsSync(path));

  await lab.kill();
  await eventually('both to go', async () => !existsSync(path) && !(await answers()));
});

test('a cluster enforces the shipped policies as soon as it has started', async (t) => {
  const lab = await new LabCluster().start();
  t.teardown(() => lab.stop());
  t.like(await checkPolicies(lab.admin), [{ result: 'ok' }]);
  t.notRegex(succeeded(await lab.kubectl(['get', 'validatingadmissionpolicies', '--output=name'])), /canary/);
});
