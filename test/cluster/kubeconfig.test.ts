// The same files and environment, given to kubectl and to us. Nobody here may list claims, so the API server's refusal
// says whom it took each of us for, and in which namespace.

import 'reflect-metadata';
import { KeyObject, createPrivateKey, webcrypto } from 'node:crypto';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import * as x509 from '@peculiar/x509';
import test, { type ExecutionContext } from 'ava';
import { dump } from 'js-yaml';
import { temporaryFolder } from '../../lab/cleanup.ts';
import { runCli } from '../../lab/cli.ts';
import { eventually } from '../../lab/eventually.ts';
import { Program, runProgram, succeeded } from '../../lab/program.ts';
import { createAuthority, issue, type KeyPair } from '../../lib/certs/issue.ts';
import { Cluster } from '../../lib/kube/cluster.ts';
import { loadKubeConfig, SERVICE_ACCOUNT } from '../../lib/kube/config.ts';
import { ConfigError } from '../../lib/kube/errors.ts';
import { CLUSTER_ROLES, resource } from '../../lib/kube/objects.ts';
import { packageFile } from '../../lib/util/package.ts';
import { shellWord } from '../../lib/util/text.ts';
import { newFolder, owned, testIf, useLab } from '../support/lab.ts';
import { startProxy } from '../support/proxies.ts';

const TODAY = { from: Date.now(), until: Date.now() + 86_400_000 };

async function intermediateOf(root: KeyPair): Promise<KeyPair> {
  const algorithm = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
  const keys = await webcrypto.subtle.generateKey(algorithm, true, ['sign', 'verify']);
  const rootKey = createPrivateKey(root.key).export({ type: 'pkcs8', format: 'der' });
  const certificate = await x509.X509CertificateGenerator.create({
    subject: 'CN=intermediate',
    issuer: new x509.X509Certificate(root.cert).subjectName,
    notBefore: new Date(TODAY.from - 60_000),
    publicKey: keys.publicKey,
    signingKey: await webcrypto.subtle.importKey('pkcs8', rootKey, algorithm, false, ['sign']),
    signingAlgorithm: algorithm,
    extensions: [new x509.BasicConstraintsExtension(true, 0, true)],
  });
  const key = KeyObject.from(keys.privateKey).export({ type: 'pkcs8', format: 'pem' }).toString();
  return { cert: certificate.toString('pem'), key };
}

// The API server knows three tokens, and has a second certificate, from an intermediate, for the name chained.test.
const serverFolder = temporaryFolder();
let intermediate: KeyPair;
test.serial.before("write the API server's files", async () => {
  intermediate = await intermediateOf(await createAuthority('root', TODAY));
  const chained = await issue(intermediate, { commonName: 'chained', usage: 'server', names: ['chained.test'] }, TODAY);
  const tokens = ['alice', 'bob', 'pod'].map((name) => `${name}-token,${name},${name}\n`).join('');
  write(serverFolder.path, { ...chained, tokens });
});
const lab = useLab({
  apiServerFlags: [
    `--token-auth-file=${serverFolder.path}/tokens`,
    `--tls-sni-cert-key=${serverFolder.path}/cert,${serverFolder.path}/key:chained.test`,
  ],
});
test.after.always(() => serverFolder.remove());

type Files = Record<string, string | Buffer | object>;
interface Setting {
  /** `$DIR` is the folder of the files. */
  env?: Record<string, string | undefined>;
  flags?: string[];
  /** Runs the command line inside another program. */
  wrap?: (line: string[], folder: string) => string[];
  input?: string;
}

const ALICE = { token: 'alice-token' };
const port = () => Number(new URL(lab.url).port);

function kubeconfigOf(user: object, cluster: object = {}, context: object = {}) {
  const trust = { 'certificate-authority-data': btoa(lab.authority.keyPair.cert) };
  return {
    'current-context': 'work',
    contexts: [{ name: 'work', context: { cluster: 'lab', user: 'me', ...context } }],
    clusters: [{ name: 'lab', cluster: JSON.parse(JSON.stringify({ server: lab.url, ...trust, ...cluster })) }],
    users: [{ name: 'me', user }],
  };
}
const NO_CA = { 'certificate-authority-data': undefined };

