// Finds a driver's own csi-resizer, to read the one flag on which guard-only holds depend.
import type { V1Container } from '@kubernetes/client-node';
import { conditionOf } from '../claim/records.ts';
import type { Cluster } from '../kube/cluster.ts';
import { resizerLeaseName } from '../kube/lease.ts';
import { DEPLOYMENTS, keyOf, LEASES, STATEFUL_SETS, type Claim } from '../kube/objects.ts';
import { splitFlag, SWITCH } from '../flags/go-flags.ts';

export interface StockResizer {
  /** Such as "Deployment kube-system/csi-controller". */
  workload: string;
  countsHeldPods: boolean;
}

type Container = Pick<V1Container, 'name' | 'image' | 'command' | 'args'>;

const FLAG = 'handle-volume-inuse-error';
export const RESIZER_FLAG_MEND = `--${FLAG}=false`;

/** Undefined if no workload can be tied to the driver, as where a provider runs it out of sight. */
export async function findStockResizer(cluster: Cluster, driver: string): Promise<StockResizer | undefined> {
  const [lease] = await cluster.list(LEASES, { fieldSelector: `metadata.name=${resizerLeaseName(driver)}` });
  const candidates: (StockResizer & { leads: boolean; namesDriver: boolean })[] = [];
  for (const kind of [DEPLOYMENTS, STATEFUL_SETS] as const) {
    for await (const { metadata, spec } of cluster.each<Workload>(kind, { namespace: lease?.metadata.namespace })) {
      const resizer = spec?.template.spec?.containers.find(isStockResizer);
      if (!resizer) continue;
      candidates.push({
        workload: `${kind.kind} ${keyOf(metadata)}`,
        countsHeldPods: handlesInUseErrors(resizer),
        leads: lease?.spec?.holderIdentity?.startsWith(`${metadata.name}-`) ?? false,
        namesDriver: JSON.stringify(spec?.template).includes(driver),
      });
    }
  }
  const onlyOneBesideLease = lease && candidates.length === 1 ? candidates[0] : undefined;
  return (
    candidates.find(({ leads }) => leads) ?? candidates.find(({ namesDriver }) => namesDriver) ?? onlyOneBesideLease
  );
}

interface Workload {
  metadata: { namespace: string; name: string };
  spec?: { template: { spec?: { containers: Container[] } } };
}

/** By its image or its program, not by its name: our own sidecar may have taken that over. */
export function isStockResizer({ image = '', command = [] }: Container): boolean {
  return /(csi|external)-resizer/.test(`${image} ${command[0]}`);
}

export function describeHeldPodTrap({ workload }: StockResizer): string {
  return `the csi-resizer of ${workload} runs without ${RESIZER_FLAG_MEND}. Once the driver has answered FAILED_PRECONDITION, it makes no call while any pod names the claim, even a held one, so a hold grows nothing. Add that flag.`;
}

export function wasRefusedInUse(claim: Claim): boolean {
  return conditionOf(claim, 'ControllerResizeError')?.message?.includes('FailedPrecondition') ?? false;
}

function handlesInUseErrors({ command = [], args = [] }: Container): boolean {
  const given = [...command, ...args].map(splitFlag).findLast((flag) => flag?.name === FLAG);
  return SWITCH.read(given?.value ?? 'true') ?? true;
}
