// A volume never shrinks, so a size that looks like a typo waits for a person.
import { parseSize } from '../api/annotations.ts';
import { CONFIRM_ANNOTATION } from '../api/names.ts';
import type { Claim, Metadata, NamespacedRef, StatefulSet } from '../kube/objects.ts';
import { formatBytes, GIBIBYTE, largest } from '../util/quantity.ts';
import { command } from '../util/text.ts';
import { sizesOf } from './progress.ts';
import { storedSizeOf } from './stateful-set.ts';
import { editsOf, wantedSizesOf } from './wanted-size.ts';

export type Confirmable = { metadata: Partial<Metadata> } | undefined;

const SUSPICIOUS_FACTOR = 10n;
const SUSPICIOUS_INCREASE = 100n * GIBIBYTE;

export function isSuspicious(size: bigint, capacity: bigint): boolean {
  return size >= capacity * SUSPICIOUS_FACTOR && size - capacity >= SUSPICIOUS_INCREASE;
}

export function describeSuspicion(size: bigint, capacity: bigint): string {
  return `${formatBytes(size)} is at least ${SUSPICIOUS_FACTOR} times the present ${formatBytes(capacity)}, and a volume never shrinks.`;
}

export function isConfirmed(size: bigint, objects: Confirmable[]): boolean {
  return objects.some((each) => size <= (parseSize(confirmationOf(each)) ?? 0n));
}

/** Why the template's wanted size waits, with the command that ends that. `claims` are those made from it. */
export function whyTemplateWaits(set: StatefulSet, template: string, claims: Claim[]): string | undefined {
  const size = wantedSizesOf(set).get(template) ?? 0n;
  const capacity = largest(claims.map((claim) => sizesOf(claim).capacity)) || storedSizeOf(set, template);
  const waits = editsOf(set).get(template)?.time && isSuspicious(size, capacity) && !isConfirmed(size, [set]);
  return waits ? describeWait('statefulset', set.metadata, size, capacity) : undefined;
}

export function describeWait(kind: string, ref: NamespacedRef, size: bigint, capacity: bigint): string {
  return `Nothing grows to ${formatBytes(size)} yet: ${describeSuspicion(size, capacity)} Correct it, or confirm it: ${howToConfirm(kind, ref, size)}`;
}

export function confirmationOf(object: Confirmable): string | undefined {
  return object?.metadata.annotations?.[CONFIRM_ANNOTATION]?.trim();
}

/** `kind` is as kubectl takes it. */
export function howToConfirm(kind: string, { name, namespace }: NamespacedRef, size: bigint): string {
  const annotation = `${CONFIRM_ANNOTATION}=${formatBytes(size)}`;
  return command`kubectl annotate ${`${kind}/${name}`} ${annotation} --overwrite -n ${namespace}`;
}

/** The provider replaces a claim that is larger than its configuration says. */
export function describeTerraformTrap(claim: string): string {
  return `Terraform manages claim ${claim}, and once that has grown its next apply would delete it. First put this in the resource: lifecycle { ignore_changes = [spec[0].resources[0].requests, metadata[0].annotations] }.`;
}
