// Finds a driver's own csi-resizer, on which growth depends where its plugin is guard-only.
import type { V1Container } from '@kubernetes/client-node';
import { accountMay } from '../../kube/access.ts';
import type { Cluster, Reader } from '../../kube/cluster.ts';
import { ignoring, isForbidden } from '../../kube/errors.ts';
import { DEPLOYMENTS, keyOf, STATEFUL_SETS, VOLUMES, type Lease } from '../../kube/objects.ts';
import { splitFlag, SWITCH } from '../../util/go-flags.ts';
import { leaseNamespacesOf, listResizerLeases } from './other-resizer.ts';
import { PLUGINS } from '../../api/plugin.ts';

export interface StockResizer {
  /** Such as "Deployment kube-system/csi-controller". */
  workload: string;
  /** Such as "1.9.0", if its image's tag says so. */
  version?: string;
  countsHeldPods: boolean;
  /** Whether the workload has a ready pod. */
  isRunning: boolean;
  /** The driver's resizer Lease in the workload's namespace. */
  lease?: Lease;
}

type Container = Pick<V1Container, 'name' | 'image' | 'command' | 'args'>;

const FLAG = 'handle-volume-inuse-error';
export const RESIZER_FLAG = `--${FLAG}=false`;

/** Undefined if no workload can be tied to the driver, as where a provider runs it out of sight. */
export async function findStockResizer(
  cluster: Reader & Pick<Cluster, 'create'>,
  driver: string,
): Promise<StockResizer | undefined> {
  const { spec: settings } = (await cluster.get(PLUGINS, { name: driver }).catch(ignoring(isForbidden))) ?? {};
  const trusted = leaseNamespacesOf(settings ?? {});
  const trustedLeases = await listResizerLeases(cluster, driver, trusted);
  const namespace = trustedLeases[0]?.metadata.namespace ?? settings?.leaseNamespace;
  const leases = namespace ? trustedLeases : await listResizerLeases(cluster, driver);

  const candidates: (StockResizer & { leads: boolean; mayLead: boolean; namesDriver: boolean })[] = [];
  for (const kind of [DEPLOYMENTS, STATEFUL_SETS] as const) {
    for await (const workload of cluster.each<Workload>(kind, { namespace })) {
      const { metadata, spec, status } = workload;
      const resizer = spec?.template.spec?.containers.find(isStockResizer);
      const lease = leases.find((each) => each.metadata.namespace === metadata.namespace);
      const namesDriver = resizer !== undefined && JSON.stringify(spec?.template).includes(driver);
      if (!resizer || !(lease || namesDriver)) continue;
      if (!trusted.includes(metadata.namespace) && !(await mayPatchVolumes(cluster, workload))) continue;
      candidates.push({
        workload: `${kind.kind} ${keyOf(metadata)}`,
        version: /:v?(\d+\.\d+\.\d+)[^/]*$/.exec(resizer.image ?? '')?.[1],
        countsHeldPods: handlesInUseErrors(resizer),
        isRunning: Boolean(status?.readyReplicas),
        lease,
        leads: lease?.spec?.holderIdentity?.startsWith(`${metadata.name}-`) ?? false,
        // On the host's network a holder goes by its node's name, which says nothing of its workload.
        mayLead: !lease?.spec?.holderIdentity || spec?.template.spec?.hostNetwork === true,
        namesDriver,
      });
    }
  }
  const onlyOne = candidates.length === 1 ? candidates.find(({ mayLead }) => mayLead) : undefined;
  return candidates.find(({ leads }) => leads) ?? candidates.find(({ namesDriver }) => namesDriver) ?? onlyOne;
}

/** Any tenant can make a workload that looks like a resizer. Only an administrator can give it a resizer's rights. */
export async function mayPatchVolumes(
  cluster: Pick<Cluster, 'create'>,
  { metadata, spec }: Workload,
): Promise<boolean> {
  const account = { namespace: metadata.namespace, name: spec?.template.spec?.serviceAccountName ?? 'default' };
  const right = { verb: 'patch', resource: VOLUMES.plural };
  return (await accountMay(cluster, account, right).catch(ignoring(isForbidden))) ?? false;
}

interface Workload {
  metadata: { namespace: string; name: string };
  spec?: { template: { spec?: { serviceAccountName?: string; hostNetwork?: boolean; containers: Container[] } } };
  status?: { readyReplicas?: number };
}

/** By its image or its program, not by its name: our own sidecar may have taken that over. */
export function isStockResizer({ image = '', command = [] }: Container): boolean {
  return /(csi|external)-resizer/.test(`${image} ${command[0]}`);
}

export function describeHeldPodTrap({ workload }: StockResizer): string {
  return `the csi-resizer of ${workload} runs without ${RESIZER_FLAG}. Once the driver has answered FAILED_PRECONDITION, it makes no call while any pod names the claim, even a held one, so a restart grows nothing unless a VolumeSize or resize carries it out, for a StatefulSet or a Deployment. For other restarts, add that flag.`;
}

function handlesInUseErrors({ command = [], args = [] }: Container): boolean {
  const given = [...command, ...args].map(splitFlag).findLast((flag) => flag?.name === FLAG);
  return SWITCH.read(given?.value ?? 'true') ?? true;
}
