// How a StatefulSet names and sizes its claims.
import type { Claim, Metadata, StatefulSet } from '../kube/objects.ts';
import { parseBytes } from '../util/quantity.ts';
import { isBound } from './progress.ts';

export type OwnerReference = NonNullable<Metadata['ownerReferences']>[number];
export type ClaimTemplate = NonNullable<NonNullable<StatefulSet['spec']>['volumeClaimTemplates']>[number];

export function controllerOf({ metadata }: { metadata: Metadata }): OwnerReference | undefined {
  return metadata.ownerReferences?.find(({ controller }) => controller);
}

export function ordinalOf(name: string): number {
  return Number(name.slice(name.lastIndexOf('-') + 1));
}

/** The volumeClaimTemplate from which the set makes, or once made, the claim. */
export function templateOf({ metadata, spec }: StatefulSet, claim: string): string | undefined {
  return spec?.volumeClaimTemplates
    ?.map((template) => template.metadata?.name)
    .find((name) => claim === `${name}-${metadata.name}-${ordinalOf(claim)}`);
}

/** Those of these claims that have a volume, and are from this template. */
export function claimsFrom(set: StatefulSet, template: string, claims: Claim[]): Claim[] {
  return claims.filter((claim) => isBound(claim) && templateOf(set, claim.metadata.name) === template);
}

/** Whether the set, at its present scale, has a pod for the claim. */
export function isScaledTo(set: StatefulSet, claim: string): boolean {
  const { replicas = 1, ordinals } = set.spec ?? {};
  const index = templateOf(set, claim) ? ordinalOf(claim) - (ordinals?.start ?? 0) : 0;
  return index >= 0 && index < replicas;
}

export function templatesOf({ spec }: StatefulSet): { name: string; size: bigint; template: ClaimTemplate }[] {
  return (spec?.volumeClaimTemplates ?? []).map((template) => ({
    name: template.metadata?.name ?? '',
    size: parseBytes(template.spec?.resources?.requests?.storage ?? '') ?? 0n,
    template,
  }));
}

export function storedSizeOf(set: StatefulSet, template: string): bigint {
  return templatesOf(set).find(({ name }) => name === template)?.size ?? 0n;
}

export function withSize(template: ClaimTemplate, storage: string): ClaimTemplate {
  const { resources } = template.spec ?? {};
  return {
    ...template,
    spec: { ...template.spec, resources: { ...resources, requests: { ...resources?.requests, storage } } },
  };
}
