import { listIfServed, type Client } from '../kube/cluster.ts';
import { isForbidden } from '../kube/errors.ts';
import { command } from '../util/text.ts';
import { PLUGINS, type Plugin } from '../api/plugin.ts';
import type { Subject } from './issue.ts';
import { AUTHORITY_SECRET, bridgeSecret, CLIENT_SECRET, DEFAULT_NAMESPACE, WEBHOOK_SECRET } from './names.ts';
import { CaBundle, TlsSecret } from './stores.ts';

export interface BridgeRef {
  namespace: string;
  driver: string;
}

/** A Secret that pods use, and whom its certificate is for. */
export interface Holder {
  secret: TlsSecret;
  subject: Subject;
}

export interface Bridge extends Holder, BridgeRef {}

/** All that the rules read and write. */
export interface Inventory {
  /** No pod mounts it. Its file "bridges" lists those that a command has named. */
  authority: TlsSecret;
  webhook: Holder;
  client: Holder;
  bridges: Bridge[];
  /** The bridges whose Secrets we may not read or write, and the refusal. */
  unreachable: (BridgeRef & { error: unknown })[];
  caBundles: CaBundle[];
}

/** Someone else wrote between two of our reads. */
export class StaleInventory extends Error {}

const LABEL = '[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?';
const BRIDGE = new RegExp(`^(${LABEL})/((?=.{1,63}$)${LABEL}(?:\\.${LABEL})*)$`);

/** Reads NAMESPACE/DRIVER. */
export function parseBridge(text: string): BridgeRef | undefined {
  const [, namespace, driver] = BRIDGE.exec(text) ?? [];
  return namespace && driver ? { namespace, driver } : undefined;
}

export function formatBridge({ namespace, driver }: BridgeRef): string {
  return `${namespace}/${driver}`;
}

export function listedBridges(authority: TlsSecret): BridgeRef[] {
  return authority
    .file('bridges')
    .split('\n')
    .flatMap((line) => parseBridge(line) ?? []);
}

export function formatBridges(bridges: BridgeRef[]): string {
  return [...new Set(bridges.map(formatBridge))].sort().join('\n');
}

/** Undefined unless the plugin reaches its driver's pods by mutual TLS. */
export function bridgeOf({ metadata, spec: { pods, insecure } }: Plugin): BridgeRef | undefined {
  return pods && !insecure ? parseBridge(`${pods.namespace}/${metadata.name}`) : undefined;
}

export async function bridgesOfPlugins(cluster: Client): Promise<BridgeRef[]> {
  return (await listIfServed(cluster, PLUGINS)).flatMap((plugin) => bridgeOf(plugin) ?? []);
}

/** Where csi-expander is installed: `given`, unless the webhooks contradict it, or else where they point. */
export function installNamespace(caBundles: CaBundle[], given?: string): string {
  const namespace = given ?? caBundles.find((each) => each.namespace)?.namespace ?? DEFAULT_NAMESPACE;
  const other = caBundles.find((each) => each.namespace && each.namespace !== namespace);
  if (other) {
    const advice = `pass --namespace ${other.namespace}, or apply the manifests for ${namespace}`;
    throw new Error(`${other.title} calls a Service in ${other.namespace}, and not in ${namespace}: ${advice}`);
  }
  return namespace;
}

/**
 * The bridges are `more`, and those that the authority lists. They are never looked for by a label or a Role: any
 * tenant could then ask for a driver's certificate.
 */
export async function takeInventory(cluster: Client, given: string | undefined, more: BridgeRef[]): Promise<Inventory> {
  const caBundles = await CaBundle.readAll(cluster);
  const namespace = installNamespace(caBundles, given);
  const read = (name: string): Promise<TlsSecret> => TlsSecret.read(cluster, { namespace, name });
  const authority = await read(AUTHORITY_SECRET);
  const names = [...new Set([`csi-expander-webhook.${namespace}.svc`, ...caBundles.flatMap(({ hosts }) => hosts)])];
  const inventory: Inventory = {
    authority,
    webhook: {
      secret: await read(WEBHOOK_SECRET),
      subject: { commonName: 'csi-expander-webhook', usage: 'server', names },
    },
    client: { secret: await read(CLIENT_SECRET), subject: { commonName: 'csi-expander', usage: 'client' } },
    bridges: [],
    unreachable: [],
    caBundles,
  };

  const bridges = new Map([...more, ...listedBridges(authority)].map((ref) => [formatBridge(ref), ref]));
  for (const ref of bridges.values()) {
    const { driver } = ref;
    try {
      const secret = await TlsSecret.read(cluster, { namespace: ref.namespace, name: bridgeSecret(driver) });
      inventory.bridges.push({ ...ref, secret, subject: { commonName: driver, usage: 'server', names: [driver] } });
    } catch (error) {
      if (!isForbidden(error)) throw error;
      inventory.unreachable.push({ ...ref, error });
    }
  }

  // If the authority was replaced during these reads, its new certificates would look outdated.
  if ((await read(AUTHORITY_SECRET)).version !== authority.version) throw new StaleInventory();
  return inventory;
}

export function holdersOf({ webhook, client, bridges }: Inventory): Holder[] {
  return [webhook, client, ...bridges];
}

/** The title of a part of the install itself that cert-manager manages. A bridge is no such part. */
export function certManagersPart({ authority, webhook, client, caBundles }: Inventory): string | undefined {
  return [...caBundles, webhook.secret, client.secret, authority].find((each) => each.belongsToCertManager)?.title;
}

/** What to do about Secrets that are still marked as cert-manager's, in an install that no longer uses it. */
export function leftoverAdvice(caBundles: CaBundle[], secrets: TlsSecret[]): string | undefined {
  if (caBundles.length === 0 || caBundles.some((each) => each.belongsToCertManager)) return undefined;
  const commands = secrets
    .filter((each) => each.belongsToCertManager)
    .map(({ ref }) => command`kubectl delete secret ${ref.name} -n ${ref.namespace}`);
  if (commands.length === 0) return undefined;
  return `cert-manager has left Secrets behind, which csi-expander does not renew. Delete any Certificate that still names them, and run: ${commands.join(' && ')}`;
}
