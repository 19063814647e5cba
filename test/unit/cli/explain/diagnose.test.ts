import test from 'ava';
import { diagnose } from '../../../../lib/cli/explain/diagnose.ts';
import { claim, NOW, OFFLINE, ONLINE, secondsFromNow, waiting } from '../../../support/replicas.ts';

const stored = (reason, fields) => claim({ request: '2Gi', conditions: [waiting(reason)], ...fields });
const FREE = { expansion: OFFLINE, use: { kind: 'Free', held: [] } };
const ATTACHED = { expansion: OFFLINE, use: { kind: 'Attachments', attachments: [{ name: 'csi-1', node: 'a' }] } };
const GUARDED = { ...ONLINE, guardOnly: true };
const UNMANAGED = { expansion: { kind: 'Unmanaged' } };
const BY_SIDECAR = {
  ...waiting('InUse'),
  message: 'It is in use. (Reported by the sidecar.)',
  lastTransitionTime: secondsFromNow(-60),
};
const resizingSince = (seconds) =>
  claim({
    request: '2Gi',
    conditions: [BY_SIDECAR, { type: 'Resizing', lastTransitionTime: secondsFromNow(seconds) }],
  });
const MARK = { 'csi-expander.dev/next': JSON.stringify({ size: '2Gi', expires: secondsFromNow(30) }) };

const ROWS = {
  'the pod has gone while the expander is down': [{ claim: stored('InUse'), ...FREE }, 'Requested'],
  'only the attachment is left': [{ claim: stored('InUse'), ...ATTACHED }, 'Attached'],
  'a viewer sees that the pod has gone': [{ claim: stored('InUse'), hasPods: false }, 'Unknown'],
  'a viewer sees the pod': [{ claim: stored('InUse'), hasPods: true }, 'InUse'],
  'a guard-only plugin has turned online': [{ claim: stored('InUse'), expansion: GUARDED }, 'Requested'],
  'it did so after the detach': [{ claim: stored('OtherResizer'), expansion: GUARDED }, 'Requested'],
  'the plugin has been deleted': [{ claim: stored('InUse'), ...UNMANAGED }, 'Unmanaged'],
  'a sidecar without a plugin waits': [
    { claim: claim({ request: '2Gi', conditions: [BY_SIDECAR] }), ...UNMANAGED },
    'InUse',
  ],
  'it waits after a call of its own': [{ claim: resizingSince(-60), ...UNMANAGED }, 'InUse'],
  'csi-resizer has taken over from it': [{ claim: resizingSince(-10), ...UNMANAGED }, 'Resizing'],
  'csi-resizer has finished for it': [{ claim: claim({ conditions: [BY_SIDECAR] }), ...UNMANAGED }, 'Unmanaged'],
  'the class is back': [{ claim: stored('StorageClassMissing'), expansion: ONLINE }, 'Requested'],
  'a mark has run out': [{ claim: stored('Marked'), ...FREE }, 'Requested'],
  'its turn has come': [{ claim: claim({ metadata: { annotations: MARK } }), ...ATTACHED }, 'Marked'],
  'no look can contradict a backoff': [{ claim: stored('Backoff'), ...FREE }, 'Backoff'],
  'the health is stale': [{ claim: stored('InUse'), expansion: { ...ONLINE, phase: 'Unknown' } }, 'Unknown'],
  'the claim has no class': [
    { claim: { ...claim(), spec: { ...claim().spec, storageClassName: '' } } },
    'NotExpandable',
  ],
  'its class does not exist': [{ claim: claim(), managed: {}, expansion: ONLINE }, 'NotExpandable'],
};

for (const [title, [facts, state]] of Object.entries(ROWS))
  test(title, (t) => void t.is(diagnose({ now: NOW, ...facts }).reason, state));
