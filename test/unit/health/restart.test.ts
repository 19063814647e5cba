import test from 'ava';
import { dueForRestart } from '../../../lib/health/restart.ts';
import { NOW } from '../../support/facts.ts';

const ago = (seconds) => new Date(NOW - seconds * 1000).toISOString();
for (const [title, { created = 900, restarted = 0, instance = {}, stored = true }, expected] of [
  ['a pod past its timeout', {}, true],
  ['a pod that is older than its new plugin', { created: 10 }, false],
  ['within a timeout of the last restart', { restarted: 299 }, false],
  ['after one probe only', { stored: false }, false],
  ['a pod that was once healthy', { instance: { firstHealthyAt: ago(600) } }, false],
  ['a bad certificate', { instance: { cause: 'BadCertificate' } }, false],
] as const) {
  test(`RestartPod ${expected ? 'acts on' : 'spares'} ${title}`, (t) => {
    const instances = [{ name: 'csi-0', podUID: 'u', phase: 'Unhealthy', cause: 'NotReady', ...instance }];
    const plugin = {
      metadata: { creationTimestamp: ago(created) },
      spec: { healthTimeout: '5m', onHealthTimeout: 'RestartPod' },
      status: { instances: stored ? instances : [], lastRestart: restarted ? { at: ago(restarted) } : undefined },
    };
    t.is(dueForRestart(plugin, instances, NOW) !== undefined, expected);
  });
}
