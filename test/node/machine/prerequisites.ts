import { spawnSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';

export const kubeBinaries = process.env.KUBEBUILDER_ASSETS ?? '';
export const cniPlugins = ['/usr/lib/cni', '/opt/cni/bin'].find((folder) => existsSync(join(folder, 'bridge')));
export const hasPatroni = existsSync('/usr/bin/patroni');

const kubernetes = [
  'etcd',
  'kube-apiserver',
  'kube-controller-manager',
  'kube-scheduler',
  'kube-proxy',
  'kubelet',
  'kubectl',
];
const debianPackages = {
  buildah: 'buildah',
  busybox: 'busybox-static',
  conntrack: 'conntrack',
  containerd: 'containerd',
  ip: 'iproute2',
  iptables: 'iptables',
  'mkfs.xfs': 'xfsprogs',
  nsenter: 'util-linux',
  runc: 'runc',
  unshare: 'util-linux',
};

export function locate(program: string): string | undefined {
  const folders = (process.env.PATH ?? '').split(delimiter);
  return folders.map((folder) => join(folder, program)).find((path) => existsSync(path));
}

/** Where PostgreSQL is installed, or nothing if it is not. */
export function postgresFolder(kind: 'bindir' | 'pkglibdir' | 'sharedir'): string {
  return spawnSync('pg_config', [`--${kind}`], { encoding: 'utf8' }).stdout?.trim() ?? '';
}

/** Everything that this machine lacks, each with its fix. */
export function missingPrerequisites(): string[] {
  if (process.platform !== 'linux') return ['Linux'];
  const missing = Object.entries(debianPackages)
    .filter(([program]) => !locate(program))
    .map(([program, name]) => `${program} on PATH (Debian: ${name})`);
  if (!cniPlugins) missing.push('the CNI plugins (Debian: containernetworking-plugins)');
  if (!existsSync(join(postgresFolder('bindir'), 'postgres'))) {
    missing.push('a PostgreSQL server, with pg_config on PATH (Debian: postgresql)');
  }

  const absent = kubernetes.filter((program) => !existsSync(join(kubeBinaries, program)));
  if (absent.length > 0) missing.push(`KUBEBUILDER_ASSETS to name a folder with ${absent.join(', ')}`);

  if (!existsSync('/dev/loop-control')) missing.push('loop devices (modprobe loop)');
  if (!/\bxfs\b/.test(readFileSync('/proc/filesystems', 'utf8'))) missing.push('XFS in the kernel (modprobe xfs)');
  if (process.getuid?.() !== 0) missing.push('root, to run a kubelet and to mount volumes');
  else if (spawnSync('unshare', ['--net', '--mount', '--pid', '--fork', 'true']).status !== 0) {
    missing.push('the right to make namespaces (in a container: --privileged)');
  }
  return missing;
}
