import { dirname, join, resolve } from 'node:path';
import { symlinkSync } from 'node:fs';
import test, { type ExecutionContext } from 'ava';
import { runCli, startCli, type LabFunction } from '../../lab/cli.ts';
import type { LabCluster } from '../../lab/cluster.ts';
import type { DriverOptions } from '../../lab/driver.ts';
import { eventually } from '../../lab/eventually.ts';
import { runProgram } from '../../lab/program.ts';
import type { PluginOptions, World } from '../../lab/world.ts';
import { CLUSTER_ROLE_BINDINGS, DEPLOYMENTS, ROLE_BINDINGS } from '../../lib/kube/objects.ts';
import { PLUGINS } from '../../lib/api/plugin.ts';
import { findStockResizer } from '../../lib/volume/driver/stock-resizer.ts';
import { VOLUME_SIZES } from '../../lib/api/volume-size.ts';
import { newFolder, newWorld, owned, startFunction } from './lab.ts';

/** Starts `run` behind both shipped webhooks, before the file's tests. */
export function useInstall(lab: LabCluster, ...flags: string[]) {
  const install = { tlsPort: 0, run: undefined as unknown as LabFunction };
  test.serial.before('install', async (t) => {
    install.run = await startFunction(t, lab, ['run', ...flags], { tls: await lab.certificate() });
    install.tlsPort = install.run.tlsPort;
    await Promise.all([
      lab.installWebhook('validating', install.tlsPort),
      lab.installWebhook('mutating', install.tlsPort),
    ]);
  });
  return install;
}

export interface TenantOptions {
  driver?: DriverOptions;
  /** Null for none. */
  plugin?: PluginOptions | null;
  holds?: boolean;
}

/** A world with a healthy offline driver and holds allowed, and the command line pointed at its namespace. */
export async function newTenant(
  t: ExecutionContext,
  lab: LabCluster,
  { driver, plugin = {}, holds = true }: TenantOptions = {},
) {
  const namespaceLabels = holds ? { 'csi-expander.dev/hold': 'enabled' } : undefined;
  const world = await newWorld(t, lab, { nodeExpansionRequired: true, ...driver, namespaceLabels });
  if (plugin) await world.until(PLUGINS, await world.plugin(plugin), ({ status }) => status?.phase);
  if (plugin && driver?.ready !== false)
    await world.until(PLUGINS, { metadata: { name: world.driverName } }, ({ status }) => status?.phase === 'Healthy');

  const argsOf = (line: string) => [...line.split(' '), '-n', world.namespace];
  return {
    world,
    cli: (line: string, options: { kubeconfig?: string; input?: string } = {}) =>
      runCli(argsOf(line), { kubeconfig: lab.kubeconfig, ...options }),
    start: (line: string) => owned(t, startCli(argsOf(line), { kubeconfig: lab.kubeconfig })),
  };
}

/** The kubeconfig of a user with the built-in `edit` role in one namespace, or only `view`. */
export async function tenantUser(lab: LabCluster, { namespace }: World, role: 'edit' | 'view' = 'edit') {
  const user = `${role}-${namespace}`;
  // Without a controller manager, nothing gathers the parts into the role itself.
  const parts = [...new Set([role, 'view'])].flatMap((part) => [`system:aggregate-to-${part}`, `csi-expander-${part}`]);
  for (const name of lab.node ? [role] : parts) {
    const roleRef = { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name };
    const metadata = { namespace, name: `${role}-${name}` };
    await lab.admin.create(ROLE_BINDINGS, { metadata, roleRef, subjects: [{ kind: 'User', name: user }] });
  }
  const kubeconfig = await lab.kubeconfigForUser(user);
  const client = lab.connect(kubeconfig);
  await eventually('the bindings to take effect', () => client.list(VOLUME_SIZES, { namespace }));
  return kubeconfig;
}

/** The Deployment of a driver with its own csi-resizer. Nothing runs it. A tenant's imitation lacks a resizer's rights. */
export async function deployStockResizer(
  { cluster, namespace, driverName }: World,
  args: string[] = [],
  { imitates }: { imitates?: string } = {},
) {
  const labels = { app: 'csi' };
  const containers = [
    { name: 'driver', image: 'driver', args: [`--name=${imitates ?? driverName}`] },
    { name: 'resizer', image: 'sig-storage/csi-resizer:v2.1.0@sha256:0', args },
  ];
  const spec = { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: { containers } } };
  const { metadata } = await cluster.create(DEPLOYMENTS, { metadata: { namespace, name: 'csi' }, spec });
  await cluster.patch(DEPLOYMENTS, metadata, { status: { replicas: 1, readyReplicas: 1 } }, { subresource: 'status' });
  if (imitates) return;
  await cluster.create(CLUSTER_ROLE_BINDINGS, {
    metadata: { name: `resizer-${namespace}` },
    roleRef: {
      apiGroup: 'rbac.authorization.k8s.io',
      kind: 'ClusterRole',
      name: 'system:controller:expand-controller',
    },
    subjects: [{ kind: 'ServiceAccount', namespace, name: 'default' }],
  });
  await eventually('the binding to take effect', () => findStockResizer(cluster, driverName));
}

/** Runs a command that we have printed, as someone would who pastes it into a shell and answers yes. */
export function paste(t: ExecutionContext, lab: LabCluster, line: string) {
  const folder = newFolder(t);
  symlinkSync(resolve('dist/cli.js'), join(folder, 'kubectl-expand'));
  const path = [folder, dirname(lab.binaries.kubectl), process.env.PATH].join(':');
  const env = { PATH: path, KUBECONFIG: lab.kubeconfig, KUBECACHEDIR: lab.path('kubectl-cache') };
  return runProgram('sh', ['-c', line], { env, input: 'y\n' });
}

/** Our messages end with the command that they advise. */
export function commandIn(message: string) {
  const [, line] = /: ((?:kubectl|virtctl) .*)$/m.exec(message) ?? [];
  if (!line) throw new Error(`no command in: ${message}`);
  return line;
}

export function barrier() {
  let open = () => {};
  const until = new Promise<void>((resolve) => (open = resolve));
  return { until, open };
}
