// Where the cluster keeps certificates and trust. Each write is guarded by the version that we last saw.
import type { Client } from '../kube/cluster.ts';
import {
  keyOf,
  MUTATING_WEBHOOK_CONFIGURATIONS,
  SECRETS,
  VALIDATING_WEBHOOK_CONFIGURATIONS,
  type Metadata,
  type NamespacedRef,
  type Resource,
  type Secret,
  type WebhookConfiguration,
} from '../kube/objects.ts';
import { fromBase64 } from '../util/text.ts';
import { hostOf } from '../kube/proxy.ts';
import { splitBundle } from './inspect.ts';
import type { KeyPair } from './issue.ts';
import { OUR_LABELS } from './names.ts';

/** A Secret's ca.crt or a webhook's caBundle. */
export interface TrustStore {
  readonly title: string;
  readonly belongsToCertManager: boolean;
  /** Certificates, as PEM. */
  readonly trusted: string[];
  trust(cluster: Client, authorities: string[]): Promise<void>;
}

const encode = (text: string): string => Buffer.from(text).toString('base64');

function mentionsCertManager(metadata?: Metadata): boolean {
  return Object.keys(metadata?.annotations ?? {}).some((name) => name.startsWith('cert-manager.io/'));
}

/** A Secret of type kubernetes.io/tls, which need not exist yet. */
export class TlsSecret implements TrustStore {
  readonly title: string;
  readonly ref: NamespacedRef;
  #stored?: Secret;

  constructor(ref: NamespacedRef, stored?: Secret) {
    this.title = `Secret ${keyOf(ref)}`;
    this.ref = ref;
    this.#stored = stored;
  }

  static async read(cluster: Client, ref: NamespacedRef): Promise<TlsSecret> {
    return new TlsSecret(ref, await cluster.get(SECRETS, ref));
  }

  get exists(): boolean {
    return this.#stored !== undefined;
  }

  get version(): string | undefined {
    return this.#stored?.metadata.resourceVersion;
  }

  get belongsToCertManager(): boolean {
    return mentionsCertManager(this.#stored?.metadata);
  }

  get wasMadeByUs(): boolean {
    return Object.entries(OUR_LABELS).every(([label, value]) => this.#stored?.metadata.labels?.[label] === value);
  }

  get keyPair(): KeyPair {
    return { cert: this.file('tls.crt'), key: this.file('tls.key') };
  }

  get trusted(): string[] {
    return splitBundle(this.file('ca.crt'));
  }

  file(name: string): string {
    return fromBase64(this.#stored?.data?.[name]);
  }

  trust(cluster: Client, authorities: string[]): Promise<void> {
    return this.write(cluster, { 'ca.crt': authorities.join('') });
  }

  /** Sets these files in one step, and keeps the others. Null removes one. */
  async write(cluster: Client, files: Record<string, string | null>): Promise<void> {
    const resourceVersion = this.version;
    const entries = Object.entries(files).filter(([, text]) => resourceVersion || text !== null);
    const data = Object.fromEntries(entries.map(([name, text]) => [name, text && encode(text)]));
    this.#stored = resourceVersion
      ? await cluster.patch(SECRETS, this.ref, { metadata: { resourceVersion }, data })
      : await cluster.create(SECRETS, {
          metadata: { ...this.ref, labels: OUR_LABELS },
          type: 'kubernetes.io/tls',
          data,
        });
  }
}

export const WEBHOOK_CONFIGURATIONS = [VALIDATING_WEBHOOK_CONFIGURATIONS, MUTATING_WEBHOOK_CONFIGURATIONS];
export const CONFIGURATION = { name: 'csi-expander' };

/** The `caBundle` of one of our webhook configurations. */
export class CaBundle implements TrustStore {
  readonly title: string;
  readonly resource: Resource<WebhookConfiguration>;
  #stored: WebhookConfiguration;

  constructor(kind: Resource<WebhookConfiguration>, stored: WebhookConfiguration) {
    this.title = `${kind.kind} ${CONFIGURATION.name}`;
    this.resource = kind;
    this.#stored = stored;
  }

  /** Of the configurations that are installed. */
  static async readAll(cluster: Client): Promise<CaBundle[]> {
    const found = WEBHOOK_CONFIGURATIONS.map(async (kind) => {
      const stored = await cluster.get(kind, CONFIGURATION);
      return stored?.webhooks ? [new CaBundle(kind, stored)] : [];
    });
    return (await Promise.all(found)).flat();
  }

  get belongsToCertManager(): boolean {
    return mentionsCertManager(this.#stored.metadata);
  }

  /** Of the Service that the API server calls. */
  get namespace(): string | undefined {
    return this.#stored.webhooks?.[0]?.clientConfig.service?.namespace;
  }

  /** Of the webhooks that have a URL in place of that Service. */
  get hosts(): string[] {
    return (this.#stored.webhooks ?? []).flatMap(({ clientConfig: { url } }) => (url ? hostOf(new URL(url)) : []));
  }

  /** What every webhook of the configuration trusts. */
  get trusted(): string[] {
    const bundles = (this.#stored.webhooks ?? []).map(({ clientConfig }) =>
      splitBundle(fromBase64(clientConfig.caBundle)),
    );
    return (bundles[0] ?? []).filter((authority) => bundles.every((bundle) => bundle.includes(authority)));
  }

  /** Patches only caBundle, so that Helm or Flux keeps owning the other fields and does not revert this one. */
  async trust(cluster: Client, authorities: string[]): Promise<void> {
    const { metadata, webhooks = [] } = this.#stored;
    const value = encode(authorities.join(''));
    this.#stored = await cluster.patch(this.resource, CONFIGURATION, [
      { op: 'replace', path: '/metadata/resourceVersion', value: metadata.resourceVersion },
      ...webhooks.map((_, index) => ({ op: 'add', path: `/webhooks/${index}/clientConfig/caBundle`, value })),
    ]);
  }
}
