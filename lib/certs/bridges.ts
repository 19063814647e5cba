// Gives a bridge its certificate and takes it away, whoever makes the install's certificates.
import type { Client } from '../kube/cluster.ts';
import { ignoring, isConflict, isForbidden, isNotFound } from '../kube/errors.ts';
import { keyOf, NAMESPACES, resource, SECRETS, type NamespacedRef, type Resource } from '../kube/objects.ts';
import { CLUSTER_ROLES, RBAC_GROUP, ROLE_BINDINGS, ROLES } from '../kube/objects.ts';
import { command } from '../util/text.ts';
import { ensureCertificates, type CertsRequest } from './attended.ts';
import { DEFAULT_SETTINGS } from './decide.ts';
import { formatBridge, formatBridges, installNamespace, listedBridges, type BridgeRef } from './inventory.ts';
import { AUTHORITY_SECRET, bridgeSecret, OUR_LABELS } from './names.ts';
import type { CertsContext } from './renew.ts';
import { CaBundle, TlsSecret } from './stores.ts';

/** Who makes the certificates of an install. */
export interface Issuer {
  /** `--manage-certificates`, the command `certs`, or cert-manager. */
  kind: 'Managed' | 'Command' | 'CertManager';
  /** Where csi-expander is installed. */
  namespace: string;
}

export interface Manifest {
  apiVersion: string;
  kind: string;
  metadata: NamespacedRef & { labels: Record<string, string> };
  [field: string]: unknown;
}

const CERTIFICATES = resource<unknown>('cert-manager.io/v1', 'Certificate');

/** This ClusterRole is uninstalled with the policy that limits it, so a leftover binding allows nothing. */
const CREATE_SECRETS = 'csi-expander-create-secrets';
/** The service accounts that may run the certificate controller. */
const ACCOUNTS = ['csi-expander', 'csi-expander-admit'];
/** manifests/cert-manager/policy.yaml allows a bridge's Certificate only in a namespace with this label. */
const BRIDGE_NAMESPACE_LABEL = 'csi-expander.dev/bridge';

export async function findIssuer(cluster: Client, namespace?: string): Promise<Issuer> {
  const caBundles = await CaBundle.readAll(cluster);
  const found = { namespace: installNamespace(caBundles, namespace) };
  if (caBundles.some(({ belongsToCertManager }) => belongsToCertManager)) return { ...found, kind: 'CertManager' };
  return { ...found, kind: (await cluster.get(CLUSTER_ROLES, { name: CREATE_SECRETS })) ? 'Managed' : 'Command' };
}

/**
 * The objects that make the issuer create a bridge's Secret, given a CSIPlugin with `spec.pods`. They hold no key, so
 * they can be kept in Git. `manualStep` says what else is needed.
 */
export function certificateObjects(issuer: Issuer, bridge: BridgeRef): Manifest[] {
  if (issuer.kind === 'Command') return [];
  return issuer.kind === 'Managed' ? rights(issuer, bridge) : [certificate(bridge)];
}

/** The `certs` command. It also gives a certificate controller the rights to renew the named bridges from now on. */
export async function ensureCertificatesAndRights(context: CertsContext, request: CertsRequest): Promise<void> {
  await ensureCertificates(context, request);
  if (request.bridges.length === 0) return;
  // A user who may not read ClusterRoles could not grant those rights either.
  const issuer = await findIssuer(context.cluster, request.namespace).catch(ignoring(isForbidden));
  if (issuer?.kind !== 'Managed') return;
  const objects = request.bridges.flatMap((bridge) => certificateObjects(issuer, bridge));
  await applyAll(context, objects);
}

export async function applyAll(context: CertsContext, manifests: Manifest[]): Promise<void> {
  const { cluster } = context;
  for (const manifest of manifests) {
    const created = await cluster.create(resourceOf(manifest), manifest).catch(ignoring(isConflict));
    if (!created) await cluster.patch(resourceOf(manifest), manifest.metadata, manifest);
    context.say(`${manifest.kind} ${keyOf(manifest.metadata)}: ${created ? 'created' : 'up to date'}`);
  }
}

/** The first that the cluster lacks. */
export async function findMissing(cluster: Client, manifests: Manifest[]): Promise<Manifest | undefined> {
  for (const manifest of manifests) if (!(await cluster.get(resourceOf(manifest), manifest.metadata))) return manifest;
  return undefined;
}

/**
 * The command that must come before `certificateObjects`. The controller that manages certificates needs one too: it
 * learns of a bridge from the plugin, which is applied only after the pods have started with the Secret.
 */
export function manualStep({ kind }: Issuer, bridge: BridgeRef): string {
  return kind === 'CertManager'
    ? command`kubectl label namespace ${bridge.namespace} ${`${BRIDGE_NAMESPACE_LABEL}=enabled`}`
    : certsCommand(bridge);
}

