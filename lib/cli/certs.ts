import { InvalidArgumentError, type Command } from 'commander';
import type { CertsRequest } from '../certs/attended.ts';
import { ensureCertificatesAndRights } from '../certs/bridges.ts';
import { parseBridge, type BridgeRef } from '../certs/inventory.ts';
import type { ClusterChoice } from '../kube/config.ts';
import { addClusterOptions, connect, durationOption } from '../runtime/options.ts';

type Options = ClusterChoice & Omit<CertsRequest, 'bridges'> & { bridge?: BridgeRef[] };

export function define(command: Command): void {
  addClusterOptions(command)
    .option('-n, --namespace <name>', 'where csi-expander is installed (default: where its webhooks point)')
    .option(
      '--bridge <namespace/driver>',
      "also issue a certificate for this driver's bridge, now and in later runs; may be repeated",
      addBridge,
    )
    .option('--renew', 'renew certificates that are not yet due')
    .option('--new-authority', 'replace the certificate authority and every certificate')
    .addOption(durationOption('--propagation <duration>', 'how long a changed Secret may take to reach the pods', '3m'))
    .action(async (options: Options) => {
      const cluster = connect({ ...options, asKubectl: true });
      const context = { cluster, clock: cluster.clock, say: console.log };
      const request = { ...options, bridges: options.bridge ?? [] };
      await ensureCertificatesAndRights(context, request).finally(() => cluster.close());
    });
}

function addBridge(text: string, earlier: BridgeRef[] = []): BridgeRef[] {
  const bridge = parseBridge(text);
  if (!bridge)
    throw new InvalidArgumentError("Give the driver's namespace and name, such as kube-system/csi.example.com.");
  return [...earlier, bridge];
}
