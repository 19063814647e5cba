// What adoption writes: a plugin that is missing, and a newer release's corrections to one that it has made.
import { isDeepStrictEqual } from 'node:util';
import { ADOPTED_FIELDS_ANNOTATION, ADOPTED_LABEL } from '../../api/names.ts';
import { storedJson } from '../../api/stored.ts';
import { object, required, STRING } from '../../http/schema.ts';
import { FIELD_MANAGER } from '../../kube/field-manager.ts';
import type { Fields } from '../../kube/fields.ts';
import type { NewPlugin } from '../../volume/driver/known-drivers.ts';
import { isGuardOnly, type Plugin } from '../../api/plugin.ts';

/** What the API server puts in for the fields that a row may leave out. */
const DEFAULTS: Fields = { whenInUse: 'Deny', timeout: '2m' };

const readWritten = storedJson<Fields>(object({ mode: required(STRING) }));

export function adopted(wanted: NewPlugin): NewPlugin {
  const metadata = { ...wanted.metadata, labels: { [ADOPTED_LABEL]: 'true' }, annotations: recordOf(wanted) };
  return { ...wanted, metadata };
}

/**
 * The merge patch that brings an adopted plugin up to date; undefined if it needs none, or is not ours. A field that
 * differs from what we last wrote is a person's, and stays.
 */
export function correctionOf(plugin: Plugin, wanted: NewPlugin): object | undefined {
  const { labels, annotations, resourceVersion } = plugin.metadata;
  const isOurs = labels?.[ADOPTED_LABEL] !== undefined && isGuardOnly(plugin) && !hasOtherManager(plugin);
  // Without a record, a person's edit cannot be told from our own writing.
  const written = isOurs ? readWritten(annotations?.[ADOPTED_FIELDS_ANNOTATION]) : undefined;
  if (!written || isDeepStrictEqual(written, wanted.spec.expansion)) return undefined;

  const stored: Fields = { ...plugin.spec.expansion };
  const [before, after] = [written, wanted.spec.expansion].map((fields): Fields => ({ ...DEFAULTS, ...fields }));
  const changes = Object.keys({ ...before, ...after })
    .filter((field) => isDeepStrictEqual(stored[field], before?.[field]))
    .filter((field) => !isDeepStrictEqual(stored[field], after?.[field]))
    .map((field) => [field, after?.[field] ?? null]);
  return {
    metadata: { resourceVersion, annotations: recordOf(wanted) },
    spec: { expansion: Object.fromEntries(changes) },
  };
}

/**
 * A manifest that is applied over our plugin keeps our label. Metadata counts too, since a client-side apply of the same
 * values owns nothing else. `bridge remove` writes under our name.
 */
function hasOtherManager({ metadata: { managedFields = [] } }: Plugin): boolean {
  return managedFields.some(({ manager, subresource }) => manager !== FIELD_MANAGER && !subresource);
}

function recordOf({ spec }: NewPlugin): Record<string, string> {
  return { [ADOPTED_FIELDS_ANNOTATION]: JSON.stringify(spec.expansion) };
}
