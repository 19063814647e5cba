// Which VolumeSizes the wishes of a namespace call for.
import { createHash } from 'node:crypto';
import { FOR_WISH_LABEL } from '../api/names.ts';
import { templatesOf } from '../volume/stateful-set.ts';
import { wantedSizesOf } from '../volume/wanted-size.ts';
import { CLAIMS, STATEFUL_SETS } from '../kube/objects.ts';
import type { Claim, Deployment, Metadata, NamespacedRef, StatefulSet } from '../kube/objects.ts';
import { selectionOf, titleOf } from '../volume/rollout/target.ts';
import type { Target, VolumeSize, VolumeSizeSpec } from '../api/volume-size.ts';

export interface WishFacts {
  /** All that have a wish or are a VolumeSize's target. */
  sets: StatefulSet[];
  deployments: Deployment[];
  /** Those that have a wish. */
  claims: Claim[];
  volumeSizes: VolumeSize[];
}

export type NewVolumeSize = { metadata: Partial<Metadata> & NamespacedRef; spec: VolumeSizeSpec };

interface Wisher {
  owner: { apiVersion: string; kind: string; metadata: Metadata & NamespacedRef };
  target: Target;
  isServedBy(target: Target): boolean;
}

export function missingVolumeSizes(facts: WishFacts): NewVolumeSize[] {
  const present = facts.volumeSizes.filter(({ metadata }) => !metadata.deletionTimestamp);
  const taken = new Set(facts.volumeSizes.map(({ metadata }) => metadata.name));
  return wishersOf(facts)
    .filter((wisher) => !present.some(({ spec }) => wisher.isServedBy(spec.target)))
    .map((wisher) => volumeSizeFor(wisher, taken));
}

function wishersOf({ sets, deployments, claims }: WishFacts): Wisher[] {
  const ofSets = sets.flatMap((set) => {
    const { name } = set.metadata;
    const isOnly = templatesOf(set).length === 1;
    return Array.from(wantedSizesOf(set).keys(), (template): Wisher => ({
      owner: { ...STATEFUL_SETS, metadata: set.metadata },
      target: { kind: 'StatefulSet', name, ...(!isOnly && { template }) },
      isServedBy: (other) =>
        other.kind === 'StatefulSet' && other.name === name && (other.template ? other.template === template : isOnly),
    }));
  });
  const ofClaims = claims.map((claim): Wisher => ({
    owner: { ...CLAIMS, metadata: claim.metadata },
    target: { kind: 'PersistentVolumeClaim', name: claim.metadata.name },
    isServedBy: (other) => {
      const workloads = { StatefulSet: sets, Deployment: deployments, PersistentVolumeClaim: [] }[other.kind];
      const workload = workloads.find(({ metadata }) => metadata.name === other.name);
      const selection = workload || other.kind === CLAIMS.kind ? selectionOf(other, workload) : undefined;
      return selection !== undefined && 'includes' in selection && selection.includes(claim);
    },
  }));
  return [...ofSets, ...ofClaims].filter(({ owner }) => !owner.metadata.deletionTimestamp);
}

/** It has no size: the rollout reads the wish from the target. Two instances choose the same name, and so make one. */
function volumeSizeFor({ owner, target }: Wisher, taken: Set<string>): NewVolumeSize {
  const { name: ownerName, namespace, uid } = owner.metadata;
  const identity = `${titleOf(target)}${target.template ? `/${target.template}` : ''}`;
  const plain = identity.replaceAll('/', '-');
  const hash = createHash('sha256').update(`${identity}/${uid}`).digest('hex').slice(0, 10);
  const isUsable = /^[-a-z0-9]{1,200}[a-z0-9]$/.test(plain) && !taken.has(plain);
  const name = isUsable ? plain : `${plain.replace(/[^a-z0-9]/g, '-').slice(0, 180)}-${hash}`;
  taken.add(name);
  const ownerReferences = [{ apiVersion: owner.apiVersion, kind: owner.kind, name: ownerName, uid }];
  return { metadata: { namespace, name, labels: { [FOR_WISH_LABEL]: 'true' }, ownerReferences }, spec: { target } };
}
