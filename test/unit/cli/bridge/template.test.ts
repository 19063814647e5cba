import test from 'ava';
import { socketOf } from '../../../../lib/cli/bridge/command-line.ts';
import { withBridge, withoutBridge } from '../../../../lib/cli/bridge/template.ts';
import { bridgeSettings, BRIDGE_FLAGS } from '../../../../lib/bridge/settings.ts';
import { parseGoFlags } from '../../../../lib/util/go-flags.ts';
import {
  containerNames,
  controller,
  DRIVER,
  driverContainer,
  IMAGE,
  resizer,
  sidecar,
} from '../../../support/driver-workloads.ts';

const bridged = (shape = {}, options = {}) =>
  withBridge(controller(shape).spec.template, { driver: DRIVER, image: IMAGE, ...options });
/** As the bridge itself reads its arguments. */
const settingsOf = ({ args }) => bridgeSettings(parseGoFlags(BRIDGE_FLAGS, args.slice(1)).values);
const withContainers = (template, containers) => ({ ...template, spec: { ...template.spec, containers } });

test("the bridge takes the resizer's place, and reaches the same socket", (t) => {
  const volumeMounts = [{ name: 'socket-dir', mountPath: '/sockets', subPathExpr: '$(POD)' }];
  const env = [...resizer().env, { name: 'POD', value: 'one' }, { name: 'TOKEN', value: 'secret' }];
  const old = resizer({ volumeMounts, env });
  const { template, bridge } = bridged({ containers: [sidecar('csi-attacher'), old, driverContainer()] });
  t.deepEqual(containerNames(template), ['csi-attacher', 'csi-expander-bridge', 'plugin']);
  t.deepEqual(socketOf(bridge), socketOf(old));
  t.deepEqual(bridge.env, [{ name: 'POD', value: 'one' }]);
  t.like(settingsOf(bridge), { socketPath: '/csi/csi.sock', tls: { caFile: '/tls/ca.crt' } });
});

const beside = (fields, pod = {}) => ({ containers: [resizer(), driverContainer(fields)], pod });
const PORTS = {
  'the defaults': [{}, {}, [9810, 9811]],
  'a declared port': [beside({ ports: [{ containerPort: 9810 }] }), {}, [9811, 9812]],
  'a port in a flag': [beside({ args: ['--http-endpoint=:9811'] }), {}, [9810, 9812]],
  'a port in a probe': [beside({ livenessProbe: { httpGet: { port: 9810 } } }), {}, [9811, 9812]],
  "other pods' ports, on the host's network": [
    beside({}, { hostNetwork: true }),
    { hostPorts: [9810, 9811] },
    [9812, 9813],
  ],
  "other pods' ports, off it": [{}, { hostPorts: [9810, 9811] }, [9810, 9811]],
  'a chosen port': [{}, { port: 9811 }, [9811, 9812]],
};
for (const [title, [shape, options, expected]] of Object.entries(PORTS)) {
  test(`ports: ${title}`, (t) => {
    const { bridge } = bridged(shape, options);
    const { grpc, health } = settingsOf(bridge);
    t.deepEqual([grpc.port, health.port], expected);
    t.is(bridge.ports[0].containerPort, grpc.port);
  });
}

const as = (securityContext) => ({ securityContext });
const USERS = {
  'nothing is said, so root may open the socket of any user': [{}, {}, 0, ['DAC_OVERRIDE']],
  'unless the resizer could not': [
    { containers: [resizer(as({ capabilities: { drop: ['ALL'] } })), driverContainer()] },
    {},
    0,
  ],
  "the driver's user, where the resizer was root": [beside(as({ runAsUser: 65532 })), {}, 65532],
  "the resizer's user, where it has one": [
    { containers: [resizer(as({ runAsUser: 1000 })), driverContainer(as({ runAsUser: 0 }))] },
    {},
    1000,
  ],
  "the pod's user": [beside({}, as({ runAsUser: 1000, runAsNonRoot: true })), {}, 1000],
  "the image's user, where root is forbidden": [beside({}, as({ runAsNonRoot: true })), {}, undefined],
  'a chosen user': [beside(as({ runAsUser: 1 })), { runAsUser: 2 }, 2],
};
for (const [title, [shape, options, user, added]] of Object.entries(USERS)) {
  test(`user: ${title}`, (t) => {
    const { runAsUser, capabilities } = bridged(shape, options).bridge.securityContext;
    t.deepEqual([runAsUser, capabilities.add], [user, added]);
  });
}

