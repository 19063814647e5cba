import test from 'ava';
import { decideMethod } from '../../../../lib/volume/rollout/method.ts';
import { LEAVING, OFFLINE, ONLINE, rollout, SELECTOR } from '../../../support/replicas.ts';

const ownedBy = (kind, apiVersion) => ({ pod: { kind, apiVersion } });
const ATTACHED_ONLY = { ...ONLINE, kind: 'AttachedOnly' };
const OWNED = { ownerReferences: [{ kind: 'Pod', uid: 'db-0' }] };

const ROWS = {
  "a Deployment's pod": [ownedBy('ReplicaSet'), /^Evict/],
  "a Job's pod": [ownedBy('Job', 'batch/v1'), /^Refuse CannotRestart.*Wait for the Job/],
  'a bare pod': [{ pod: { metadata: { ownerReferences: undefined } } }, /^Refuse CannotRestart.*no controller/],
  "CloudNativePG's pod": [ownedBy('Cluster', 'postgresql.cnpg.io/v1'), /^Evict/],
  "Strimzi's pod": [ownedBy('StrimziPodSet', 'core.strimzi.io/v1'), /^Operator.*annotate pod db-0 strimzi/],
  "KubeVirt's pod": [ownedBy('VirtualMachineInstance', 'kubevirt.io/v1'), /^Operator.*virtctl restart db/],
  "another operator's Cluster": [ownedBy('Cluster', 'example.com/v1'), /^Evict/],
  'an ephemeral volume': [
    { claim: { name: 'db-0-tmp', metadata: OWNED }, pod: { spec: { volumes: [{ name: 'tmp', ephemeral: {} }] } } },
    /^Refuse CannotRestart.*ephemeral/,
  ],
  'a claim that its pod owns': [{ claim: { metadata: OWNED } }, /^Refuse WouldLoseData.*owns claim/],
  'a deleted claim that grows online': [
    { expansion: ONLINE, claim: { metadata: { deletionTimestamp: 'now' } } },
    /^Refuse WouldLoseData/,
  ],
  'a pod on its way out': [{ pod: LEAVING }, /^Free/],
  'a pod on its way out, with holds off': [{ pod: LEAVING }, /^Refuse NoHold.*no label/, { holdsAreOff: 'no label' }],
  'a template that names a node': [{ pinned: true }, /^Refuse NoHold.*nodeName.*whenScaled is not Delete/],
  'a volume that must be attached': [{ expansion: ATTACHED_ONLY, pod: null, expectsPod: false }, /^Refuse NotAttached/],
  'one whose pod is to come': [{ expansion: ATTACHED_ONLY, pod: null }, /^Online/],
  'a driver that has not been heard': [
    { expansion: { kind: 'Unheard', driver: 'd' } },
    /^Refuse PluginNotReady.*not said/,
  ],
  'a bridge is being added': [
    { expansion: { ...ONLINE, kind: 'Offline', bridgeChange: 'add' } },
    /^Refuse PluginNotReady.*csi-expander bridge add /,
  ],
  'that does not concern online growth': [{ expansion: { ...ONLINE, bridgeChange: 'add' } }, /^Online/],
  'an unhealthy online driver': [{ expansion: { ...ONLINE, phase: 'Unhealthy' } }, /^Refuse PluginNotReady.*Unhealthy/],
  'stale health': [{ expansion: { ...OFFLINE, phase: 'Unknown' } }, /^Refuse HealthUnknown/],
  'stale health, where no pod has to stop': [{ expansion: { ...ONLINE, phase: 'Unknown' } }, /^Online/],
  'a class that has gone': [
    { expansion: { ...OFFLINE, kind: 'Unreadable', why: { reason: 'StorageClassMissing' } } },
    /^Refuse StorageClassMissing/,
  ],
  'a size that the driver cannot take': [
    { expansion: { ...OFFLINE, unsuitable: { reason: 'UnsuitableSize', message: 'Use 14Gi.' } } },
    /^Refuse UnsuitableSize Use 14Gi/,
  ],
  "a driver's name alone refuses no size": [
    { size: 15_000_000_000n, expansion: { ...OFFLINE, driver: 'storage.csi.upcloud.com' } },
    /^Evict/,
  ],
} as const;

for (const [title, [replica, expected, others]] of Object.entries(ROWS)) {
  test(title, (t) => {
    const { claim, pod, expansion, ...fields } = replica;
    const all = rollout({ count: 1, spec: { target: SELECTOR }, 0: { claim, pod, expansion }, ...others });
    const { kind, why, advice } = decideMethod({ ...all.replicas[0], ...fields }, all);
    t.regex(`${kind} ${why?.reason} ${why?.message ?? advice}`, expected);
  });
}
