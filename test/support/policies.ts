import { untilPoliciesInEffect } from '../../lab/canary.ts';
import type { LabCluster } from '../../lab/cluster.ts';
import { succeeded } from '../../lab/program.ts';
import { checkPolicies } from '../../lib/cli/check/policies.ts';

/** What `check` finds while a policy has no binding. It says nothing of a policy that it thinks confines nobody. */
export async function findingsWithout(lab: LabCluster, policy: string) {
  const name = `validatingadmissionpolicybinding/csi-expander-${policy}`;
  const binding = JSON.parse(succeeded(await lab.kubectl(['get', name, '--output=json'])));
  succeeded(await lab.kubectl(['delete', name]));
  try {
    return await checkPolicies(lab.admin);
  } finally {
    const input = JSON.stringify({ ...binding, metadata: { name: binding.metadata.name } });
    succeeded(await lab.kubectl(['create', '--filename=-'], { input }));
    await untilPoliciesInEffect(lab.admin);
  }
}
