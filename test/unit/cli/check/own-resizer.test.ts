import test from 'ava';
import { judgeOwnResizer } from '../../../../lib/cli/check/own-resizer.ts';
import { at, NOW } from '../../../support/facts.ts';

const resizer = { workload: 'Deployment kube-system/csi', isRunning: true, countsHeldPods: true };
const leases = (secondsAgo) => [
  {
    metadata: { name: 'lease' },
    spec: { holderIdentity: 'csi-0', leaseDurationSeconds: 15, renewTime: at(-secondsAgo) },
  },
];

for (const [title, seen, whenInUse, expected] of [
  ['it runs', { resizer }, 'Deny', []],
  ['its version is known', { resizer: { ...resizer, version: '1.9.0' } }, 'Deny', ['ok']],
  ['that is too old', { resizer: { ...resizer, version: '1.3.0' } }, 'Deny', ['warning']],
  ['it is scaled to zero', { resizer: { ...resizer, isRunning: false } }, 'Deny', ['failed']],
  ['its pod is ready, and its Lease has run out', { resizer, leases: leases(60) }, 'Deny', ['failed']],
  ['an uninstalled driver has left its Lease', { leases: leases(60), isUnused: true }, 'Deny', ['warning']],
  ['nothing of it can be seen', {}, 'Deny', ['unproven']],
  ['only its Lease can be seen', { leases: leases(1) }, 'Deny', []],
  ['only its Lease, and the plugin defers', { leases: leases(1) }, 'Defer', ['unproven']],
  ['it lacks the flag for deferred growth', { resizer }, 'Defer', ['warning']],
  ['it has that flag', { resizer: { ...resizer, countsHeldPods: false } }, 'Defer', []],
] as const) {
  test(`a guard-only driver's resizer: ${title}`, (t) => {
    const plugin = { metadata: { name: 'csi.test' }, spec: { expansion: { mode: 'Offline', whenInUse } } };
    t.deepEqual(
      judgeOwnResizer(plugin, { leases: [], ...seen }, NOW).map(({ result }) => result),
      expected,
    );
  });
}