/** Objects are written as YAML. */
function write(folder: string, files: Files) {
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    const bytes = typeof content === 'string' || Buffer.isBuffer(content) ? content : dump(content);
    writeFileSync(join(folder, name), bytes, { mode: 0o700 });
  }
  return folder;
}

const OURS = [process.execPath, packageFile('dist/cli.js')];
const NO_PROXIES = Object.fromEntries(
  ['HTTPS_PROXY', 'HTTP_PROXY', 'NO_PROXY'].flatMap((name) => [[name], [name.toLowerCase()]]),
);

function invocation(t: ExecutionContext, line: string[], files: Files, { env = {}, flags = [], wrap }: Setting) {
  const folder = write(newFolder(t), files);
  const all = { ...NO_PROXIES, KUBERNETES_SERVICE_HOST: undefined, HOME: '$DIR', KUBECONFIG: '$DIR/config', ...env };
  const variables = Object.entries<string | undefined>(all).map(([name, value]) => [
    name,
    value?.replaceAll('$DIR', folder),
  ]);
  const [file, ...args] = wrap?.([...line, ...flags], folder) ?? [...line, ...flags];
  return { folder, file: file!, args, env: Object.fromEntries(variables) };
}

/** kubectl's run and then ours, each with its own copy of the files. `who` is "USER in NAMESPACE". */
async function sideBySide(t: ExecutionContext, files: Files, setting: Setting = {}) {
  const runs = [];
  for (const line of [
    [lab.binaries.kubectl, 'get', 'pvc'],
    [...OURS, 'status'],
  ]) {
    const { folder, file, args, env } = invocation(t, line, files, setting);
    const { stdout, stderr } = await runProgram(file, args, { env, input: setting.input });
    const output = stdout + stderr;
    const [, user, namespace] = /User "(.*?)" cannot list resource .* in the namespace "(.*?)"/.exec(output) ?? [];
    runs.push({
      who: user && `${user} in ${namespace}`,
      output,
      read: (name: string) => readFileSync(join(folder, name), 'utf8'),
    });
  }
  return runs;
}

async function bothAre(t: ExecutionContext, who: string | undefined, files: Files, setting?: Setting) {
  const runs = await sideBySide(t, files, setting);
  t.deepEqual(
    runs.map((run) => run.who),
    [who, who],
    runs.map(({ output }) => output).join('\n'),
  );
  return runs;
}

const REVIEWS = resource<{ status: { userInfo: { username: string } } }>(
  'authentication.k8s.io/v1',
  'SelfSubjectReview',
  'selfsubjectreviews',
);
const whoIs = async (cluster: Cluster) => (await cluster.create(REVIEWS, { metadata: {} })).status.userInfo;

/** Our client in this process. */
function connectWith(t: ExecutionContext, files: Files) {
  const folder = write(newFolder(t), files);
  const cluster = new Cluster(loadKubeConfig({}, { KUBECONFIG: join(folder, 'config') }), 'test');
  t.teardown(() => cluster.close());
  return Object.assign(cluster, { folder });
}

// The files

const SPELLINGS: Record<string, (text: string) => string | Buffer> = {
  'with CRLF and a byte-order mark': (text) => `\uFEFF${text.replaceAll('\n', '\r\n')}`,
  'as PowerShell saves it': (text) => Buffer.from(`\uFEFF${text.replaceAll('\n', '\r\n')}`, 'utf16le'),
  'between two ---': (text) => `---\n${text}---\n`,
  'before a second document': (text) => `${text}---\n${dump(kubeconfigOf({ token: 'bob-token' }))}`,
  'whose context is named like a date': (text) => text.replaceAll(': work', ': 2030-01-01'),
  'with a merge key': (text) => text.replace('token: alice-token', '<<: {token: alice-token}'),
  'with fields that are empty': (text) =>
    text
      .replace(/( +)token:/, "$1as: ''\n$1as-groups: []\n$1exec: null\n$&")
      .replace(/( +)user: me/, "$1namespace: ''\n$&"),
  'that says "yes" for true': (text) =>
    text.replace(/certificate-authority-data: .*\n.*/, 'insecure-skip-tls-verify: yes'),
};
for (const [title, spell] of Object.entries(SPELLINGS))
  test(`a kubeconfig ${title}`, (t) => bothAre(t, 'alice in default', { config: spell(dump(kubeconfigOf(ALICE))) }));

