import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { json } from 'node:stream/consumers';
import type { ExecutionContext } from 'ava';
import {
  ADMISSION_POLICIES,
  ADMISSION_POLICY_BINDINGS,
  resource,
  VALIDATING_WEBHOOK_CONFIGURATIONS,
  type Metadata,
} from '../../lib/kube/objects.ts';
import { untilInEffect } from '../../lab/canary.ts';
import type { LabCluster } from '../../lab/cluster.ts';
import { eventually } from '../../lab/eventually.ts';

/** Has the API server wait for `action` before it stores a claim's status: a sure way into the gap before a write. */
export function duringStatusWrites(
  t: ExecutionContext,
  lab: LabCluster,
  namespace: string,
  action: () => Promise<unknown>,
) {
  return intercept(t, lab, namespace, ['UPDATE', 'persistentvolumeclaims/status'], () =>
    action().then(() => undefined),
  );
}

/** Asks `judge` about each eviction, dry runs included. A status that it returns refuses the eviction. */
export function duringEvictions(t: ExecutionContext, lab: LabCluster, namespace: string, judge: Judge) {
  return intercept(t, lab, namespace, ['CREATE', 'pods/eviction'], judge);
}

/** Has the API server answer every new event of the namespace with a 429. */
export function throttleEvents(t: ExecutionContext, lab: LabCluster, namespace: string) {
  const status = { code: 429, reason: 'TooManyRequests', details: { retryAfterSeconds: 60 } };
  return intercept(t, lab, namespace, ['CREATE', 'events'], () => status);
}

type Judge = (request: { dryRun: boolean }) => Promise<object | undefined> | object | undefined;

async function intercept(
  t: ExecutionContext,
  lab: LabCluster,
  namespace: string,
  [operation, plural]: string[],
  judge: Judge,
) {
  const { certFile, keyFile } = await lab.certificate();
  const server = createServer(
    { cert: readFileSync(certFile), key: readFileSync(keyFile) },
    async (request, response) => {
      const review = await json(request);
      const status = await judge(review.request);
      response.end(
        JSON.stringify({
          ...review,
          request: undefined,
          response: { uid: review.request.uid, allowed: !status, status },
        }),
      );
    },
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => server.close().closeAllConnections());

  const webhook = {
    name: 'intercept.example.com',
    clientConfig: { url: `https://127.0.0.1:${server.address().port}/`, caBundle: btoa(lab.authority.keyPair.cert) },
    admissionReviewVersions: ['v1'],
    sideEffects: 'None',
    failurePolicy: 'Ignore',
    timeoutSeconds: 30,
    namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': namespace } },
    rules: [{ operations: [operation], apiGroups: [''], apiVersions: ['v1'], resources: [plural] }],
  };
  await lab.admin.create(VALIDATING_WEBHOOK_CONFIGURATIONS, { metadata: { name: namespace }, webhooks: [webhook] });
  await untilInEffect(lab.admin, VALIDATING_WEBHOOK_CONFIGURATIONS);
}

/** Has an admission policy refuse every update of one object, and waits until it does. */
export async function refuseUpdates(
  { admin }: LabCluster,
  plural: string,
  { metadata }: { metadata: Metadata },
  subresource?: string,
) {
  const name = `refuse-${metadata.uid}`;
  const rule = {
    operations: ['UPDATE'],
    apiGroups: [''],
    apiVersions: ['v1'],
    resources: [subresource ? `${plural}/${subresource}` : plural],
  };
  await admin.create(ADMISSION_POLICIES, {
    metadata: { name },
    spec: {
      matchConstraints: { resourceRules: [rule] },
      validations: [{ expression: `object.metadata.uid != '${metadata.uid}'`, message: 'this test forbids it' }],
    },
  });
  await admin.create(ADMISSION_POLICY_BINDINGS, {
    metadata: { name },
    spec: { policyName: name, validationActions: ['Deny'] },
  });
  const touch = { metadata: { labels: { touched: 'yes' } } };
  await eventually('the policy to bite', () =>
    admin.patch(resource('v1', '', plural), metadata, touch, { dryRun: true, subresource }).then(
      () => false,
      (error) => error.message.includes('this test forbids it'),
    ),
  );
}
