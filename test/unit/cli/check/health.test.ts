import test from 'ava';
import { at, NOW } from '../../../support/facts.ts';
import { judgeHealth } from '../../../../lib/cli/check/drivers.ts';

const ready = (status, observedGeneration = 2) => ({ conditions: [{ type: 'Ready', status, observedGeneration }] });
const probed = (secondsAgo) => ({ lastProbeTime: at(-secondsAgo), staleTime: at(150 - secondsAgo) });

for (const [title, status, expected, spec = { endpoints: [] }] of [
  ['healthy', { ...ready('True'), ...probed(10) }, /^ok/],
  ['never probed', undefined, /^failed .*no status/],
  ['unhealthy', { ...ready('False'), ...probed(10), phase: 'Unhealthy' }, /^failed .*Unhealthy/],
  ['healthy long ago', { ...ready('True'), ...probed(600) }, /^failed .*health is unknown/],
  ['healthy before its spec changed', { ...ready('True', 1), ...probed(10) }, /^unproven .*has changed/],
  ['guard-only', { ...ready('True'), ...probed(10) }, /^ok/, {}],
  ['guard-only, and no ping arrives', { ...ready('True'), ...probed(600) }, /^failed .*gets no pings/, {}],
] as const) {
  test(`a plugin that is ${title}`, (t) => {
    const { result, message } = judgeHealth({ metadata: { name: 'csi.test', generation: 2 }, spec, status }, NOW);
    t.regex(`${result} ${message}`, expected);
  });
}

test('a bridge command that has not finished fails, and is named', (t) => {
  const metadata = { name: 'csi.test', generation: 2, annotations: { 'csi-expander.dev/bridge-change': 'remove' } };
  const { result, message } = judgeHealth({ metadata, spec: {}, status: { ...ready('True'), ...probed(10) } }, NOW);
  t.regex(`${result} ${message}`, /^failed .*csi-expander bridge remove csi.test/);
});
