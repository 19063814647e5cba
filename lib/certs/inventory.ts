import type { Cluster } from '../kube/cluster.ts';
import { NAMESPACES } from '../kube/objects.ts';
import type { Subject } from './issue.ts';
import { bridgeSecret, CLIENT_SECRET, WEBHOOK_SECRET } from './names.ts';
import { CaBundle, TlsSecret, WEBHOOK_KINDS } from './stores.ts';

export interface BridgeRef {
  namespace: string;
  driver: string;
}

/** A Secret that pods mount, and whom its certificate is for. */
export interface Holder {
  secret: TlsSecret;
  subject: Subject;
}

export interface Inventory {
  /** No pod mounts it. Its file "bridges" remembers those of earlier runs. */
  authority: TlsSecret;
  holders: Holder[];
  caBundles: CaBundle[];
  /** As `parseBridge` reads them. */
  bridges: string[];
}

const LABEL = '[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?';
const BRIDGE = new RegExp(`^(${LABEL})/((?=.{1,63}$)${LABEL}(?:\\.${LABEL})*)$`);

/** Reads NAMESPACE/DRIVER. */
export function parseBridge(text: string): BridgeRef | undefined {
  const [, namespace, driver] = BRIDGE.exec(text) ?? [];
  return namespace && driver ? { namespace, driver } : undefined;
}

/** Reads all that `certs` may write, so that a mistake is refused before the first change. */
export async function takeInventory(
  cluster: Cluster,
  namespace: string,
  named: BridgeRef[],
  say: (line: string) => void,
): Promise<Inventory> {
  const caBundles: CaBundle[] = [];
  for (const kind of WEBHOOK_KINDS) {
    const caBundle = await CaBundle.read(cluster, kind);
    if (caBundle?.namespace && caBundle.namespace !== namespace)
      throw new Error(
        `${caBundle.title} calls a Service in ${caBundle.namespace}: pass --namespace ${caBundle.namespace}`,
      );
    if (caBundle) caBundles.push(caBundle);
    else say(`${kind} csi-expander: not installed; if you apply it later, run this again`);
  }

  const holder = async (where: string, name: string, subject: Subject): Promise<Holder> => ({
    secret: await TlsSecret.read(cluster, { namespace: where, name }),
    subject,
  });
  const service = `csi-expander-webhook.${namespace}.svc`;
  const holders = [
    await holder(namespace, WEBHOOK_SECRET, {
      commonName: 'csi-expander-webhook',
      usage: 'server',
      names: [service],
    }),
    await holder(namespace, CLIENT_SECRET, { commonName: 'csi-expander', usage: 'client' }),
  ];

  // Bridges are never looked for by label: any tenant could then ask for a driver's certificate.
  const authority = await TlsSecret.read(cluster, { namespace, name: 'csi-expander-authority' });
  const remembered = authority
    .file('bridges')
    .split('\n')
    .flatMap((line) => parseBridge(line) ?? []);
  const bridges: string[] = [];
  for (const bridge of [...named, ...remembered]) {
    const { namespace: where, driver } = bridge;
    if (bridges.includes(`${where}/${driver}`)) continue;
    const found = await holder(where, bridgeSecret(driver), {
      commonName: driver,
      usage: 'server',
      names: [driver],
    });
    if (found.secret.exists || named.includes(bridge)) {
      holders.push(found);
      bridges.push(`${where}/${driver}`);
    } else say(`${found.secret.title}: gone, so its bridge is forgotten; --bridge ${where}/${driver} brings it back`);
  }

  for (const name of new Set([namespace, ...named.map((bridge) => bridge.namespace)])) {
    if (!(await cluster.get(NAMESPACES, { name })))
      throw new Error(`there is no namespace ${name}: apply the manifests that make it, or mend the name`);
  }
  return { authority, holders, caBundles, bridges: bridges.sort() };
}
