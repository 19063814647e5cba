export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

const NANOSECONDS: Record<string, bigint> = {
  ns: 1n,
  us: 1000n,
  µs: 1000n,
  μs: 1000n,
  ms: 1_000_000n,
  s: 1_000_000_000n,
  m: 60_000_000_000n,
  h: 3_600_000_000_000n,
};
const MAX_NANOSECONDS = 2n ** 63n - 1n;
const TERM = /(?=\.?\d)(\d*)(?:\.(\d*))?(ns|us|\u00b5s|\u03bcs|ms|s|m|h)/gy;

/** The milliseconds in a Go duration such as "1m30s"; undefined where Go's `time.ParseDuration` would fail. */
export function parseDuration(text: string): number | undefined {
  const terms = text.replace(/^[+-]/, '');
  if (terms === '0') return 0;

  let nanoseconds = 0n;
  let consumed = 0;
  for (const [term, whole = '', fraction = '', unit = ''] of terms.matchAll(TERM)) {
    nanoseconds += (BigInt(whole + fraction) * (NANOSECONDS[unit] ?? 0n)) / 10n ** BigInt(fraction.length);
    consumed += term.length;
  }
  if (consumed === 0 || consumed < terms.length || nanoseconds > MAX_NANOSECONDS) return undefined;
  return Number(text.startsWith('-') ? -nanoseconds : nanoseconds) / 1e6;
}

/** A Go duration for people: "2m", "1m30s", "250ms". */
export function formatDuration(milliseconds: number): string {
  const rounded = Math.round(milliseconds);
  if (rounded < SECOND) return rounded === 0 ? '0s' : `${rounded}ms`;
  const terms = {
    h: Math.floor(rounded / HOUR),
    m: Math.floor((rounded % HOUR) / MINUTE),
    s: (rounded % MINUTE) / SECOND,
  };
  return Object.entries(terms)
    .map(([unit, count]) => (count === 0 ? '' : `${count}${unit}`))
    .join('');
}

/** An estimate for people, in one unit: "40 minutes", "3 days". */
export function roughDuration(milliseconds: number): string {
  if (Math.round(milliseconds / HOUR) >= 48) return `${Math.round(milliseconds / DAY)} days`;
  if (Math.round(milliseconds / MINUTE) >= 120) return `${Math.round(milliseconds / HOUR)} hours`;
  return milliseconds >= 1.5 * MINUTE ? `${Math.round(milliseconds / MINUTE)} minutes` : '1 minute';
}

/** A time as the API server stores it: RFC 3339, in whole seconds. */
export function timestamp(epochMilliseconds: number): string {
  return new Date(epochMilliseconds).toISOString().replace(/\.\d+Z$/, 'Z');
}
