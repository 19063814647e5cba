// What managed clusters do to an install, as their manuals and bug reports describe it.
import { once } from 'node:events';
import { createServer, type AddressInfo } from 'node:net';
import type { ExecutionContext } from 'ava';
import { untilInEffect } from '../../lab/canary.ts';
import type { LabCluster } from '../../lab/cluster.ts';
import { LOOPBACK } from '../../lab/ports.ts';
import { succeeded } from '../../lab/program.ts';
import { CONFIGURATION, WEBHOOK_CONFIGURATIONS } from '../../lib/certs/stores.ts';

async function patchWebhooks(lab: LabCluster, kind, manager: string, patch: object[]) {
  const flags = ['--type=json', `--field-manager=${manager}`, `--patch=${JSON.stringify(patch)}`];
  succeeded(await lab.kubectl(['patch', kind.plural, CONFIGURATION.name, ...flags]));
}

/** One pass of AKS's admissions enforcer, which keeps each webhook out of AKS's own namespaces unless told not to. */
export async function playEnforcer(lab: LabCluster) {
  const exclusion = { key: 'kubernetes.azure.com/managedby', operator: 'NotIn', values: ['aks'] };
  for (const kind of WEBHOOK_CONFIGURATIONS) {
    const { metadata, webhooks } = await lab.admin.get(kind, CONFIGURATION);
    if (metadata.annotations?.['admissions.enforcer/disabled'] === 'true') continue;
    const patch = webhooks.map(({ namespaceSelector: { matchExpressions = [] } }, index) => ({
      op: 'add',
      path: `/webhooks/${index}/namespaceSelector/matchExpressions`,
      value: [...matchExpressions, exclusion],
    }));
    await patchWebhooks(lab, kind, 'admissionsenforcer', patch);
  }
}

/** Has the API server call the installed webhooks at a port of loopback, since no Service leads anywhere here. */
export async function routeWebhooks(lab: LabCluster, port: number, fields: object = {}) {
  const route = async (kind) => {
    const { webhooks } = await lab.admin.get(kind, CONFIGURATION);
    const routed = webhooks.map(({ clientConfig: { service, url }, ...webhook }) => {
      const path = service?.path ?? new URL(url).pathname;
      const clientConfig = { url: `https://${LOOPBACK}:${port}${path}`, caBundle: btoa(lab.authority.keyPair.cert) };
      return { ...webhook, ...fields, clientConfig };
    });
    await lab.admin.patch(kind, CONFIGURATION, { webhooks: routed });
    await untilInEffect(lab.admin, kind);
  };
  await Promise.all(WEBHOOK_CONFIGURATIONS.map(route));
}

/** A port that never answers, like one behind a firewall. */
export async function blockedPort(t: ExecutionContext) {
  const server = createServer((socket) => socket.on('error', () => {}).resume());
  await once(server.listen(0, LOOPBACK), 'listening');
  t.teardown(() => void server.close());
  return (server.address() as AddressInfo).port;
}
