import { execFileSync } from 'node:child_process';
import { generateKeyPairSync } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { LOOPBACK_SERVER, type LabAuthority } from './authority.ts';
import { LOOPBACK, reservePort } from './ports.ts';
import { Program } from './program.ts';

export async function startEtcd(binary: string, folder: string): Promise<{ program: Program; url: string }> {
  const url = `http://${LOOPBACK}:${await reservePort()}`;
  const peerUrl = `http://${LOOPBACK}:${await reservePort()}`;
  const program = new Program(binary, [
    `--data-dir=${join(folder, 'etcd')}`,
    `--listen-client-urls=${url}`,
    `--advertise-client-urls=${url}`,
    `--listen-peer-urls=${peerUrl}`,
    `--initial-advertise-peer-urls=${peerUrl}`,
    `--initial-cluster=default=${peerUrl}`,
    // The data is thrown away, so it need not survive a power cut.
    '--unsafe-no-fsync',
  ]);
  return { program, url };
}

/** Writes the keys that an API server needs, and returns its flags. */
export async function apiServerFlags(
  folder: string,
  authority: LabAuthority,
  port: number,
  etcdUrl: string,
): Promise<string[]> {
  const { caFile, certFile, keyFile } = await authority.write(join(folder, 'api-server'), LOOPBACK_SERVER);
  const tokenKey = join(folder, 'service-accounts.key');
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  writeFileSync(tokenKey, privateKey.export({ type: 'sec1', format: 'pem' }));
  return [
    `--etcd-servers=${etcdUrl}`,
    `--bind-address=${LOOPBACK}`,
    `--advertise-address=${LOOPBACK}`,
    `--secure-port=${port}`,
    `--tls-cert-file=${certFile}`,
    `--tls-private-key-file=${keyFile}`,
    `--client-ca-file=${caFile}`,
    `--service-account-key-file=${tokenKey}`,
    `--service-account-signing-key-file=${tokenKey}`,
    '--service-account-issuer=https://kubernetes.default.svc',
    '--authorization-mode=RBAC',
    '--allow-privileged',
    // VolumeAttributesClasses are off by default before Kubernetes 1.34.
    '--feature-gates=VolumeAttributesClass=true',
    '--runtime-config=storage.k8s.io/v1beta1=true',
    // Even a Service's address stays on this machine.
    '--service-cluster-ip-range=127.1.0.0/24',
    '--endpoint-reconciler-type=none',
  ];
}

export function minorVersionOf(apiServer: string): number {
  return Number(execFileSync(apiServer, ['--version'], { encoding: 'utf8' }).split('.')[1]);
}

/** They are off by default before Kubernetes 1.36. Before 1.34 there are no flags, as the API server would not start. */
export function mutatingPolicyFlags(apiServer: string): string[] {
  if (minorVersionOf(apiServer) < 34) return [];
  return ['--feature-gates=MutatingAdmissionPolicy=true', '--runtime-config=admissionregistration.k8s.io/v1beta1=true'];
}

/** These plugins would wait for a controller manager. */
export const WITHOUT_CONTROLLERS = '--disable-admission-plugins=ServiceAccount,StorageObjectInUseProtection';

const CONTROLLERS = [
  'clusterrole-aggregation',
  'deployment',
  'disruption',
  'ephemeral-volume',
  'garbage-collector',
  'job',
  'namespace',
  'persistentvolume-attach-detach',
  'persistentvolume-binder',
  'persistentvolume-protection',
  'persistentvolumeclaim-protection',
  'replicaset',
  'resourcequota',
  'serviceaccount',
  'statefulset',
];

/** They serve nothing, and their default of 20 or 50 requests a second would set the pace of every test. */
const COMPONENT_FLAGS = ['--secure-port=0', '--leader-elect=false', '--kube-api-qps=1000', '--kube-api-burst=1000'];

export function startControllerManager(binary: string, kubeconfig: string, folder: string): Program {
  return new Program(binary, [
    ...COMPONENT_FLAGS,
    `--kubeconfig=${kubeconfig}`,
    `--controllers=${CONTROLLERS.map((name) => `${name}-controller`).join()}`,
    // After a write conflict the binder waits for its next round.
    '--pvclaimbinder-sync-period=2s',
    // It makes this folder, by default under /usr.
    `--flex-volume-plugin-dir=${join(folder, 'flex-volumes')}`,
  ]);
}

export function startScheduler(binary: string, kubeconfig: string): Program {
  return new Program(binary, [...COMPONENT_FLAGS, `--kubeconfig=${kubeconfig}`]);
}
