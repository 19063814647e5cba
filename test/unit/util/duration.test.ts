import assert from 'node:assert/strict';
import test from 'ava';
import fc from 'fast-check';
import { formatDuration, parseDuration } from '../../../lib/util/duration.ts';
import { ANY_TEXT, holds, madeOf } from '../../support/properties.ts';

test('durations are read as Go reads them', (t) => {
  const rows = {
    0: 0,
    '+0': 0,
    '1m30s': 90_000,
    '1.5h': 5_400_000,
    '.5s': 500,
    '1.s': 1000,
    '-2ms': -2,
    '1500µs': 1.5,
  };
  for (const [text, milliseconds] of Object.entries(rows)) t.is(parseDuration(text), milliseconds, text);
  for (const text of ['', '30', 's', '.s', '1d', '1 s', '1S', '1m-3s', '--1s', '1e3s', '1s\n', '2562048h'])
    t.is(parseDuration(text), undefined, text);
});

test('every duration survives being written and read', (t) => {
  holds(t, fc.nat(), (milliseconds) => assert.equal(parseDuration(formatDuration(milliseconds)), milliseconds));
});

test('any text is a finite duration, or none', (t) => {
  holds(t, fc.oneof(ANY_TEXT, madeOf('0', '1', '99999999', '.', '-', 'h', 'm', 's', 'ns')), (text) =>
    assert.ok(Number.isFinite(parseDuration(text) ?? 0)),
  );
});
