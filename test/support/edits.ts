// What the tests of edits share: the mutating policy, and a way past an edit's first wait.
import ava from 'ava';
import { findBinaries } from '../../lab/binaries.ts';
import { mutatingPolicyFlags } from '../../lab/control-plane.ts';
import { eventually } from '../../lab/eventually.ts';
import type { LabCluster } from '../../lab/cluster.ts';
import type { World } from '../../lab/world.ts';
import { EDIT_ANNOTATION, GROWN_BY_ANNOTATION, WANTED_SIZE_ANNOTATION } from '../../lib/api/names.ts';
import { CLAIMS, NAMESPACES, PODS, resource, STATEFUL_SETS, type NamespacedRef } from '../../lib/kube/objects.ts';
import { isReady } from '../../lib/volume/pod-state.ts';

const BINDINGS = resource('admissionregistration.k8s.io/v1beta1', 'MutatingAdmissionPolicyBinding');
const NAMES = ['csi-expander-keeps-templates', 'csi-expander-keeps-requests'];
export const WITH_POLICY = { 'test.csi-expander.dev/policy': 'bound' };

export const servesPolicy = mutatingPolicyFlags((await findBinaries(console.error)).apiServer).length > 0;

/** For a file that has stories with the policy. It says so if they cannot run. */
export function noteMissingPolicy() {
  if (!servesPolicy) ava.skip('all that has the mutating policy (NOT RUN: it needs Kubernetes 1.34)', () => {});
}

/** The words for a title, and whether the policy is bound. */
const POLICY_MODES = [
  ['without the policy', false],
  ['with the policy', true],
] as const;

/** Both with TEST_ALL. Otherwise tests take turns. */
export function policyModes(turn: number) {
  if (!servesPolicy) return [POLICY_MODES[0]];
  return process.env.TEST_ALL ? POLICY_MODES : [POLICY_MODES[turn % 2]];
}

/** Installs the shipped policies for the namespaces that `bindPolicy` names, so that one cluster tests both ways. */
export async function installMutatingPolicy(lab: LabCluster) {
  await lab.apply('mutating-policy/templates.yaml', 'mutating-policy/requests.yaml');
  const matchResources = { namespaceSelector: { matchLabels: WITH_POLICY } };
  for (const name of NAMES) await lab.admin.patch(BINDINGS, { name }, { spec: { matchResources } });

  // The last binding is in effect once it puts back an annotation where it is bound, and nowhere else.
  for (const [name, labels] of Object.entries({ unbound: {}, bound: WITH_POLICY })) {
    await lab.admin.create(NAMESPACES, { metadata: { name, labels } });
    const annotations = { [GROWN_BY_ANNOTATION]: 'canary' };
    const spec = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
    await lab.admin.create(CLAIMS, { metadata: { namespace: name, name: 'canary', annotations }, spec });
  }
  const isKeptIn = (namespace: string) => keepsAnnotations(lab, { namespace, name: 'canary' });
  await eventually('the policy to take effect', async () => (await isKeptIn('bound')) && !(await isKeptIn('unbound')));
}

/** Whether the policy acts on this grown claim. The API server takes up to a second to notice a change of policies. */
export async function keepsAnnotations(lab: LabCluster, claim: NamespacedRef) {
  const { metadata } = await lab.admin.patch(CLAIMS, claim, { metadata: { annotations: null } }, { dryRun: true });
  return metadata.annotations !== undefined;
}

export function bindPolicy({ cluster, namespace }: World) {
  return cluster.patch(NAMESPACES, { name: namespace }, { metadata: { labels: WITH_POLICY } });
}

/** Makes the namespace's edits older by their first wait, but not older than a pod that was down before them. */
export async function ageEdits({ cluster, namespace }: World) {
  const down = (await cluster.list(PODS, { namespace })).filter((pod) => !isReady(pod));
  const births = down.map(({ metadata }) => Date.parse(metadata.creationTimestamp) + 1000);
  const age = (time: number) =>
    Math.min(time, Math.max(Date.now() - 15_000, ...births.filter((birth) => birth <= time)));
  for (const kind of [STATEFUL_SETS, CLAIMS])
    for (const { metadata } of await cluster.list(kind, { namespace })) {
      const { [EDIT_ANNOTATION]: record, [WANTED_SIZE_ANNOTATION]: wanted } = metadata.annotations ?? {};
      const aged = record?.replaceAll(/(?<="time":")[^"]+/g, (time) =>
        age(Date.parse(time)) < Date.parse(time) ? new Date(age(Date.parse(time))).toISOString() : time,
      );
      if (wanted && aged !== record)
        await cluster.patch(kind, metadata, { metadata: { annotations: { [EDIT_ANNOTATION]: aged } } });
    }
}
