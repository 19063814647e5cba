import test from 'ava';
import { leaseNamespacesOf, otherResizerAmong } from '../../../../lib/volume/driver/other-resizer.ts';
import { findStockResizer } from '../../../../lib/volume/driver/stock-resizer.ts';
import { NOW } from '../../../support/facts.ts';

const NAME = 'external-resizer-csi-test';

for (const [spec, expected] of [
  [{ endpoints: ['unix:///csi/csi.sock', 'tcp://10.0.0.1:9810', 'tcp://disks.internal:9810'] }, ['kube-system']],
  [{ endpoints: ['tcp://csi.disks.svc:1', 'tcp://csi-0.csi.disks.svc.cluster.local:1'] }, ['kube-system', 'disks']],
  [{ endpoints: ['tcp://csi.disks.svcs.example.com:1'] }, ['kube-system']],
  [{ endpoints: ['tcp://csi.disks.svc:1'], leaseNamespace: 'locks' }, ['locks']],
  [{ pods: { namespace: 'disks' } }, ['disks']],
  [{ pods: { namespace: 'disks' }, leaseNamespace: 'locks' }, ['locks']],
] as const) {
  test(`for ${JSON.stringify(spec)} a Lease counts in ${expected.join()}`, (t) =>
    t.deepEqual(leaseNamespacesOf(spec), expected));
}

for (const [title, { namespace = 'kube-system', name = NAME, renewedIn = 0, holderIdentity = 'csi-0' }, counts] of [
  ['a live Lease', {}, true],
  ['a holder whose clock is a minute fast', { renewedIn: 60 }, true],
  ["a tenant's Lease", { namespace: 'shop' }, false],
  ["another driver's Lease", { name: `${NAME}-2` }, false],
  ['a Lease that has run out', { renewedIn: -15 }, false],
  ['a Lease that was given up', { holderIdentity: '' }, false],
  ['a Lease that is renewed tomorrow', { renewedIn: 86_400 }, false],
] as const) {
  test(`we ${counts ? 'stand back for' : 'ignore'} ${title}`, (t) => {
    const renewTime = new Date(NOW + renewedIn * 1000).toISOString();
    const lease = { metadata: { namespace, name }, spec: { holderIdentity, renewTime, leaseDurationSeconds: 15 } };
    const plugin = { metadata: { name: 'csi.test' }, spec: { endpoints: ['unix:///csi/csi.sock'] } };
    t.is(otherResizerAmong([lease], plugin, NOW), counts ? `kube-system/${NAME}` : undefined);
  });
}

for (const [title, holderIdentity, hostNetwork, isFound] of [
  ['its pod holds the Lease', 'disks-5d4f-x2x7q', false, true],
  ['nobody holds the Lease', '', false, true],
  ['someone else holds the Lease', 'control-plane-1', false, false],
  ["a node holds the Lease, and it is on the host's network", 'node-1', true, true],
] as const) {
  test(`the only resizer in kube-system, when ${title}`, async (t) => {
    const metadata = { namespace: 'kube-system', name: 'disks' };
    const template = { spec: { hostNetwork, containers: [{ image: 'csi-resizer' }] } };
    const cluster = {
      get: async () => undefined,
      list: async () => [{ metadata, spec: { holderIdentity } }],
      each: ({ kind }) => (kind === 'Deployment' ? [{ metadata, spec: { template } }] : []),
    };
    t.is((await findStockResizer(cluster, 'csi.test')) !== undefined, isFound);
  });
}
