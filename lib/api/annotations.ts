// Reads the values of our annotations. A tenant can write anything there, so nothing here throws.
import { parseBytes } from '../util/quantity.ts';

const LONGEST_SIZE = 32;

/** The fields of a JSON object. Any other text has none. */
export function parseFields(text: string | undefined): Record<string, unknown> {
  try {
    const value: unknown = text && JSON.parse(text);
    return typeof value === 'object' ? { ...value } : {};
  } catch {
    return {};
  }
}

/** Undefined unless the value is a quantity other than zero. */
export function parseSize(value: unknown): bigint | undefined {
  return (typeof value === 'string' && value.length <= LONGEST_SIZE && parseBytes(value)) || undefined;
}

export function parseTime(value: unknown): number | undefined {
  return (typeof value === 'string' && Date.parse(value)) || undefined;
}
