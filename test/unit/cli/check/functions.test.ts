import test from 'ava';
import { judgeFunctions } from '../../../../lib/cli/check/functions.ts';

const run = (controllers = {}) => ({
  controllers: { expansion: true, hold: true, health: true, rollout: true, ...controllers },
});
const ADMIT = { controllers: { hold: true } };
const RUN = { kind: 'deployment', name: 'csi-expander', functions: ['admit', 'expand', 'health', 'rollout'] };
const DOWN = { ...RUN, notReady: 'It has no ready pod.' };
const services = (...names) => names.map((name) => ({ kind: 'ksvc', name, functions: [name] }));
const OK = ['ok functions'];

for (const [title, install, expected] of [
  ['`run` answers, before its Deployment says so', { webhook: run(), workloads: [DOWN] }, OK],
  ['`run` answers from outside the cluster', { webhook: run(), isInCluster: false }, OK],
  ['nothing can be probed, and the Deployment is ready', { workloads: [RUN] }, OK],
  ['it is scaled to zero', { workloads: [DOWN] }, ['failed deployment storage/csi-expander']],
  [
    '`run` goes on without rollouts',
    { webhook: run({ rollout: false }), workloads: [RUN] },
    ['failed function rollout'],
  ],
  ['only the base is applied', {}, ['failed function expand', 'failed function health', 'failed function rollout']],
  [
    'a Service is missing',
    { webhook: ADMIT, workloads: services('admit', 'health', 'rollout') },
    ['failed function expand'],
  ],
  ['only `admit` answers, from outside', { webhook: ADMIT, isInCluster: false }, ['unproven functions']],
] as const) {
  test(title, (t) => {
    const findings = judgeFunctions({ namespace: 'storage', isInCluster: true, workloads: [], ...install });
    t.deepEqual(
      findings.map(({ result, about }) => `${result} ${about}`),
      expected,
    );
  });
}
