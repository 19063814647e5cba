import { probeEdits } from '../../volume/dry-runs.ts';
import { CONFIGURATION } from '../../certs/stores.ts';
import { EDITS_ENABLED } from '../../volume/wanted-size.ts';
import { findLags } from '../sync-template/lag.ts';
import type { Cluster } from '../../kube/cluster.ts';
import { keyOf, MUTATING_WEBHOOK_CONFIGURATIONS } from '../../kube/objects.ts';
import { finding, REAPPLY, type Finding } from './finding.ts';
import { namespacesToProbe, testWebhook } from './webhooks.ts';

/** Reports nothing if no namespace allows edits, unless a webhook lacks its caBundle. */
export async function checkEdits(cluster: Cluster): Promise<Finding[]> {
  const about = 'edit webhooks';
  const all = (await cluster.get(MUTATING_WEBHOOK_CONFIGURATIONS, CONFIGURATION))?.webhooks ?? [];
  const webhooks = all.filter(({ name }) => name.endsWith('.edits.csi-expander.dev'));
  const namespaces = await namespacesToProbe(cluster, EDITS_ENABLED);
  const isUsed = namespaces.length > 0;
  if (!webhooks[0]) {
    const message = `They are not installed, so the label ${EDITS_ENABLED} does nothing. ${REAPPLY}. If "csi-expander certs" issues your certificates, run it again afterwards.`;
    return isUsed ? [finding('failed', about, message)] : [];
  }

  // An upgrade adds them to a configuration whose older webhook has its caBundle already.
  const bare = webhooks.filter(({ clientConfig }) => !clientConfig.caBundle).map(({ name }) => name);
  if (bare.length > 0) {
    const message = `These webhooks have no caBundle, so a size edit fails in a namespace labelled ${EDITS_ENABLED}: ${bare.join(', ')}. Run "csi-expander certs", or check why cert-manager has not injected one.`;
    return [finding(isUsed ? 'failed' : 'warning', about, message)];
  }
  if (!isUsed) return [];
  const attempts = namespaces.map((name) => ({
    what: `a claim in namespace ${name}`,
    probe: () => probeEdits(cluster, name),
  }));
  return [await testWebhook(cluster, about, webhooks[0].clientConfig, attempts, '')];
}

export async function checkStatefulSets(cluster: Cluster): Promise<Finding[]> {
  return (await findLags(cluster)).map((lag) => finding('warning', `StatefulSet ${keyOf(lag)}`, lag.message));
}
