import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:https';
import { json } from 'node:stream/consumers';
import type { ExecutionContext } from 'ava';
import { LOOPBACK_SERVER } from '../../lab/authority.ts';
import { untilInEffect } from '../../lab/canary.ts';
import type { LabCluster } from '../../lab/cluster.ts';
import { MUTATING_WEBHOOK_CONFIGURATIONS } from '../../lib/kube/objects.ts';

export const STAMP = 'example.com/updated';

const stamp = ({ metadata }) =>
  ['labels', 'annotations'].map((field) => ({
    op: 'add',
    path: `/metadata/${field}`,
    value: { ...metadata[field], [STAMP]: randomUUID() },
  }));

/** A stranger's webhook that changes pods, claims, volumes and Secrets: by default, a label and an annotation. */
export async function stampUpdates(t: ExecutionContext, lab: LabCluster, patchOf: (object) => object[] = stamp) {
  const server = createServer(await lab.authority.issue(LOOPBACK_SERVER), (incoming, outgoing) => {
    void json(incoming).then(({ apiVersion, kind, request: { uid, object } }) => {
      const patch = Buffer.from(JSON.stringify(patchOf(object))).toString('base64');
      const response = { uid, allowed: true, patchType: 'JSONPatch', patch };
      outgoing.end(JSON.stringify({ apiVersion, kind, response }));
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const resources = ['pods', 'persistentvolumes', 'persistentvolumeclaims', 'persistentvolumeclaims/status'];
  const core = { apiGroups: [''], apiVersions: ['v1'] };
  const webhook = {
    name: 'stamp.example.com',
    clientConfig: { url: `https://127.0.0.1:${server.address().port}`, caBundle: btoa(lab.authority.keyPair.cert) },
    admissionReviewVersions: ['v1'],
    sideEffects: 'None',
    rules: [
      { operations: ['UPDATE'], ...core, resources },
      { operations: ['CREATE', 'UPDATE'], ...core, resources: ['secrets'] },
    ],
  };
  await lab.admin.create(MUTATING_WEBHOOK_CONFIGURATIONS, { metadata: { name: 'stamp' }, webhooks: [webhook] });
  t.teardown(async () => {
    await lab.admin.delete(MUTATING_WEBHOOK_CONFIGURATIONS, { name: 'stamp' });
    await untilInEffect(lab.admin, MUTATING_WEBHOOK_CONFIGURATIONS);
    server.close().closeAllConnections();
  });
  await untilInEffect(lab.admin, MUTATING_WEBHOOK_CONFIGURATIONS);
}
