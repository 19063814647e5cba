// Where the cluster keeps certificates and trust. Each write is guarded by the version that we last saw.
import type { Cluster } from '../kube/cluster.ts';
import {
  keyOf,
  resource,
  SECRETS,
  type Metadata,
  type NamespacedRef,
  type Resource,
  type Secret,
} from '../kube/objects.ts';
import { splitBundle } from './inspect.ts';
import type { KeyPair } from './issue.ts';

/** Something that says which authorities to believe. */
export interface TrustStore {
  readonly title: string;
  /** Certificates, as PEM. */
  readonly trusted: string[];
  trust(authorities: string[]): Promise<void>;
}

const decode = (base64 = ''): string => Buffer.from(base64, 'base64').toString();
const encode = (text: string): string => Buffer.from(text).toString('base64');

function refuseCertManager(title: string, metadata?: Metadata): void {
  if (Object.keys(metadata?.annotations ?? {}).some((name) => name.startsWith('cert-manager.io/'))) {
    throw new Error(
      `cert-manager looks after ${title}, and the two would undo each other's work: let it renew the certificates, or remove its component and that object first`,
    );
  }
}

/** A Secret of type kubernetes.io/tls, which need not exist yet. */
export class TlsSecret implements TrustStore {
  readonly title: string;
  readonly #cluster: Cluster;
  readonly #ref: NamespacedRef;
  #stored?: Secret;

  private constructor(cluster: Cluster, ref: NamespacedRef, stored?: Secret) {
    this.title = `Secret ${keyOf(ref)}`;
    this.#cluster = cluster;
    this.#ref = ref;
    this.#stored = stored;
    refuseCertManager(this.title, stored?.metadata);
  }

  static async read(cluster: Cluster, ref: NamespacedRef): Promise<TlsSecret> {
    return new TlsSecret(cluster, ref, await cluster.get(SECRETS, ref));
  }

  get exists(): boolean {
    return this.#stored !== undefined;
  }

  get keyPair(): KeyPair {
    return { cert: this.file('tls.crt'), key: this.file('tls.key') };
  }

  get trusted(): string[] {
    return splitBundle(this.file('ca.crt'));
  }

  file(name: string): string {
    return decode(this.#stored?.data?.[name]);
  }

  trust(authorities: string[]): Promise<void> {
    return this.write({ 'ca.crt': authorities.join('') });
  }

  /** Sets these files in one step, and keeps the others. */
  async write(files: Record<string, string>): Promise<void> {
    const data = Object.fromEntries(Object.entries(files).map(([name, text]) => [name, encode(text)]));
    const labels = { 'app.kubernetes.io/managed-by': 'csi-expander' };
    const resourceVersion = this.#stored?.metadata.resourceVersion;
    this.#stored = resourceVersion
      ? await this.#cluster.patch(SECRETS, this.#ref, { metadata: { resourceVersion }, data })
      : await this.#cluster.create(SECRETS, { metadata: { ...this.#ref, labels }, type: 'kubernetes.io/tls', data });
  }
}

interface WebhookConfiguration {
  metadata: Metadata;
  webhooks?: { clientConfig: { caBundle?: string; service?: { namespace: string } } }[];
}

export const WEBHOOK_KINDS = ['ValidatingWebhookConfiguration', 'MutatingWebhookConfiguration'] as const;
const CONFIGURATION = { name: 'csi-expander' };

/** The `caBundle` of one of our webhook configurations. */
export class CaBundle implements TrustStore {
  readonly title: string;
  readonly #cluster: Cluster;
  readonly #resource: Resource<WebhookConfiguration>;
  #stored: WebhookConfiguration;

  private constructor(cluster: Cluster, kind: Resource<WebhookConfiguration>, stored: WebhookConfiguration) {
    this.title = `${kind.kind} ${CONFIGURATION.name}`;
    this.#cluster = cluster;
    this.#resource = kind;
    this.#stored = stored;
    refuseCertManager(this.title, stored.metadata);
  }

  /** Undefined if that webhook is not installed. */
  static async read(cluster: Cluster, kind: (typeof WEBHOOK_KINDS)[number]): Promise<CaBundle | undefined> {
    const configurations = resource<WebhookConfiguration>(
      'admissionregistration.k8s.io/v1',
      kind,
      `${kind.toLowerCase()}s`,
    );
    const stored = await cluster.get(configurations, CONFIGURATION);
    return stored?.webhooks && new CaBundle(cluster, configurations, stored);
  }

  /** Of the Service that the API server calls. */
  get namespace(): string | undefined {
    return this.#stored.webhooks?.[0]?.clientConfig.service?.namespace;
  }

  /** What every webhook of the configuration trusts. */
  get trusted(): string[] {
    const bundles = (this.#stored.webhooks ?? []).map(({ clientConfig }) => splitBundle(decode(clientConfig.caBundle)));
    return (bundles[0] ?? []).filter((authority) => bundles.every((bundle) => bundle.includes(authority)));
  }

  /** It touches no other field, so that the manifests' owner keeps them all and never takes this one back. */
  async trust(authorities: string[]): Promise<void> {
    const { metadata, webhooks = [] } = this.#stored;
    const value = encode(authorities.join(''));
    this.#stored = await this.#cluster.patch(this.#resource, CONFIGURATION, [
      { op: 'replace', path: '/metadata/resourceVersion', value: metadata.resourceVersion },
      ...webhooks.map((_, index) => ({ op: 'add', path: `/webhooks/${index}/clientConfig/caBundle`, value })),
    ]);
  }
}
