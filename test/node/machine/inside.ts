// Runs inside the private namespaces: starts a two-node cluster, then the command, and ends with the command's code.
import { spawn } from 'node:child_process';
import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { LabAuthority } from '../../../lab/authority.ts';
import { eventually } from '../../../lab/eventually.ts';
import { Host, SERVICE_RANGE } from './host.ts';
import { images } from './images.ts';
import { cniPlugins, kubeBinaries } from './prerequisites.ts';

const [work, command, ...commandArguments] = process.argv.slice(2);
const kubeconfig = join(work, 'kubeconfig');
const authority = join(work, 'certificates/apiserver.crt');
process.env.PATH = `${kubeBinaries}${delimiter}${process.env.PATH}`;
process.env.KUBECONFIG = process.env.TEST_KUBECONFIG = kubeconfig;

// As on a cluster whose kubelets have signed certificates, and check who asks.
const kubeletAuthority = await LabAuthority.create();
const first = Host.first(work);
const second = await Host.second(first);

async function startControlPlane(): Promise<void> {
  const kubeletClient = await kubeletAuthority.write(join(work, 'kubelet-client'), {
    commonName: 'kube-apiserver',
    usage: 'client',
    organizations: ['system:masters'],
  });
  const token = randomUUID();
  const { privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
  const key = first.write('accounts.key', privateKey.export({ type: 'pkcs1', format: 'pem' }));
  const admin = {
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [
      { name: 'node', cluster: { server: `https://${first.address}:6443`, 'certificate-authority': authority } },
    ],
    users: [{ name: 'admin', user: { token } }],
    contexts: [{ name: 'node', context: { cluster: 'node', user: 'admin' } }],
    'current-context': 'node',
  };
  writeFileSync(kubeconfig, JSON.stringify(admin));

  first.start('etcd', { 'data-dir': join(work, 'etcd'), 'unsafe-no-fsync': true });
  first.start('kube-apiserver', {
    'etcd-servers': 'http://127.0.0.1:2379',
    'cert-dir': dirname(authority),
    'advertise-address': first.address,
    'service-cluster-ip-range': SERVICE_RANGE,
    'service-account-issuer': 'https://kubernetes.default.svc',
    'service-account-key-file': key,
    'service-account-signing-key-file': key,
    'token-auth-file': first.write('tokens.csv', `${token},admin,admin,system:masters\n`),
    'authorization-mode': 'RBAC',
    'allow-privileged': true,
    'feature-gates': 'MutatingAdmissionPolicy=true',
    'runtime-config': 'admissionregistration.k8s.io/v1beta1=true',
    'kubelet-preferred-address-types': 'InternalIP',
    'kubelet-client-certificate': kubeletClient.certFile,
    'kubelet-client-key': kubeletClient.keyFile,
  });
  await eventually('the API server', () => first.run('kubectl', 'get', '--raw', '/readyz'));
  const alone = { kubeconfig, 'leader-elect': false, 'secure-port': 0 };
  const roots = first.write('roots.crt', `${readFileSync(authority, 'utf8')}\n${kubeletAuthority.keyPair.cert}`);
  first.start('kube-controller-manager', { ...alone, 'service-account-private-key-file': key, 'root-ca-file': roots });
  first.start('kube-scheduler', alone);
  // Zero leaves the whole machine's connection tracking as it is.
  first.start('kube-proxy', {
    kubeconfig,
    'cluster-cidr': '10.88.0.0/16',
    'masquerade-all': true,
    'conntrack-max-per-core': 0,
    'conntrack-tcp-timeout-established': 0,
    'conntrack-tcp-timeout-close-wait': 0,
  });
}

async function startRuntime(host: Host, archives: string[]): Promise<void> {
  const ipam = { type: 'host-local', subnet: host.podRange, gateway: host.address, routes: [{ dst: '0.0.0.0/0' }] };
  const plugins = [{ type: 'bridge', bridge: 'pods', isGateway: true, hairpinMode: true, ipam }];
  const network = host.write('cni/pods.conflist', { cniVersion: '0.4.0', name: 'pods', plugins });
  const config = `
    version = 2
    disabled_plugins = ["io.containerd.internal.v1.opt"]
    [plugins."io.containerd.grpc.v1.cri"]
    sandbox_image = "${images.sandbox}"
    restrict_oom_score_adj = true
    disable_apparmor = true
    disable_hugetlb_controller = true
    cni = { bin_dir = "${cniPlugins}", conf_dir = "${dirname(network)}" }`;
  host.start('containerd', { config: host.write('containerd.toml', config) });
  await eventually('containerd', () => host.run('ctr', 'version'));
  const load = (file: string) => host.runAsync('ctr', '-n', 'k8s.io', 'images', 'import', join(work, 'images', file));
  await Promise.all(archives.map(load));
}

async function startKubelet(host: Host, flags = {}): Promise<void> {
  const tls = await kubeletAuthority.write(join(work, `kubelet-${host.name}`), {
    commonName: `system:node:${host.name}`,
    usage: 'server',
    names: [host.address],
  });
  const config = host.write('kubelet.json', {
    apiVersion: 'kubelet.config.k8s.io/v1beta1',
    kind: 'KubeletConfiguration',
    tlsCertFile: tls.certFile,
    tlsPrivateKeyFile: tls.keyFile,
    authentication: { x509: { clientCAFile: tls.caFile } },
    // The default is a minute.
    volumeStatsAggPeriod: '3s',
    cgroupDriver: 'cgroupfs',
    cgroupsPerQOS: false,
    enforceNodeAllocatable: [],
    failSwapOn: false,
    protectKernelDefaults: true,
    // An image that is collected cannot be pulled again.
    imageGCHighThresholdPercent: 100,
    evictionHard: { 'memory.available': '100Mi' },
    volumePluginDir: '/var/lib/kubelet/flex',
    // Nothing here needs names. A command that does may serve DNS at the first node's address.
    clusterDNS: [first.address],
    clusterDomain: 'cluster.local',
    resolvConf: '',
  });
  host.start('kubelet', { kubeconfig, config, 'node-ip': host.address, ...flags });
  await eventually(host.name, () => first.run('kubectl', 'wait', `node/${host.name}`, '--for=condition=Ready'));
}

const allImages = readdirSync(join(work, 'images')).filter((file) => file.endsWith('.tar'));
await Promise.all([
  startControlPlane(),
  startRuntime(first, allImages),
  startRuntime(second, ['sandbox.tar', 'driver.tar']),
]);
// Only the driver's node plugin and the story in which a volume moves tolerate the second node.
const spare = {
  'node-labels': 'example.com/loop-disks=true,example.com/spare=true',
  'register-with-taints': 'example.com/spare=true:NoSchedule',
};
await Promise.all([startKubelet(first), startKubelet(second, spare)]);
await eventually('the default service account', () => first.run('kubectl', 'get', 'serviceaccount/default'));
console.log(`Two nodes with ${first.run('kubelet', '--version').trim()} are ready. Their files are in ${work}`);
const [code] = await once(spawn(command, commandArguments, { stdio: 'inherit' }), 'exit');
process.exit(code ?? 1);