test('of several files the first to define a name wins, and paths are relative to their own file', async (t) => {
  const { cert, key } = await lab.authority.issue({ commonName: 'carol', usage: 'client' });
  const user = { 'client-certificate': 'me.crt', 'client-key': '../keys/me.key' };
  const { users, clusters, contexts } = kubeconfigOf(
    user,
    { ...NO_CA, 'certificate-authority': './ca.crt' },
    { namespace: 'shop' },
  );
  const files = {
    empty: '',
    'a/config': { 'current-context': 'work', users },
    'a/me.crt': cert,
    'keys/me.key': key,
    'b/config': { 'current-context': 'other', clusters, contexts, users: [{ name: 'me', user: ALICE }] },
    'b/ca.crt': lab.authority.keyPair.cert,
  };
  await bothAre(t, 'carol in shop', files, {
    env: { KUBECONFIG: '$DIR/missing::$DIR/empty:$DIR/a/config:$DIR/b/config' },
  });
});

// Certificates

test('a CA file may hold an intermediate, and the name is still checked', async (t) => {
  const trust = { 'certificate-authority-data': btoa(intermediate.cert) };
  await bothAre(t, 'alice in default', {
    config: kubeconfigOf(ALICE, { ...trust, 'tls-server-name': 'chained.test' }),
  });
  const [, ours] = await bothAre(t, undefined, { config: kubeconfigOf(ALICE, { 'tls-server-name': 'other.test' }) });
  t.regex(ours!.output, /other\.test.* not in the cert/);
});

test("without a CA file, the machine's authorities count", async (t) => {
  const files = { config: kubeconfigOf(ALICE, NO_CA), bundle: lab.authority.keyPair.cert };
  await bothAre(t, 'alice in default', files, { env: { SSL_CERT_FILE: '$DIR/bundle' } });
});

// Tokens and impersonation

test('a token file comes before a token, which stands in for one that is missing', async (t) => {
  const config = kubeconfigOf({ ...ALICE, tokenFile: 'token' });
  await bothAre(t, 'bob in default', { config, token: 'bob-token\n' });
  await bothAre(t, 'alice in default', { config });
});

test('a rotated token is read as soon as the old one is refused', async (t) => {
  const cluster = connectWith(t, { config: kubeconfigOf({ tokenFile: 'token' }), token: 'expired' });
  await t.throwsAsync(whoIs(cluster), { message: /refused our credentials: log in again/ });
  write(cluster.folder, { token: 'alice-token\r\n' });
  t.is((await whoIs(cluster)).username, 'alice');
});

test('impersonation is kept beside a token file, with its groups, uid and extras', async (t) => {
  const rules = [{ verbs: ['impersonate'], apiGroups: ['*'], resources: ['*'] }];
  await lab.admin.create(CLUSTER_ROLES, {
    metadata: { name: 'actor' },
    rules,
  });
  succeeded(await lab.kubectl('create clusterrolebinding actor --clusterrole=actor --user=alice'.split(' ')));
  const user = {
    tokenFile: 'token',
    as: 'józef',
    'as-uid': 'u-1',
    'as-groups': ['dba', 'on call, nights'],
    'as-user-extra': { 'example.com/reason': ['full disk', 'again'] },
  };
  const files = { config: kubeconfigOf(user), token: 'alice-token' };
  const cluster = connectWith(t, files);
  const whoami = ['auth', 'whoami', '-o=json', `--kubeconfig=${cluster.folder}/config`];
  const theirs = JSON.parse(await eventually('the binding', async () => succeeded(await lab.kubectl(whoami))));
  await bothAre(t, 'józef in default', { ...files, config: kubeconfigOf({ tokenFile: 'token', as: 'józef' }) });
  t.like(theirs.status.userInfo, { uid: 'u-1', extra: user['as-user-extra'] });
  t.deepEqual(await whoIs(cluster), theirs.status.userInfo);
});

/** Not loopback to a proxy's rules, and yet it leads nowhere but to this machine. */
const ELSEWHERE = '0.0.0.0';

