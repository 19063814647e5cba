import { readFileSync } from 'node:fs';
import { load } from 'js-yaml';
import type { Cluster } from '../lib/kube/cluster.ts';
import { ignoring, isNotFound } from '../lib/kube/errors.ts';
import { resource } from '../lib/kube/objects.ts';
import { packageFile } from '../lib/util/package.ts';
import { untilInEffect } from './canary.ts';
import { LOOPBACK } from './ports.ts';

const MANIFESTS = { validating: 'validating-webhook.yaml', mutating: 'hold/mutating-webhook.yaml' };
export type WebhookKind = keyof typeof MANIFESTS;

interface Configuration {
  apiVersion: string;
  kind: string;
  metadata: { name: string };
  webhooks: { clientConfig: { service: { path: string } } }[];
}

/** Installs or replaces a shipped webhook, changing only its address, and waits until the API server uses it. */
export async function installWebhook(cluster: Cluster, kind: WebhookKind, port: number, ca: string): Promise<void> {
  const shipped = load(readFileSync(packageFile(`manifests/${MANIFESTS[kind]}`), 'utf8')) as Configuration;
  const configurations = resource(shipped.apiVersion, shipped.kind, `${shipped.kind.toLowerCase()}s`);
  const webhooks = shipped.webhooks.map((webhook) => ({
    ...webhook,
    clientConfig: { url: `https://${LOOPBACK}:${port}${webhook.clientConfig.service.path}`, caBundle: btoa(ca) },
  }));
  const replaced = await cluster.patch(configurations, shipped.metadata, { webhooks }).catch(ignoring(isNotFound));
  if (!replaced) await cluster.create(configurations, { ...shipped, webhooks });
  await untilInEffect(cluster, configurations);
}