const second = resizer({ name: 'files-resizer', args: ['--csi-address=/sockets/files.sock'] });
const twoDrivers = { containers: [second, resizer(), driverContainer()] };
const REFUSALS = {
  'two resizers': [twoDrivers, {}, /several resizers \(files-resizer, csi-resizer\).*--resizer/],
  'a container that is not there': [{}, { resizer: 'x' }, /no container "x".*csi-provisioner, csi-resizer, plugin/],
  'no sidecar at all': [{ containers: [driverContainer()] }, {}, /neither a resizer nor a provisioner/],
  'a port that is taken': [beside({ ports: [{ containerPort: 9808 }] }), { port: 9808 }, /plugin has port 9808/],
};
for (const [title, [shape, options, message]] of Object.entries(REFUSALS))
  test(`refused: ${title}`, (t) => void t.throws(() => bridged(shape, options), { message }));

test("another driver's resizer in the same pod is neither taken out nor taken for ours", (t) => {
  const { template, resizer: saved } = bridged(twoDrivers, { resizer: 'csi-resizer' });
  t.deepEqual(withBridge(template, { driver: DRIVER, image: IMAGE }, saved).template, template);
  t.deepEqual(withoutBridge(template, DRIVER, saved), controller(twoDrivers).spec.template);
});

test('an upgrade keeps what a person has tuned, and follows a socket that the vendor has moved', (t) => {
  const { template, bridge, resizer: saved } = bridged();
  const tuned = { ...bridge, resources: { limits: { memory: '1Gi' } } };
  const moved = resizer({ args: ['--csi-address=/sockets/new.sock'] });
  const upgraded = withBridge(withContainers(template, [tuned, moved]), { driver: DRIVER, image: 'new' }, saved);
  t.deepEqual(containerNames(upgraded.template), ['csi-expander-bridge']);
  t.like(upgraded.bridge, { image: 'new', resources: tuned.resources, volumeMounts: bridge.volumeMounts });
  t.is(settingsOf(upgraded.bridge).socketPath, '/csi/new.sock');
});

test('an upgrade corrects the socket and the user that it is given', (t) => {
  const { template, resizer: saved } = bridged(beside(as({ runAsUser: 1000 })));
  const options = { driver: DRIVER, image: IMAGE, csiAddress: '/sockets/other.sock', runAsUser: 0 };
  const { bridge } = withBridge(template, options, saved);
  t.is(settingsOf(bridge).socketPath, '/csi/other.sock');
  t.like(bridge.securityContext, { runAsUser: 0, runAsNonRoot: false });
  t.throws(() => withBridge(template, { ...options, port: 9900 }, saved), { message: /is on port 9810/ });
});

test('a volume that only the resizer mounted comes back with it', (t) => {
  const config = { name: 'config', configMap: { name: 'resizer' } };
  const old = resizer({ volumeMounts: [...resizer().volumeMounts, { name: 'config', mountPath: '/etc/resizer' }] });
  const shape = { containers: [old], pod: { volumes: [{ name: 'socket-dir', emptyDir: {} }, config] } };
  const { template, resizer: saved } = bridged(shape);
  template.spec.volumes = template.spec.volumes.filter(({ name }) => name !== 'config');
  t.deepEqual(withoutBridge(template, DRIVER, saved), controller(shape).spec.template);
});