test('host:port is plain HTTP, as for kubectl proxy, and no token is sent in the clear', async (t) => {
  const { folder } = connectWith(t, { config: kubeconfigOf({ token: 'bob-token' }) });
  const flags = ['--port=0', '--accept-hosts=.*', `--kubeconfig=${folder}/config`];
  const proxy = owned(t, new Program(lab.binaries.kubectl, ['proxy', ...flags]));
  const [, proxyPort] = await proxy.until('kubectl proxy', () => /:(\d+)\n/.exec(proxy.stdout));
  for (const server of [`http://${ELSEWHERE}:${proxyPort}`, `${ELSEWHERE}:${proxyPort}`])
    await bothAre(t, 'bob in default', { config: kubeconfigOf(ALICE, { ...NO_CA, server }) });
});

// Exec plugins

const EXEC_VERSION = 'client.authentication.k8s.io/v1';
const execUser = (exec: object = {}) => ({
  exec: { apiVersion: EXEC_VERSION, command: './login', interactiveMode: 'IfAvailable', ...exec },
});
/** A script that notes each run in the file `runs`. Shell variables in `status` are expanded. */
function plugin(status: object, before = '') {
  const credential = JSON.stringify({ apiVersion: EXEC_VERSION, kind: 'ExecCredential', status });
  return `#!/bin/sh\ncd "$(dirname "$0")"\necho run >> runs\n${before}\ncat <<END\n${credential}\nEND\n`;
}

test('an exec plugin may give a certificate, and yields to a token', async (t) => {
  const { cert, key } = await lab.authority.issue({ commonName: 'carol', usage: 'client' });
  const login = plugin({ clientCertificateData: cert, clientKeyData: key });
  await bothAre(t, 'carol in default', { config: kubeconfigOf(execUser()), login });
  await bothAre(t, 'alice in default', { config: kubeconfigOf({ ...execUser(), ...ALICE }), login });
});

test('an exec plugin is told the same, and what it says is shown', async (t) => {
  const exec = { args: ['a b'], env: [{ name: 'TEAM', value: 'dba' }], provideClusterInfo: true };
  const extensions = [{ name: 'client.authentication.k8s.io/exec', extension: { audience: 'lab' } }];
  const login = plugin(ALICE, 'echo "open the browser for $1 of $TEAM" >&2; echo "$KUBERNETES_EXEC_INFO" > info');
  const runs = await bothAre(t, 'alice in default', { config: kubeconfigOf(execUser(exec), { extensions }), login });
  for (const { output } of runs) t.regex(output, /open the browser for a b of dba/);
  t.deepEqual(JSON.parse(runs[1]!.read('info')), JSON.parse(runs[0]!.read('info')));
});

testIf(
  'script',
  '-qec',
  'true',
  '/dev/null',
)('at a terminal, an exec plugin can ask', async (t) => {
  const login = plugin({ token: '$answer' }, 'printf "Password: " >&2; read answer');
  const wrap = (line: string[]) => ['script', '-qec', line.map(shellWord).join(' '), '/dev/null'];
  const runs = await bothAre(
    t,
    'bob in default',
    { config: kubeconfigOf(execUser({ interactiveMode: 'Always' })), login },
    { wrap, input: 'bob-token\n' },
  );
  for (const { output } of runs) t.regex(output, /Password: /);
});

const SECOND_TIME_LUCKY = plugin(
  { token: '$token', expirationTimestamp: '2999-01-01T00:00:00Z' },
  'token=alice-token; [ -e ran ] || token=revoked; touch ran',
);

test('an exec plugin is run again when its token gets a 401', async (t) => {
  const runs = await bothAre(t, 'alice in default', { config: kubeconfigOf(execUser()), login: SECOND_TIME_LUCKY });
  for (const { read } of runs) t.is(read('runs'), 'run\nrun\n');
});

test('requests share one run of an exec plugin, until its token is refused or has expired', async (t) => {
  const config = kubeconfigOf(execUser());
  for (const login of [SECOND_TIME_LUCKY, plugin({ ...ALICE, expirationTimestamp: '2000-01-01T00:00:00Z' })]) {
    const cluster = connectWith(t, { config, login });
    for (let round = 0; round < 2; round++) await Promise.all([1, 2, 3].map(() => whoIs(cluster)));
    t.is(readFileSync(join(cluster.folder, 'runs'), 'utf8'), 'run\nrun\n');
  }
});

