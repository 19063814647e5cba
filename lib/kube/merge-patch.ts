import { isDeepStrictEqual } from 'node:util';
import { isFields, type Fields } from './fields.ts';

/** The JSON merge patch that turns `before` into `after`; undefined if they would be stored the same. */
export function mergePatch(before: object, after: object): Fields | undefined {
  return difference(asStored(before), asStored(after));
}

/** The API server sends an absent time, such as a condition's lastProbeTime, as null. */
function asStored(object: object): Fields {
  return JSON.parse(JSON.stringify(object, (_, value: unknown) => value ?? undefined));
}

function difference(before: Fields, after: Fields): Fields | undefined {
  const changes: [string, unknown][] = [];
  for (const key of new Set([...Object.keys(before), ...Object.keys(after)])) {
    const [old, next] = [before[key], after[key]];
    if (isFields(next) || (isFields(old) && next === undefined)) {
      const inner = difference(isFields(old) ? old : {}, next ?? {});
      if (inner) changes.push([key, next ? inner : null]);
    } else if (!isDeepStrictEqual(old ?? [], next ?? [])) {
      // The API server stores an empty list as an absent one.
      changes.push([key, next ?? null]);
    }
  }
  return changes.length > 0 ? Object.fromEntries(changes) : undefined;
}
