// Reads the values of our annotations. A tenant can write anything there, so nothing here throws.
import { parseBytes } from '../util/quantity.ts';

const LONGEST_SIZE = 32;

/** Undefined unless the value is a quantity other than zero. */
export function parseSize(value: unknown): bigint | undefined {
  return (typeof value === 'string' && value.length <= LONGEST_SIZE && parseBytes(value)) || undefined;
}

export function parseTime(value: unknown): number | undefined {
  return (typeof value === 'string' && Date.parse(value)) || undefined;
}
