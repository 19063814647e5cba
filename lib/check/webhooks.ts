import { HOLD_NAMESPACE_LABEL } from '../claim/names.ts';
import { isBound, sizesOf } from '../claim/progress.ts';
import type { Cluster } from '../kube/cluster.ts';
import { CLAIMS, keyOf, NAMESPACES, resource, STORAGE_CLASSES, type Claim } from '../kube/objects.ts';
import { command } from '../output/text.ts';
import { probeGuard, probeHolds, type Probed } from '../admission/dry-runs.ts';
import type { Server } from '../admission/probe.ts';
import { hasReadyEndpoint } from './endpoints.ts';
import { finding, REAPPLY, type Finding } from './finding.ts';

export interface ClientConfig {
  caBundle?: string;
  url?: string;
  service?: { namespace: string; name: string; port?: number };
}

interface Webhook {
  name: string;
  clientConfig: ClientConfig;
}

export const MOST_PROBES = 5;

/** How the API server reaches the validating webhook, or the one that holds pods; undefined if it is not installed. */
export async function clientConfigOf(
  cluster: Cluster,
  kind: 'Validating' | 'Mutating',
): Promise<ClientConfig | undefined> {
  const name = `${kind === 'Validating' ? 'validate' : 'hold'}.csi-expander.dev`;
  return (await webhooksOf(cluster, kind)).find((webhook) => webhook.name === name)?.clientConfig;
}

export async function webhooksOf(cluster: Cluster, kind: 'Validating' | 'Mutating'): Promise<Webhook[]> {
  const configurations = resource<{ webhooks?: Webhook[] }>(
    'admissionregistration.k8s.io/v1',
    `${kind}WebhookConfiguration`,
    `${kind.toLowerCase()}webhookconfigurations`,
  );
  return (await cluster.get(configurations, { name: 'csi-expander' }))?.webhooks ?? [];
}

export async function checkGuard(cluster: Cluster): Promise<Finding[]> {
  const about = 'validating webhook';
  const config = await clientConfigOf(cluster, 'Validating');
  if (!config) return [finding('failed', about, `It is not installed, so unsafe growth is admitted. ${REAPPLY}.`)];

  const attempts = (await growableClaims(cluster)).map((claim) => ({
    what: `claim ${keyOf(claim.metadata)}`,
    probe: () => probeGuard(cluster, claim, sizesOf(claim).request + 1n),
  }));
  const impossible =
    'Testing it needs a bound claim whose StorageClass allows expansion, and there is no such claim. Run this again once there is one.';
  return [await prove(cluster, about, config, attempts, impossible)];
}

export async function checkHolds(cluster: Cluster): Promise<Finding[]> {
  const about = 'hold webhook';
  const label = `${HOLD_NAMESPACE_LABEL}=enabled`;
  const config = await clientConfigOf(cluster, 'Mutating');
  const namespaces = await cluster.list(NAMESPACES, { labelSelector: label, fieldSelector: 'status.phase=Active' });
  if (!config) {
    const result = namespaces.length > 0 ? 'failed' : 'warning';
    return [finding(result, about, `It is not installed, so no pod is ever held. ${REAPPLY}.`)];
  }
  const attempts = namespaces.slice(0, MOST_PROBES).map(({ metadata: { name } }) => ({
    what: `a pod in namespace ${name}`,
    probe: () => probeHolds(cluster, name),
  }));
  const impossible = `No namespace has the label ${label}, so the webhook is never called and no pod is held. Label a namespace, and run this again.`;
  return [await prove(cluster, about, config, attempts, impossible)];
}

/** Who is behind the webhooks; undefined if no probe is answered. */
export async function askWebhook(cluster: Cluster): Promise<{ server?: Server } | undefined> {
  const selection = { labelSelector: `${HOLD_NAMESPACE_LABEL}=enabled`, fieldSelector: 'status.phase=Active' };
  const [namespace] = await cluster.list(NAMESPACES, selection);
  const held = namespace && (await probeHolds(cluster, namespace.metadata.name));
  if (held?.kind === 'Answered') return held;
  for (const claim of await growableClaims(cluster)) {
    const probed = await probeGuard(cluster, claim, sizesOf(claim).request + 1n);
    if (probed.kind !== 'Refused') return probed.kind === 'Answered' ? probed : undefined;
  }
  return undefined;
}

export async function prove(
  cluster: Cluster,
  about: string,
  config: ClientConfig,
  attempts: { what: string; probe: () => Promise<Probed<unknown>> }[],
  impossible: string,
): Promise<Finding> {
  let obstacle = impossible;
  for (const { what, probe } of attempts) {
    const probed = await probe();
    if (probed.kind === 'Answered') return finding('ok', about, `It answered a dry run of ${what}.`);
    if (probed.kind === 'Silent') {
      const cause = probed.excuse ?? (await findFault(cluster, config)) ?? UNSEEN_CAUSES;
      return finding(
        'failed',
        about,
        `It did not answer a dry run of ${what}, so requests are admitted without it. ${cause}`,
      );
    }
    obstacle = `The dry run of ${what} was refused before it reached the webhook: ${probed.error.message}`;
  }
  const fault = await findFault(cluster, config);
  return fault ? finding('failed', about, fault) : finding('unproven', about, obstacle);
}

const UNSEEN_CAUSES = `The API server either cannot reach its port or does not trust its certificate. Search the API server's log for "failed calling webhook".`;

async function findFault(cluster: Cluster, { caBundle, service }: ClientConfig): Promise<string | undefined> {
  if (!service) return undefined;
  if (!caBundle) return 'It has no caBundle. Run "csi-expander certs", or check why cert-manager has not injected one.';
  if (await hasReadyEndpoint(cluster, service)) return undefined;
  return `Service ${keyOf(service)} has no ready pod. See: ${command`kubectl get pods -n ${service.namespace}`}`;
}

/** A few claims whose growth the API server would pass on to a webhook, each from another namespace. */
async function growableClaims(cluster: Cluster): Promise<Claim[]> {
  const classes = await cluster.list(STORAGE_CLASSES);
  const expandable = new Set(classes.filter((each) => each.allowVolumeExpansion).map(({ metadata }) => metadata.name));
  const byNamespace = new Map<string, Claim>();
  for await (const claim of cluster.each(CLAIMS)) {
    if (isBound(claim) && expandable.has(claim.spec?.storageClassName ?? ''))
      byNamespace.set(claim.metadata.namespace, claim);
    if (byNamespace.size === MOST_PROBES) break;
  }
  return [...byNamespace.values()];
}
