import test, { type ExecutionContext } from 'ava';
import { resizerLeaseName } from '../../lib/kube/lease.ts';
import { CLAIMS, LEASES, NAMESPACES, resource, type Claim } from '../../lib/kube/objects.ts';
import { CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, RBAC_GROUP, ROLE_BINDINGS } from '../../lib/kube/objects.ts';
import { startCli } from '../../lab/cli.ts';
import type { LabCluster } from '../../lab/cluster.ts';
import { eventually } from '../../lab/eventually.ts';
import { Program } from '../../lab/program.ts';
import type { World } from '../../lab/world.ts';
import { owned, useLab } from './lab.ts';
import { eventNames } from './claims.ts';

const REVIEWS = resource<{ status: { allowed: boolean } }>(
  'authorization.k8s.io/v1',
  'SubjectAccessReview',
  'subjectaccessreviews',
);

const READ = ['get', 'list', 'watch'];
const may = (verbs: string[], resources: string[], group = '') => ({ verbs, resources, apiGroups: [group] });

/** Each is a ClusterRole and a group of that name. */
const RIGHTS = {
  volumes: [
    may(READ, ['persistentvolumeclaims', 'persistentvolumes']),
    may(['patch'], ['persistentvolumeclaims/status', 'persistentvolumes']),
    may(['create', 'list', 'patch', 'update', 'watch'], ['events']),
  ],
  pods: [may(READ, ['pods'])],
  attributes: [may(READ, ['volumeattributesclasses'], 'storage.k8s.io')],
  leases: [may([...READ, 'create', 'delete', 'update'], ['leases'], 'coordination.k8s.io')],
  secrets: [may(['get'], ['secrets'])],
  attachments: [may(READ, ['volumeattachments'], 'storage.k8s.io')],
  classes: [may(['get'], ['storageclasses'], 'storage.k8s.io')],
};
export type Right = keyof typeof RIGHTS;

/** Exactly what external-resizer's own manifest grants. */
export const PUBLISHED: Right[] = ['volumes', 'pods', 'attributes', 'leases'];
/** The only namespace in which the right to Leases holds. */
export const LEASE_NAMESPACE = 'storage';

/** A cluster that has those rights to hand out, and not even our CRD. */
export function useSidecarLab() {
  const lab = useLab({ manifests: [] });
  test.serial.before('grant the rights', async () => {
    await lab.admin.delete(
      resource('apiextensions.k8s.io/v1', 'CustomResourceDefinition', 'customresourcedefinitions'),
      {
        name: 'csiplugins.csi-expander.dev',
      },
    );
    await grantResizerRights(lab);
  });
  return lab;
}

export async function grantResizerRights(lab: LabCluster) {
  await lab.admin.create(NAMESPACES, { metadata: { name: LEASE_NAMESPACE } });
  for (const [name, rules] of Object.entries(RIGHTS)) {
    await lab.admin.create(CLUSTER_ROLES, { metadata: { name }, rules });
    await grant(lab, name as Right, name, name === 'leases' ? LEASE_NAMESPACE : undefined);
  }
}

/** Binds a right to a group, under the group's name, and waits until that is in effect. */
export async function grant(lab: LabCluster, right: Right, group: string, namespace?: string) {
  await lab.admin.create(namespace ? ROLE_BINDINGS : CLUSTER_ROLE_BINDINGS, {
    metadata: { name: group, namespace },
    roleRef: { apiGroup: RBAC_GROUP, kind: 'ClusterRole', name: right },
    subjects: [{ apiGroup: RBAC_GROUP, kind: 'Group', name: group }],
  });
  const [{ verbs, resources, apiGroups }] = RIGHTS[right];
  const resourceAttributes = { namespace, verb: verbs[0], resource: resources[0], group: apiGroups[0] };
  await eventually(`the right to ${right}`, async () => {
    const review = await lab.admin.create(REVIEWS, { metadata: {}, spec: { groups: [group], resourceAttributes } });
    return review.status.allowed;
  });
}

export interface ResizerOptions {
  flags?: string[];
  /** The groups of its user. */
  rights?: string[];
  /** Its own driver, if that is not the world's. */
  endpoint?: string;
  /** Another csi-resizer than CSI_RESIZER_BIN. */
  program?: string;
}

async function commandLine(lab: LabCluster, world: World, options: ResizerOptions) {
  const { flags = [], rights = PUBLISHED, endpoint = world.driver.endpoint } = options;
  return [`--csi-address=${endpoint}`, `--kubeconfig=${await lab.kubeconfigForUser('resizer', rights)}`, ...flags];
}

const IN_POD = { env: { POD_NAMESPACE: LEASE_NAMESPACE } };

export async function startSidecar(t: ExecutionContext, lab: LabCluster, world: World, options: ResizerOptions = {}) {
  return owned(t, startCli(['sidecar', ...(await commandLine(lab, world, options))], IN_POD));
}

/** It exits if the driver takes a second to shake hands, as on a busy machine. Like a kubelet, this starts it again. */
export async function startCsiResizer(
  t: ExecutionContext,
  lab: LabCluster,
  world: World,
  options: ResizerOptions = {},
) {
  const args = await commandLine(lab, world, options);
  for (let tries = 1; ; tries++) {
    const resizer = owned(t, new Program(options.program ?? process.env.CSI_RESIZER_BIN, args, IN_POD));
    try {
      await resizer.until('it to start', () =>
        /Starting external resizer|to acquire leader lease/.test(resizer.output),
      );
      return resizer;
    } catch (error) {
      if (tries === 5 || !resizer.output.includes('Lost connection')) throw error;
    }
  }
}

/** The first line of the log with this message. */
export function logged(program: Program, message: string) {
  return program.until(`"${message}" in the log`, () => program.logs.find(({ msg }) => msg === message));
}

export function leaseOf(world: World) {
  return world.cluster.get(LEASES, { namespace: LEASE_NAMESPACE, name: resizerLeaseName(world.driverName) });
}

/** Resolves once a change made after everything so far has been dealt with, which is how to wait for nothing. */
export async function caughtUp(world: World) {
  const marker = await world.claim();
  await world.raise(marker, '2Gi');
  await eventually(
    'a later claim to be served',
    async () => (await world.volumeOf(marker)).spec?.capacity?.storage === '2Gi',
  );
}

/** Its name is the namespace's, with `suffix`. */
export async function attributesClass(world: World, suffix: string, parameters: object) {
  const name = `${world.namespace}-${suffix}`;
  await world.attributesClass(name, parameters);
  return name;
}

export function setClass(world: World, claim: Claim, volumeAttributesClassName: string | null) {
  return world.cluster.patch(CLAIMS, claim.metadata, { spec: { volumeAttributesClassName } });
}

/** Each kind of event once, as "Warning VolumeResizeFailed", in alphabetical order. */
export async function eventKinds(world: World, claim: Claim) {
  return [...new Set(await eventNames(world, claim))].sort();
}
