import assert from 'node:assert/strict';
import test from 'ava';
import fc from 'fast-check';
import { LOCK_MARGIN } from '../../../lib/api/records.ts';
import { callTimeout } from '../../../lib/expansion/rules/call-timeout.ts';
import { formatDuration, MINUTE, parseDuration, SECOND } from '../../../lib/util/duration.ts';
import { int } from '../../support/inputs.ts';
import { holds } from '../../support/properties.ts';

for (const [timeout, requestTimeout, left, expected] of [
  ['10m', '', '', '10m'],
  ['2m', '10m', '2m6s', '2m'],
  ['2m', '10m', '2m5s', undefined],
  ['4m', '5m', '4m5s', undefined],
  ['10m', '10m', '10m', '9m54s'],
  ['10m', '10m', '5m30s', '5m24s'],
  ['10m', '10m', '5m', undefined],
  ['2m', '1m', '59s', '53s'],
  ['2m', '1m', '40s', '34s'],
  ['2m', '1m', '30s', undefined],
] as const) {
  test(`a timeout of ${timeout}, with "${left}" left of "${requestTimeout}": ${expected ?? 'the next request'}`, (t) => {
    const given = callTimeout({
      timeout: parseDuration(timeout),
      requestTimeout: parseDuration(requestTimeout),
      left: parseDuration(left) ?? Infinity,
    });
    t.is(given && formatDuration(given), expected);
  });
}

test('a new request always has time for a call, which ends before the request does', (t) =>
  holds(t, fc.tuple(int(1, 10 * MINUTE), int(10 * SECOND, 60 * MINUTE)), ([timeout, requestTimeout]) => {
    const left = requestTimeout - 2 * SECOND;
    const given = callTimeout({ timeout, requestTimeout, left });
    assert.ok(given > 0 && given <= timeout && given + LOCK_MARGIN <= left);
  }));
