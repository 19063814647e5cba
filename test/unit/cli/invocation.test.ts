import test from 'ava';
import { calledAs, commandFirst, wordsToComplete } from '../../../lib/cli/invocation.ts';

test("kubectl's flags may come before the command", (t) => {
  t.deepEqual(commandFirst(['-n', 'shop', '-ojson', 'explain', 'data']), ['explain', '-n', 'shop', '-ojson', 'data']);
  t.deepEqual(commandFirst(['-n', 'storage', 'bridge', 'add', 'x']), ['bridge', 'add', '-n', 'storage', 'x']);
  t.deepEqual(commandFirst(['--help']), ['--help']);
});

test('the name of the file says whether it is the plugin, or its completion', (t) => {
  t.deepEqual(['/bin/kubectl-expand', 'kubectl-expand.exe', '/app/cli.js'].map(calledAs), [
    'kubectl expand',
    'kubectl expand',
    'csi-expander',
  ]);
  t.deepEqual(wordsToComplete(['/bin/kubectl_complete-expand', 'resize', '']), ['resize', '']);
  t.deepEqual(wordsToComplete(['/bin/kubectl-expand', '__complete', 're']), ['re']);
  t.is(wordsToComplete(['/bin/kubectl-expand', 'resize']), undefined);
});
