import test from 'ava';
import { controllersOf } from '../../../../lib/cli/bridge/find.ts';
import { RECORD_ANNOTATION } from '../../../../lib/cli/bridge/record.ts';
import { controller, DRIVER, driverContainer, resizer, sidecar } from '../../../support/driver-workloads.ts';

const naming = (name, driver = DRIVER, first = resizer()) =>
  controller({ name, containers: [first, driverContainer({ args: [`--name=${driver}`] })] });
const recorded = (name, driver) =>
  controller({ name, metadata: { annotations: { [RECORD_ANNOTATION]: JSON.stringify({ driver }) } } });
const certified = (name, driver) =>
  controller({ name, pod: { volumes: [{ name: 'tls', secret: { secretName: `csi-expander-bridge-${driver}` } }] } });
const lease = (holderIdentity, namespace = 'kube-system') => ({ metadata: { namespace }, spec: { holderIdentity } });
const nodePlugin = (image, namespace = 'kube-system') => ({
  namespace,
  pod: {
    containers: [driverContainer({ image }), sidecar('livenessprobe')],
    volumes: [{ name: 'socket-dir', hostPath: { path: `/var/lib/kubelet/plugins/${DRIVER}/` } }],
  },
});
const disks = controller();
const files = controller({
  name: 'disks-files',
  containers: [resizer(), sidecar('livenessprobe'), driverContainer({ image: 'example.com/files:1' })],
});

const CASES = {
  'no clue finds nothing, even beside a single resizer': [[disks], {}, []],
  'the template names the driver': [[files, naming('a')], {}, ['a']],
  'a longer name is another driver': [[naming('a', `block.${DRIVER}`)], {}, []],
  "a Deployment's pod holds the Lease": [
    [disks, files],
    { leases: [lease('disks-files-5d9c7-x7k2p')] },
    ['disks-files'],
  ],
  "a StatefulSet's pod holds the Lease": [[disks, files], { leases: [lease('disks-0')] }, ['disks']],
  'a Lease in another namespace says nothing': [[disks], { leases: [lease('disks-0', 'shop')] }, []],
  'a Lease outranks a name': [[disks, naming('a')], { leases: [lease('disks-0')] }, ['disks']],
  "on the host's network the holder is a node, and the node plugin's image tells": [
    [disks, files],
    { leases: [lease('node-1')], daemonSets: [nodePlugin('example.com/disks:2@sha256:0a')] },
    ['disks'],
  ],
  'a node plugin in another namespace says nothing': [
    [disks],
    { daemonSets: [nodePlugin('example.com/disks:1', 'shop')] },
    [],
  ],
  'two that match are both returned': [[naming('a'), naming('b')], {}, ['a', 'b']],
  "the resizer's workload comes before the provisioner's": [
    [naming('a', DRIVER, sidecar('csi-provisioner')), naming('b')],
    {},
    ['b'],
  ],
  'a driver without a resizer is found too': [[naming('a', DRIVER, sidecar('csi-provisioner'))], {}, ['a']],
  'our record outranks all else': [[naming('a'), recorded('b', DRIVER), recorded('c', 'other')], {}, ['b']],
  'a bridge added by hand is known by its certificate': [[certified('a', 'other'), certified('b', DRIVER)], {}, ['b']],
  'or by the plugin that selects it': [
    [disks, files],
    { plugin: { spec: { pods: { namespace: 'kube-system', selector: disks.spec.selector } } } },
    ['disks'],
  ],
};
for (const [title, [workloads, clues, expected]] of Object.entries(CASES)) {
  test(title, (t) => {
    const found = controllersOf(workloads, Object.assign({ driver: DRIVER, leases: [], daemonSets: [] }, clues));
    t.deepEqual(
      found.map(({ metadata }) => metadata.name),
      expected,
    );
  });
}
