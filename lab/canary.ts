// The API server loads webhooks and admission policies in the background, and has no status that says when it is done.
// It reads each kind in order, so once a later object refuses a write, the earlier ones are in effect.
import { randomUUID } from 'node:crypto';
import type { Cluster } from '../lib/kube/cluster.ts';
import { ADMISSION_POLICIES, ADMISSION_POLICY_BINDINGS, CONFIG_MAPS, type Resource } from '../lib/kube/objects.ts';
import { messageOf } from '../lib/util/text.ts';
import { eventually } from './eventually.ts';
import { LOOPBACK, reservePort } from './ports.ts';

const RULES = [{ operations: ['CREATE'], apiGroups: [''], apiVersions: ['v1'], resources: ['configmaps'] }];

/** Waits until the API server uses every webhook configuration of this kind that has been written so far. */
export async function untilInEffect(cluster: Cluster, configurations: Resource<unknown>): Promise<void> {
  const name = `canary-${randomUUID()}`;
  await cluster.create(configurations, {
    metadata: { name },
    webhooks: [
      {
        name: `${name}.csi-expander.dev`,
        clientConfig: { url: `https://${LOOPBACK}:${await reservePort()}/` },
        admissionReviewVersions: ['v1'],
        sideEffects: 'None',
        objectSelector: { matchLabels: { canary: name } },
        rules: RULES,
      },
    ],
  });
  await untilRefusedBy(cluster, name, 'the API server to read its webhooks');
  await cluster.delete(configurations, { name });
}

/** Waits until the API server enforces every admission policy and binding that has been written so far. */
export async function untilPoliciesInEffect(cluster: Cluster): Promise<void> {
  const name = `canary-${randomUUID()}`;
  const matchConstraints = { objectSelector: { matchLabels: { canary: name } }, resourceRules: RULES };
  const validations = [{ expression: 'false' }];
  await cluster.create(ADMISSION_POLICIES, { metadata: { name }, spec: { matchConstraints, validations } });
  await cluster.create(ADMISSION_POLICY_BINDINGS, {
    metadata: { name },
    spec: { policyName: name, validationActions: ['Deny'] },
  });
  await untilRefusedBy(cluster, name, 'the API server to read its admission policies');
  await cluster.delete(ADMISSION_POLICY_BINDINGS, { name });
  await cluster.delete(ADMISSION_POLICIES, { name });
}

async function untilRefusedBy(cluster: Cluster, canary: string, awaited: string): Promise<void> {
  const metadata = { namespace: 'default', name: 'probe', labels: { canary } };
  await eventually(awaited, () =>
    cluster.create(CONFIG_MAPS, { metadata }, { dryRun: true }).then(
      () => false,
      (error: unknown) => messageOf(error).includes(canary),
    ),
  );
}
