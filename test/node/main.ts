// `npm run test:node`: builds the images, then runs the given command beside two real nodes that nothing else can reach.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm, symlink } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { removeContainerCgroups } from './machine/cgroups.ts';
import { buildImages } from './machine/images.ts';
import { missingPrerequisites } from './machine/prerequisites.ts';

const missing = missingPrerequisites();
if (missing.length > 0) {
  console.error(`NOT RUN: the tests on a real node need\n${missing.map((need) => `  - ${need}`).join('\n')}`);
  process.exit(1);
}

const work = await mkdtemp(join(tmpdir(), 'csi-expander-node-'));
const [images, built] = [join(work, 'images'), process.env.TEST_IMAGES];
await (built ? symlink(resolve(built), images) : buildImages(images)).catch(async (error) => {
  await rm(work, { recursive: true });
  throw error;
});

// When the first process of a PID namespace ends, the kernel ends the rest, and their mounts and links go with them.
const namespaces = ['--net', '--mount', '--pid', '--uts', '--ipc', '--fork', '--mount-proc', '--kill-child'];
// A shell as that first process, because it reaps the orphans that a container runtime leaves.
const init = ['sh', '-c', '"$@"; exit $?', 'init'];
const inside = [process.execPath, '--import=tsx', join(import.meta.dirname, 'machine/inside.ts'), work];
const machine = spawn('unshare', [...namespaces, ...init, ...inside, ...process.argv.slice(2)], { stdio: 'inherit' });
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => machine.kill('SIGKILL'));
const [code] = await once(machine, 'exit');

await removeContainerCgroups(work);
await Promise.all(['images', 'lib', 'etcd'].map((folder) => rm(join(work, folder), { recursive: true, force: true })));
if (code === 0) await rm(work, { recursive: true });
else console.error(`The logs of the nodes and their pods are in ${join(work, 'log')}`);
process.exit(code ?? 1);
