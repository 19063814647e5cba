import { InvalidArgumentError, Option, type Command } from 'commander';
import type { Host } from '../lib/runtime/host.ts';
import { connect } from '../lib/runtime/options.ts';
import { loadKubeConfig, type ClusterChoice } from '../lib/kube/config.ts';
import { clusterAuthority } from '../lib/kube/credentials.ts';
import type { NamespacedRef } from '../lib/kube/objects.ts';
import { policyController } from '../lib/policy/controller.ts';
import { cloudEventHandler } from '../lib/runtime/cloud-events.ts';
import { Queue } from '../lib/runtime/queue.ts';
import { usageController } from '../lib/usage/controller.ts';
import { Kubelets } from '../lib/usage/kubelets.ts';
import { addServingOptions, DEFAULT_REQUEST_TIMEOUT, serve, type ServingOptions } from './serving.ts';

export interface UsageOptions extends ClusterChoice {
  kubeletAuthority?: NamespacedRef;
  kubeletInsecureTls?: boolean;
}

/** In effect unlimited, so that a dead node blocks no other VolumeSize. The controller limits its own requests. */
const WORKERS = 100_000;

export function define(command: Command): void {
  addUsageOptions(addServingOptions(command)).action((options: ServingOptions & UsageOptions) =>
    serve('usage', options, (host) => {
      const handler = cloudEventHandler(usageQueues(host, options), { ...host, timeout: DEFAULT_REQUEST_TIMEOUT });
      return { routes: { post: { '/': handler } } };
    }),
  );
}

export function addUsageOptions(command: Command): Command {
  return command
    .addOption(
      new Option('--kubelet-authority <namespace/name>', "a ConfigMap with the authority of the kubelets' certificates")
        .argParser(configMapRef)
        .conflicts('kubeletInsecureTls'),
    )
    .option(
      '--kubelet-insecure-tls',
      "do not verify kubelets' certificates: anyone who can intercept that traffic can then grow volumes to their limits",
    );
}

function configMapRef(text: string): NamespacedRef {
  const [, namespace, name] = /^([a-z\d-]+)\/([a-z\d.-]+)$/.exec(text) ?? [];
  if (namespace && name) return { namespace, name };
  throw new InvalidArgumentError('Name a ConfigMap as NAMESPACE/NAME, such as kube-system/kubelet-authority.');
}

/** One queue measures the claims of VolumeSizes, and the other keeps the VolumeSizes that policies call for. */
export function usageQueues(host: Host, options: UsageOptions): Queue[] {
  // Connections of its own, so that reading kubelets never delays an expansion or a rollout.
  const cluster = connect(options);
  const config = loadKubeConfig(options, process.env);
  const kubelets = new Kubelets({
    cluster,
    signal: host.signal,
    authority: () => clusterAuthority(config),
    authorityMap: options.kubeletAuthority,
    verify: !options.kubeletInsecureTls,
  });
  return [
    new Queue(usageController({ ...host, cluster }, kubelets), { ...host, workers: WORKERS }),
    new Queue(policyController(cluster), host),
  ];
}
