import assert from 'node:assert/strict';
import test from 'ava';
import fc from 'fast-check';
import { formatBytes, MAX_BYTES, parseBytes } from '../../../lib/util/quantity.ts';
import { ANY_TEXT, holds, madeOf } from '../../support/properties.ts';

test('quantities are exact bytes, rounded up and capped', (t) => {
  const rows = {
    '20G': 20_000_000_000n,
    '20Gi': 21_474_836_480n,
    '+5Gi': 5_368_709_120n,
    '1.1Gi': 1_181_116_007n,
    '1181116006400m': 1_181_116_007n,
    '.5Ki': 512n,
    '1e3': 1000n,
    '1E': 10n ** 18n,
    '9007199254740993': 9_007_199_254_740_993n,
    '1n': 1n,
    '-0': 0n,
    '8Ei': MAX_BYTES,
    '1e999999999': MAX_BYTES,
    '1e-999999999': 1n,
  };
  for (const [text, bytes] of Object.entries(rows)) t.is(parseBytes(text), bytes, text);
  for (const text of ['', 'Gi', '.', '-1Gi', '20gi', '20 Gi', '20GiB', '1K', '1,5Gi', '0x10', '1e', '1Gi\n', '٢Gi'])
    t.is(parseBytes(text), undefined, text);
});

test('every size survives being written and read', (t) => {
  const round = fc.tuple(fc.bigInt(0n, 7n), fc.constantFrom(1000n, 1024n), fc.bigInt(0n, 6n));
  const sizes = fc.oneof(
    fc.bigInt(0n, MAX_BYTES),
    round.map(([count, base, power]) => count * base ** power),
  );
  holds(t, sizes, (bytes) => assert.equal(parseBytes(formatBytes(bytes)), bytes));
});

test('any text is a size in range, or none', (t) => {
  holds(t, fc.oneof(ANY_TEXT, madeOf('0', '1', '99999999', '.', 'e', 'E', '-', '+', 'Gi', 'Ei', 'n')), (text) => {
    const bytes = parseBytes(text) ?? 0n;
    assert.ok(bytes >= 0n && bytes <= MAX_BYTES);
  });
});
