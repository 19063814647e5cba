import test from 'ava';
import fc from 'fast-check';
import { parseGoFlags } from '../../../lib/util/go-flags.ts';
import { runCli } from '../../../lab/cli.ts';
import { runProgram } from '../../../lab/program.ts';
import { packageVersion } from '../../../lib/util/package.ts';
import { SIDECAR_FLAGS, isResizerCommandLine } from '../../../lib/sidecar/flags.ts';
import { settingsFrom } from '../../../lib/sidecar/settings.ts';
import { testWith } from '../../support/lab.ts';
import { SETTINGS } from '../../support/properties.ts';

const words = (line) => line.split(' ').filter(Boolean);
const settings = (line, env = {}) => settingsFrom(parseGoFlags(SIDECAR_FLAGS, words(line)), env);

test("the defaults are external-resizer's", (t) => {
  t.deepEqual(settings(''), {
    endpoint: { kind: 'unix', path: '/run/csi/socket' },
    timeout: 10_000,
    workers: 10,
    retry: { start: 1000, max: 300_000 },
    sweepInterval: 600_000,
    retriesWhileInUse: false,
    modifies: true,
    extraModifyMetadata: false,
    election: undefined,
    http: undefined,
    notices: [],
  });
  t.like(settings('-leader-election').election, { leaseDuration: 15_000, renewDeadline: 10_000, retryPeriod: 5000 });
});

for (const [line, expected] of Object.entries({
  '--csi-address unix:///csi/csi.sock': { endpoint: { path: '/csi/csi.sock' } },
  '--resync-period=0': { sweepInterval: 600_000 },
  '--metrics-address=:9000 --metrics-path=/m': { http: { port: 9000, metricsPath: '/m' } },
  '--http-endpoint=127.0.0.1:9000 --metrics-address=': { http: { host: '127.0.0.1', port: 9000 } },
  '--feature-gates=VolumeAttributesClass=false --feature-gates=AllBeta=true,': { modifies: false },
  '--leader-election --leader-election-labels=a:b,c: --leader-election-labels=d:e': {
    election: { labels: { a: 'b', c: '', d: 'e' } },
  },
  '--leader-election=false --leader-election-renew-deadline=1h': { election: undefined },
})) {
  test(`reads ${line}`, (t) => t.like(settings(line), expected));
}

for (const [line, message] of Object.entries({
  '--csi-address=tcp://127.0.0.1:1': /the path of the driver's socket/,
  '--csi-address=': /the path of the driver's socket/,
  '--workers=0': /from 1 up/,
  '--timeout=30': /with a unit/,
  '--feature-gates=VolumeAttributesClass': /such as VolumeAttributesClass=false/,
  '--leader-election-labels=a=b': /such as role:leader/,
  '--metrics-path=metrics': /such as \/metrics/,
  '--http-endpoint=:1 --metrics-address=:2': /keep --http-endpoint/,
  '--leader-election --leader-election-lease-duration=10s': /two replicas could lead at once/,
  '--leader-election --leader-election-retry-period=10s': /no renewal would come in time/,
})) {
  test(`refuses ${line}`, (t) => void t.throws(() => settings(line), { message }));
}

test("the Lease's namespace is the flag's, and then POD_NAMESPACE", (t) => {
  const env = { POD_NAMESPACE: 'own' };
  t.is(settings('--leader-election', env).election.namespace, 'own');
  t.is(settings('--leader-election --leader-election-namespace=given', env).election.namespace, 'given');
});

test('two processes on one host are told apart', (t) => {
  t.not(settings('--leader-election').election.identity, settings('--leader-election').election.identity);
});

test('each flag or gate that does nothing is named once', (t) => {
  const gates = '--feature-gates=VolumeAttributesClass=true,AnnotateFsResize=false,Warp=true';
  const { notices } = settings(`-kube-api-qps=1 -kube-api-qps=2 -automaxprocs -workers=3 ${gates}`);
  t.deepEqual(
    notices.map((notice) => notice.split(' does nothing here: ')[0]),
    ['--kube-api-qps', '--automaxprocs', 'the feature gate AnnotateFsResize', 'the feature gate Warp'],
  );
});

test('any value of any flag gives settings, or a clean line that names a flag', (t) => {
  const piece = fc.oneof(
    fc.constantFrom('=', ':', ',', '/', '0', '5s', 'true', '__proto__'),
    fc.string({ unit: 'binary' }),
  );
  const argument = fc.tuple(fc.constantFrom(...Object.keys(SIDECAR_FLAGS)), fc.array(piece, { maxLength: 3 }));
  fc.assert(
    fc.property(argument, ([name, pieces]) => {
      try {
        return (
          settingsFrom(parseGoFlags(SIDECAR_FLAGS, ['--leader-election', `--${name}=${pieces.join('')}`]), {}).workers >
          0
        );
      } catch (error) {
        return /^--[a-z-]+ \P{Cc}+$/u.test(error.message);
      }
    }),
    SETTINGS,
  );
  t.pass();
});

for (const [line, inDriverPod, expected] of [
  ['-v=5', false, true],
  ['--csi-address /csi/csi.sock --no-such-flag', false, true],
  ['', true, true],
  ['', false, false],
  ['--help', true, false],
  ['--version', true, false],
  ['--no-such-flag', true, false],
  ['run --workers=3', true, false],
] as const) {
  test(`"${line}" ${inDriverPod ? "in a driver's pod" : 'elsewhere'} is ${expected ? '' : 'not '}for the sidecar`, (t) => {
    t.is(
      isResizerCommandLine(words(line), () => inDriverPod),
      expected,
    );
  });
}

test('help and version need no cluster and no driver', async (t) => {
  t.regex((await runCli(['--help'])).stdout, /Commands:[^]* sidecar /);
  t.regex((await runCli(['sidecar', '-h'])).stdout, /--leader-election-namespace[^]*without effect:[^]*--kube-api-qps/);
  for (const args of [['--version'], ['-version'], ['sidecar', '--version']])
    t.like(await runCli(args), { code: 0, stdout: `${packageVersion()}\n` });
});

test('a mistyped flag ends it with the mend', async (t) => {
  t.like(await runCli(['--v=2', '--leader-elect']), {
    code: 1,
    stderr: 'error: there is no flag "--leader-elect": --help lists them\n',
  });
});

testWith('CSI_RESIZER_BIN')("our flags are csi-resizer's, and so is which of them take a value", async (t) => {
  const { stderr } = await runProgram(process.env.CSI_RESIZER_BIN, ['-h']);
  const theirs = [...stderr.matchAll(/^ {2}-(\S+)( \S+)?/gm)].map(([, name, value]) => [name, Boolean(value)]);
  const ours = Object.entries(SIDECAR_FLAGS).map(([name, { kind }]) => [name, Boolean(kind.placeholder)]);
  t.deepEqual(Object.fromEntries(ours), Object.fromEntries(theirs));
});
