// The wanted-size annotation. The webhook writes it when an edit asks for a size that cannot go into the spec yet, such
// as a bigger volumeClaimTemplate. A tenant can also write one by hand.
import { storedJson } from '../api/stored.ts';
import { object } from '../http/schema.ts';
import type { Claim, Metadata, StatefulSet } from '../kube/objects.ts';
import { formatBytes } from '../util/quantity.ts';
import { parseSize } from '../api/annotations.ts';
import { EDITS_NAMESPACE_LABEL, WANTED_SIZE_ANNOTATION } from '../api/names.ts';
import { controllerOf, templatesOf } from './stateful-set.ts';

/** By the name of the template. */
export type WantedSizes = Map<string, bigint>;

export const EDITS_ENABLED = `${EDITS_NAMESPACE_LABEL}=enabled`;

/** A StatefulSet's annotation. Each size is judged by itself, so that a bad one does not cancel the others. */
export const readTemplateSizes = storedJson<Record<string, unknown>>(object());

export function allowsEdits(namespace: { metadata?: Partial<Metadata> } | undefined): boolean {
  return namespace?.metadata?.labels?.[EDITS_NAMESPACE_LABEL] === 'enabled';
}

export function wantedSizeOf({ metadata }: Claim): bigint | undefined {
  return parseSize(metadata.annotations?.[WANTED_SIZE_ANNOTATION]);
}

/** The readable wanted sizes that name one of its templates. A StatefulSet that an operator owns has none. */
export function wantedSizesOf(set: StatefulSet): WantedSizes {
  const sizes = readTemplateSizes(set.metadata.annotations?.[WANTED_SIZE_ANNOTATION]);
  if (!sizes || controllerOf(set)) return new Map();
  return new Map(
    templatesOf(set).flatMap(({ name }) => {
      const size = parseSize(sizes[name]);
      return size ? [[name, size]] : [];
    }),
  );
}

/** The value of the annotation, which is the same for the same wanted sizes. */
export function formatWantedSizes(sizes: WantedSizes): string {
  const sorted = [...sizes].sort(([a], [b]) => (a < b ? -1 : 1));
  return JSON.stringify(Object.fromEntries(sorted.map(([name, size]) => [name, formatBytes(size)])));
}
