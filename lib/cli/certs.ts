import { InvalidArgumentError, type Command } from 'commander';
import { ensureCertificates, type CertsRequest } from '../certs/attended.ts';
import { applyCertificateObjects, findIssuer, type CertsContext } from '../certs/bridges.ts';
import { parseBridge, type BridgeRef } from '../certs/inventory.ts';
import type { ClusterChoice } from '../kube/config.ts';
import { ignoring, isForbidden } from '../kube/errors.ts';
import { addClusterOptions, connect, durationOption } from '../flags/options.ts';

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
      await run(context, { ...options, bridges: options.bridge ?? [] }).finally(() => cluster.close());
    });
}

async function run(context: CertsContext, request: CertsRequest): Promise<void> {
  await ensureCertificates(context, request);
  if (request.bridges.length === 0) return;
  // Where certificates are managed, the controller needs rights to carry on. Who may not look could not grant them.
  const issuer = await findIssuer(context.cluster, request.namespace).catch(ignoring(isForbidden));
  if (issuer?.kind !== 'Managed') return;
  for (const bridge of request.bridges) await applyCertificateObjects(context, issuer, bridge);
}

function addBridge(text: string, earlier: BridgeRef[] = []): BridgeRef[] {
  const bridge = parseBridge(text);
  if (!bridge)
    throw new InvalidArgumentError("Give the driver's namespace and name, such as kube-system/csi.example.com.");
  return [...earlier, bridge];
}
