import test from 'ava';
import { Command } from 'commander';
import { runCli } from '../../../lab/cli.ts';
import { succeeded } from '../../../lab/program.ts';
import { positionOf } from '../../../lib/cli/complete/position.ts';

const program = new Command();
for (const path of ['explain/command', 'resize/command', 'sync-template/command', 'wait', 'release', 'status'])
  (await import(`../../../lib/cli/${path}.ts`)).define(program.command(path.replace(/\/.*/, '')));
(await import('../../../lib/cli/bridge/command.ts')).define(program.command('bridge').command('add'));

function at(line) {
  const words = line.split(' ');
  return positionOf(program, words.slice(0, -1), words.at(-1));
}
const names = (source, prefix = '') => ({ kind: 'Names', source, prefix });
const NOTHING = { kind: 'Words', words: [] };

for (const [line, next] of Object.entries({
  'resize ': { kind: 'Prefixes', words: ['pvc/', 'statefulset/', 'deployment/'] },
  'resize sts/d': names('statefulset', 'sts/'),
  'resize --yes -n shop deploy ': names('deployment'),
  'resize pod/': NOTHING,
  'resize pvc/data ': NOTHING,
  'resize --template ': NOTHING,
  'wait volumesize/': names('volumesize', 'volumesize/'),
  'explain ': names('pvc'),
  'sync-template d': names('statefulset'),
  'release db-0 ': names('pod'),
  'bridge add ': names('driver'),
  'status ': NOTHING,
  'status -n ': names('namespace'),
  'status --context=l': names('context'),
  'status -o ': { kind: 'Words', words: ['json'] },
  'status --kubeconfig ': { kind: 'Files' },
})) {
  test(`what follows "${line}"`, (t) => t.deepEqual(at(line).next, next));
}

test('the flags so far are read in each of their spellings', (t) => {
  for (const flag of ['-n shop', '-nshop', '-n=shop', '--namespace shop', '--namespace=shop'])
    t.deepEqual(at(`explain ${flag} `).flags, { namespace: 'shop' }, flag);
  t.deepEqual([at('status --namespace=sh').typed, at('status --output=').typed], ['sh', '']);
});

test('it offers commands and flags with no cluster, and is silent about a missing one', async (t) => {
  const complete = (...words) => runCli(['__complete', ...words]);
  const [command, flag, name] = await Promise.all([
    complete('res'),
    complete('-n', 'shop', 'resize', '--par'),
    complete('explain', ''),
  ]);
  t.regex(succeeded(command), /^resize\tgrow a claim.*\n:4\n$/);
  t.regex(succeeded(flag), /^--parallel\t.*\n:4\n$/);
  t.deepEqual(name, { code: 0, stdout: ':4\n', stderr: '' });
});

test("the help has a user's commands first, and the servers apart", async (t) => {
  const [, users, , servers] = succeeded(await runCli(['--help'])).split(/^(?:Commands|Servers).*:$/m);
  const namesIn = (text) => text.match(/(?<=^ {2})[\w-]+/gm);
  t.true(['df', 'explain', 'resize'].every((name) => namesIn(users).includes(name)));
  t.deepEqual(namesIn(servers), ['run', 'serve', 'sidecar']);
});