/** It renews the bridge's certificate, and lets a controller that manages certificates do so from then on. */
export function certsCommand(bridge: BridgeRef): string {
  return command`csi-expander certs --bridge ${formatBridge(bridge)}`;
}

/** Applies the objects and takes the manual step. It may be repeated. The Secret then exists, unless it is cert-manager's to make. */
export async function grantCertificate(context: CertsContext, issuer: Issuer, bridge: BridgeRef): Promise<void> {
  const { cluster } = context;
  if (issuer.kind === 'CertManager')
    await cluster.patch(
      NAMESPACES,
      { name: bridge.namespace },
      { metadata: { labels: { [BRIDGE_NAMESPACE_LABEL]: 'enabled' } } },
    );
  await applyAll(context, certificateObjects(issuer, bridge));
  if (issuer.kind === 'CertManager') return;
  const { propagation } = DEFAULT_SETTINGS;
  await ensureCertificates(context, { namespace: issuer.namespace, bridges: [bridge], propagation, detach: true });
}

/**
 * Undoes `grantCertificate`, under whichever issuer that ran, and may be repeated. Call it once no pod mounts the Secret
 * and the plugin no longer has `spec.pods`. The namespace keeps its label, which another bridge may need.
 */
export async function revokeCertificate(context: CertsContext, issuer: Issuer, bridge: BridgeRef): Promise<void> {
  const { cluster } = context;
  const remove = async (kind: Resource<unknown>, ref: NamespacedRef): Promise<void> => {
    const said = (): void => context.say(`${kind.kind} ${keyOf(ref)}: deleted`);
    await cluster.delete(kind, ref).then(said, ignoring(isNotFound));
  };
  // The Secret goes last, when nothing would make it again.
  await unlist(cluster, issuer, bridge);
  for (const manifest of [...rights(issuer, bridge).reverse(), certificate(bridge)])
    await remove(resourceOf(manifest), manifest.metadata);
  await remove(SECRETS, { namespace: bridge.namespace, name: bridgeSecret(bridge.driver) });
}

async function unlist(cluster: Client, issuer: Issuer, bridge: BridgeRef): Promise<void> {
  const authority = await TlsSecret.read(cluster, { namespace: issuer.namespace, name: AUTHORITY_SECRET });
  const listed = listedBridges(authority);
  const others = listed.filter((each) => formatBridge(each) !== formatBridge(bridge));
  if (others.length === listed.length) return;
  try {
    await authority.write(cluster, { bridges: formatBridges(others) });
  } catch (error) {
    if (!isConflict(error)) throw error;
    await unlist(cluster, issuer, bridge);
  }
}

function rights(issuer: Issuer, { namespace, driver }: BridgeRef): Manifest[] {
  const name = bridgeSecret(driver);
  const metadata = { namespace, name, labels: OUR_LABELS };
  const accounts = ACCOUNTS.map((account) => ({ namespace: issuer.namespace, name: account }));
  const creates = { ...metadata, name: `${CREATE_SECRETS}-${driver}` };
  return [
    ...secretRights(metadata, accounts, { resourceNames: [name], verbs: ['get', 'list', 'watch', 'patch'] }),
    roleBinding(creates, accounts, { kind: CLUSTER_ROLES.kind, name: CREATE_SECRETS }),
  ];
}

/** A Role for some Secrets, and its binding. */
export function secretRights(metadata: Manifest['metadata'], accounts: NamespacedRef[], rule: object): Manifest[] {
  return [
    manifestOf(ROLES, metadata, { rules: [{ apiGroups: [''], resources: ['secrets'], ...rule }] }),
    roleBinding(metadata, accounts, { kind: ROLES.kind, name: metadata.name }),
  ];
}

function roleBinding(metadata: Manifest['metadata'], accounts: NamespacedRef[], role: object): Manifest {
  const subjects = accounts.map((account) => ({ kind: 'ServiceAccount', ...account }));
  return manifestOf(ROLE_BINDINGS, metadata, { roleRef: { apiGroup: RBAC_GROUP, ...role }, subjects });
}

function certificate({ namespace, driver }: BridgeRef): Manifest {
  const name = bridgeSecret(driver);
  const spec = {
    secretName: name,
    dnsNames: [driver],
    usages: ['digital signature', 'server auth'],
    privateKey: { algorithm: 'ECDSA', size: 256 },
    issuerRef: { kind: 'ClusterIssuer', name: 'csi-expander' },
  };
  return manifestOf(CERTIFICATES, { namespace, name, labels: OUR_LABELS }, { spec });
}

function manifestOf({ apiVersion, kind }: Resource<unknown>, metadata: Manifest['metadata'], fields: object): Manifest {
  return { apiVersion, kind, metadata, ...fields };
}

const resourceOf = ({ apiVersion, kind }: Manifest): Resource<unknown> => resource(apiVersion, kind);
