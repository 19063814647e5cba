// The real Prometheus Operator on loopback, and one Prometheus of its own.
import { join } from 'node:path';
import type { ExecutionContext } from 'ava';
import { accountUser, type LabCluster } from '../../lab/cluster.ts';
import { eventually } from '../../lab/eventually.ts';
import { LOOPBACK, reservePort } from '../../lab/ports.ts';
import { Program, succeeded } from '../../lab/program.ts';
import { LabWorkload } from '../../lab/workload.ts';
import type { World } from '../../lab/world.ts';
import { CLUSTER_ROLES, resource, STATEFUL_SETS } from '../../lib/kube/objects.ts';
import { owned } from './lab.ts';

export const VARIABLES = ['PROMETHEUS_OPERATOR_BIN', 'PROMETHEUS_OPERATOR_CRDS'];

const GROUP = 'monitoring.coreos.com';
const PROMETHEUSES = resource(`${GROUP}/v1`, 'Prometheus', 'prometheuses');
/** It starts no controller whose CRD is missing, and the one for Prometheus needs these. */
const KINDS = ['prometheuses', 'podmonitors', 'probes', 'prometheusrules', 'servicemonitors'];
const NAME = 'prometheus-operator';
/** The operator copies annotations to its StatefulSet, so this one shows which apply it has acted on. */
const APPLY = 'example.com/apply';

/** A failed reconciliation. Its metric also counts conflicts, which the StatefulSet controller causes in any update. */
const FAILURE = /level=error .*sync \S+ failed: (?!.*the object has been modified)/g;

/** As in its own role, there is no right to claims. */
const RULES = [
  { apiGroups: [GROUP, 'events.k8s.io'], resources: ['*'], verbs: ['*'] },
  { apiGroups: ['apps'], resources: ['statefulsets'], verbs: ['*'] },
  { apiGroups: [''], resources: ['configmaps', 'endpoints', 'pods', 'secrets', 'services'], verbs: ['*'] },
  { apiGroups: ['', 'storage.k8s.io'], resources: ['namespaces', 'storageclasses'], verbs: ['get', 'list', 'watch'] },
];

export async function installCrdsAndRole(lab: LabCluster) {
  const files = KINDS.map((kind) => join(process.env.PROMETHEUS_OPERATOR_CRDS!, `${GROUP}_${kind}.yaml`));
  succeeded(await lab.kubectl(['create', `--filename=${files.join()}`]));
  succeeded(await lab.kubectl(['wait', 'crd', '--all', '--for=condition=Established']));
  await lab.admin.create(CLUSTER_ROLES, { metadata: { name: NAME }, rules: RULES });
}

async function startOperator(t: ExecutionContext, lab: LabCluster, namespace: string) {
  const binding = ['clusterrolebinding', namespace, `--clusterrole=${NAME}`, `--serviceaccount=${namespace}:${NAME}`];
  succeeded(await lab.kubectl(['create', ...binding]));
  succeeded(await lab.kubectl(['create', 'serviceaccount', NAME, '-n', namespace]));
  // By default it listens on every interface. It calls nothing but the API server.
  const address = `${LOOPBACK}:${await reservePort()}`;
  const args = [`--web.listen-address=${address}`, `--namespaces=${namespace}`];
  const env = { KUBECONFIG: await lab.kubeconfigForAccount(NAME, namespace) };
  const program = owned(t, new Program(process.env.PROMETHEUS_OPERATOR_BIN!, args, { env }));

  async function metric(name: string) {
    const lines = (await (await fetch(`http://${address}/metrics`)).text()).split('\n');
    const line = lines.find((each) => each.startsWith(`prometheus_operator_${name}{controller="prometheus"} `));
    if (!line) throw new Error(`the operator has no metric ${name}`);
    return Number(line.split(' ')[1]);
  }
  await program.until('it to be ready', () => metric('ready'));
  return { metric, failures: () => program.output.match(FAILURE)?.length ?? 0 };
}

/** Resolves when two replicas of 1Gi are ready. */
export async function deployPrometheus(t: ExecutionContext, lab: LabCluster, world: World) {
  const { namespace, driverName } = world;
  // Once the operator has ended. An uninstall looks at every namespace.
  t.teardown(async () => {
    succeeded(await lab.kubectl(['delete', 'statefulsets,volumesizes', '--all', '-n', namespace]));
  });
  const [{ metric, failures }] = await Promise.all([startOperator(t, lab, namespace), world.defaultClass()]);
  const ref = { namespace, name: 'main' };
  const pods = new LabWorkload(world, 'prometheus-main', { 'operator.prometheus.io/name': ref.name });
  const values = { size: '1Gi', replicas: 2, retention: '1d' };
  let applies = 0;

  /** Always changes the resource, so that the operator sends its whole StatefulSet again. */
  async function send(change: Partial<typeof values> = {}) {
    const { size, ...settings } = Object.assign(values, change);
    const claim = { storageClassName: driverName, resources: { requests: { storage: size } } };
    const input = JSON.stringify({
      apiVersion: `${GROUP}/v1`,
      kind: 'Prometheus',
      metadata: { ...ref, annotations: { [APPLY]: `${++applies}` } },
      spec: { ...settings, serviceMonitorSelector: {}, storage: { volumeClaimTemplate: { spec: claim } } },
    });
    succeeded(await lab.kubectl(['apply', '--filename=-'], { input }));
  }

  /** Until the operator has acted on the last apply, its pods have followed, and it says that all is well. */
  async function untilSettled() {
    await world.until(STATEFUL_SETS, { metadata: pods.ref }, ({ metadata, status }) => {
      const isCurrent =
        metadata.annotations[APPLY] === `${applies}` && status.observedGeneration === metadata.generation;
      return isCurrent && [status.updatedReplicas, status.readyReplicas].every((count) => count === values.replicas);
    });
    await world.until(PROMETHEUSES, { metadata: ref }, ({ metadata, status }) =>
      ['Reconciled', 'Available'].every((wanted) => {
        const condition = status.conditions.find(({ type }) => type === wanted);
        return condition.status === 'True' && condition.observedGeneration === metadata.generation;
      }),
    );
    await pods.untilReady(values.replicas);
  }

  const apply = (change?: Partial<typeof values>) => send(change).then(untilSettled);
  await apply();
  pods.forget();
  // While it first creates its objects, its cache can lag and fail a reconciliation.
  const failuresAtFirst = failures();

  return {
    pods,
    send,
    untilSettled,
    apply,
    untilFailed: () => eventually('a reconciliation to fail', () => failures() > failuresAtFirst),
    reconciliations: () => metric('reconcile_operations_total'),
    /** From its own log and from the audit log. It retries a conflict at once, so that is no refusal. */
    troubles() {
      const requests = lab.requestsBy(accountUser(NAME, namespace));
      const ofWorkload = requests.filter((request) => ['statefulsets', 'pods'].includes(request.resource));
      const refused = ofWorkload.filter(({ verb, code = 0 }) => verb === 'update' && code >= 400 && code !== 409);
      return {
        failures: failures() - failuresAtFirst,
        refusals: [...new Set(refused.map(({ code }) => code))],
        deleted: [...new Set(ofWorkload.filter(({ verb }) => verb.startsWith('delete')).map(({ name }) => name))],
      };
    },
  };
}
