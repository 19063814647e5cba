import { certificateObjects, certsCommand, findIssuer, findMissing } from '../../certs/bridges.ts';
import { bridgeOf, formatBridge, leftoverAdvice, type BridgeRef } from '../../certs/inventory.ts';
import { AUTHORITY_SECRET, bridgeSecret, CLIENT_SECRET, WEBHOOK_SECRET } from '../../certs/names.ts';
import { CaBundle, TlsSecret } from '../../certs/stores.ts';
import { expiriesIn, EXPIRY_NOTICE, HOW_TO_RENEW } from '../../http/expiry.ts';
import { listIfServed, type Cluster } from '../../kube/cluster.ts';
import { keyOf, type NamespacedRef } from '../../kube/objects.ts';
import { PLUGINS } from '../../api/plugin.ts';
import { DAY, timestamp } from '../../util/duration.ts';
import { fromBase64 } from '../../util/text.ts';
import { about, type Finding } from './finding.ts';
import { clientConfigOf, namespaceOf } from './webhooks.ts';

/** Checks the certificates that exist. A missing one shows up as a webhook or a plugin that does not answer. */
export async function checkCertificates(cluster: Cluster): Promise<Finding[]> {
  const configs = {
    Validating: await clientConfigOf(cluster, 'Validating'),
    Mutating: await clientConfigOf(cluster, 'Mutating'),
  };
  const now = cluster.clock.now();
  // While authorities are being changed a bundle has both, and the newer one counts.
  const findings = Object.entries(configs).flatMap(([kind, config]) =>
    judgeExpiry(
      `caBundle of the ${kind}WebhookConfiguration`,
      Math.max(...expiriesIn(fromBase64(config?.caBundle))),
      now,
    ),
  );

  const namespace = namespaceOf(configs.Validating ?? configs.Mutating);
  const plugins = await listIfServed(cluster, PLUGINS);
  const secrets: NamespacedRef[] = [
    { namespace, name: WEBHOOK_SECRET },
    { namespace, name: CLIENT_SECRET },
    ...plugins.flatMap(({ metadata, spec: { pods } }) =>
      pods ? { namespace: pods.namespace, name: bridgeSecret(metadata.name) } : [],
    ),
  ];
  const stored = [await TlsSecret.read(cluster, { namespace, name: AUTHORITY_SECRET })];
  for (const ref of secrets) {
    const secret = await TlsSecret.read(cluster, ref);
    if (!secret.exists) continue;
    stored.push(secret);
    const [expiry] = expiriesIn(secret.keyPair.cert);
    if (expiry) findings.push(...judgeExpiry(secret.title, expiry, now));
    else findings.push(about(secret.title).failed(`It holds no certificate. ${HOW_TO_RENEW}.`));
  }
  const advice = leftoverAdvice(await CaBundle.readAll(cluster), stored);
  if (advice) findings.push(about('certificates').failed(advice));
  const bridges = plugins.flatMap((plugin) => bridgeOf(plugin) ?? []);
  return [...findings, ...(bridges.length > 0 ? await checkRenewal(cluster, bridges) : [])];
}

/** With managed certificates nobody runs `certs`, so a Secret that the controller may not write will expire. */
async function checkRenewal(cluster: Cluster, bridges: BridgeRef[]): Promise<Finding[]> {
  const issuer = await findIssuer(cluster);
  if (issuer.kind !== 'Managed') return [];
  const findings: Finding[] = [];
  for (const bridge of bridges) {
    const missing = await findMissing(cluster, certificateObjects(issuer, bridge));
    const ref = { namespace: bridge.namespace, name: bridgeSecret(bridge.driver) };
    if (!missing || (await TlsSecret.read(cluster, ref)).belongsToCertManager) continue;
    const message = `Its certificate will not be renewed, because ${missing.kind} ${keyOf(missing.metadata)} is missing. Run: ${certsCommand(bridge)}`;
    findings.push(about(`bridge ${formatBridge(bridge)}`).warning(message));
  }
  return findings;
}

function judgeExpiry(title: string, expiry: number, now: number): Finding[] {
  const subject = about(title);
  if (!Number.isFinite(expiry)) return [];
  const [left, when] = [expiry - now, timestamp(expiry)];
  if (left <= 0) return [subject.failed(`The certificate expired at ${when}. ${HOW_TO_RENEW}.`)];
  if (left < EXPIRY_NOTICE) return [subject.warning(`The certificate expires at ${when}. ${HOW_TO_RENEW}.`)];
  return [subject.ok(`The certificate is valid for ${Math.floor(left / DAY)} more days.`)];
}
