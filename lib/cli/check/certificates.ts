import { X509Certificate } from 'node:crypto';
import { splitBundle } from '../../certs/inspect.ts';
import { bridgeSecret, CLIENT_SECRET, WEBHOOK_SECRET } from '../../certs/names.ts';
import type { Cluster } from '../../kube/cluster.ts';
import { ignoring, isNotFound } from '../../kube/errors.ts';
import { keyOf, SECRETS, type NamespacedRef } from '../../kube/objects.ts';
import { PLUGINS } from '../../plugin/plugin.ts';
import { MINUTE, timestamp } from '../../units/duration.ts';
import { finding, type Finding } from './finding.ts';
import { clientConfigOf } from './webhooks.ts';

const DAY = 24 * 60 * MINUTE;
const NEAR = 21 * DAY;
const MEND = 'Run "csi-expander certs", or see why cert-manager has not renewed it.';

/** Those that exist. One that is missing shows as a webhook or a plugin that does not answer. */
export async function checkCertificates(cluster: Cluster): Promise<Finding[]> {
  const configs = {
    Validating: await clientConfigOf(cluster, 'Validating'),
    Mutating: await clientConfigOf(cluster, 'Mutating'),
  };
  // While authorities are being changed a bundle has both, and the newer one counts.
  const findings = Object.entries(configs).flatMap(([kind, config]) =>
    judge(`caBundle of the ${kind}WebhookConfiguration`, Math.max(...expiriesIn(config?.caBundle))),
  );

  const namespace = configs.Validating?.service?.namespace ?? 'csi-expander';
  const plugins = (await cluster.list(PLUGINS).catch(ignoring(isNotFound))) ?? [];
  const secrets: NamespacedRef[] = [
    { namespace, name: WEBHOOK_SECRET },
    { namespace, name: CLIENT_SECRET },
    ...plugins.flatMap(({ metadata, spec: { pods } }) =>
      pods ? { namespace: pods.namespace, name: bridgeSecret(metadata.name) } : [],
    ),
  ];
  for (const ref of secrets) {
    const secret = await cluster.get(SECRETS, ref);
    if (!secret) continue;
    const about = `Secret ${keyOf(ref)}`;
    const [expiry] = expiriesIn(secret.data?.['tls.crt']);
    findings.push(...(expiry ? judge(about, expiry) : [finding('failed', about, `It holds no certificate. ${MEND}`)]));
  }
  return findings;
}

function expiriesIn(base64 = ''): number[] {
  return splitBundle(Buffer.from(base64, 'base64').toString()).map((pem) =>
    Date.parse(new X509Certificate(pem).validTo),
  );
}

function judge(about: string, expiry: number): Finding[] {
  if (!Number.isFinite(expiry)) return [];
  const [left, when] = [expiry - Date.now(), timestamp(expiry)];
  if (left <= 0) return [finding('failed', about, `The certificate expired at ${when}. ${MEND}`)];
  if (left < NEAR) return [finding('warning', about, `The certificate expires at ${when}. ${MEND}`)];
  return [finding('ok', about, `The certificate is good for ${Math.floor(left / DAY)} more days.`)];
}