// Proxies

for (const scheme of ['http', 'https', 'socks5']) {
  test(`proxy-url may be ${scheme}://, with a login, and the proxy looks up the name`, async (t) => {
    const tls =
      scheme === 'https'
        ? await lab.authority.issue({ commonName: 'proxy', usage: 'server', names: ['127.0.0.1'] })
        : undefined;
    const { address, targets } = await startProxy(t, scheme, port(), { login: 'me:p@ss', tls });
    // Nothing listens on this port, so only the proxy leads anywhere.
    const through = (login: string, server = 'https://localhost:1') => ({
      config: kubeconfigOf(ALICE, { server, 'proxy-url': `${scheme}://${login}@${address}` }),
    });
    await bothAre(t, 'alice in default', through('me:p%40ss'), { env: { NO_PROXY: '*' } });
    t.deepEqual([...new Set(targets)], ['localhost:1']);

    const error = await t.throwsAsync(whoIs(connectWith(t, through('me:hunter2'))), {
      instanceOf: ConfigError,
      message: /the proxy refused our login/,
    });
    t.notRegex(error.message, /hunter2/);
    await t.throwsAsync(whoIs(connectWith(t, through('me:p%40ss', 'https://127.0.0.2:1'))), {
      instanceOf: ConfigError,
      message: /127\.0\.0\.2 is not in the cert/,
    });
  });
}

for (const [variable, scheme, noProxy, proxied] of [
  ['HTTPS_PROXY', 'http://', '', true],
  ['https_proxy', '', 'example.com,10.0.0.0/8', true],
  ['HTTPS_PROXY', 'socks5://', '', true],
  ['HTTPS_PROXY', 'http://', 'example.com, 0.0.0.0/8', false],
  ['HTTP_PROXY', 'http://', '', false],
] as const) {
  test(`${variable}=${scheme}… with NO_PROXY="${noProxy}" is ${proxied ? 'used' : 'not used'}`, async (t) => {
    const { address } = await startProxy(t, scheme === 'socks5://' ? 'socks5' : 'http', port());
    const config = kubeconfigOf(ALICE, { server: `https://${ELSEWHERE}:1`, 'tls-server-name': 'localhost' });
    const runs = await bothAre(
      t,
      proxied ? 'alice in default' : undefined,
      { config },
      { env: { [variable]: scheme + address, NO_PROXY: noProxy } },
    );
    if (!proxied) for (const { output } of runs) t.regex(output, /refused/i);
  });
}

// In a pod: a mount namespace of the test's own, with a service account where a kubelet puts it.

const testInPod = testIf('unshare', '-rm', 'mount', '-t', 'tmpfs', 'pod', '/var/run');
const podFiles = () => ({
  'account/token': 'pod-token',
  'account/namespace': 'tools',
  'account/ca.crt': lab.authority.keyPair.cert,
});

function inPod(env: Setting['env'] = {}): Setting {
  const script = `mount -t tmpfs pod /var/run && mkdir -p ${SERVICE_ACCOUNT} && cp "$0"/account/* ${SERVICE_ACCOUNT} && exec "$@"`;
  return {
    env: {
      KUBECONFIG: undefined,
      POD_NAMESPACE: undefined,
      KUBERNETES_SERVICE_HOST: '127.0.0.1',
      KUBERNETES_SERVICE_PORT: `${port()}`,
      ...env,
    },
    wrap: (line, folder) => ['unshare', '-rm', 'sh', '-c', script, folder, ...line],
  };
}

testInPod('in a pod, a command takes ~/.kube/config before the service account', async (t) => {
  const withHome = (context: object) => ({ ...podFiles(), '.kube/config': kubeconfigOf(ALICE, {}, context) });
  await bothAre(t, 'alice in shop', withHome({ namespace: 'shop' }), inPod());
  await bothAre(t, 'alice in tools', withHome({}), inPod());
});

