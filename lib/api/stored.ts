import type { SchemaObject } from 'ajv';
import { matcher } from '../http/schema.ts';
import { parseJson } from '../util/errors.ts';

/**
 * The one way to read JSON that we have stored. Anyone may have changed it, so what cannot be parsed or does not fit
 * is undefined. A later release may add fields.
 */
export function storedJson<T>(schema: SchemaObject): (text: string | undefined) => T | undefined {
  const fits = matcher<T>(schema);
  return (text) => {
    const value = parseJson(text);
    return value !== undefined && fits(value) ? value : undefined;
  };
}
