/** The API server caps binary sizes here, and CSI has no room for more. */
export const MAX_BYTES = 2n ** 63n - 1n;

export const GIBIBYTE = 2n ** 30n;

const BINARY_SUFFIXES = ['Ki', 'Mi', 'Gi', 'Ti', 'Pi', 'Ei'];
const DECIMAL_SUFFIXES = ['k', 'M', 'G', 'T', 'P', 'E'];
const FRACTION_EXPONENTS: Record<string, number> = { n: -9, u: -6, m: -3 };

const QUANTITY = /^([+-]?)(?=\.?\d)(\d*)(?:\.(\d*))?(?:[eE]([+-]?\d+)|([KMGTPE]i|[numkMGTPE]))?$/;

/** The bytes in a Kubernetes quantity, rounded up and capped at `MAX_BYTES`; undefined if it is none, or negative. */
export function parseBytes(quantity: string, times = 1n): bigint | undefined {
  const match = QUANTITY.exec(quantity);
  if (!match) return undefined;
  const [, sign, whole = '', fraction = '', exponent = '0', suffix = ''] = match;

  const digits = times * BigInt(whole + fraction) * 1024n ** BigInt(BINARY_SUFFIXES.indexOf(suffix) + 1);
  if (digits === 0n) return 0n;
  if (sign === '-') return undefined;

  const suffixExponent = FRACTION_EXPONENTS[suffix] ?? 3 * (DECIMAL_SUFFIXES.indexOf(suffix) + 1);
  const power = Number(exponent) + suffixExponent - fraction.length;
  // Settled without arithmetic, so that "1e999999999" costs nothing.
  if (power > 19) return MAX_BYTES;
  if (-power > digits.toString().length) return 1n;

  const scale = 10n ** BigInt(Math.abs(power));
  const bytes = power >= 0 ? digits * scale : (digits + scale - 1n) / scale;
  return bytes > MAX_BYTES ? MAX_BYTES : bytes;
}

/** The shortest exact quantity for `bytes`, such as "2Gi" or "4G". */
export function formatBytes(bytes: bigint): string {
  const [binary, decimal] = [withSuffix(bytes, 1024n, BINARY_SUFFIXES), withSuffix(bytes, 1000n, DECIMAL_SUFFIXES)];
  return binary.length <= decimal.length ? binary : decimal;
}

/** Zero if there is none. */
export function smallest(sizes: bigint[]): bigint {
  return sizes.reduce((a, b) => (a < b ? a : b), sizes[0] ?? 0n);
}

/** Zero if there is none. */
export function largest(sizes: bigint[]): bigint {
  return sizes.reduce((a, b) => (a > b ? a : b), 0n);
}

/** A measurement for people, to about three digits: "1.5Gi", "320Mi". */
export function roughBytes(bytes: number): string {
  const power = BINARY_SUFFIXES.findLastIndex((_, at) => bytes >= 1024 ** (at + 1)) + 1;
  const count = bytes / 1024 ** power;
  return `${Number(count.toFixed(count < 100 ? 1 : 0))}${BINARY_SUFFIXES[power - 1] ?? ''}`;
}

function withSuffix(bytes: bigint, base: bigint, suffixes: string[]): string {
  let shortest = bytes.toString();
  for (const suffix of suffixes) {
    if (bytes === 0n || bytes % base !== 0n) break;
    bytes /= base;
    shortest = `${bytes}${suffix}`;
  }
  return shortest;
}
