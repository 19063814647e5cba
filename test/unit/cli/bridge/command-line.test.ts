import test from 'ava';
import { flagOf, socketOf } from '../../../../lib/cli/bridge/command-line.ts';
import { resizer } from '../../../support/driver-workloads.ts';

const at = (file, mount = {}) => ({ mount: { name: 'socket-dir', ...mount }, file });
const mounted = (mountPath, fields = {}) => ({ name: 'socket-dir', mountPath, ...fields });

const SOCKETS = {
  'a variable': [{}, at('csi.sock')],
  'one dash': [{ args: ['-v=5', '-csi-address=/sockets/a.sock'] }, at('a.sock')],
  'two words': [{ args: ['--csi-address', '/sockets/a.sock', '--v=5'] }, at('a.sock')],
  'the last of two': [{ args: ['--csi-address=/x', '--csi-address=/sockets/a.sock'] }, at('a.sock')],
  'unix://': [{ args: ['--csi-address=unix:///sockets/a.sock'] }, at('a.sock')],
  'unix:': [{ args: ['--csi-address=unix:/sockets/a.sock'] }, at('a.sock')],
  'the default': [{ args: undefined, volumeMounts: [mounted('/run/csi')] }, at('socket')],
  'a mount with a trailing slash': [{ volumeMounts: [mounted('/sockets/')] }, at('csi.sock')],
  'a folder in the mount': [{ args: ['--csi-address=/sockets/one/a.sock'] }, at('one/a.sock')],
  'the nearer of two mounts': [
    { volumeMounts: [{ name: 'root', mountPath: '/' }, mounted('/sockets'), { name: 'like', mountPath: '/sock' }] },
    at('csi.sock'),
  ],
  'a subPath': [{ volumeMounts: [mounted('/sockets', { subPath: 'one' })] }, at('csi.sock', { subPath: 'one' })],
  'a mount of the socket itself': [{ volumeMounts: [mounted('/sockets/csi.sock')] }, at('')],
  'a shell': [{ command: ['sh', '-c', 'exec /csi-resizer --csi-address="${ADDRESS}" -v 2'], args: [] }, at('csi.sock')],
  'a variable made of another': [
    {
      env: [
        { name: 'DIR', value: '/sockets' },
        { name: 'ADDRESS', value: '$(DIR)/a.sock' },
      ],
    },
    at('a.sock'),
  ],
  'a working directory': [{ workingDir: '/sockets', args: ['--csi-address=a.sock'] }, at('a.sock')],
};
for (const [title, [fields, expected]] of Object.entries(SOCKETS))
  test(`the socket is found through ${title}`, (t) => t.deepEqual(socketOf(resizer(fields)), expected));

const UNKNOWN = {
  'a variable from a ConfigMap': [{ env: [{ name: 'ADDRESS', valueFrom: { configMapKeyRef: {} } }] }, /variable/],
  TCP: [{ args: ['--csi-address=tcp://driver:10000'] }, /not a unix socket/],
  'a path outside every volume': [{ volumeMounts: [mounted('/sock')] }, /none of its volumes/],
};
for (const [title, [fields, why]] of Object.entries(UNKNOWN)) {
  test(`${title} is an error that names --csi-address`, (t) => {
    const { message } = socketOf(resizer(fields));
    t.regex(message, why);
    t.regex(message, /with --csi-address/);
  });
}

test('a given address takes the place of the flag', (t) => {
  t.deepEqual(socketOf(resizer({ env: [] }), '/sockets/a.sock'), at('a.sock'));
});

test("a switch is true, and the pod's own namespace is known", (t) => {
  const env = [{ name: 'HERE', valueFrom: { fieldRef: { fieldPath: 'metadata.namespace' } } }];
  const container = resizer({ env, args: ['--leader-election', '--leader-election-namespace=$(HERE)'] });
  t.is(flagOf(container, 'leader-election'), 'true');
  t.is(flagOf(container, 'leader-election-namespace', 'storage'), 'storage');
  t.is(flagOf(container, 'timeout'), undefined);
});
