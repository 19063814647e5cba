import type { SchemaObject } from 'ajv';
import { matcher } from '../http/schema.ts';

export function storedJson<T>(schema: SchemaObject): (text: string | undefined) => T | undefined {
  const fits = matcher<T>(schema);
  return (text) => {
    try {
      const value: unknown = text && JSON.parse(text);
      return fits(value) ? value : undefined;
    } catch {
      return undefined;
    }
  };
}