testInPod('in a pod, a command takes the service account when no file chooses a context', async (t) => {
  await bothAre(t, 'pod in tools', podFiles(), inPod());
  await bothAre(t, 'pod in tools', { ...podFiles(), '.kube/config': '' }, inPod());
  await bothAre(t, 'pod in other', podFiles(), inPod({ KUBECONFIG: '$DIR/missing', POD_NAMESPACE: 'other' }));
});

testInPod("a function keeps to its pod's service account, whatever its home and its proxy", async (t) => {
  const line = [...OURS, 'run', '--bind-address=127.0.0.1', '--port=0'];
  const files = { ...podFiles(), '.kube/config': kubeconfigOf(ALICE) };
  const { file, args, env } = invocation(t, line, files, inPod({ HTTPS_PROXY: 'not://a-proxy' }));
  const run = owned(t, new Program(file, args, { env }));
  t.is((await run.until('a refusal', () => /User \\"(\w+)\\" cannot/.exec(run.output)))[1], 'pod');
});

// What cannot work

test('a kubeconfig that cannot work gets a message that names the cause, and quotes no token', async (t) => {
  const good = kubeconfigOf({ token: 'hunter2' });
  const login = { config: kubeconfigOf(execUser()) };
  const rows: [Files, RegExp][] = [
    [{}, /KUBECONFIG names no file that exists/],
    [{ config: '' }, /sets no current-context/],
    [{ config: 'just words' }, /is not a kubeconfig/],
    [{ config: 'users:\n- user: {token: hunter2\n' }, /cannot read the kubeconfig .*config: .* on line \d/],
    [{ config: { ...good, 'current-context': 'gone' } }, /no context "gone".*it has: work/],
    [{ config: { ...good, users: [] } }, /names user "me", but has no such user/],
    [{ config: { ...good, clusters: [] } }, /no address for cluster "lab"/],
    [{ config: kubeconfigOf(ALICE, { server: '127.0.0.1:6443' }) }, /needs a line like "server: https:/],
    [{ config: kubeconfigOf(ALICE, { 'proxy-url': 'ftp://me:hunter2@127.0.0.1' }) }, /"proxy-url" is not the address/],
    [{ config: kubeconfigOf({ token: 'hunter2' }, NO_CA) }, /cannot reach the API server at .*certificate/],
    [{ config: good }, /refused our credentials/],
    [{ config: kubeconfigOf({ 'client-certificate': 'gone.crt' }) }, /credentials: .*gone\.crt/],
    [{ config: kubeconfigOf({ 'client-certificate-data': btoa(intermediate.cert) }) }, /certificate has no key/],
    [{ config: kubeconfigOf({ token: 'hunter2\nmore' }) }, /its token holds a line break/],
    [{ config: kubeconfigOf({ tokenFile: 'token' }), token: '\n' }, /token file .* is empty/],
    [{ config: kubeconfigOf({ ...ALICE, 'as-groups': ['dba'] }) }, /without "as"/],
    [
      { config: kubeconfigOf(execUser({ installHint: 'brew install login' })) },
      /login cannot be run.*brew install login/,
    ],
    [{ ...login, login: '#!/bin/sh\nexit 3' }, /login ended with exit code 3/],
    [{ ...login, login: '#!/bin/sh\necho hunter2' }, /exec plugin printed no ExecCredential/],
    [{ ...login, login: '#!/bin/sh\necho {}' }, /exec plugin printed no ExecCredential/],
  ];
  for (const [files, message] of rows) {
    const error = await t.throwsAsync(async () => whoIs(connectWith(t, files)), { instanceOf: ConfigError, message });
    t.notRegex(error.message, /hunter2/);
  }
});

test('an exec plugin that needs a terminal is not run without one', async (t) => {
  const config = kubeconfigOf(execUser({ interactiveMode: 'Always' }));
  for (const { output } of await bothAre(t, undefined, { config, login: plugin(ALICE) })) t.regex(output, /a terminal/);
});

test('with no cluster at all, a function stops with one line that says how to name one', async (t) => {
  const env = { KUBECONFIG: undefined, HOME: newFolder(t) };
  const { code, stderr } = await runCli(['serve', 'expand', '--bind-address=127.0.0.1', '--port=0'], { env });
  t.is(code, 1);
  t.regex(stderr, /^error: no cluster is configured: pass --kubeconfig, set KUBECONFIG.*\n$/);
});
